"""PushT: a round agent pushes a T-shaped block onto a goal."""
