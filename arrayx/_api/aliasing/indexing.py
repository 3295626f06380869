"""NumPy's indexing and assignment: basic keys give views, and arrays or masks give copies."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from arrayx._api.aliasing import writes
from arrayx._api.aliasing.strided_views import has_repeats
from arrayx._api.aliasing.strides import can_view_as
from arrayx._api.aliasing.views import extended, view
from arrayx._api.aliasing.windows import is_window, window_of
from arrayx._base import dtypes, keys
from arrayx._base.devices import CPU
from arrayx._base.keys import Key
from arrayx._base.nesting import leaf_types
from arrayx._base.shapes import Shape, check_broadcasts_to
from arrayx._base.sizes import Size
from arrayx._core.array import Array, ViewStep, alias_of, is_in_memory
from arrayx._core.dispatch import live
from arrayx._core.payloads import at_hand, from_host, node_of, raise_now, read
from arrayx._core.storages import stored, writing
from arrayx._core.tracers import carries_derivative
from arrayx._prims.along_axes.reductions import reduce_sum
from arrayx._prims.along_axes.sorting import flat_nonzero
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import where
from arrayx._prims.structure import gathering, layout
from arrayx._prims.structure.slicing import put, select


def _count(mask: Array, op: str) -> int:
    if mask.device is CPU or mask.device._host:
        return int(np.count_nonzero(read(live(mask), op)))
    return int(read(reduce_sum(cast(mask, dtypes.int64), axes=tuple(range(mask.ndim))), op))


def true_positions(mask: Array, op: str) -> Array:
    """The flat positions of a boolean array's true elements. This reads their number."""
    return flat_nonzero(mask, count=_count(mask, op))


def unravel(flat: Array, shape: Shape) -> tuple[Array, ...]:
    """Flat positions as one index array for each axis."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(flat % size)
        flat = flat // size
    return (flat, *reversed(indices))


def _as_item(item: Any) -> Any:
    """One entry of a key as an integer, a slice, None, `...`, or an Array of booleans or of int64."""
    if item is None or item is Ellipsis or type(item) in (int, slice, Size):
        return item
    if not isinstance(item, Array):
        if isinstance(item, list | tuple) and any(
            issubclass(kind, Array) for kind in leaf_types(item, "index")
        ):
            item = [part.tolist() if isinstance(part, Array) else part for part in item]
        elif not isinstance(item, bool | np.bool_ | np.ndarray) and hasattr(item, "__index__"):
            if not getattr(item, "ndim", 0):
                return operator.index(item)
        if hasattr(item, "mask") and np.ma.is_masked(item):
            raise IndexError(
                "index: this masked array has masked entries; use .compressed() or .filled(value)"
            )
        host = np.array(item)
        if not host.size and not isinstance(item, np.ndarray):
            host = host.astype(np.int64)
        if host.dtype.kind not in "biu":
            raise IndexError(
                f"index: {item!r} is not an index; use integers, slices, None, ... or integer or boolean arrays"
            )
        item = from_host(host if host.dtype.kind == "b" else host.astype(np.int64), CPU)
    if item.dtype in dtypes.INEXACT:
        raise IndexError(
            f"index: an index array must hold integers or booleans, not {item.dtype.name}; "
            "convert it with astype()"
        )
    return item if item.dtype is dtypes.bool else cast(item, dtypes.int64)


class _Advanced(NamedTuple):
    """A key with arrays, taken apart: a basic view, and the arrays that index some of the view's axes."""

    basic: Key
    arrays: list[Array]
    axes: list[int]  # of the view; a mask takes as many as it has dimensions, and a 0-d mask a new one
    adjacent: bool  # whether no slice, None or `...` stands between the arrays and integers


