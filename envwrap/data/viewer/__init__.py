"""What a dataset holds, as figures and as a page."""
