"""Reading and writing through a basic key that moves from one iteration of a loop to the next.

`key` and `starts` are as `keys.split` gives them. Each operand in `shifts` is added to the start that `moving` names.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrayx._base import keys
from arrayx._base.dtypes import NDArray
from arrayx._base.keys import Key
from arrayx._base.shapes import Spec
from arrayx._base.spans import whole
from arrayx._core.array import Array
from arrayx._core.cotangents import AddInto, ClearFrom
from arrayx._core.dispatch import Primitive
from arrayx._host.values import copied
from arrayx._prims.batching import on_rows
from arrayx._prims.structure.gathering import gather, index_shape, scatter
from arrayx._prims.structure.layout import all_batched, broadcast, padded, reshape, routing
from arrayx._prims.structure.ranges import positions
from arrayx._prims.structure.slicing import lower_put, lower_select, put_in_place

Numbers = tuple[int, ...]


def _shifted(shifts: Sequence[Any], starts: Numbers, moving: Numbers) -> list[Any]:
    moved = dict(zip(moving, shifts))
    return [moved[k] + start if k in moved else start for k, start in enumerate(starts)]


def _key(x: NDArray, shifts: Sequence[NDArray], key: Key, starts: Numbers, moving: Numbers) -> Key:
    return keys.joined(key, x.shape, _shifted(list(map(int, shifts)), starts, moving))


def _traced(j: Any, shifts: Sequence[Any], starts: Numbers, moving: Numbers) -> list[Any]:
    return [j.np.asarray(start, j.np.int64) for start in _shifted(shifts, starts, moving)]


def _indices(x: Array, shifts: Sequence[Array], key: Key, starts: Numbers, moving: Numbers) -> list[Array]:
    """The key as one array of indices for each axis, which can differ between the rows of a vmap."""
    items = [item for item in keys.joined(key, x.shape, starts) if item is not None]
    spans = [item if isinstance(item, range) else range(item, item + 1) for item in items]
    indices = [
        positions(len(span), axis, x.ndim, x) * span.step + span.start for axis, span in enumerate(spans)
    ]
    axes = [axis for axis, span in enumerate(spans) if keys.extent(span) != x.shape[axis]]
    for k, shift in zip(moving, shifts):
        indices[axes[k]] = indices[axes[k]] + shift
    return indices


def _batch_select(args: Sequence[Array], batched: Sequence[bool], key: Key, **place: Any) -> Array:
    def gathered(row: list[Array]) -> list[Array]:
        return [
            reshape(
                gather(row[0], *_indices(row[0], row[1:], key, **place), axis=0), shape=keys.shape_of(key)
            )
        ]

    if any(batched[1:]):
        return on_rows(gathered, args, batched)[0][0]
    return select_at(*args, key=(whole(args[0].shape[0]), *key), **place)


def _select_vjp(g: Array, shifts: Sequence[Array], key: Key, starts: Numbers, moving: Numbers) -> AddInto:
    return AddInto(put_at, (g, *shifts), {"key": key, "starts": starts, "moving": moving, "add": True})


select_at: Primitive = routing(
    "select_at",
    operands=("x", "*shifts"),
    spec=lambda x, *shifts, key, **place: Spec(keys.shape_of(key), x.dtype),
    numpy=lambda x, *shifts, **place: x[keys.for_numpy(_key(x, shifts, **place))].copy(),
    xla=lambda j, x, *shifts, key, **place: lower_select(j, x, key, _traced(j, shifts, **place)),
    vjp=(_select_vjp, None),
    selects=True,
    batch=_batch_select,
)


def _put_in_place(x: NDArray, values: NDArray, *shifts: NDArray, add: bool, **place: Any) -> None:
    put_in_place(x, values, _key(x, shifts, **place), add)


def _put(x: NDArray, *operands: NDArray, **params: Any) -> NDArray:
    out = copied(x)
    _put_in_place(out, *operands, **params)
    return out


def _target_vjp(
    g: Array, shifts: Sequence[Array], key: Key, starts: Numbers, moving: Numbers, add: bool
) -> Any:
    params = {"key": key, "starts": starts, "moving": moving, "add": False}
    return g if add else ClearFrom(put_at, tuple(shifts), params)


def _batch_put(args: Sequence[Array], batched: Sequence[bool], key: Key, add: bool, **place: Any) -> Array:
    def scattered(row: list[Array]) -> list[Array]:
        indices = _indices(row[0], row[2:], key, **place)
        values = reshape(broadcast(row[1], shape=keys.shape_of(key)), shape=index_shape(indices))
        return [scatter(row[0], values, *indices, axis=0, add=add)]

    if any(batched[2:]):
        return on_rows(scattered, args, batched)[0][0]
    x = all_batched(args[:2], batched[:2])[0]
    values = padded(args[1], len(keys.shape_of(key))) if batched[1] else args[1]
    return put_at(x, values, *args[2:], key=(whole(x.shape[0]), *key), add=add, **place)


put_at: Primitive = routing(
    "put_at",
    operands=("x", "values", "*shifts"),
    spec=lambda x, *operands, **params: x,
    numpy=_put,
    in_place=_put_in_place,
    xla=lambda j, x, values, *shifts, key, add, **place: lower_put(
        j, x, values, key, add, _traced(j, shifts, **place)
    ),
    vjp=(
        _target_vjp,
        lambda g, shifts, key, starts, moving: select_at(g, *shifts, key=key, starts=starts, moving=moving),
        None,
    ),
    selects=True,
    batch=_batch_put,
)