def _take_apart(items: list[Any], shape: Shape) -> _Advanced:
    basic: list[Any] = []
    arrays: list[Array] = []
    marks: list[int] = []
    for item in items:
        if isinstance(item, Array):
            width = item.ndim if item.dtype is dtypes.bool else 1
            arrays.append(item)
            marks += range(len(basic), len(basic) + max(width, 1))
            basic += [slice(None)] * width or [None]
        else:
            basic.append(item)
    key = keys.parse(tuple(basic), shape)
    assert key is not None
    filled = len(key) - len(basic)  # how many more entries than one the `...` became
    axes, axis = [], 0
    for position, item in enumerate(basic):
        if position in marks:
            axes.append(axis)
        axis += 1 + filled if item is Ellipsis else not isinstance(item, int)
    places = [k for k, item in enumerate(items) if isinstance(item, Array | int)]
    plan = _Advanced(key, arrays, axes, places[-1] - places[0] == len(places) - 1)

    sizes = iter([keys.shape_of(key)[axis] for axis in axes])
    for array in arrays:
        is_mask = array.dtype is dtypes.bool
        covered = tuple(next(sizes) for _ in range(max(array.ndim, 1) if is_mask else 1))
        if is_mask and array.ndim and any(have not in (0, want) for have, want in zip(array.shape, covered)):
            raise IndexError(
                f"index: a mask of shape {array.shape} does not match axes of sizes {covered}; "
                "make it from this array, or skip axes with ':'"
            )
    return plan


def _arranged(x: Array, plan: _Advanced) -> tuple[Array, list[Array], int]:
    """The view of `x` that has the indexed axes together, the integer indices, and their first axis."""
    indices: list[Array] = []
    for array in plan.arrays:
        is_mask = array.dtype is dtypes.bool
        indices += unravel(true_positions(array, "index"), array.shape) if is_mask else (array,)
    if plan.basic != keys.whole(x.shape):
        x = view(x, select, {"key": plan.basic})
    if plan.adjacent:
        return x, indices, plan.axes[0]
    order = (*plan.axes, *(axis for axis in range(x.ndim) if axis not in plan.axes))
    return view(x, layout.permute, {"axes": order}), indices, 0


def _parse(key: Any, shape: Shape) -> Key | _Advanced:
    items = key if isinstance(key, tuple) else (key,)
    basic = keys.parse(items, shape)
    if basic is None:
        converted = list(map(_as_item, items))
        basic = keys.parse(tuple(converted), shape)
        if basic is None:
            return _take_apart(converted, shape)
    return basic


def _is_leading_mask(key: Any, x: Array) -> bool:
    """Whether the key is one mask over the first axes, which can be taken as one axis."""
    if not (isinstance(key, Array) and key.dtype is dtypes.bool and key.shape == x.shape[: key.ndim]):
        return False
    return key.ndim < 2 or can_view_as(x, (key.size, *x.shape[key.ndim :]))


def _known_count(mask: Array, x: Array) -> int | None:
    """How many elements a mask beside `x` selects, if that can be told without waiting for an accelerator."""
    same = mask.device is x.device and mask._committed <= x._committed
    return _count(mask, "index") if same and (x.device is CPU or x.device._host) else None


def getitem(x: Array, key: Any, /) -> Array:
    """Index as NumPy does. Integers, slices, None and `...` give a view; arrays and masks give a copy."""
    if _is_leading_mask(key, x):
        rows = x if key.ndim == 1 else layout.reshape(x, shape=(key.size, *x.shape[key.ndim :]))
        if _known_count(key, x) == key.size:
            return layout.copy(rows)
        return gathering.gather(rows, true_positions(key, "index"), axis=0)
    if is_window(key):
        return window_of(x, key)
    plan = _parse(key, x.shape)
    if not isinstance(plan, _Advanced):
        return view(x, select, {"key": plan})
    source, indices, axis = _arranged(x, plan)
    # No index fits an empty axis, so the error need not wait for a read.
    if node_of(live(source)) is not None and 0 in source.shape[axis : axis + len(indices)]:
        _check_bounds(indices, source.shape[axis : axis + len(indices)], axis)
    return gathering.gather(source, *indices, axis=axis)


def _fitted(value: Array, shape: Shape) -> Array:
    """The value without the leading axes of size 1 that its place does not have."""
    extra = value.ndim - len(shape)
    if extra > 0 and value.shape[:extra] == (1,) * extra:
        value = layout.reshape(value, shape=value.shape[extra:])
    check_broadcasts_to(value.shape, shape, "assignment")
    return value


