"""Changing what a storage and its arrays hold. The rules of a write are in `_api/aliasing`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy import ndarray

from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.errors import quiet
from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._base.references import others
from arrayx._core.array import CLASSES, Array, ArrayState, alias_of, wrap
from arrayx._core.eager import plain, writable
from arrayx._core.lazy import calling, evaluation, sharing
from arrayx._core.lazy.graph import Node
from arrayx._core.lazy.risks import guarded, resolved, screened
from arrayx._core.modes import modes, setting, switch
from arrayx._core.payloads import read, same_value
from arrayx._core.snapshots import before_write
from arrayx._core.tracers import Tracer
from arrayx._host.exposure import is_exposed
from arrayx._host.values import assign, copied
from arrayx._ir.function import Function

A = TypeVar("A", bound=Array)

# A write to a part of a lazy array replaces all of it, so threads that fill different parts have to take turns.
writing = evaluation.lock


def stored_value(x: Array) -> Array:
    """All of the storage that `x` is a part of, as an array that is not linked to it."""
    return wrap((x._alias or alias_of(x)).storage.data, x._traits, x.device)


def stored_memory(x: Array) -> NDArray | None:
    """All of that storage, if it is memory on the host."""
    data = x._payload if x._alias is None else x._alias.storage.data
    return data if type(data) is ndarray else None


def as_instance(x: Array, cls: type[A]) -> A:
    """An array that nothing else holds, as an instance of a subclass, in a dialect of that class's kind."""
    kind = next(base for base in cls.__mro__ if base in CLASSES)
    traits = x._traits if CLASSES[x._traits] is kind else CLASSES.index(kind) | x._committed
    out = ArrayState.__new__(cls)
    out._payload, out._edge, out._alias, out._traits = x._payload, x._edge, x._alias, traits
    out._device = x.device
    return out


def take_value(x: Array, source: Array) -> None:
    """Give `x` the value of `source`, without touching its storage."""
    x._payload, x._device = source._payload, source.device


def replace_stored(owner: Array, new: Array, whole: Array) -> bool:
    """Let the storage of `owner` hold `whole`, of which `new` is the owner's part. Returns whether it is up to date."""
    storage = alias_of(owner).storage
    data = same_value(whole._payload)
    if type(data) is Node and data.risks and modes.screening and type(storage.data) is Node:
        if (safe := screened(data, storage.data)) is not data:
            storage.data, storage.replaced, storage.epoch = safe, True, storage.epoch + 1
            return False
    if type(data) is Node and type(storage.data) is ndarray and is_exposed(storage.data):
        values = read(whole, "a write")  # NumPy has a view of the memory, which has to see it
        before_write(storage.data)
        assign(storage.data, values)
        storage.epoch += 1
        return False
    # In one statement, so that after an interrupt every alias looks again.
    storage.data, storage.replaced, storage.epoch, owner._payload = (
        data,
        True,
        storage.epoch + 1,
        new._payload,
    )
    return type(data) is not Node or data is whole._payload


def shared_with_others(x: Array) -> Node:
    """The node of an up-to-date array on an accelerator that is no view, as memory that another library may write."""
    alias = alias_of(x)
    storage = alias.storage
    with writing:
        holders = 1 + sum([y is not None and y._held is storage.data for y in (x, alias.base)])
        is_held_elsewhere = others(getattr, storage, "data") + 1 > holders
        node = sharing.shared(storage.data, is_held_elsewhere)
        storage.data, storage.replaced, storage.epoch = node, True, storage.epoch + 1
    return node


def move_into_memory(x: Array, value: NDArray) -> None:
    """Let the storage of `x` hold a copy of its `value` as an ndarray, from which every alias is derived again."""
    storage = alias_of(x).storage
    storage.data, storage.replaced, storage.epoch = copied(value), True, storage.epoch + 1


def run_in_place(target: Array, prim: PrimitiveDef, operands: Sequence[Array], params: Params) -> None:
    """Run a primitive's in-place kernel on up-to-date arrays in memory."""
    assert prim.in_place is not None
    before_write(target._payload)
    quiet().run(prim.in_place, target._payload, *[operand._payload for operand in operands], **params)


def stored(target: Array, prim: PrimitiveDef, operands: Sequence[Array], params: Params) -> bool:
    """`target = prim(target, *operands)` in the target's memory, if nothing follows any of them and the shapes fit."""
    values = [plain(x) if x.device is target.device else None for x in operands]
    if any(value is None for value in values) or (memory := writable(target)) is None:
        return False
    before_write(memory)
    try:
        if prim.in_place is None:
            quiet().run(prim.numpy, memory, *values, out=memory, **params)
        else:
            quiet().run(prim.in_place, memory, *values, **params)
    except ValueError:  # and nothing was written
        return False
    alias_of(target).storage.writes += 1
    return True


def begin_write(target: Array) -> None:
    """Announce that other code is about to write into the memory of an up-to-date array."""
    before_write(target._payload)
    alias_of(target).storage.writes += 1


def swapped_in(x: Array, value: Array) -> bool:
    """Make a fresh `value` all that an up-to-date `x` holds, unless `x` is a view or a transform must see it."""
    alias = x._alias or alias_of(x)
    storage, data = alias.storage, value._payload
    if alias.steps or not switch.fast or type(data) is not type(storage.data) or isinstance(data, Tracer):
        return False
    if type(data) is Node and data.risks and modes.screening:
        data = screened(data, storage.data)
    storage.writes += 1
    if type(data) is ndarray:
        before_write(storage.data)
        assign(storage.data, data)
    else:
        x._payload, storage.data, storage.replaced, storage.epoch = data, data, True, storage.epoch + 1
        if alias.base is None:
            alias.epoch = storage.epoch
    return True


def called_in_place(
    body: Function, operands: Sequence[Array], overwritten: calling.Pairs
) -> list[Array] | None:
    """The outputs of a function on an accelerator, in the memory of the operands that they are about to replace.

    None if that is not possible, or not worth it.
    """
    device, nodes = operands[0].device, [x._held for x in operands]
    if device._host or device._is_split or not switch.fast or set(map(type, nodes)) != {Node}:
        return None
    whole = tuple([(k, n) for k, n in overwritten if alias_of(operands[k]).storage.data is nodes[k]])
    results = calling.call_in_place(body, nodes, whole, 2)  # the array and its storage
    return None if results is None else [wrap(node, 0, device) for node in results]


@contextmanager
def all_or_nothing(targets: Iterable[Array], sources: Iterable[Array]) -> Iterator[None]:
    """If a late error is in any of the `sources`, the block changes none of the `targets`."""
    pending_checks: dict[Device, frozenset[Any]] = {}
    for x in sources:
        if type(data := x._held) is Node and data.risks and (found := resolved(data)):
            pending_checks[data.device] = pending_checks.get(data.device, found) | found
    stores = [alias_of(x).storage for x in targets if x.device in pending_checks] if pending_checks else []
    before = [(storage, storage.data) for storage in stores if type(storage.data) is Node]
    with setting("screening", not before):
        yield
    for storage, old in before:
        if storage.data is not old:
            storage.data, storage.epoch = (
                guarded(storage.data, old, pending_checks[old.device]),
                storage.epoch + 1,
            )
