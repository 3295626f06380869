"""The Jacobian of a condition as a matrix on the host, and solving with it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._core.array import Array
from arrayx._core.modes import setting
from arrayx._implicit.attached import beside, constant, host
from arrayx._transforms.batching import vmap
from arrayx._transforms.forward import jvp
from arrayx._transforms.reverse import vjp

_BLOCK = 128  # rows in one pass, each of which takes the memory of one evaluation
_SMALL = 512  # unknowns, up to which zeros are not worth looking for


def _rows(product: Callable[[Array], Array], count: int, like: Array, sparse: bool) -> Any:
    """`product` of each unit vector. With fewer than `like` has elements, each repeats along it."""
    import scipy.sparse

    blocks = []
    for start in range(0, count, _BLOCK):
        ones = np.arange(like.size) % count == np.arange(start, min(start + _BLOCK, count))[:, None]
        units = beside(ones.astype(like.dtype), like)
        try:
            block = host(vmap(product, randomness="same")(units) if count > 1 else product(units[0])[None])
        except TypeError:  # a derivative of the user's that reads values
            block = np.stack([host(product(unit)) for unit in units])
        blocks.append(scipy.sparse.csr_array(block) if sparse else block)
    if not sparse:
        return np.concatenate(blocks)
    matrix = scipy.sparse.vstack(blocks)
    return matrix if matrix.nnz < matrix.shape[0] * matrix.shape[1] / 10 else matrix.toarray()


def _banded(product: Callable[[Array], Array], y: Array) -> Any:
    """A square Jacobian from a few products, if its entries lie near the diagonal. A random product confirms that."""
    import scipy.sparse

    probe = np.random.default_rng(0).uniform(1, 2, y.size)
    expected = host(product(beside(probe.astype(y.dtype), y)))
    for period in (period for period in (15, 127, 1023) if period < y.size / 4):
        sums = scipy.sparse.coo_array(_rows(product, period, y, sparse=True))
        rows = sums.col + (sums.row - sums.col + period // 2) % period - period // 2
        matrix = scipy.sparse.csr_array((sums.data, (rows % y.size, sums.col)), shape=(y.size, y.size))
        if (abs(probe @ matrix - expected) <= 1e3 * np.finfo(y.dtype).eps * (probe @ abs(matrix))).all():
            return matrix
    return None


def matrix_of(function: Callable[[Array], Array], x: Array, may_be_sparse: bool = False) -> Any:
    """The Jacobian of a function from vectors to vectors."""
    x, sparse = constant(x), may_be_sparse and x.size > _SMALL
    with setting("grad", False):
        y, pull_back = vjp(function, x)
        if sparse and (matrix := _banded(lambda unit: pull_back(unit)[0], y)) is not None:
            return matrix
        if y.size <= max(2 * x.size, _BLOCK):
            return _rows(lambda unit: pull_back(unit)[0], y.size, y, sparse)
    with setting("grad", True):  # or a conversion to a number would pass unnoticed
        return _rows(lambda unit: jvp(function, (x,), (unit,))[1], x.size, x, sparse).T


class Factors:
    """A square matrix, dense or sparse, that is factored once. Its rows and columns are scaled first."""

    def __init__(self, matrix: Any) -> None:
        import scipy.linalg
        import scipy.sparse.linalg

        is_sparse = scipy.sparse.issparse(matrix)
        matrix = scipy.sparse.csc_array(matrix) if is_sparse else np.asarray(matrix)
        limit = 100 * np.finfo(matrix.dtype).eps
        matrix = matrix.astype(np.promote_types(matrix.dtype, np.float64))
        self.is_factored, self.is_singular, self.is_complex = False, True, matrix.dtype.kind == "c"
        scales = []
        for axis in (1, 0):
            largest = abs(matrix).max(axis=axis)
            largest = largest.toarray().ravel() if is_sparse else largest
            if not (np.isfinite(largest) & (largest > np.finfo(float).tiny)).all():
                return
            scales.append(1 / largest)
            matrix = matrix * np.expand_dims(scales[-1], axis)
        self._scales = scales
        self._solve: Callable[[Any, bool], Any]
        if is_sparse:
            try:
                factors = scipy.sparse.linalg.splu(matrix.tocsc())
            except RuntimeError:
                return
            self._solve = lambda b, adjoint: factors.solve(b, "H" if adjoint else "N")
        else:
            with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
                pair = scipy.linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)
            self._solve = lambda b, adjoint: scipy.linalg.lu_solve(pair, b, 2 * adjoint, check_finite=False)
        self.is_factored = True
        # One step of inverse iteration finds the direction that the matrix shrinks most.
        with np.errstate(all="ignore"):
            left = self._solve(np.random.default_rng(0).normal(size=matrix.shape[0]), True)
            right = self._solve(left / np.linalg.norm(left), False)
            self.is_singular = not np.linalg.norm(right) * limit < 1
            self.weakest = right * scales[1]

    def solve(self, b: NDArray, adjoint: bool = False) -> NDArray:
        if b.dtype.kind == "c" and not self.is_complex:
            return self.solve(b.real, adjoint) + 1j * self.solve(b.imag, adjoint)
        before, after = (s.reshape(-1, *[1] * (b.ndim - 1)) for s in self._scales[:: -1 if adjoint else 1])
        return self._solve(b * before, adjoint) * after  # type: ignore[no-any-return]

    def solve_adjoint(self, b: NDArray) -> NDArray:
        return self.solve(b, adjoint=True)
