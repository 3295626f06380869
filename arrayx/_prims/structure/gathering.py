"""Primitives that read and write through arrays of indices.

The int64 index arrays broadcast together, and index consecutive axes from `axis` on. Their common shape takes
the place of those axes. Negative indices count from the end, and any other outside an axis is an IndexError.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayx._base import dtypes, shapes
from arrayx._base.dtypes import NDArray
from arrayx._base.keys import out_of_bounds
from arrayx._base.primitive import Routine
from arrayx._base.shapes import Shape, Spec, check_broadcasts_to, with_size
from arrayx._base.sizes import at_most
from arrayx._base.tilings import Tiling, following
from arrayx._core.array import Array
from arrayx._core.cotangents import AddInto, ClearFrom
from arrayx._core.dispatch import Primitive
from arrayx._host.values import copied
from arrayx._prims.along_axes.reduction_kernels import HALF, SHORT_SUM, SINGLE, double_of
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure.layout import (
    aligned,
    all_batched,
    batch_size,
    broadcast,
    move_axis,
    padded,
    reshape,
    routing,
)
from arrayx._prims.structure.ranges import counting, positions


def index_shape(indices: Sequence[Any]) -> Shape:
    try:
        return shapes.broadcast("index", *[index.shape for index in indices])
    except ValueError as error:
        raise IndexError(str(error)) from None


def gathered_shape(shape: Shape, indices: Sequence[Any], axis: int) -> Shape:
    return (*shape[:axis], *index_shape(indices), *shape[axis + len(indices) :])


def _check_bounds(indices: Sequence[NDArray], sizes: Sequence[int], axis: int) -> None:
    if 0 in index_shape(indices):
        return
    for k, (index, size) in enumerate(zip(indices, sizes)):
        if index.min() < -size or index.max() >= size:
            offender = index[(index < -size) | (index >= size)].flat[0]
            raise IndexError(out_of_bounds(offender, axis + k, size))


def _lower_bounds(j: Any, indices: Sequence[Any], sizes: Sequence[int], axis: int) -> None:
    if 0 not in index_shape(indices):
        for k, (index, size) in enumerate(zip(indices, sizes)):
            j.check((index < -size) | (index >= size), IndexError, out_of_bounds("{}", axis + k, size), index)


def _failures(x: Spec, indices: Sequence[Spec], axis: int) -> list[str]:
    return [out_of_bounds("{}", k, x.shape[k]) for k in range(axis, axis + len(indices))]


def _accepts(x: Spec, indices: Sequence[Spec], axis: int, first: int) -> dict[int, Routine]:
    def is_within(size: int, index: NDArray) -> bool:
        return bool(-size <= index.min() and index.max() < size)

    sizes = () if 0 in index_shape(indices) else x.shape[axis : axis + len(indices)]
    return {first + k: partial(is_within, size) for k, size in enumerate(sizes)}


def _key(indices: Sequence[Any], axis: int) -> tuple[Any, ...]:
    return (*(slice(None),) * axis, *indices)


def _gather(x: NDArray, *indices: NDArray, axis: int) -> Any:
    if not x.size:
        _check_bounds(indices, x.shape[axis:], axis)
        return np.empty(gathered_shape(x.shape, indices, axis), x.dtype)
    try:
        if len(indices) == 1 and x.flags.c_contiguous:
            return x.take(indices[0], axis)
        result = x[_key(indices, axis)]
    except IndexError:
        _check_bounds(indices, x.shape[axis:], axis)
        raise
    return result if any(index.ndim for index in indices) else result.copy()  # 0-d indices give a view


def _by_rows(j: Any, x: Any, indices: Sequence[Any], axis: int) -> list[Any]:
    """The other indices, if the first gives each row of `x` its own number. Told so, a mesh moves no rows."""
    if j.mesh is None:
        return []
    shape = index_shape(indices)
    own = (len(x), *(1,) * (len(shape) - 1))
    first = j.operands[-len(indices)]
    while reshaped := first.made_by(reshape):
        first = reshaped[1][0]
    if axis or not first.made_by(counting) or indices[0].shape != own:
        return []
    return [j.np.broadcast_to(index, shape) for index in indices[1:]] if shape[0] == len(x) else []


def _lower_gather(j: Any, x: Any, *indices: Any, axis: int) -> Any:
    _lower_bounds(j, indices, x.shape[axis:], axis)
    shape = gathered_shape(x.shape, indices, axis)
    if not x.size or 0 in shape:
        return j.np.zeros(shape, x.dtype)
    if rows := _by_rows(j, x, indices, axis):
        return j.jax.vmap(lambda row, *rest: row.at[rest].get(mode="clip"))(x, *rows)
    return x.at[_key(indices, axis)].get(mode="clip")


def _with_row_index(indices: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """Batched index arrays, after one that picks each row's own slice of a batch axis."""
    size = batch_size(indices, batched)
    indices = aligned(indices, batched)
    return [positions(size, 0, max(index.ndim for index in indices), indices[0]), *indices]


