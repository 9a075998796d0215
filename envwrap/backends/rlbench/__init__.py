"""The adapter for RLBench, and the conventions that the tabletop tasks share with it."""
