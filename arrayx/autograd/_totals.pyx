"""Adding up the cotangents that reach one value."""

import numpy as np

from arrayx._api.aliasing.writes import written
from arrayx._api.arguments.operands import binary
from arrayx._base.dtypes import HALVES
from arrayx._core.constants import scalar
from arrayx._core.cotangents import AddInto, ClearFrom
from arrayx._core.dispatch import follow
from arrayx._core.eager import plain
from arrayx._core.payloads import memory_of
from arrayx._core.storages import run_in_place
from arrayx._prims.along_axes.reductions import sum_to
from arrayx._prims.elementwise import arithmetic
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.structure import layout

cdef object add_into = AddInto


def _updated(total, owned, steps, prim, operands, params):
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


def cleared(g, owned, clear):
    """`g` with a part zeroed. The result is owned."""
    return _updated(g, owned, (), clear.prim, (scalar(0, g.dtype, g), *clear.indices), clear.params)


def _widened(term):
    return term._replace(operands=(at_least_single(term.operands[0]), *term.operands[1:]))


cdef class Total:
    """A sum of cotangents, or a union of masks. A single sparse term is kept as it is, to be passed on.

    Several terms of half precision are added up in float32, and rounded when the value is asked for.
    """

    def __cinit__(self, tuple shape):
        self.shape = shape

    cdef int add(self, object term, bint owned) except -1:
        if self.dense is not None or self.sparse is not None:
            if (dtype := (term.operands[0] if type(term) is add_into else term).dtype) in HALVES:
                if self.half is None:
                    self.dense = None if self.dense is None else at_least_single(self.dense)
                    self.sparse, self.half = self.sparse and _widened(self.sparse), dtype
                term = _widened(term) if type(term) is add_into else at_least_single(term)
        if type(term) is add_into:
            if self.dense is None and self.sparse is None:
                self.sparse = term
            else:
                self.add_sparse(self.sum(), term)
            return 0
        if term.shape != self.shape:
            term = sum_to(term, self.shape)
        if self.dense is not None:
            self.dense, self.owned = binary(arithmetic.add, self.dense, term), True
        else:
            self.dense, self.owned = term, owned
            if self.sparse is not None:
                self.add_sparse(term, self.sparse)

    cdef int add_sparse(self, object dense, object term) except -1:
        self.dense = _updated(dense, self.owned, term.steps, term.prim, term.operands, term.params)
        self.owned, self.sparse = True, None

    cdef object value(self):
        if self.half is not None:
            self.dense, self.half = cast(self.sum(), self.half), None
        return self.sum() if self.dense is None else self.dense

    cdef object sum(self):
        if self.dense is None:
            like = self.sparse.operands[0]
            self.owned = True
            self.add_sparse(layout.fill(scalar(0, like.dtype, like), shape=self.shape), self.sparse)
        return self.dense


def densified(term, g, shape):
    """What a rule returned for the cotangent `g`, as an array of its operand's shape."""
    cdef Total total = Total(tuple(shape))
    total.add(cleared(g, False, term) if isinstance(term, ClearFrom) else term, False)
    return total.value()
