"""Reductions in the shapes of loop that XLA makes fast on the host.

There it vectorises a reduction along the last axis and fuses the operand into it, but walks any other axis one
column at a time, ten times slower.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from arrayx._base.shapes import with_ones
from arrayx._base.sizes import at_most
from arrayx._prims.along_axes.reduction_kernels import HALF, SHORT_SUM, SINGLE, Axes, count_of, double_of
from arrayx._xla.expressions import Expression

_PAIRWISE = {
    "sum": "add",
    "max": "maximum",
    "min": "minimum",
    "any": "logical_or",
    "all": "logical_and",
}

_SHORT_AXIS = 4  # too short to fill a vector
_RUN = 2048  # elements added up before their total joins others, which bounds the rounding error
_SMALL = 1 << 13  # elements, below which the plain form is fast enough and compiles sooner
_BLOCK_BYTES = 1 << 15
_CACHE_BYTES = 1 << 18
_STORED_BYTES = 4 << 20  # of an operand that may as well be stored


def reduced(j: Any, name: str, x: Expression, axes: Axes) -> Any:
    """`jax.numpy`'s reduction of this name over sorted axes, without changing the dtype."""
    dtype = x.value.dtype
    if name == "sum" and dtype in HALF:
        return reduced(j, name, _converted(x, np.float32), axes).astype(dtype)
    if not j.host or j.mesh is not None or _is_small(x.value):
        return _plain(j, name, x.value, axes)
    if j.layouts.is_turned(x.value) and set(axes) >= set(range(2, x.value.ndim)):
        return reduced(j, name, Expression(j.layouts.turned(x.value)), j.layouts.axes(x.value, axes))
    if name == "sum" and dtype == np.float32 and (total := _by_product(j, x.value, axes)) is not None:
        return total
    for axis in reversed(axes):
        x = Expression(_along(j, name, x, axis))
    return x.value


def _is_small(value: Any) -> bool:
    return at_most(value.size, _SMALL - 1)


