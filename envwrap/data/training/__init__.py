"""Sampling training batches from datasets, with torch."""
