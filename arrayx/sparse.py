"""Sparse arrays in coordinate form, whose memory follows the number of stored entries."""

from arrayx._api.coo import SparseArray, from_scipy, sparse_coo_tensor
from arrayx._api.products import matmul as mm
from arrayx._api.statistics import sum

__all__ = ["SparseArray", "from_scipy", "mm", "sparse_coo_tensor", "sum"]
