"""Primitives that read and write through a basic index key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base import keys
from arrayx._base.dtypes import NDArray
from arrayx._base.keys import Key
from arrayx._base.primitive import Params, View
from arrayx._base.shapes import Shape, Spec, check_broadcasts_to
from arrayx._base.sizes import at_most
from arrayx._base.spans import Span, length_of, whole
from arrayx._core.array import Array
from arrayx._core.cotangents import AddInto, ClearFrom
from arrayx._core.dispatch import Primitive
from arrayx._host.values import assign, copied
from arrayx._prims.structure.layout import all_batched, copy, padded, routing


def _starts_at_run_time(x: Spec, *values: Spec, key: Key, **params: Any) -> tuple[Params, tuple[int, ...]]:
    moved, starts = keys.split(key, x.shape)
    return {"key": moved, **params}, starts


def _lowest(positions: range | Span, extent: Any) -> Any:
    return positions.start if positions.step > 0 else positions.start - extent + 1


class _Window:
    """A key in XLA's terms: a contiguous box, strides inside it, and axes to reverse."""

    def __init__(self, j: Any, shape: Shape, key: Key, starts: Sequence[Any]) -> None:
        """Without `starts`, as with symbolic sizes, the key has not been moved to the origin."""
        spans = [
            item if isinstance(item, range | Span) else Span(item, 1, 1) for item in key if item is not None
        ]
        self.lengths = tuple(map(length_of, spans))
        self.strides = tuple(1 if at_most(n, 1) else abs(span.step) for span, n in zip(spans, self.lengths))
        self.sizes = tuple(
            n if stride == 1 else j.jax.core.max_dim((n - 1) * stride + 1, 0)
            for n, stride in zip(self.lengths, self.strides)
        )
        self.reversed = tuple(axis for axis, span in enumerate(spans) if span.step < 0)
        self.strided = any(stride > 1 for stride in self.strides)
        given = iter(starts)
        self.starts = [
            np.int64(0) if size == full else next(given) if starts else j.np.asarray(_lowest(span, size))
            for span, size, full in zip(spans, self.sizes, shape)
        ]

    def read(self, j: Any, x: Any) -> Any:
        if self.sizes == x.shape:
            return x
        return j.lax.dynamic_slice(x, self.starts, self.sizes, allow_negative_indices=False)


def lower_select(j: Any, x: Any, key: Key, starts: Sequence[Any]) -> Any:
    window = _Window(j, x.shape, key, starts)
    part = window.read(j, x)
    if window.strided:
        part = j.lax.slice(part, (0,) * x.ndim, window.sizes, window.strides)
    if window.reversed:
        part = j.lax.rev(part, window.reversed)
    return j.lax.reshape(part, keys.shape_of(key))


def _merge(first: Params, then: Params) -> Params | None:
    key = keys.compose(first["key"], then["key"])
    return None if key is None else {"key": key}


select: Primitive = routing(
    "select",
    spec=lambda x, key: Spec(keys.shape_of(key), x.dtype),
    numpy=lambda x, key: x[keys.for_numpy(key)],
    xla=lower_select,
    runtime=_starts_at_run_time,
    view=View(lambda old, new, key: put(old, new, key=key, add=False), merge=_merge),
    vjp=(lambda g, key: AddInto(put, (g,), {"key": key, "add": True}),),
    selects=True,
    batch=lambda args, batched, key: select(args[0], key=(whole(args[0].shape[0]), *key)),
)


def _put_spec(x: Spec, values: Spec, key: Key, add: bool) -> Spec:
    check_broadcasts_to(values.shape, keys.shape_of(key), "assignment")
    return x


def put_in_place(x: NDArray, values: NDArray, key: Key, add: bool) -> None:
    part = x[keys.for_numpy(key)]
    if add:
        np.add(part, values, out=part)
    else:
        # In one dimension, NumPy misses some overlaps of a source and a target that have different strides.
        assign(part, values.copy() if np.may_share_memory(part, values) else values)


def _put(x: NDArray, values: NDArray, key: Key, add: bool) -> NDArray:
    out = copied(x)
    put_in_place(out, values, key, add)
    return out


def lower_put(j: Any, x: Any, values: Any, key: Key, add: bool, starts: Sequence[Any]) -> Any:
    window = _Window(j, x.shape, key, starts)
    if 0 in window.lengths:
        return x
    if (
        j.host
        and window.sizes != x.shape
        and not at_most(math.prod(window.lengths), 1)
        and not j.operands[1].is_input
    ):
        # Fused into an update in place, values that come from `x` through a reshape would read what it has
        # just written. They would also be computed by one thread and without vectors.
        values = j.stored(values)
    values = j.np.broadcast_to(values, keys.shape_of(key))
    if add:
        values = j.np.add(lower_select(j, x, key, starts), values)
    values = j.lax.reshape(values, window.lengths)
    if window.reversed:
        values = j.lax.rev(values, window.reversed)
    if window.strided:
        gaps = [(0, 0, stride - 1) for stride in window.strides]
        chosen = j.lax.pad(j.np.ones(window.lengths, bool), False, gaps)
        values = j.lax.select(chosen, j.lax.pad(values, np.zeros((), x.dtype), gaps), window.read(j, x))
    if window.sizes == x.shape:
        return values
    return j.lax.dynamic_update_slice(x, values, window.starts, allow_negative_indices=False)


def _batch_put(args: Sequence[Array], batched: Sequence[bool], key: Key, add: bool) -> Array:
    x = all_batched(args, batched)[0]
    values = padded(args[1], len(keys.shape_of(key))) if batched[1] else args[1]
    return put(x, values, key=(whole(x.shape[0]), *key), add=add)


# `x` with `values` stored at `key`, or added there.
put: Primitive = routing(
    "put",
    operands=("x", "values"),
    spec=_put_spec,
    numpy=_put,
    in_place=put_in_place,
    xla=lower_put,
    runtime=_starts_at_run_time,
    vjp=(
        lambda g, key, add: g if add else ClearFrom(put, (), {"key": key, "add": False}),
        lambda g, key: copy(select(g, key=key)),  # a copy, since the rule above may clear `g` in place
    ),
    selects=True,
    batch=_batch_put,
)


def slice_along(x: Array, axis: int, item: int | slice) -> Array:
    return select(x, key=keys.along(x.shape, axis, item))


def reverse(x: Array, axis: int) -> Array:
    return slice_along(x, axis, slice(None, None, -1))
