"""Vocabulary that every layer shares: dtypes, devices, shapes, index keys and the primitive record."""