def _by_product(j: Any, x: Any, axes: Axes) -> Any:
    """The sum over leading axes, such as a bias's gradient, as products with ones. A loop takes five kernels."""
    rest = x.shape[len(axes) :]
    if axes != tuple(range(len(axes))) or not at_most(x.size * 4, _STORED_BYTES) or math.prod(rest) < 16:
        return None
    count = count_of(x, axes)
    while count > 1:
        rows = max([n for n in range(1, min(count, SHORT_SUM // 4) + 1) if count % n == 0])
        if rows < min(count, 8):
            return None
        ones, count = j.hidden(j.np.ones(rows, x.dtype)), count // rows
        x = j.lax.dot_general(j.stored(x).reshape(rows, -1), ones, (((0,), (0,)), ((), ())))
    return j.hidden(x.reshape(rest))


def _plain(j: Any, name: str, value: Any, axes: Any) -> Any:
    if name != "sum":
        return getattr(j.np, name)(value, axes)
    # XLA may add the terms in turn. A sum of sums is hidden, or it would become one long sum.
    long = (
        value.dtype in SINGLE and not at_most(count_of(value, np.atleast_1d(axes).tolist()), _RUN) and j.host
    )
    return j.hidden(
        j.np.sum(value, axes, double_of(value.dtype) if long else value.dtype).astype(value.dtype)
    )


def _converted(x: Expression, dtype: Any) -> Expression:
    return Expression.of(lambda value: value.astype(dtype), x)


def _along(j: Any, name: str, x: Expression, axis: int) -> Any:
    shape, itemsize = x.value.shape, x.value.dtype.itemsize
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    combine = getattr(j.np, _PAIRWISE[name])
    if _is_small(x.value) or not at_most(length, math.inf):
        return _plain(j, name, x.value, axis)
    if length <= _SHORT_AXIS:
        return reduce(combine, [x.part(axis, k, 1).value for k in range(length)]).squeeze(axis)
    if inner == 1:
        return _in_runs(j, name, x, axis)
    if inner == shape[-1] and at_most(inner, _SHORT_AXIS):
        columns = [_in_runs(j, name, x.part(len(shape) - 1, k, 1), axis) for k in range(inner)]
        return j.np.concatenate(columns, -1)
    result_bytes = x.value.size // length * itemsize
    if at_most(length * inner * itemsize, _CACHE_BYTES) and not at_most(result_bytes // 4, _CACHE_BYTES):
        return _plain(j, name, x.value, axis)  # each of many slabs stays in the cache

    # Blocks of whole rows are combined into one that stays in the cache.
    rows = min(_BLOCK_BYTES // result_bytes, length) if at_most(result_bytes, _BLOCK_BYTES) else 1
    dtype = x.value.dtype
    if name == "sum" and dtype in SINGLE and length // rows > SHORT_SUM:
        return _along(j, name, _converted(x, double_of(dtype)), axis).astype(dtype)
    block = j.fori_loop(
        1,
        length // rows,
        lambda k, total: combine(total, x.part(axis, k * rows, rows).value),
        x.part(axis, 0, rows).value,
    )
    total = _with_rest(j, name, _plain(j, name, block, axis), x, axis, length % rows)
    return j.lax.optimization_barrier(total)  # or what uses it would reduce the block again for each element


def _in_runs(j: Any, name: str, x: Expression, axis: int) -> Any:
    """Along an axis that only axes of size 1 follow."""
    shape = x.value.shape
    runs, rest = divmod(shape[axis], _RUN)
    if runs < 2:
        return _plain(j, name, x.value, axis)
    body = x.part(axis, 0, runs * _RUN).value if rest else x.value
    totals = _plain(j, name, body.reshape(*shape[:axis], runs, _RUN, *shape[axis + 1 :]), axis + 1)
    return _with_rest(j, name, _in_runs(j, name, Expression(totals), axis), x, axis, rest)


def _with_rest(j: Any, name: str, total: Any, x: Expression, axis: int, rest: int) -> Any:
    if not rest:
        return total
    tail = x.part(axis, x.value.shape[axis] - rest, rest).value
    return getattr(j.np, _PAIRWISE[name])(total, _plain(j, name, tail, axis))


def total(j: Any, value: Any, axes: Axes, keepdims: bool = False) -> Any:
    """The sum of a value that a lowering has made itself."""
    result = reduced(j, "sum", Expression(value), axes)
    return result.reshape(with_ones(value.shape, axes)) if keepdims else result


def mean(j: Any, x: Expression, axes: Axes) -> Any:
    """In double precision, whose range holds any sum of singles."""
    return j.divide(reduced(j, "sum", _converted(x, double_of(x.value.dtype)), axes), count_of(x.value, axes))


def squared_deviations(j: Any, x: Expression, axes: Axes) -> Any:
    centre = Expression(mean(j, x, axes).reshape(with_ones(x.value.shape, axes)))
    return reduced(j, "sum", Expression.of(lambda x, m: j.np.square(x - m), x, centre), axes)


def norm(j: Any, x: Expression, axes: Axes) -> Any:
    shape, dtype = x.value.shape, x.value.dtype
    scale = j.np.ones((), np.float64)
    if dtype == np.float64 and x.value.size:
        peak = reduced(j, "max", Expression.of(abs, x), axes).reshape(with_ones(shape, axes))
        scale = j.np.where(peak > 2.0**400, 2.0**-600, j.np.where(peak < 2.0**-400, 2.0**600, scale))
    squares = Expression.of(lambda x, scale: j.np.square(x.astype(np.float64) * scale), x, Expression(scale))
    root = j.sqrt(reduced(j, "sum", squares, axes))
    return j.divide(root, scale.squeeze(axes) if scale.ndim else scale).astype(dtype)


def position(j: Any, name: str, x: Expression, axis: int) -> Any:
    """`argmax` or `argmin`. Down the columns, two passes over whole rows beat XLA's one."""
    shape = x.value.shape
    if (
        not j.host
        or j.mesh is not None
        or not at_most(_SMALL, x.value.size)
        or math.prod(shape[axis + 1 :]) <= _SHORT_AXIS
    ):
        return getattr(j.np, name)(x.value, axis)
    # Stored, since computing it twice may round differently.
    x = Expression(j.lax.optimization_barrier(x.value))
    extreme = j.np.expand_dims(_along(j, name.removeprefix("arg"), x, axis), axis)
    places = j.np.arange(shape[axis], dtype="int32" if shape[axis] < 2**31 else "int64")
    attained = Expression.of(
        lambda x, extreme, place: j.np.where((x == extreme) | (x != x), place, shape[axis]),
        x,
        Expression(extreme),
        Expression(places.reshape(-1, *(1,) * (len(shape) - axis - 1))),
    )
    return _along(j, "min", attained, axis).astype("int64")
