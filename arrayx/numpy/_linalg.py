"""NumPy's linear algebra, where it differs from the standard's only in arguments."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.direct_calls import FUSES, GROWS, VIEWS
from arrayx.numpy import _products, _shapes
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    DTypeLike,
    Unsupported,
    as_array,
    axes_of,
    count_up,
    filled,
    inexact,
    native_in,
    operand,
    optional_dtype,
)

_native = native_in(np.linalg)
_fusing = native_in(np.linalg, FUSES)
_viewing = native_in(np.linalg, VIEWS, links=True)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def _matrices(op: str, a: ArrayLike, square: bool = True) -> Array:
    x = as_array(a)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise np.linalg.LinAlgError(
            f"{op}: expected {'square ' * square}matrices, not shape {x.shape}; "
            "they lie along the last two axes, and lstsq() and pinv() take any rectangle"
        )
    return x


def _from_triangle(op: str, a: ArrayLike, triangle: str) -> Array:
    """The Hermitian matrices that one triangle stands for, so that the gradient goes to what is read."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"{op}: UPLO must be 'L' or 'U', not {triangle!r}")
    x = _matrices(op, a)
    return _whole(op, x if triangle.upper() == "L" else x.mT.conj(), hermitian=True)


def _are_real(x: Array, values: Array) -> bool:
    """Whether NumPy would give eigenvalues as real numbers. Where they cannot be read, they stay complex."""
    if x.dtype.kind == "c" or np.linalg.eigvals([[1.0]]).dtype.kind == "c":  # as from NumPy 2.5 on
        return False
    try:
        return not values.imag.any()
    except TypeError:
        return False


@_native
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    return ax.linalg.cholesky(_from_triangle("cholesky", a, "U" if upper else "L"), upper=upper)


@_native
def det(a: ArrayLike) -> Array:
    return ax.linalg.det(_matrices("det", a))


@_native
def slogdet(a: ArrayLike) -> Any:
    return ax.linalg.slogdet(_matrices("slogdet", a))


@_native
def inv(a: ArrayLike) -> Array:
    return ax.linalg.inv(_matrices("inv", a))


@_native
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    return ax.linalg.solve(inexact(_matrices("solve", a)), inexact(b))


@_native
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    x, y = inexact(_matrices("lstsq", a, False)), inexact(b)
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise np.linalg.LinAlgError(
            f"lstsq: shapes {x.shape} and {y.shape} are not (M, N) and (M,) or (M, K)"
        )
    if isinstance(rcond, numbers.Real) and not 0 < rcond < 1:
        rcond = 2.0**-53  # what LAPACK takes in its place
    solution, residuals, rank, values = ax.linalg.lstsq(x, y, rcond)
    return solution, residuals, rank.int(), values


@_fusing
def matrix_power(a: ArrayLike, n: int) -> Array:
    return ax.linalg.matrix_power(_matrices("matrix_power", a), n)


@_native
def eig(a: ArrayLike) -> EigResult:
    x = _matrices("eig", a)
    values, vectors = ax.linalg.eig(x)
    return EigResult(values.real, vectors.real) if _are_real(x, values) else EigResult(values, vectors)


@_native
def eigvals(a: ArrayLike) -> Array:
    x = _matrices("eigvals", a)
    values = ax.linalg.eigvals(x)
    return values.real if _are_real(x, values) else values


@_native
def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    return ax.linalg.eigh(_from_triangle("eigh", a, UPLO))


@_native
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return ax.linalg.eigvalsh(_from_triangle("eigvalsh", a, UPLO))


@_native
def qr(a: ArrayLike, mode: Any = "reduced") -> Any:
    if mode == "raw":
        raise Unsupported
    x = _matrices("qr", a, False)
    return ax.linalg.qr(x).R if mode == "r" else ax.linalg.qr(x, mode=mode)


def _whole(op: str, a: ArrayLike, hermitian: bool) -> Array:
    """Matrices; if `hermitian`, those that their lower triangles stand for."""
    x = _matrices(op, a, hermitian)
    if not hermitian:
        return x
    below = count_up(x.shape[-1], x, 0, 2) >= count_up(x.shape[-1], x)
    return ax.where(below, x, x.mT.conj() if x.dtype.kind == "c" else x.mT)


@_native
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    x = _whole("svd", a, hermitian)
    return ax.linalg.svd(x, full_matrices=full_matrices) if compute_uv else ax.linalg.svdvals(x)


@_native
def svdvals(x: ArrayLike, /) -> Array:
    return ax.linalg.svdvals(_matrices("svdvals", x, False))


