"""From one format to another, an episode at a time."""
