"""The short path of `x[i, j]`, `x[i, :j] = y` and `x[i, j] += y`, for an array that is all of its storage.

NumPy gets the index as the user wrote it. Its normal form is found only if something asks how the view was made.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import prod
from typing import Any

import numpy as np
from numpy import ndarray

from arrayx._base.dtypes import BY_NUMPY, DType, NDArray, float64
from arrayx._base.errors import quiet
from arrayx._base.primitive import Record
from arrayx._core.array import Alias, Array, alias_of, wrap
from arrayx._core.shortcuts import SMALL, Shortcut, beside, numbers_for, on_numbers, plain, together
from arrayx._core.snapshots import before_write
from arrayx._core.storages import writing
from arrayx._lazy.graph import Node
from arrayx._memory.host import LARGE
from arrayx._memory.pool import holds_alone
from arrayx._memory.references import others

_BOUNDS = frozenset({int, type(None), np.int64, np.int32})
_NUMBERS = {dtype: numbers_for(dtype) for dtype in BY_NUMPY}
_FLOAT = float64
_REST = (...,)  # makes one element a 0-d view, not a scalar


def _for_numpy(index: Any) -> Any:
    """An index of integers, slices and None, in which nothing can change later. None for any other."""
    if type(index) is not tuple:
        index = (index,)
    for item in index:
        if type(item) is not int:
            if type(item) is not slice:
                if type(item) not in _BOUNDS:
                    return None
            elif not (
                type(item.start) in _BOUNDS and type(item.stop) in _BOUNDS and type(item.step) in _BOUNDS
            ):
                return None
    return index + _REST


def _with_bounds_read(index: tuple[Any, ...]) -> Any:
    """`_for_numpy`, where slices begin or end at 0-d arrays whose values are at hand."""
    items = []
    for item in index:
        if type(item) is slice:
            bounds = [item.start, item.stop, item.step]
            for k, bound in enumerate(bounds):
                if type(bound) not in _BOUNDS:
                    value = plain(bound) if isinstance(bound, Array) else None
                    if value is None or value.ndim or value.dtype.kind not in "iu":
                        return None
                    bounds[k] = value.item()
            item = slice(*bounds)
        items.append(item)
    return _for_numpy(tuple(items))


def _gathered(x: Array, data: NDArray, key: Any) -> Array | None:
    """The small copy that an array of integers selects, or 0-d ones among integers."""
    index, traits, count = [], x._traits, 1
    for item in key if type(key) is tuple else (key,):
        if isinstance(item, Array):
            values = plain(item)
            if values is None or values.dtype.char not in "bhilBHI" or not together(x, item):
                return None
            if values.ndim and item is not key:
                return None
            traits, count, item = traits | item._traits, values.size, values
        elif type(item) is not int:
            return None
        index.append(item)
    if len(index) > data.ndim or count * prod(data.shape[len(index) :]) * data.itemsize >= SMALL:
        return None
    try:
        return beside(x, np.asarray(data[tuple(index)], order="C"), traits) if data.size else None
    except (IndexError, OverflowError):
        return None


def reader(
    general: Callable[[Array, Any], Array], kind: Callable[[], Alias]
) -> Callable[[Array, Any], Array]:
    """`general` behind its short path. `kind` makes an alias that finds its steps from its `index`."""

    def getitem(x: Array, key: Any, /) -> Array:
        data, parent = plain(x), x._alias or alias_of(x)
        if data is None or x._edge is not None:
            return general(x, key)
        index = fixed = _for_numpy(key)
        if index is None:
            if (out := _gathered(x, data, key)) is not None:
                return out
            if (index := _with_bounds_read(key if type(key) is tuple else (key,))) is None:
                return general(x, key)
        try:
            part = data[index]
        except (IndexError, ValueError, OverflowError):
            part = None
        base = x
        if parent.base is not None or parent.steps:  # `x[i][j]` is `x[i, j]`
            if parent.base is None or parent.index is None or set(map(type, parent.index[:-1])) != {int}:
                return general(x, key)
            base, index = parent.base, parent.index[:-1] + index
        if part is None:
            return general(x, key)
        if (payload := x._payload) is not data:
            # A view would keep all of the memory alive, and stand in the way of writing to it.
            if not part.ndim or (part.nbytes < LARGE and 8 * part.size <= data.size):
                part = part.copy()
            elif data.nbytes >= SMALL:
                return general(x, key)
            node = Node()
            node.value, node.device, part = part, payload.device, node
        out = wrap(part, x._traits)
        out._alias = alias = kind()
        alias.storage, alias.base, alias.epoch = parent.storage, base, parent.epoch
        alias.key, alias.index = key if base is x and fixed else index, index
        return out

    getitem.__doc__, getitem.__module__, getitem.__qualname__ = general.__doc__, general.__module__, "getitem"
    return getitem


def _written(x: Array, index: Any, values: Any) -> bool:
    """Store values of its dtype in an array that has passed the guard."""
    alias = x._alias or alias_of(x)
    storage = alias.storage
    if alias.base is not None or alias.steps or alias.frozen or x._edge is not None:
        return False
    try:
        if type(x._payload) is ndarray:
            before_write(x._payload)
            x._payload[index] = values
        else:
            with writing:
                if alias.epoch != storage.epoch or storage.data is not x._payload:
                    return False
                # Nodes are immutable, unless only the array and its storage could see the change.
                is_private = (
                    others(getattr, x, "_payload") == 1 and x._payload.buffer is x._payload.op is None
                )
                if not ((is_private and holds_alone(getattr, x._payload, "value")) or _made_private(x)):
                    return False
                storage.replaced = True
                alias.epoch = storage.epoch = storage.epoch + 1
                storage.data.value[index] = values
    except (IndexError, ValueError, OverflowError):  # and nothing was written
        return False
    storage.writes += 1
    return True


def _made_private(x: Array) -> bool:
    if x._payload.value.nbytes >= SMALL:
        return False
    node = Node()
    node.value, node.device = x._payload.value.copy(), x._payload.device
    x._payload = alias_of(x).storage.data = node
    return True


def assigned(x: Array, key: Any, value: Any) -> bool:
    """`x[key] = value`. False if it declines."""
    if (data := plain(x)) is None:
        return False
    is_array = isinstance(value, Array)
    if is_array and (theirs := value._alias) is not None and theirs.base is x and theirs.key is key:
        # `x[key] += y` ends by storing the view in its own place.
        ours = x._alias or alias_of(x)
        is_same = theirs.storage is ours.storage and not (ours.steps or ours.frozen or theirs.index is None)
        return is_same and x._edge is None and (data is not x._payload or data.flags.writeable)
    if (index := _for_numpy(key)) is None:
        return False
    if is_array:
        if theirs is not None and theirs.base is x and theirs.index == index:
            return False
        if (values := plain(value)) is None or values.dtype is not data.dtype or not together(x, value):
            return False
        if data is not x._payload:
            if values.ndim and values.nbytes >= SMALL:
                return False
        elif values.ndim == 1 and np.may_share_memory(values, data):
            values = values.copy()  # in one dimension, NumPy misses some overlaps
    elif type(value) in _NUMBERS[data.dtype]:
        try:
            values = value if type(value) is data.dtype.type else quiet().run(np.array, value, data.dtype)
        except OverflowError:
            return False
    else:
        return False
    del data
    return _written(x, index, values)


def _replaced(x: Array, result: Array | None) -> bool:
    """Let one number on a lazy device be another, which is cheaper than to write into it."""
    alias = x._alias or alias_of(x)
    if result is None or result._payload.value.ndim or alias.steps or alias.base is not None or alias.frozen:
        return False
    storage = alias.storage
    with writing:
        if x._edge is not None or storage.data is not x._payload:
            return False
        x._payload, storage.data, storage.replaced, alias.epoch, storage.epoch = (
            result._payload,
            result._payload,
            True,
            storage.epoch + 1,
            storage.epoch + 1,
        )
    storage.writes += 1
    return True


def updater(prim: Record, shortcut: Shortcut, dtypes: Collection[DType]) -> Callable[[Array, Any], bool]:
    """`view = prim(view, other)` for one number, or a view that the short path has made. False if it declines."""
    operate = on_numbers(prim).get(_FLOAT) if float64 in dtypes else None

    def updated(view: Array, other: Any) -> bool:
        alias = view._alias
        if (old := plain(view)) is None:
            return False
        if alias is None or alias.index is None or (x := alias.base) is None:
            return not old.ndim and old is not view._payload and _replaced(view, shortcut(view, other))
        if plain(x) is None or alias.storage is not x._alias.storage:  # type: ignore[union-attr]
            return False
        if old.ndim or old.dtype is not _FLOAT or operate is None:
            if (result := shortcut(view, other)) is None or (new := plain(result)) is None:
                return False
            if new.shape != old.shape or not _written(x, alias.index, new):
                return False
            if old is not view._payload:
                view._payload, alias.epoch = result._payload, alias.storage.epoch
            return True
        if type(other) is not float:
            if not isinstance(other, Array) or (values := plain(other)) is None:
                return False
            if values.ndim or values.dtype is not _FLOAT or not together(view, other):
                return False
            other = values.item()
        try:
            return _written(x, alias.index, operate(old.item(), other))
        except ArithmeticError:
            return False

    return updated
