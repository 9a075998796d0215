"""Stepping recorded episodes again, to check them or to render them anew."""
