"""Derivatives for values that another solver has found."""
