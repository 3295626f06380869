"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, Literal, Unpack

from arrayx._api.arguments.reduced_axes import Aliases, Reduction
from arrayx._base.shapes import Axes, as_axes, without
from arrayx._core.array import Array
from arrayx._prims.along_axes import reductions
from arrayx._prims.along_axes.reductions import kept, reduce_any, reduce_max, reduce_min, reduce_sum
from arrayx._prims.elementwise.arithmetic import as_weights
from arrayx._prims.elementwise.casts import imag, real
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.transcendental import hypot
from arrayx._prims.linear_algebra import spectral
from arrayx._prims.linear_algebra.matrices import constant
from arrayx._prims.structure import layout
from arrayx.linalg._operands import matrices, narrowed, working


def _largest(sizes: Array, axes: tuple[int, ...]) -> Array:
    """The maximum of non-negative numbers, which is zero for none."""
    return (reduce_max if all(sizes.shape[axis] for axis in axes) else reduce_sum)(sizes, axes=axes)


def _vector_norm(x: Array, axes: tuple[int, ...], order: float) -> Array:
    if order == 2:
        if x.dtype.kind == "c":
            return hypot(reductions.norm(real(x), axes=axes), reductions.norm(imag(x), axes=axes))
        return reductions.norm(x, axes=axes)
    if order == 0:
        return reduce_sum(as_weights(x != 0, x), axes=axes)
    sizes = abs(x)
    if order == 1:
        return reduce_sum(sizes, axes=axes)
    if math.isinf(order):
        return _largest(sizes, axes) if order > 0 else reduce_min(sizes, axes=axes)
    # Measured in units of the term that counts most, the powers stay in range.
    unit = constant(_largest(sizes, axes) if order > 0 or not x.size else reduce_min(sizes, axes=axes))
    unit = choose((unit > 0) & (unit < math.inf), unit, 1)
    # The selections make the gradient zero at the kinks, where a power's own slope is infinite.
    total = reduce_sum(choose(sizes == 0, 0, (sizes / kept(unit, x.shape, axes)) ** order), axes=axes)
    return choose(
        total == 0 if order > 0 else reduce_any(sizes == 0, axes=axes), 0, unit * total ** (1 / order)
    )


def _vector_order(order: Any, op: str) -> float:
    if not isinstance(order, Real | Array) or math.isnan(order):
        raise ValueError(f"{op}: the order of a vector norm must be a number, not {order!r}")
    return float(order)


def vector_norm(
    x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2, **aliases: Unpack[Aliases]
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over the given axes, or over all.

    Orders inf and -inf give the largest and the smallest size, and 0 counts the elements that are not zero.
    """
    over = Reduction("vector_norm", x, axis, keepdims, aliases)
    result = _vector_norm(working(over.x), over.axes, _vector_order(ord, "vector_norm"))
    return over.finish(narrowed(result, over.x.dtype))


def _matrix_norm(x: Array, order: Any, op: str) -> Array:
    rows, columns = x.ndim - 2, x.ndim - 1
    if order not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"{op}: the order of a matrix norm is 'fro', 'nuc', ±1, ±2 or ±inf, not {order!r}")
    if order == "fro":
        return _vector_norm(x, (rows, columns), 2)
    if order == "nuc":
        return reduce_sum(spectral.svdvals(x), axes=(rows,))
    sizes = spectral.svdvals(x) if abs(order) == 2 else abs(x).sum(rows if abs(order) == 1 else columns)
    return _largest(sizes, (rows,)) if order > 0 else reduce_min(sizes, axes=(rows,))


def matrix_norm(
    x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Array:
    """A norm of each matrix: Frobenius ("fro"), or the sum of the singular values ("nuc").

    Orders 1, inf and 2 give the largest sum of sizes in a column, the same for rows, and the largest singular
    value. Their negatives give the smallest.
    """
    x = matrices(x, "matrix_norm")
    result = narrowed(_matrix_norm(working(x), "fro" if ord is None else ord, "matrix_norm"), x.dtype)
    return kept(result, x.shape, (x.ndim - 2, x.ndim - 1)) if keepdims else result


def norm(
    x: Array,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axes = None,
    keepdims: bool = False,
    **aliases: Unpack[Aliases],
) -> Array:
    """`vector_norm` over one axis or `matrix_norm` over two, as in NumPy. Without an order, the Euclidean norm."""
    over = Reduction("norm", x, axis, keepdims, aliases)
    a = working(over.x)
    if ord is None or len(over.axes) == 1:
        result = _vector_norm(a, over.axes, 2 if ord is None else _vector_order(ord, "norm"))
    elif len(over.axes) == 2:
        pair = as_axes(aliases.get("dim") if axis is None else axis, a.ndim, "norm")
        result = _matrix_norm(
            layout.permute(a, axes=(*without(tuple(range(a.ndim)), pair), *pair)), ord, "norm"
        )
    else:
        raise ValueError(f"norm: order {ord!r} needs one or two axes, not {over.axes}; use vector_norm()")
    return over.finish(narrowed(result, over.x.dtype))
