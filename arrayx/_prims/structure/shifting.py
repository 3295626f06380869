"""Reading and writing through a basic key that moves from one turn of a loop to the next.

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
from arrayx._prims.structure.layout import all_batched, padded, routing
from arrayx._prims.structure.slicing import lower_put, lower_select, put_in_place

Numbers = tuple[int, ...]


def _shifted(shifts: Sequence[Any], starts: Numbers, moving: Numbers) -> list[Any]:
    moved = dict(zip(moving, shifts))
    return [moved[k] + start if k in moved else start for k, start in enumerate(starts)]


def _key(x: NDArray, shifts: Sequence[NDArray], key: Key, starts: Numbers, moving: Numbers) -> Key:
    return keys.joined(key, x.shape, _shifted(list(map(int, shifts)), starts, moving))


def _traced(j: Any, shifts: Sequence[Any], starts: Numbers, moving: Numbers) -> list[Any]:
    return [j.np.asarray(start, j.np.int64) for start in _shifted(shifts, starts, moving)]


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
    batch=lambda args, batched, key, **place: select_at(*args, key=(whole(args[0].shape[0]), *key), **place),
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


def _batch_put(args: Sequence[Array], batched: Sequence[bool], key: Key, **params: Any) -> Array:
    x = all_batched(args[:2], batched[:2])[0]
    values = padded(args[1], len(keys.shape_of(key))) if batched[1] else args[1]
    return put_at(x, values, *args[2:], key=(whole(x.shape[0]), *key), **params)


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
