"""TD-MPC2's 28 tasks of its own: new rewards, mostly on the suite's models."""
