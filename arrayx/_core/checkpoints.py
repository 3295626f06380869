"""Checkpoints: dropping what the tapes save, and computing it again from a record of what ran."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy import ndarray

from arrayx._base.memory import owner_of
from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._core.array import Array, wrap
from arrayx._core.dispatch import Primitive
from arrayx._core.lazy.graph import Abstract
from arrayx._core.modes import modes, setting, switch
from arrayx._core.payloads import spec_of
from arrayx._core.replay import replay
from arrayx._core.snapshots import snapshot, tracked_snapshot
from arrayx._core.tape import PrimitiveNode
from arrayx._core.tracers import Tracer, bottom, next_rank
from arrayx._host.exposure import is_exposed
from arrayx._ir.function import Builder

# `x`, but not before `g` is there. Without it, the compiler would merge the second computation with the first.
_after = Primitive(
    "after",
    operands=("x", "g"),
    spec=lambda x, g: x,
    numpy=lambda x, g: x,
    xla=lambda j, x, g: j.after(x, g),
    cost=0.0,
)


class _Dropped(Abstract):
    """The payload of a saved value that has to be computed again."""

    __slots__ = ("number",)

    number: int


def _changed(x: Any, change: Callable[[Array], Any]) -> Any:
    """A saved array or a tuple of them, with other payloads below all tracers."""
    if not isinstance(x, Array):
        return x and tuple([_changed(part, change) for part in x])
    data = x._payload
    new = data.mapped(lambda inner: _changed(inner, change)) if isinstance(data, Tracer) else change(x)
    if new is data:
        return x
    out = wrap(new, x._traits, x.device)
    out._edge = x._edge
    return tracked_snapshot(out)


def _change_saved(holder: PrimitiveNode | CheckpointScope, change: Callable[[Array], Any]) -> None:
    if holder._operands is not None:
        holder._operands = [_changed(x, change) for x in holder._operands]
        holder._out = _changed(holder._out, change)


class CheckpointScope:
    """One checkpointed call, as it ran below all transforms.

    It holds its inputs as a tape node holds its saved values, so that a scope around it can drop those in turn.
    """

    def __init__(self) -> None:
        self._operands: list[Any] = []
        self._out = self._level = None
        self._restore: Callable[[Any, Array], None] | None = None
        self._parent, self._trace, self._rank = modes.scope, modes.trace, next_rank()
        self._builder = Builder()
        self._known: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._in_memory: dict[int, list[int]] = defaultdict(list)  # the known payloads, by their owner
        self._handed_over: dict[int, object] = {}
        self._holders: weakref.WeakKeyDictionary[Any, list[int]] = weakref.WeakKeyDictionary()

    def note(self, prim: PrimitiveDef, args: Sequence[Array], params: Params, result: Any) -> None:
        """Add an operation that has just run."""
        made = self._builder.apply(prim, list(map(self._number_of, args)), params)
        for data, number in zip(result, made) if prim.multiple else [(result, made)]:
            self._learn(data, number)
        if self._parent is not None:
            self._parent.note(prim, args, params, result)

    def _find(self, data: Any) -> int | None:
        if type(data) is ndarray and (id(owner := owner_of(data)) in self._handed_over or is_exposed(data)):
            self.distrust(owner)
        known = self._known.get(id(data))
        return known[1] if known is not None and known[0]() is data else None

    def _learn(self, data: Any, number: int) -> None:
        if type(data) is not Abstract:
            self._known[id(data)] = weakref.ref(data), number
            self._in_memory[id(owner_of(data) if type(data) is ndarray else data)].append(id(data))

    def _number_of(self, x: Array) -> int:
        number = self._find(data := x._payload)
        if number is None:
            self._learn(data, number := self._builder.input(spec_of(data)))
            held = snapshot(wrap(data, 0, x.device))
            self._operands.append(held if self._parent is None else self._parent._dropped(self, held))
        return number

    def forget(self, owner: Any) -> None:
        """Some memory is about to change. What is read from it afterwards is a new input."""
        for key in self._in_memory.pop(id(owner), ()):
            self._known.pop(key, None)
        if self._parent is not None:
            self._parent.forget(owner)

    def distrust(self, owner: Any) -> None:
        """Other code has this memory, so its contents have to tell whether it has been written to."""
        contents = hash(owner.tobytes()) if type(owner) is ndarray else object()
        if self._handed_over.setdefault(id(owner), contents) != contents:
            self._handed_over[id(owner)] = contents
            self.forget(owner)
        if self._parent is not None:
            self._parent.distrust(owner)

    def copied(self, source: Any, target: Any) -> None:
        """`target` has been given the elements of `source`."""
        if (number := self._find(source)) is not None and spec_of(source) == spec_of(target):
            self._learn(target, number)
        if self._parent is not None:
            self._parent.copied(source, target)

    def _dropped(self, holder: PrimitiveNode | CheckpointScope, saved: Any) -> Any:
        def drop(x: Array) -> Any:
            if (number := self._find(data := x._payload)) is None:
                return data
            dropped = _Dropped()
            dropped.shape, dropped.dtype = spec_of(data)
            dropped.device, dropped.number = x.device, number
            self._holders.setdefault(holder, []).append(number)
            holder._restore = self._refill
            return dropped

        return _changed(saved, drop)

    def hollow(self, node: PrimitiveNode) -> None:
        """Drop what a new node has saved, unless its tape ends before this scope does."""
        if node._operands is not None and (node._level is None or node._level.rank < self._rank):
            node._operands = [self._dropped(node, x) for x in node._operands]
            node._out = self._dropped(node, node._out)

    def _refill(self, first: PrimitiveNode | CheckpointScope, g: Array) -> None:
        """Compute again what the holders on one tape have lost, now that the cotangent `g` has come."""
        if self._restore is not None:
            self._restore(self, g)
        holders = [holder for holder in list(self._holders) if holder._level is first._level]
        numbers = sorted({number for holder in holders for number in self._holders[holder]})
        signal, inputs = bottom(g), self._operands
        in_step = modes.trace is self._trace
        with (
            setting("trace", self._trace),
            setting("scope", None),
            setting("hooks", ()),
            setting("grad", False),
        ):
            lazily = in_step and type(signal._payload) is not ndarray
            inputs = [_after(x, signal) if lazily and x.shape and x.device is g.device else x for x in inputs]
            values = dict(zip(numbers, replay(self._builder.finish(numbers), inputs)))
        for holder in holders:
            _change_saved(
                holder, lambda x: (values[x._held.number] if type(x._held) is _Dropped else x)._payload
            )
            holder._restore = None
            del self._holders[holder]


def _hollow(node: PrimitiveNode, operands: Any, out: Any) -> None:
    if modes.scope is not None:
        modes.scope.hollow(node)


@contextmanager
def checkpointed() -> Iterator[None]:
    """Within the block, no tape keeps a value that can be computed again."""
    if not modes.grad:
        yield
        return
    builder = Builder() if modes.trace is None else modes.trace.builder
    outer, builder.scopes = builder.scopes, (*builder.scopes, builder.new_scope())
    observers = modes.observers if modes.scope is not None else (*modes.observers, _hollow)
    try:
        with switch.diverted(), setting("scope", CheckpointScope()), setting("observers", observers):
            yield
    finally:
        builder.scopes = outer
