"""Transforms of functions: derivatives, batching and compilation."""
