"""The rewards and observations of the suite's domains, as kernels. `table.py` describes their form."""
