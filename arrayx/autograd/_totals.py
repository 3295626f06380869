"""Adding up the cotangents that reach one value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from arrayx._alias.writes import written
from arrayx._api.arguments.operands import binary
from arrayx._base.dtypes import HALVES, DType
from arrayx._base.primitive import Params
from arrayx._base.shapes import Shape
from arrayx._core.array import Array, Steps
from arrayx._core.constants import scalar
from arrayx._core.cotangents import AddInto, ClearFrom
from arrayx._core.dispatch import Primitive, follow
from arrayx._core.eager import plain
from arrayx._core.payloads import memory_of
from arrayx._core.storages import run_in_place
from arrayx._prims.along_axes.reductions import sum_to
from arrayx._prims.elementwise import arithmetic
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.structure import layout


def _updated(
    total: Array, owned: bool, steps: Steps, prim: Primitive, operands: Sequence[Array], params: Params
) -> Array:
    """`total` with a part changed. Memory that the pass owns is changed in place, at the cost of that part."""
    if any(plain(x) is None or memory_of(x) is None for x in (total, *operands)):
        return written(total, steps, prim, operands, params)
    if not owned:
        total = layout.copy(total)
    part = follow(total, steps)
    if steps and not np.may_share_memory(plain(part), plain(total)):
        return layout.copy(written(total, steps, prim, operands, params))
    run_in_place(part, prim, operands, params)
    return total


def cleared(g: Array, owned: bool, clear: ClearFrom) -> Array:
    """`g` with a part zeroed. The result is owned."""
    return _updated(g, owned, (), clear.prim, (scalar(0, g.dtype, g), *clear.indices), clear.params)


def _widened(term: AddInto) -> AddInto:
    return term._replace(operands=(at_least_single(term.operands[0]), *term.operands[1:]))


class Total:
    """A sum of cotangents, or a union of masks. A single sparse term is kept as it is, to be passed on.

    Several terms of half precision are added up in float32, and rounded when the value is asked for.
    """

    dense: Array | None = None
    owned = False  # whether nothing but this pass can reach the memory of `dense`
    sparse: AddInto | None = None
    _half: DType | None = None  # the dtype that is due, while `dense` is wider

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def add(self, term: Array | AddInto, owned: bool = False) -> None:
        if self.dense is not None or self.sparse is not None:
            if (dtype := (term.operands[0] if isinstance(term, AddInto) else term).dtype) in HALVES:
                if self._half is None:
                    self.dense = None if self.dense is None else at_least_single(self.dense)
                    self.sparse, self._half = self.sparse and _widened(self.sparse), dtype
                term = _widened(term) if isinstance(term, AddInto) else at_least_single(term)
        if isinstance(term, AddInto):
            if self.dense is None and self.sparse is None:
                self.sparse = term
            else:
                self._add_sparse(self._sum(), term)
            return
        if term.shape != self.shape:
            term = sum_to(term, self.shape)
        if self.dense is not None:
            self.dense, self.owned = binary(arithmetic.add, self.dense, term), True
        else:
            self.dense, self.owned = term, owned
            if self.sparse is not None:
                self._add_sparse(term, self.sparse)

    def _add_sparse(self, dense: Array, term: AddInto) -> None:
        self.dense = _updated(dense, self.owned, term.steps, term.prim, term.operands, term.params)
        self.owned, self.sparse = True, None

    def value(self) -> Array:
        if self._half is not None:
            self.dense, self._half = cast(self._sum(), self._half), None
        return self._sum() if self.dense is None else self.dense

    def _sum(self) -> Array:
        if self.dense is None:
            assert self.sparse is not None
            like = self.sparse.operands[0]
            self.owned = True
            self._add_sparse(layout.fill(scalar(0, like.dtype, like), shape=self.shape), self.sparse)
        assert self.dense is not None
        return self.dense


def densified(term: Array | AddInto | ClearFrom, g: Array, shape: Shape) -> Array:
    """What a rule returned for the cotangent `g`, as an array of its operand's shape."""
    total = Total(shape)
    total.add(cleared(g, False, term) if isinstance(term, ClearFrom) else term)
    return total.value()