@_native
def pinv(a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("pinv: rcond and rtol are the same argument; give one")
    limit = rcond if rcond is not None else 1e-15 if rtol is ... else rtol
    return ax.linalg.pinv(_whole("pinv", a, hermitian), rtol=None if limit is None else operand(limit))


@_native
def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Array:
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both")
    if (x := as_array(A)).ndim < 2:
        return x.any().long()
    x = _whole("matrix_rank", x, hermitian)
    if tol is None:
        return ax.linalg.matrix_rank(x, rtol=None if rtol is None else operand(rtol))
    return (ax.linalg.svdvals(x.detach()) > as_array(tol)[..., None]).sum(-1)


@_fusing
def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    values = as_array(x)
    if isinstance(axis, tuple) and len(axis) not in (1, 2):
        raise ValueError(f"norm: expected one axis or two, not {axis}; vector_norm() takes any number")
    return ax.linalg.norm(values, "fro" if ord == "f" else ord, axis, keepdims)


@_fusing
def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    return ax.linalg.vector_norm(as_array(x), axis=axis, keepdims=keepdims, ord=ord)


@_fusing
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return ax.linalg.matrix_norm(as_array(x), keepdims=keepdims, ord=ord)


@_native
def cond(x: ArrayLike, p: Any = None) -> Array:
    a = inexact(_matrices("cond", x, p not in (None, 2, -2)))
    if not a.size:
        raise Unsupported
    has_nan, is_finite = a.isnan().any((-2, -1)), a.isfinite().all((-2, -1))
    if p in (None, 2, -2, "nuc"):  # singular values need finite matrices; a zero one has the ratio wanted
        a = ax.where(is_finite[..., None, None], a, 0)
    if p in (None, 2, -2):
        values = ax.linalg.svdvals(a)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        is_singular = ax.linalg.slogdet(a.detach()).sign == 0
        inverse = ax.linalg.inv(
            ax.where(is_singular[..., None, None], ax.diag(filled(a.shape[-1:], 1, a)), a)
        )
        ratio = ax.linalg.matrix_norm(a, ord=p) * ax.linalg.matrix_norm(inverse, ord=p)
        ratio = ax.where(is_singular, math.inf, ratio)
    return ax.where(has_nan, math.nan, ax.where(ratio.isnan(), math.inf, ratio))


@_fusing
def multi_dot(arrays: Sequence[ArrayLike], *, out: Any = None) -> Array:
    factors = list(map(as_array, arrays))
    if len(factors) < 2:
        raise ValueError("multi_dot: there must be at least two arrays")
    if len(factors) == 2:
        return _products.dot(*factors)
    if len(factors) > 50:  # einsum has 52 subscripts
        return multi_dot([multi_dot(factors[:25]), *factors[25:]])
    labels = [[k, k + 1] for k in range(len(factors))]
    labels[0], labels[-1] = labels[0][-factors[0].ndim :], labels[-1][: factors[-1].ndim]
    return ax.einsum(*itertools.chain(*zip(factors, labels)), optimize="dp")  # type: ignore[arg-type]


@_native
def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    x = as_array(a)
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}")
    return inv(x.reshape(math.prod(x.shape[ind:]), -1)).reshape(x.shape[ind:] + x.shape[:ind])


@_native
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Axes = None) -> Array:
    x, y = as_array(a), as_array(b)
    moved = () if axes is None else axes_of(x, axes)
    x = ax.moveaxis(x, moved, range(-len(moved), 0))
    shape = x.shape[y.ndim :]
    if x.size != math.prod(shape) ** 2:
        raise np.linalg.LinAlgError(f"tensorsolve: shapes {x.shape} and {y.shape} make no square system")
    return solve(x.reshape((math.prod(shape),) * 2), y.reshape(-1)).reshape(shape)


@_fusing
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    return ax.linalg.cross(as_array(x1), as_array(x2), axis=axis)


@_viewing
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    return _shapes.diagonal(x, offset, -2, -1)


@_fusing
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    return ax.linalg.trace(as_array(x), offset=offset, dtype=optional_dtype(dtype))


@native_in(np.linalg, GROWS)
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return ax.linalg.outer(as_array(x1), as_array(x2))


@_fusing
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return as_array(x1) @ as_array(x2)


@_viewing
def matrix_transpose(x: ArrayLike, /) -> Array:
    return as_array(x).mT


@_fusing
def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> Array:
    return _products.tensordot(as_array(x1), as_array(x2), axes)


@_fusing
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    return ax.vecdot(as_array(x1), as_array(x2), axis=axis)
