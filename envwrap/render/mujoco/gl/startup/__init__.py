"""`replace_gl` puts this folder on PYTHONPATH, so that each new Python process runs its `sitecustomize`."""
