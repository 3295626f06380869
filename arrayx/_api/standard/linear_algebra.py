"""Products of matrices, vectors and tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from arrayx._api.arguments.operands import as_array, either, promoted
from arrayx._api.standard.manipulation import swapaxes
from arrayx._base.dtypes import HALVES
from arrayx._base.layouts import Sparse
from arrayx._base.shapes import as_axes, as_axis, as_int, without
from arrayx._base.sizes import at_most
from arrayx._base.wording import named
from arrayx._core.array import Array
from arrayx._core.dispatch import bind
from arrayx._core.modes import switch
from arrayx._prims.elementwise.casts import at_least_single, cast, rounded_once
from arrayx._prims.linear_algebra import products
from arrayx._prims.structure import layout


def _pair(op: str, x1: Array, x2: Array) -> list[Array]:
    x1, x2 = as_array(x1, op), as_array(x2, op)
    return [x1, x2] if x1.dtype is x2.dtype and switch.fast else promoted(op, x1, x2)


def _product(x: Array, y: Array) -> Array:
    # The gradient of a stack that is broadcast is a sum of products, which must not be rounded one by one.
    if y.ndim > 2 and x.dtype in HALVES and x.shape[:-2] != y.shape[:-2]:
        return rounded_once(products.matmul, x, y)
    return bind(products.matmul, (x, y), {})  # type: ignore[no-any-return]


def matmul(x1: Array, x2: Array, /) -> Array:
    """The matrix product over the last two axes, broadcasting the others. A vector counts as a row or column."""
    if isinstance(x1, Sparse) or isinstance(x2, Sparse):
        return x1 @ x2
    x, y = _pair("matmul", x1, x2)
    left, right = x.shape, y.shape
    if not left or not right:
        raise named(
            ValueError(f"matmul: shapes {left} and {right} include a 0-d array; scale with * instead")
        )
    if left[-1] != right[-min(2, len(right))]:
        raise products.misaligned(left, right, left[-1], right[-min(2, len(right))])
    if len(left) > 1 and len(right) > 1:
        return _product(x, y)
    if len(left) == len(right) and at_most(left[0], products.LONG_PRODUCT) and x.dtype not in HALVES:
        return products.dot(x, y)
    result = _product(
        x if len(left) > 1 else layout.reshape(x, shape=(1, *left)),
        y if len(right) > 1 else layout.reshape(y, shape=(*right, 1)),
    )
    return layout.reshape(result, shape=(*result.shape[:-2], *left[-2:-1], *right[1:][-1:]))


def matrix_transpose(x: Array, /) -> Array:
    """A view with the last two axes swapped."""
    x = as_array(x, "matrix_transpose")
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: expected matrices, but the array has shape {x.shape}")
    return swapaxes(x, -1, -2)


def tensordot(
    x1: Array, x2: Array, /, axes: int | tuple[Sequence[int], Sequence[int]] = 2, *, dims: int | None = None
) -> Array:
    """The sum of products over paired axes: the last `axes` of `x1` and the first of `x2`, or those listed."""
    x, y = _pair("tensordot", x1, x2)
    axes = either("tensordot", axes, dims, 2, "axes and dims")
    if not isinstance(axes, Sequence):
        count = as_int(axes, "tensordot", "axes")
        if not 0 <= count <= min(x.ndim, y.ndim):
            raise ValueError(f"tensordot: cannot pair {count} axes of shapes {x.shape} and {y.shape}")
        axes = range(-count, 0), range(count)
    left, right = as_axes(axes[0], x.ndim, "tensordot"), as_axes(axes[1], y.ndim, "tensordot")
    paired = [x.shape[axis] for axis in left]
    if paired != [y.shape[axis] for axis in right]:
        raise ValueError(
            f"tensordot: shapes {x.shape} and {y.shape} differ along axes {left} and {right}; "
            "pair axes of equal sizes"
        )
    rows, columns, inner = without(x.shape, left), without(y.shape, right), math.prod(paired)
    x = layout.permute(x, axes=(*without(tuple(range(x.ndim)), left), *left))
    y = layout.permute(y, axes=(*right, *without(tuple(range(y.ndim)), right)))
    result = products.matmul(
        layout.reshape(x, shape=(math.prod(rows), inner)),
        layout.reshape(y, shape=(inner, math.prod(columns))),
    )
    return layout.reshape(result, shape=(*rows, *columns))


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1, dim: int | None = None) -> Array:
    """The dot product of vectors along an axis, conjugating `x1` and broadcasting the other axes."""
    x, y = _pair("vecdot", x1, x2)
    axis = either("vecdot", axis, dim, -1)
    x, y = (layout.move_axis(part, as_axis(axis, part.ndim, "vecdot"), part.ndim - 1) for part in (x, y))
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"vecdot: the vectors have {x.shape[-1]} and {y.shape[-1]} elements; pass an axis along which they agree"
        )
    terms = at_least_single(x.conj() if x.dtype.kind == "c" else x) * y
    return cast(terms.sum(-1, dtype=terms.dtype), x.dtype)