def _is_view_at(value: Array, x: Array, key: Key) -> bool:
    """Whether `value` is `x[key]` itself, as it is when `x[key] += y` stores its result."""
    theirs, ours = value._alias, alias_of(x)
    return (
        theirs is not None
        and theirs.base is (x if ours.base is None else ours.base)
        and theirs.storage is ours.storage
        and theirs.path == extended(ours.path, ViewStep(select, {"key": key}))
    )


def _store_all_or_none(x: Array, mask: Array, value: Array) -> bool:
    """Write through a mask whose elements are all alike. Returns whether they are."""
    rest = x.shape[mask.ndim :]
    is_read_anyway = value.size != 1 and value.ndim > len(rest)
    if not is_read_anyway and not is_in_memory(mask) and at_hand(mask) is None:
        return False
    count = _known_count(mask, x)
    if count == mask.size:
        value = _fitted(value, (count, *rest))
        if value.ndim > len(rest):
            value = layout.reshape(value, shape=(*mask.shape * (len(value) != 1), *value.shape[1:]))
        if not stored(x, put, (value,), {"key": keys.whole(x.shape), "add": False}):
            writes.assign(x, value, "assignment")
        return True
    if count != 0 or value.device is not x.device or carries_derivative(live(value)):
        return False
    _fitted(value, (0, *rest))
    writes.check_writable(x, "assignment")
    alias_of(x).storage.writes += 1
    return True


def store(x: Array, key: Any, value: Array) -> None:
    """`x[key] = value`, for a value of the same dtype."""
    x = live(x)
    if is_window(key):
        x, key = window_of(x, key), ...
    if _is_leading_mask(key, x):
        if _store_all_or_none(x, live(key), value):
            return
        if key.ndim > 1 and key.size and value.size != 1 and value.ndim > x.ndim - key.ndim:
            # One position for each element costs less to find and to follow than one for each axis.
            x = view(x, layout.reshape, {"shape": (key.size, *x.shape[key.ndim :])})
            key = layout.reshape(key, shape=(key.size,))
    plan = _parse(key, x.shape)
    if not isinstance(plan, _Advanced):
        if _is_view_at(value, x, plan):
            writes.check_writable(x, "assignment")
            return
        value = _fitted(value, keys.shape_of(plan))
        if not stored(x, put, (value,), {"key": plan, "add": False}):
            writes.assign(x, value, "assignment", plan)
        return

    writes.check_writable(x, "assignment")
    plan = plan._replace(arrays=[writes.brought_to(x, array, "assignment") for array in plan.arrays])
    if not _store_by_selection(x, plan, value):
        target, indices, axis = _arranged(x, plan)
        value = _fitted(value, gathering.gathered_shape(target.shape, indices, axis))
        if (
            not is_in_memory(live(target))
            and target.device is not CPU
            and any(array.dtype is not dtypes.bool for array in plan.arrays)
        ):
            _check_bounds(indices, target.shape[axis : axis + len(indices)], axis)
        writes.update(
            target, gathering.scatter, (value, *indices), {"axis": axis, "add": False}, "assignment"
        )


def _check_bounds(indices: list[Array], sizes: Shape, axis: int) -> None:
    """Raise now for an index out of range. Indices that the host still has need no wait for the device."""
    known = [at_hand(index) for index in indices]
    if all(values is not None for values in known):
        gathering.in_bounds.numpy(*known, sizes=sizes, axis=axis)
    else:
        raise_now(gathering.in_bounds(*indices, sizes=sizes, axis=axis))


def _store_by_selection(x: Array, plan: _Advanced, value: Array) -> bool:
    """Write through one mask without counting it, if every masked place gets the same value."""
    mask = plan.arrays[0]
    if len(plan.arrays) > 1 or mask.dtype is not dtypes.bool or not mask.size or has_repeats(x):
        return False
    shape = keys.shape_of(plan.basic)
    after = shape[plan.axes[-1] + 1 :]
    if value.size != 1 and value.ndim > len(after):
        return False
    value = writes.brought_to(x, _fitted(value, after), "assignment")
    target = x if plan.basic == keys.whole(x.shape) else view(x, select, {"key": plan.basic})
    mask = layout.reshape(mask, shape=(*mask.shape, *(1,) * len(after)))
    with writing:
        writes.take_over(target, where(mask, value, target), "assignment")
    return True
