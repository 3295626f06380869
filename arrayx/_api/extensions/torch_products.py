"""PyTorch's products for operands of a fixed number of axes."""

from __future__ import annotations

from arrayx._api.arguments.operands import as_array
from arrayx._api.standard.linear_algebra import matmul
from arrayx._core.array import Array


def dot(x1: Array, x2: Array, /) -> Array:
    """The sum of the products of two vectors' elements. Neither is conjugated."""
    x, y = as_array(x1, "dot"), as_array(x2, "dot")
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(
            f"dot: expected two vectors of one length, not shapes {x.shape} and {y.shape}; use matmul()"
        )
    return x.dot(y)


def bmm(x1: Array, x2: Array, /) -> Array:
    """The product of each pair of matrices in two stacks of one length."""
    x, y = as_array(x1, "bmm"), as_array(x2, "bmm")
    if x.ndim != 3 or y.ndim != 3 or x.shape[0] != y.shape[0]:
        raise ValueError(
            f"bmm: expected two stacks of as many matrices, not shapes {x.shape} and {y.shape}; matmul() broadcasts"
        )
    return matmul(x, y)
