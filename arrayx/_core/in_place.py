"""Writing into memory that is at hand and that nothing follows, where the executor has no kernel or no access."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from arrayx._backends.numpy import blocks
from arrayx._backends.numpy.threads import uninterrupted
from arrayx._base.dtypes import BY_NUMPY, NDArray
from arrayx._base.errors import quiet
from arrayx._base.primitive import Params, Record
from arrayx._core.array import Alias, Array, Storage, alias_of
from arrayx._core.dispatch import MANY, live
from arrayx._core.eager import SMALL, Shortcut, numbers_for, plain, together
from arrayx._core.modes import modes
from arrayx._core.payloads import spec_of
from arrayx._core.snapshots import before_write
from arrayx._core.storages import writing
from arrayx._ir.ops import op_for
from arrayx._lazy.graph import Node
from arrayx._memory.host import HEAVY, LARGE
from arrayx._memory.pool import holds_alone
from arrayx._memory.references import others


def _private_part(target: Array, alias: Alias) -> NDArray | None:
    """The memory of a lazy array, if nothing else could see it change. Nodes are otherwise immutable."""
    storage, owner = alias.storage, target if alias.base is None else alias.base
    if type(storage.data) is not Node or storage.data.op is not None or storage.data.buffer is not None:
        return None
    if others(getattr, storage, "data") != (owner._payload is storage.data):
        return None
    if not holds_alone(getattr, storage.data, "value"):
        return None
    memory = storage.data.value
    for prim, params in alias.steps:
        memory = prim.numpy(memory, **params)
    return memory if np.may_share_memory(memory, storage.data.value) else None


def stored(target: Array, prim: Record, operands: Sequence[Array], params: Params) -> bool:
    """`target = prim(target, *operands)` in the target's memory, for a result of its dtype. False if it declines."""
    alias = target._alias or alias_of(target)
    storage, on_cpu = alias.storage, type(alias.storage.data) is ndarray
    if plain(target) is None or not (on_cpu or prim.in_place is not None or target.size < MANY):
        return False
    values = []
    for operand in operands:
        if (value := plain(operand)) is None or not together(target, operand):
            return False
        if not on_cpu and value.nbytes >= LARGE:
            return False
        values.append(value)
    if (alias.frozen or alias.base is not None) and modes.grad:
        owner = target if alias.base is None else live(alias.base)
        if owner._edge is not None or alias_of(owner).frozen:
            return False
    if on_cpu:
        before_write(target._payload)
        return _run_into(target._payload, storage, prim, values, params)
    with writing:
        if alias.epoch != storage.epoch or (memory := _private_part(target, alias)) is None:
            return False
        storage.replaced, storage.epoch = True, storage.epoch + 1
        if alias.base is None and not alias.steps:
            alias.epoch = storage.epoch
        return _run_into(memory, storage, prim, values, params)


def _run_into(memory: NDArray, storage: Storage, prim: Record, values: list[NDArray], params: Params) -> bool:
    if not memory.flags.writeable:
        return False
    try:
        if prim.in_place is not None:
            quiet().run(prim.in_place, memory, *values, **params)
        elif memory.nbytes < HEAVY or not _stored_in_blocks(memory, prim, values, params):
            quiet().run(prim.numpy, memory, *values, out=memory, **params)
    except ValueError:  # the shapes do not fit, and nothing was written
        return False
    storage.writes += 1
    return True


def _stored_in_blocks(memory: NDArray, prim: Record, values: list[NDArray], params: Params) -> bool:
    op = op_for(prim, [spec_of(memory), *map(spec_of, values)], params)
    if op.spec.shape != memory.shape or not memory.flags.c_contiguous or blocks.best_cut(op, memory) is None:
        return False
    if any(value is not memory and np.may_share_memory(value, memory) for value in values):
        return False
    uninterrupted(lambda: blocks.run_alone(op, params, [memory, *values], memory))
    return True


# A loop over the elements of a lazy array would otherwise copy it for each.


def _written(x: Array, key: Any, values: Any) -> bool:
    """Store values of its dtype in a lazy array that has passed the guard, if it is all of its storage."""
    alias = x._alias or alias_of(x)
    storage = alias.storage
    if alias.base is not None or alias.steps or alias.frozen or x._edge is not None:
        return False
    with writing:
        if alias.epoch != storage.epoch or storage.data is not x._payload:
            return False
        # Nodes are immutable, unless only the array and its storage could see the change.
        is_private = others(getattr, x, "_payload") == 1 and x._payload.buffer is x._payload.op is None
        if not ((is_private and holds_alone(getattr, x._payload, "value")) or _made_private(x)):
            return False
        storage.replaced = True
        alias.epoch = storage.epoch = storage.epoch + 1
        try:
            storage.data.value[key] = values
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


def assigned_lazily(x: Array, key: Any, value: Any) -> bool:
    """`x[key] = value` for a lazy array and a key of integers and slices. False if it declines."""
    if plain(x) is None:
        return False
    if not isinstance(value, Array):
        if type(value) not in _NUMBERS[x.dtype]:
            return False
        try:
            number = quiet().run(np.array, value, x.dtype)
        except OverflowError:
            return False
        return (math.isinf(abs(value)) or not math.isinf(abs(number))) and _written(x, key, number)
    if (theirs := value._alias) is not None and theirs.base is x and theirs.is_indexed:
        # `x[key] += y` ends by storing the view in its own place.
        ours = alias_of(x)
        if theirs.key is key or theirs.key == key:
            return theirs.storage is ours.storage and not (ours.steps or ours.frozen) and x._edge is None
    if (values := plain(value)) is None or values.dtype is not x.dtype or not together(x, value):
        return False
    return values.nbytes < SMALL and _written(x, key, values)


_NUMBERS = {dtype: numbers_for(dtype) for dtype in BY_NUMPY}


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


def updated_lazily(view: Array, shortcut: Shortcut, other: Any) -> bool:
    """`view = shortcut(view, other)` for one lazy number, or a lazy view by indexing. False if it declines."""
    if (old := plain(view)) is None or old is view._payload:
        return False
    alias = view._alias
    if alias is None or not alias.is_indexed or (x := alias.base) is None:
        return not old.ndim and _replaced(view, shortcut(view, other))
    if plain(x) is None or alias.storage is not alias_of(x).storage:
        return False
    if (result := shortcut(view, other)) is None or (new := plain(result)) is None:
        return False
    if new.shape != old.shape or not _written(x, alias.key, new):
        return False
    view._payload, alias.epoch = result._payload, alias.storage.epoch
    return True
