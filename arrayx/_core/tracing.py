"""The recording of `compile`: symbolic stand-ins for the arrays that a function reaches from outside."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base.devices import CPU, META
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Spec
from arrayx._core.array import Alias, Array, Storage, alias_of, wrap
from arrayx._core.tape import Edge, Leaf
from arrayx._core.tracers import Tracer
from arrayx._lazy.graph import Node, Symbol, leaf, spec_for


def escaped(op: str) -> RuntimeError:
    return RuntimeError(
        f"{op}: this array was made inside compile, whose recording has finished; return it from the "
        "function, or write it into an array that was made outside"
    )


class External:
    """An outside array, and its symbolic twin."""

    __slots__ = ("array", "twin", "symbol", "storage", "edge", "root", "read_grad", "grad")

    def __init__(self, array: Array, twin: Array, symbol: Node) -> None:
        self.array, self.twin = array, twin
        self.symbol = symbol  # the value on entry: the array's own, or for a captured one its storage's
        self.storage = alias_of(twin).storage
        self.edge: Edge | None = None  # the twin's on entry
        self.root: Array | None = None  # the leaf that collects what would flow to the outside array
        self.read_grad = False
        self.grad: External | None = None  # the `.grad` on entry, if it was read and there was one


class Trace:
    """One recording. Outside arrays are only read: every write and new history goes to a twin."""

    def __init__(self, identity: Callable[[Array], Array]) -> None:
        self.captured: dict[int, External] = {}
        self.guards: dict[tuple[int, str], tuple[object, str, object]] = {}
        self.checked: list[Node] = []  # values whose errors are raised even if nothing uses them
        self._identity = identity
        self._by_twin: dict[int, External] = {}
        self._storages: dict[int, tuple[Storage, Node]] = {}

    def placeholder(self, data: Any) -> Node:
        """A symbol for a payload that is supplied anew at each call."""
        if type(data) is np.ndarray:
            symbol: Any = leaf(spec_for(data.shape, data.dtype), CPU, Symbol)
        else:
            symbol = leaf(Spec(data.shape, data.dtype), data.device, Symbol)
        symbol.trace = self
        return symbol  # type: ignore[no-any-return]

    def is_inside(self, x: Array) -> bool:
        data = x._payload
        while isinstance(data, Tracer):
            data.level.check_alive("compile")
            data = data.inner._payload
        if type(data) is not Symbol:
            return x.device is META
        if data.trace is not self:
            raise escaped("compile")
        return True

    def by_value(self, x: Array) -> External:
        """A twin for an up-to-date array that is another one at each call, so that its aliases do not matter."""
        symbol = self.placeholder(x._payload)
        return self._joined(External(x, wrap(symbol, x._committed), symbol))

    def stand_in(self, x: Array) -> Array:
        """`x` itself if it was made inside, else its twin, which may have to be refreshed."""
        if self.is_inside(x):
            return x
        if id(x) in self.captured:
            return self.captured[id(x)].twin
        alias = alias_of(x)
        if id(alias.storage) not in self._storages:
            symbol = self.placeholder(alias.storage.data)
            self._storages[id(alias.storage)] = Storage(symbol), symbol
        storage, symbol = self._storages[id(alias.storage)]
        storage.replaced = True
        twin = wrap(self.placeholder(x._payload), x._committed)
        base = (
            alias.base if alias.base is not None and alias_of(alias.base).storage is alias.storage else None
        )
        twin._alias = Alias(storage, alias.steps, None if base is None else self.stand_in(base), ())
        twin._alias.path = () if base is None else alias.path
        twin._alias.frozen, twin._alias.detached, twin._alias.epoch = alias.frozen, alias.detached, -1
        self.captured[id(x)] = self._joined(External(x, twin, symbol))
        return twin

    def _joined(self, external: External) -> External:
        """Give a twin its history. The outside tape differs from call to call, so it ends at a new leaf."""
        twin, edge = external.twin, external.array._edge
        self._by_twin[id(twin)] = external
        if edge is not None and alias_of(twin).base is None:
            is_leaf = type(edge[0]) is Leaf
            root = external.root = twin if is_leaf else wrap(twin._payload, twin._committed)
            root._edge = Leaf(root), 0
            if is_leaf:
                root._edge[0]._listeners = edge[0]._listeners
            else:
                root._edge[0]._wants_mask = Wants.ALL  # the outside history may
                twin._edge = self._identity(root)._edge
        external.edge = twin._edge
        return external

    def grad_of(self, x: Array) -> Array | None:
        """`x.grad`, inside."""
        twin = self.stand_in(x)
        if not hasattr(twin, "_grad"):
            external = self._by_twin.get(id(twin))
            if external is None:
                return None
            outside = getattr(external.array, "_grad", None)
            external.read_grad = True
            external.grad = None if outside is None else self.by_value(outside)
            twin._grad = None if external.grad is None else external.grad.twin
        return twin._grad
