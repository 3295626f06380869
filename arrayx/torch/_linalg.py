"""The functions of `linalg` whose arguments differ from `arrayx.linalg`'s."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.shapes import adjoint, diagonal as _diagonal


class _LeastSquares(NamedTuple):
    solution: Array
    residuals: Array
    rank: Array
    singular_values: Array


def vector_norm(
    x: Array, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over the given axes, or over all."""
    return ax.linalg.vector_norm(x.to(dtype=dtype), axis=dim, keepdims=keepdim, ord=ord)


def matrix_norm(
    A: Array, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Array:
    """A norm of the matrices over two axes."""
    return ax.linalg.norm(A.to(dtype=dtype), ord, tuple(dim), keepdim)


def norm(A: Array, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """`vector_norm` over one axis, or `matrix_norm` over two."""
    return ax.linalg.norm(A.to(dtype=dtype), ord, tuple(dim) if isinstance(dim, list) else dim, keepdim)


def cond(A: Array, p: Any = None) -> Array:
    """The norm of a matrix times that of its inverse."""
    if p not in (None, 2, -2):
        return matrix_norm(A, p) * matrix_norm(ax.linalg.inv(A), p)
    values = ax.linalg.svdvals(A)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


def solve(A: Array, B: Array, *, left: bool = True) -> Array:
    """The `X` with `A @ X == B`, or `X @ A == B`. A `B` with the shape of `A` less its last axis holds vectors."""
    if not left:
        return ax.linalg.solve(A.mT, B.mT).mT
    return ax.linalg.solve(A, B[..., None])[..., 0] if B.shape == A.shape[:-1] else ax.linalg.solve(A, B)


def solve_triangular(
    A: Array, B: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    """`solve` for a triangular `A`."""
    if left:
        return ax.linalg.solve_triangular(A, B, upper=upper, unitriangular=unitriangular)
    return ax.linalg.solve_triangular(A.mT, B.mT, upper=not upper, unitriangular=unitriangular).mT


def lstsq(A: Array, B: Array, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The least solution with the least squared residual, and the rank. Only "gelsd" and "gelss" give the rest."""
    rcond = ax.finfo(A.dtype).eps * max(A.shape[-2:]) if rcond is None else rcond
    is_vector = B.shape == A.shape[:-1]
    right, values = B[..., None] if is_vector else B, ax.linalg.svdvals(A.detach())
    solution, rank, nothing = (
        ax.linalg.pinv(A, rtol=rcond) @ right,
        matrix_rank(A, rtol=rcond),
        values.new_zeros(0),
    )
    has_residuals = (
        driver not in (None, "gelsy") and A.shape[-2] > A.shape[-1] and bool((rank == A.shape[-1]).all())
    )
    return _LeastSquares(
        solution[..., 0] if is_vector else solution,
        (abs(A @ solution - right) ** 2).sum(-2) if has_residuals else nothing,
        rank,
        values if driver in ("gelsd", "gelss") else nothing,
    )


def _hermitian(A: Array, UPLO: str) -> Array:
    """A matrix whose lower triangle, which arrayx reads, is the chosen one."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"eigh: UPLO must be 'L' or 'U', not {UPLO!r}")
    return A if UPLO == "L" else adjoint(A)


def eigh(A: Array, UPLO: str = "L") -> Any:
    """The eigenvalues and eigenvectors of the Hermitian matrix with the lower or the upper triangle of `A`."""
    return ax.linalg.eigh(_hermitian(A, UPLO))


def eigvalsh(A: Array, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`."""
    return ax.linalg.eigvalsh(_hermitian(A, UPLO))


def svd(A: Array, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    """The singular value decomposition, as `U`, `S` and `Vh`."""
    return ax.linalg.svd(A, full_matrices=full_matrices)


def qr(A: Array, mode: Any = "reduced") -> Any:
    """The orthonormal and the triangular factor. With the mode "r", the first is empty."""
    found = ax.linalg.qr(A, mode="reduced" if mode == "r" else mode)
    return found._replace(Q=A.new_zeros(0)) if mode == "r" else found


def _relative(A: Array, atol: Any, rtol: Any) -> Any:
    """Both tolerances as one, which is relative to the largest singular value."""
    if atol is None:
        return rtol
    return (atol / ax.linalg.svdvals(A.detach())[..., 0]).clip(rtol)


def pinv(A: Array, rcond: Any = None, *, atol: Any = None, rtol: Any = None) -> Array:
    """The pseudo-inverse, without the singular values below either tolerance."""
    return ax.linalg.pinv(A, rtol=_relative(A, atol, rtol if rcond is None else rcond))


def matrix_rank(A: Array, *, atol: Any = None, rtol: Any = None) -> Array:
    """The number of singular values above both tolerances."""
    return ax.linalg.matrix_rank(A, rtol=_relative(A, atol, rtol))


def diagonal(A: Array, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    """A view of one diagonal, by default over the last two axes."""
    return _diagonal(A, offset, dim1, dim2)


def multi_dot(tensors: Sequence[Array]) -> Array:
    """The product of several matrices, from the left."""
    return functools.reduce(operator.matmul, tensors)
