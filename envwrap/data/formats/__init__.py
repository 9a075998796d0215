"""The dataset formats. Each is a `FORMAT`: at the end of its module, or in its package's `format.py`."""
