"""The level of `vmap`, which applies each primitive's batching rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrayx._base.primitive import Params
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._core.payloads import spec_of
from arrayx._core.tracers import Level, Tracer
from arrayx._lazy.recording import op_for
from arrayx._prims.layout import fill


class _Batched(Tracer):
    """One row of `inner`, whose first axis is the batch."""

    __slots__ = ()

    def __init__(self, level: Level, inner: Array) -> None:
        super().__init__(level, inner)
        self.shape = self.shape[1:]

    def around(self, inner: Array) -> Any:
        return _Batched(self.level, inner)


class Batching(Level):
    def __init__(self) -> None:
        super().__init__("vmap")

    def batched(self, rows: Array) -> Array:
        """The array that stands for each of `rows`."""
        return _Batched(self, rows).boxed()

    def rows(self, x: Array, size: int) -> Array:
        """All the rows that an up-to-date array stands for."""
        return self.lowered(x) if self.owns(x) else fill(x, shape=(size, *x.shape))

    def process(self, prim: Primitive, args: Sequence[Array], params: Params) -> Any:
        if prim.relabel is None:
            op_for(prim, [spec_of(x._payload) for x in args], params)  # errors speak of one row's shapes
        assert prim.batch is not None
        out = prim.batch(list(map(self.lowered, args)), list(map(self.owns, args)), **params)
        return tuple(map(self.batched, out)) if type(out) is tuple else self.batched(out)