def _batch_gather(args: Sequence[Array], batched: Sequence[bool], axis: int) -> Array:
    x, *indices = args
    if not any(batched[1:]):
        return gather(x, *indices, axis=axis + 1)
    if batched[0]:
        result = gather(move_axis(x, 0, axis), *_with_row_index(indices, batched[1:]), axis=axis)
    else:
        result = gather(x, *aligned(indices, batched[1:]), axis=axis)
    return move_axis(result, axis, 0)


def _gather_tilings(result: Spec, x: Spec, *indices: Spec, axis: int) -> list[Tiling]:
    """The axes of `x` that are not indexed, and those of the indices."""
    after = len(x.shape) - axis - len(indices)
    tilings = []
    for k in range(len(result.shape)):
        if axis <= k < len(result.shape) - after:
            tilings.append(Tiling(k, (None, *[following(result, index, k, after) for index in indices])))
        else:
            own = k if k < axis else k + len(x.shape) - len(result.shape)
            tilings.append(Tiling(k, (own, *[None] * len(indices))))
    return tilings


gather: Primitive = routing(
    "gather",
    tilings=_gather_tilings,
    operands=("x", "*indices"),
    spec=lambda x, *indices, axis: Spec(gathered_shape(x.shape, indices, axis), x.dtype),
    numpy=_gather,
    xla=_lower_gather,
    failures=lambda x, *indices, axis: _failures(x, indices, axis),
    accepts=lambda x, *indices, axis: _accepts(x, indices, axis, 1),
    vjp=(lambda g, indices, axis: AddInto(scatter, (g, *indices), {"axis": axis, "add": True}), None),
    selects=True,
    batch=_batch_gather,
    cost=1.0,
)


def _scatter_spec(x: Spec, values: Spec, *indices: Spec, axis: int, add: bool) -> Spec:
    check_broadcasts_to(values.shape, gathered_shape(x.shape, indices, axis), "assignment")
    return x


def _accumulator(x: Any, indices: Sequence[Any], axis: int) -> Any:
    """The dtype to add in. Single precision is widened where there are so many terms that this costs little."""
    if x.dtype in HALF:
        return np.dtype(np.float32)
    if x.dtype not in SINGLE:
        return x.dtype
    places = math.prod(x.shape[axis : axis + len(indices)])
    terms = math.prod(index_shape(indices))
    return (
        x.dtype
        if terms == places or at_most(terms, 4 * SHORT_SUM) or at_most(terms, places)
        else double_of(x.dtype)
    )


_ROUND = 1 << 12  # elements


