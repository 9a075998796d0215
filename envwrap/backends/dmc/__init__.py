"""The tasks that run on dm_control: its suite, the extra tasks, manipulation and the rodent."""
