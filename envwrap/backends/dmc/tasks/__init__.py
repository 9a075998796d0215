"""The rewards and observations of the most used domains, as kernels. `table.py` describes their form."""
