"""What dispatch knows of transforms: levels, and the payloads that they tag."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from arrayx._base.devices import Device
from arrayx._base.primitive import Params
from arrayx._base.traits import COMMITTED, DIALECT
from arrayx._core.array import CLASSES, Array, wrap
from arrayx._core.lazy.graph import Abstract
from arrayx._core.modes import modes
from arrayx._core.snapshots import tracked_snapshot, watch
from arrayx._core.tape import Edge

if TYPE_CHECKING:
    from arrayx._core.dispatch import Primitive
    from arrayx._core.tracing import Trace

next_rank = itertools.count(1).__next__


class Level:
    """One running transform. A later one ranks higher, and its tracers wrap those of earlier ones."""

    differentiates = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.rank = next_rank()
        self.alive = True
        # In forward mode: tangents that were dropped, each with its error.
        self.escapes: list[tuple[Array, str]] = []

    def __enter__(self) -> None:
        modes.transforms += 1

    def __exit__(self, *exception: object) -> None:
        modes.transforms -= 1
        self.alive = False

    def process(self, prim: Primitive, args: Sequence[Array], params: Params) -> Any:
        """Apply a primitive to operands of which at least one is this level's."""
        raise NotImplementedError

    def owns(self, x: Array) -> bool:
        return isinstance(x._held, Tracer) and x._held.level is self

    def lowered(self, x: Array) -> Array:
        """An up-to-date array as the levels below see it."""
        return x._payload.inner if self.owns(x) else x

    def check_alive(self, op: str) -> None:
        if not self.alive:
            raise RuntimeError(
                f"{op}: this array was made or written inside {self.name}, which has finished; return it "
                "from the transformed function (with has_aux=True, if it is not to be differentiated)"
            )


def protected(inner: Array) -> Array:
    """An array for a tracer to hold. If it is a view in memory, it may share memory that users can write to."""
    if type(inner._held) is ndarray and inner._held.base is not None:
        watch(inner)
    return inner


class Tracer(Abstract):
    """The payload of an array inside a transform. `inner` is the array one level down, and never changes."""

    __slots__ = ("level", "inner", "edge")

    level: Level
    inner: Array
    edge: Edge | None  # on the level's own tape, if it has one

    def __init__(self, level: Level, inner: Array) -> None:
        self.level, self.inner, self.edge = level, protected(inner), None
        self.shape, self.dtype, self.device = inner.shape, inner.dtype, inner.device

    def boxed(self) -> Array:
        return wrap(self, self.inner._traits, self.device)

    def around(self, inner: Array) -> Any:
        """The payload for `inner` at this level, with this level's derivatives dropped."""
        return inner._payload

    def mapped(self, change: Callable[[Array], Array]) -> Tracer:
        """The same tracer around other arrays."""
        other = copy.copy(self)
        other.inner = change(self.inner)
        return other


class Dual(Tracer):
    """A value with its tangent."""

    __slots__ = ("tangent",)

    tangent: Array

    def mapped(self, change: Callable[[Array], Array]) -> Tracer:
        other: Any = super().mapped(change)
        other.tangent = change(self.tangent)
        return other  # type: ignore[no-any-return]


class Batched(Tracer):
    """One row of `inner`, whose first axis is the batch."""

    __slots__ = ()

    def __init__(self, level: Level, inner: Array) -> None:
        super().__init__(level, inner)
        self.shape = self.shape[1:]

    def around(self, inner: Array) -> Any:
        return Batched(self.level, inner)


class Symbol(Abstract):
    """The payload of a value of a function that is being recorded. Like data, it lies below all tracers."""

    __slots__ = ("trace", "number", "weak", "__weakref__")

    def __init__(self, trace: Trace, number: int, device: Device) -> None:
        self.trace, self.number, self.device = trace, number, device
        self.shape, self.dtype = self.spec = trace.builder.spec(number)
        self.weak = False  # whether it is promoted as a Python number is


def bottom(x: Array) -> Array:
    """An up-to-date array as it is below all transforms."""
    while isinstance(x._held, Tracer):
        x = x._held.inner
    return x


def set_traits(x: Array, traits: int) -> Array:
    """Give a fresh array other traits, and the class that goes with them.

    Under a transform a result takes them from the innermost operands, so those have to hear of it too.
    """
    if CLASSES[traits] is not CLASSES[x._traits]:
        x.__class__ = CLASSES[traits]
    x._traits = traits
    data = x._held
    if isinstance(data, Tracer) and data.inner._traits != traits:
        x._payload = data.mapped(lambda inner: set_traits(tracked_snapshot(inner), traits))
    return x


def set_committed(x: Array, committed: bool) -> Array:
    """Commit a fresh array to its device, or release it."""
    return set_traits(x, x._traits & DIALECT | committed)


def set_dialect(x: Array, dialect: int) -> Array:
    return x if x._traits & DIALECT == dialect else set_traits(x, x._traits & COMMITTED | dialect)


def level_of(x: Array) -> Level | None:
    """The innermost transform that follows an array."""
    return x._held.level if isinstance(x._held, Tracer) else None


def check_alive(x: Array, op: str) -> None:
    """Refuse an array of a transform that has finished."""
    if isinstance(x._held, Tracer):
        x._held.level.check_alive(op)


def is_traced(x: Array) -> bool:
    """Whether an up-to-date array belongs to a transform or a recording."""
    return isinstance(x._held, Tracer | Symbol)


def edge_at(level: Level, x: Array) -> Edge | None:
    """An up-to-date array's place on the tape of a transform."""
    return x._held.edge if level.owns(x) else None


def tangent_at(level: Level, x: Array) -> Array | None:
    return x._held.tangent if level.owns(x) else None


def is_batched(x: Array) -> bool:
    """Whether an up-to-date array stands for several rows."""
    while isinstance(x._held, Tracer) and not isinstance(x._held, Batched):
        x = x._held.inner
    return isinstance(x._held, Batched)


def edge_of(x: Array) -> Edge | None:
    """An up-to-date array's place on the innermost tape that follows it."""
    while isinstance(x._held, Tracer):
        if x._held.edge is not None:
            return x._held.edge
        x = x._held.inner
    return x._edge


def carries_derivative(x: Array) -> bool:
    """Whether any tape or tangent follows an up-to-date array."""
    while isinstance(x._held, Tracer):
        if x._held.level.differentiates:
            return True
        x = x._held.inner
    return x._edge is not None
