"""Convolutions, pooling and Fourier transforms."""
