"""Compiling and running with XLA. No other package imports JAX."""
