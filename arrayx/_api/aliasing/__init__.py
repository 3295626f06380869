"""Aliasing: views, writes, and indexing in terms of both."""
