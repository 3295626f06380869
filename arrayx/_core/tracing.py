"""The recording of `compile`: symbolic stand-ins for the arrays that a function reaches from outside."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.devices import CPU
from arrayx._base.shapes import Spec
from arrayx._core.array import Alias, Array, Storage, alias_of, wrap
from arrayx._core.tracers import Tracer
from arrayx._lazy.graph import Node, Symbol, leaf, spec_for


def escaped(op: str) -> RuntimeError:
    return RuntimeError(
        f"{op}: this array was made inside compile, whose recording has finished; return it from the "
        "function, or write it into an array that was made outside"
    )


class Trace:
    """One recording. Outside arrays are only read: every write and new history goes to a stand-in."""

    def __init__(self) -> None:
        self.arrays: dict[int, tuple[Array, Array]] = {}  # id -> outside array, stand-in
        self.storages: dict[int, tuple[Storage, Storage, Node]] = {}  # id -> outside, stand-in, placeholder
        # An outside array, and the stand-in for the `.grad` that it had on entry.
        self.grads_read: list[tuple[Array, Array | None]] = []

    def placeholder(self, data: Any) -> Node:
        """A symbol for a payload that is supplied anew at each call."""
        if type(data) is np.ndarray:
            symbol: Any = leaf(spec_for(data.shape, data.dtype), CPU, Symbol)
        else:
            symbol = leaf(Spec(data.shape, data.dtype), data.device, Symbol)
        symbol.trace = self
        return symbol  # type: ignore[no-any-return]

    def is_inside(self, x: Array) -> bool:
        data = x._data
        while isinstance(data, Tracer):
            data = data.inner._data
        if type(data) is not Symbol:
            return False
        if data.trace is not self:
            raise escaped("compile")
        return True

    def stand_in(self, x: Array) -> Array:
        """`x` itself if it was made inside, else its symbolic twin, which may have to be refreshed."""
        if self.is_inside(x):
            return x
        known = self.arrays.get(id(x))
        if known is not None:
            return known[1]
        alias = alias_of(x)
        twin = wrap(self.placeholder(x._data), x._committed)
        twin._edge = x._edge
        base = None if alias.base is None else self.stand_in(alias.base)
        twin._alias = Alias(self._storage(alias.storage), alias.steps, base, alias.path)
        twin._alias.frozen = alias.frozen
        twin._alias.epoch = -1
        self.arrays[id(x)] = x, twin
        return twin

    def grad_of(self, x: Array) -> Array | None:
        """`x.grad`. It is another array at each call, so it gets a placeholder rather than a twin."""
        twin = self.stand_in(x)
        if not hasattr(twin, "_grad"):
            twin._grad = None
            if twin is not x:
                outside = getattr(x, "_grad", None)
                if outside is not None:
                    twin._grad = wrap(self.placeholder(outside._data), outside._committed)
                self.grads_read.append((x, twin._grad))
        return twin._grad

    def _storage(self, storage: Storage) -> Storage:
        if id(storage) not in self.storages:
            symbol = self.placeholder(storage.data)
            twin = Storage(symbol)
            twin.replaced = True
            self.storages[id(storage)] = storage, twin, symbol
        return self.storages[id(storage)][1]
