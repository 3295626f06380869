"""Running a function on symbols, to find what it computes and what it does to the arrays outside."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from arrayx._api.aliasing import writes
from arrayx._base.devices import CPU, Device
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.modes import modes
from arrayx._core.tape import Edge, Leaf, PrimitiveNode, reachable
from arrayx._core.tracers import is_batched
from arrayx._core.tracing import External, Trace
from arrayx._prims.markers import MARKERS
from arrayx._prims.random import highest


class Effect(enum.Enum):
    """What a function did to an outside array."""

    WRITE = enum.auto()
    UNSEEN_WRITE = enum.auto()  # one that left the array's history as it was
    GRAD = enum.auto()  # an assignment to `.grad`
    SENT = enum.auto()  # a backward pass went on toward the array's history


class Change(NamedTuple):
    effect: Effect
    external: External
    value: Array | None


class Output(NamedTuple):
    """A value of the function, and how the array for it is placed."""

    number: int
    device: Device
    traits: int


def _is_differentiable(edge: Edge | None) -> bool:
    """Whether there is a history, and no backward pass has freed it."""
    return edge is not None and not any(
        isinstance(node, PrimitiveNode) and node._operands is None for node in reachable([edge[0]])
    )


class Recording:
    """One run of a function, which is given the trace and makes its own proxies of its arguments."""

    def __init__(
        self, name: str, function: Callable[[Trace], Sequence[Array]], tracked: Sequence[Array] = ()
    ) -> None:
        self.trace = trace = Trace(name, MARKERS, tracked)
        self.obstacles: dict[External | None, str] = {}  # what it did that a `Function` cannot repeat
        with trace.running():
            self.results = [live(y) for y in function(trace)]
            self.changes = [
                change for external in list(trace.externals) for change in self._changes(external)
            ]
            values = [
                c.value for c in self.changes if c.value is not None and c.effect is not Effect.UNSEEN_WRITE
            ]
            taped = {id(y): y for y in (*self.results, *values) if _is_differentiable(y._edge)}
            self.differentiable = bool(taped)
            self._check(list(taped.values()))
            self.outputs = [self._output(y, id(y) in taped) for y in self.results]
            self.changed = [
                None if y is None else self._output(y, id(y) in taped or effect is Effect.UNSEEN_WRITE)
                for effect, _, y in self.changes
            ]

    def _output(self, y: Array, taped: bool) -> Output:
        return Output(self.trace.number_of(y, taped and self.differentiable), y.device, y._traits)

    def _changes(self, external: External) -> list[Change]:
        if external.array is None:
            return []
        proxy, found = external.proxy, []
        written = external.alias.storage.writes > 0
        moved = external.alias.base is None and live(proxy)._edge != external.edge
        if proxy._alias is not external.alias or (moved and not (written and external.owns_storage)):
            self.obstacles[external] = (
                "changes the shape, the data or the history of an array other than by a write"
            )
        elif written and external.owns_storage:
            effect = Effect.WRITE if moved or external.edge is None else Effect.UNSEEN_WRITE
            found.append(Change(effect, external, live(proxy)))
        entry = None if external.grad is None or external.grad.array is None else external.grad.proxy
        if hasattr(proxy, "_grad") and (external.grad is None or proxy._grad is not entry):
            found.append(Change(Effect.GRAD, external, None if proxy._grad is None else live(proxy._grad)))
        if external.root is not proxy and (sent := getattr(external.root, "_grad", None)) is not None:
            found.append(Change(Effect.SENT, external, live(sent)))
        return found

    def _check(self, taped: list[Array]) -> None:
        roots = {external.root._edge[0] for external in self.trace.externals if external.root is not None}  # type: ignore[index]
        for node in reachable([y._edge[0] for y in taped]):  # type: ignore[index]
            if node not in roots and node._listeners:
                self.obstacles[None] = "puts a hook or retain_grad on an array that its results depend on"
        if any(type(y._edge[0]) is Leaf and y._edge[0] not in roots for y in taped):  # type: ignore[index]
            self.obstacles[None] = "makes a leaf that requires grad, and lets it out"


def device_for(recordings: Sequence[Recording]) -> Device | None:
    """The one device that they can run on together, if there is one."""
    devices = {device for recording in recordings for device in recording.trace.devices} or {CPU}
    return devices.pop() if len(devices) == 1 else None


def write_back(x: Array, value: Array, effect: Effect, tally: bool, op: str) -> None:
    """Repeat a write to an up-to-date array."""
    if tally:
        alias_of(x).storage.tally = True
        value = highest(value) if is_batched(value) or modes.trace is not None else value
    writes.overwrite(x, value, effect is Effect.WRITE, op)
