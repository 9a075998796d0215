"""The simulators: one package for each family of tasks. They know no wrapper."""