def _add_in_rounds(x: NDArray, values: NDArray, index: NDArray, axis: int) -> tuple[NDArray, NDArray]:
    """Add the first term for each place at once, then the second, which beats `at`. Returns the few that are left."""
    places = index.ravel() % x.shape[axis]
    values = values.reshape(with_size(x.shape, axis, len(places)))
    left = np.argsort(places, stable=True)
    while True:
        is_first = np.diff(places[left], prepend=-1) != 0
        chosen = left[is_first]
        if len(chosen) * (x.size // x.shape[axis]) < max(_ROUND, len(left)):
            return values.take(left, axis), places[left]
        x[_key([places[chosen]], axis)] += values.take(chosen, axis)
        left = left[~is_first]


def _scatter_in_place(x: NDArray, values: NDArray, *indices: NDArray, axis: int, add: bool) -> None:
    _check_bounds(indices, x.shape[axis:], axis)
    if 0 in index_shape(indices):
        return
    values, *unshared = [part.copy() if np.may_share_memory(part, x) else part for part in (values, *indices)]
    if add and (dtype := _accumulator(x, indices, axis)) != x.dtype:
        wide = x.astype(dtype)
        _scatter_in_place(wide, values.astype(dtype), *unshared, axis=axis, add=True)
        x[...] = wide
    elif add:
        # `at` reads past the end of values that it has to broadcast itself, in some versions of NumPy.
        values = np.broadcast_to(values, gathered_shape(x.shape, indices, axis))
        if len(indices) == 1 and values.size >= max(32 * indices[0].size, _ROUND):
            values, unshared[0] = _add_in_rounds(x, values, unshared[0], axis)
        np.add.at(x, _key(unshared, axis), values)
    else:
        # With operands in C order, NumPy writes in that order, so the last of repeated indices wins.
        x[_key([np.asarray(index, order="C") for index in unshared], axis)] = np.asarray(values, order="C")


def _scatter(x: NDArray, values: NDArray, *indices: NDArray, axis: int, add: bool) -> NDArray:
    out = copied(x)
    _scatter_in_place(out, values, *indices, axis=axis, add=add)
    return out


def _lower_scatter(j: Any, x: Any, values: Any, *indices: Any, axis: int, add: bool) -> Any:
    if add and (dtype := _accumulator(x, indices, axis)) != x.dtype:
        return _lower_scatter(j, x.astype(dtype), values.astype(dtype), *indices, axis=axis, add=True).astype(
            x.dtype
        )
    sizes = x.shape[axis : axis + len(indices)]
    _lower_bounds(j, indices, sizes, axis)
    shape = gathered_shape(x.shape, indices, axis)
    if not x.size or 0 in shape:
        return x
    values = j.np.broadcast_to(values, shape)
    if add and x.dtype != bool and (rows := _by_rows(j, x, indices, axis)):
        return j.jax.vmap(lambda row, v, *rest: row.at[rest].add(v, mode="drop"))(x, values, *rows)
    if add:
        places = x.at[_key(indices, axis)]
        return (places.max if x.dtype == bool else places.add)(values, mode="drop")
    # XLA does not say which of repeated indices wins, so the losers are sent out of range and dropped.
    first = j.np.where(_lower_is_last(j, *indices, sizes=sizes), indices[0], sizes[0])
    return x.at[_key([first, *indices[1:]], axis)].set(values, mode="drop")


def _scatter_values_vjp(g: Array, indices: Sequence[Array], axis: int, add: bool) -> Array:
    taken = gather(g, *indices, axis=axis)
    if add:
        return taken
    stored = is_last(*indices, sizes=g.shape[axis : axis + len(indices)])
    return choose(reshape(stored, shape=(*stored.shape, *(1,) * (g.ndim - axis - len(indices)))), taken, 0)


def _batch_scatter(args: Sequence[Array], batched: Sequence[bool], axis: int, add: bool) -> Array:
    x, values, indices = all_batched(args, batched)[0], args[1], args[2:]
    index_ndim = max(index.ndim - has for index, has in zip(indices, batched[2:]))
    ndim = x.ndim - 1 - len(indices) + index_ndim
    values = padded(values if batched[1] else reshape(values, shape=(1, *values.shape)), ndim)
    if not any(batched[2:]):
        return scatter(x, values, *indices, axis=axis + 1, add=add)
    x, values = move_axis(x, 0, axis), move_axis(values, 0, axis)
    return move_axis(scatter(x, values, *_with_row_index(indices, batched[2:]), axis=axis, add=add), axis, 0)


# `x` with `values` stored at the indices, the last of repeated ones winning; or with all of them added there.
scatter: Primitive = routing(
    "scatter",
    operands=("x", "values", "*indices"),
    spec=_scatter_spec,
    numpy=_scatter,
    in_place=_scatter_in_place,
    xla=_lower_scatter,
    failures=lambda x, values, *indices, axis, add: _failures(x, indices, axis),
    accepts=lambda x, values, *indices, axis, add: _accepts(x, indices, axis, 2),
    vjp=(
        lambda g, indices, axis, add: (
            g if add else ClearFrom(scatter, tuple(indices), {"axis": axis, "add": False})
        ),
        _scatter_values_vjp,
        None,
    ),
    selects=True,
    batch=_batch_scatter,
    stored=True,
    cost=1.0,
)


def _is_last(*indices: NDArray, sizes: Shape) -> NDArray:
    shape = index_shape(indices)
    if 0 in sizes:
        return np.ones(shape, bool)
    cells = np.ravel(np.ravel_multi_index(indices, sizes, mode="wrap"))
    order = np.arange(cells.size)
    writer = np.empty(math.prod(sizes), order.dtype)  # only the cells that are written get read
    writer[cells] = order
    return np.reshape(writer[cells] == order, shape)


def _lower_is_last(j: Any, *indices: Any, sizes: Shape) -> Any:
    shape = index_shape(indices)
    if at_most(math.prod(shape), 1) or 0 in sizes:
        return j.np.ones(shape, bool)
    order = j.np.arange(math.prod(shape)).reshape(shape)
    writer = j.np.zeros(sizes, order.dtype).at[indices].max(order, mode="drop")
    return writer.at[indices].get(mode="clip") == order


# Which entries of the indices are the last to name their cell.
is_last: Primitive = Primitive(
    "is_last",
    operands=("*indices",),
    spec=lambda *indices, sizes: Spec(index_shape(indices), dtypes.bool),
    numpy=_is_last,
    xla=_lower_is_last,
    batch=lambda args, batched, sizes: is_last(
        *_with_row_index(args, batched), sizes=(batch_size(args, batched), *sizes)
    ),
)


def _in_bounds(*indices: NDArray, sizes: Shape, axis: int) -> NDArray:
    _check_bounds(indices, sizes, axis)
    return np.array(True)


def _lower_in_bounds(j: Any, *indices: Any, sizes: Shape, axis: int) -> Any:
    _lower_bounds(j, indices, sizes, axis)
    return j.np.array(True)


# True, or an IndexError. It lets a write check its indices without computing the array that it writes to.
in_bounds: Primitive = Primitive(
    "in_bounds",
    operands=("*indices",),
    spec=lambda *indices, sizes, axis: Spec((), dtypes.bool),
    numpy=_in_bounds,
    xla=_lower_in_bounds,
    batch=lambda args, batched, **params: broadcast(
        in_bounds(*aligned(args, batched), **params), shape=(batch_size(args, batched),)
    ),
)


def indices_along(shape: Shape, indices: Array, axis: int) -> list[Array]:
    """Index arrays for every axis of `shape`: `indices` for `axis`, and each position's own for the others."""
    return [indices if k == axis else positions(size, k, len(shape), indices) for k, size in enumerate(shape)]


def take_along(x: Array, indices: Array, axis: int) -> Array:
    return gather(x, *indices_along(x.shape, indices, axis), axis=0)
