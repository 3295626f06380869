"""The matrix product."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base import dtypes, shapes
from arrayx._base.memory import NDArray
from arrayx._base.primitive import Forward
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.layout import batch_by_broadcasting, permute, reshape


def transposed(x: Array) -> Array:
    """The last two axes swapped."""
    n = x.ndim
    return permute(x, axes=(*range(n - 2), n - 1, n - 2))


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return transposed(x.conj() if x.dtype.is_complex else x)


def misaligned(x: Shape, y: Shape, inner: int, outer: int) -> ValueError:
    return ValueError(f"matmul: shapes {x} and {y} do not align ({inner} != {outer})")


def _matmul_spec(x: Spec, y: Spec) -> Spec:
    if x.shape[-1] != y.shape[-2]:
        raise misaligned(x.shape, y.shape, x.shape[-1], y.shape[-2])
    return Spec((*shapes.broadcast("matmul", x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]), x.dtype)


def _matmul(x: NDArray, y: NDArray, out: NDArray | None = None) -> Any:
    if x.itemsize == 2 and dtypes.BY_NUMPY[x.dtype] in dtypes.HALVES:
        return np.matmul(x.astype(np.float32), y.astype(np.float32)).astype(x.dtype)
    return np.matmul(x, y, out)


def _lower_matmul(j: Any, x: Any, y: Any) -> Any:
    dtype = dtypes.BY_NUMPY[x.dtype]
    if dtype is dtypes.bool:
        return j.np.matmul(x.astype(np.int32), y.astype(np.int32)) != 0
    wide = np.float32 if dtype in dtypes.HALVES else x.dtype
    return j.np.matmul(x, y, precision=j.precision, preferred_element_type=wide).astype(x.dtype)


def _vjp_right(g: Array, x: Array, operand_shape: Shape) -> Array:
    if len(operand_shape) == 2 and g.ndim > 2 and g.size and x.size:
        # One product over all rows, rather than a matrix for each batch and then their sum.
        x, g = (reshape(a, shape=(a.size // a.shape[-1], a.shape[-1])) for a in (x, g))
    return matmul(adjoint(x), g)


def _large_product(x: Spec, y: Spec) -> bool:
    """Whether BLAS beats XLA: on large squares, and on sums over many rows such as a covariance."""
    (rows, inner), columns = x.shape[-2:], y.shape[-1]
    return x.dtype._inexact and min(rows, columns) >= (32 if inner >= 4096 else 256) and inner >= 256


# Both operands have at least two axes.
matmul: Primitive = Primitive(
    "matmul",
    operands=("x", "y"),
    spec=_matmul_spec,
    numpy=_matmul,
    xla=_lower_matmul,
    vjp=(lambda g, y: matmul(g, adjoint(y)), _vjp_right),
    forward=Forward.MULTILINEAR,
    batch=batch_by_broadcasting(lambda: matmul),
    takes_out=True,
    stored=True,
    cost=1.0,
    prefers_numpy=_large_product,
)
