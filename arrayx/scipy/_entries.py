"""A sparse matrix whose entries are arrays, and the solution of a system with one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, host, linear_map, on_host, refusing
from arrayx._implicit.formulas import floating
from arrayx._implicit.matrices import Factors
from arrayx._implicit.rule import SINGULAR, follow
from arrayx.scipy._rules import Followed


class Entries(Followed):
    """Stands for one of SciPy's sparse arrays. Entries at one place add up."""

    _constants = ("shape", "ndim", "dtype", "nnz", "format", "indices", "indptr", "row", "col", "coords")
    __array_ufunc__ = None  # so that arrays leave their operators to this class
    __class__ = property(type)  # and SciPy's matrices too, which they would not to one of their own

    def __init__(
        self, values: Array, rows: Any, columns: Any, shape: Any, kind: Any = scipy.sparse.csr_array
    ) -> None:
        narrow = scipy.sparse.get_index_dtype((rows, columns), max(shape), check_contents=True)  # for SuperLU
        places = np.asarray(rows, narrow), np.asarray(columns, narrow)
        own = kind(scipy.sparse.coo_array((host(values), places), shape=shape))
        values = values.clone()
        super().__init__(own, [values], _values=values, _rows=rows, _columns=columns)

    @staticmethod
    def of(matrix: Any) -> Entries:
        if type(matrix) is Entries:
            return matrix
        if isinstance(matrix, ax.sparse.SparseArray):
            return Entries(floating(matrix.values()), *host(matrix.indices()), matrix.shape)  # type: ignore[call-arg]
        if scipy.sparse.issparse(matrix):
            coo = matrix.tocoo()
            return Entries(floating(coo.data), coo.row, coo.col, coo.shape, type(matrix))
        dense = floating(matrix)  # its zeros have gradients too
        return Entries(dense.reshape(-1), *np.indices(dense.shape).reshape(2, -1), dense.shape)  # type: ignore[call-arg]

    def _with(self, values: Array, kind: Any = None) -> Entries:
        return Entries(values, self._rows, self._columns, self.shape, kind or type(self._own))

    def asformat(self, format: str | None, copy: bool = False) -> Entries:
        return self._with(self._values, type(self._own.asformat(format)))

    tocsr = functools.partialmethod(asformat, "csr")
    tocsc = functools.partialmethod(asformat, "csc")
    tocoo = functools.partialmethod(asformat, "coo")

    def _added_up(self, places: Any, values: Array, size: int) -> Array:
        zeros = beside(np.zeros((size, *values.shape[1:]), values.dtype), values)
        return ax.index_add(zeros, 0, beside(places, values), values)

    def toarray(self) -> Array:
        places = self._rows.astype(np.intp) * self.shape[1] + self._columns
        return self._added_up(places, self._values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def transpose(self) -> Entries:
        return Entries(self._values, self._columns, self._rows, self.shape[::-1], type(self._own.T))

    T = property(transpose)

    def __matmul__(self, other: Any) -> Any:
        if is_sparse(other):
            right = Entries.of(other)
            meeting = _incidence(self._columns, self.shape[1]) @ _incidence(right._rows, right.shape[0]).T
            i, j = meeting.nonzero()
            shape = self.shape[0], right.shape[1]
            return Entries(
                self._values[i] * right._values[j], self._rows[i], right._columns[j], shape, type(self._own)
            )
        x = floating(other)
        if len(x) != self.shape[1] or x.ndim > 2:
            raise ValueError(f"matmul: shapes {self.shape} and {x.shape} do not align")
        terms = self._values.reshape(-1, *[1] * (x.ndim - 1)) * x[self._columns]
        return self._added_up(self._rows, terms, self.shape[0])

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return Entries.of(other) @ self if is_sparse(other) else (self.T @ floating(other).T).T

    def __add__(self, other: Any) -> Any:
        if not is_sparse(other):
            return self.toarray() + other
        if other.shape != self.shape:
            raise ValueError(f"add: shapes {self.shape} and {other.shape} differ")
        right = Entries.of(other)
        places = np.r_[self._rows, right._rows], np.r_[self._columns, right._columns]
        return Entries(ax.concat([self._values, right._values]), *places, self.shape, type(self._own))

    def __mul__(self, number: Any) -> Entries:
        if np.ndim(number):
            raise TypeError(
                "multiply: a sparse matrix with tracked entries takes only a number; use @ or toarray()"
            )
        return self._with(self._values * number)

    def __truediv__(self, number: Any) -> Any:
        return self * (1 / number)

    def __neg__(self) -> Entries:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


def is_sparse(x: Any) -> bool:
    return type(x) is Entries or bool(scipy.sparse.issparse(x))


def _incidence(places: Any, size: int) -> Any:
    return scipy.sparse.csr_array(
        (np.ones(len(places)), (np.arange(len(places)), places)), (len(places), size)
    )


def root_of(
    name: str, product: Callable[[Array], Array], b: Array, x: Array, solve: Any, adjoint: Any
) -> Array:
    """`x`, for which `product(x)` is `b`. The solvers of that system and of its adjoint take ndarrays."""
    return follow(name, lambda x: product(x) - b, x, functools.partial(linear_map, adjoint, solve))


def solved(name: str, A: Entries, b: Array, factors: Factors | None = None) -> Array:
    factors = factors or Factors(A._own)
    if factors.is_singular:
        return refusing(np.full(b.shape, np.nan), [b, A._values], f"{name}: {SINGULAR}")
    return root_of(name, A.__matmul__, b, on_host(factors.solve, b), factors.solve, factors.solve_adjoint)
