"""Cameras, and the two renderers behind them."""
