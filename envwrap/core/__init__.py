"""The types and protocols that the layers share."""
