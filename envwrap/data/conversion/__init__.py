"""Converting a dataset to another format, one episode at a time. `run.py` has the steps in order."""
