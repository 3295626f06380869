"""Linear systems, inverses, and the Cholesky and triangular cases."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from arrayx._base import shapes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.linear_algebra.matrices import hermitian_part, matrix_primitive, triangle
from arrayx._prims.linear_algebra.products import adjoint

_SINGULAR = "{}: Singular matrix; use lstsq() or pinv() for a least-squares answer"
_INDEFINITE = "cholesky: Matrix is not positive definite; add to its diagonal, or use eigh()"


def _system_spec(a: Spec, b: Spec, **params: Any) -> Spec:
    return Spec((*shapes.broadcast("solve", a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), b.dtype)


def _each_system(xp: Any, solver: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Call `solver` with equal leading axes. One matrix is factored once, however many stacks it meets."""
    stack = xp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (n, k), count = b.shape[-2:], math.prod(stack)
    if not count * n * k:
        return xp.zeros((*stack, n, k), b.dtype)
    if stack and math.prod(a.shape[:-2]) == 1:
        columns = solver(a.reshape(n, n), xp.moveaxis(b, -2, 0).reshape(n, count * k))
        return xp.moveaxis(columns.reshape(n, *stack, k), 0, -2)
    return solver(xp.broadcast_to(a, (*stack, n, n)), xp.broadcast_to(b, (*stack, n, k)))


def _solve(a: NDArray, b: NDArray, op: str) -> Any:
    try:
        return _each_system(np, np.linalg.solve, a, b)
    except LinAlgError:
        raise LinAlgError(_SINGULAR.format(op)) from None


def lower_lu_solve(j: Any, lu: Any, order: Any, b: Any) -> Any:
    substitute = j.lax.linalg.triangular_solve
    b = j.np.take_along_axis(b, order[..., None], axis=-2)
    return substitute(lu, substitute(lu, b, left_side=True, lower=True, unit_diagonal=True), left_side=True)


def _lower_solve(j: Any, a: Any, b: Any, op: str) -> Any:
    def solver(a: Any, b: Any) -> Any:
        lu, _, order = j.lax.linalg.lu(a)
        j.check(j.np.diagonal(lu, 0, -2, -1) == 0, LinAlgError, _SINGULAR.format(op))
        return lower_lu_solve(j, lu, order, b)

    return _each_system(j.np, solver, a, b)


def _solve_vjp(g: Array, a: Array, out: Array, op: str) -> tuple[Array, Array]:
    back = solve(adjoint(a), g, op=op)
    return -back @ adjoint(out), back


# `op` names the caller in the error.
solve: Primitive = matrix_primitive(
    "solve",
    operands=("a", "b"),
    spec=_system_spec,
    numpy=_solve,
    xla=_lower_solve,
    vjp=(_solve_vjp,),
    joint=True,
)


def _inv(x: NDArray) -> Any:
    try:
        return np.linalg.inv(x)
    except LinAlgError:
        raise LinAlgError(_SINGULAR.format("inv")) from None


inv = matrix_primitive(
    "inv",
    spec=lambda x: x,
    numpy=_inv,
    xla=lambda j, x: _lower_solve(j, x, j.np.eye(x.shape[-1], dtype=x.dtype), "inv"),
    vjp=(lambda g, out: -(adjoint(out) @ g @ adjoint(out)),),
)


def _substitute(a: NDArray, b: NDArray, lower: bool, unit: bool) -> NDArray:
    n, x = a.shape[-1], np.array(b, order="C")
    if math.prod(a.shape[:-2]) > n:  # a row of all the systems at a time
        for i in range(n) if lower else reversed(range(n)):
            known = slice(0, i) if lower else slice(i + 1, n)
            x[..., i, :] -= (a[..., i, None, known] @ x[..., known, :])[..., 0, :]
            if not unit:
                x[..., i, :] /= a[..., i, i, None]
        return x
    from scipy.linalg import get_blas_funcs

    trsm = get_blas_funcs("trsm", (a, b))
    for k in np.ndindex(a.shape[:-2]):
        # BLAS is column-major, so it gets the transposed system.
        x[k] = trsm(1.0, a[k].T, x[k].T, side=1, lower=not lower, diag=unit, overwrite_b=True).T
    return x


def _lower_triangular(j: Any, a: Any, b: Any, lower: bool, unit: bool) -> Any:
    def solver(a: Any, b: Any) -> Any:
        return j.lax.linalg.triangular_solve(a, b, left_side=True, lower=lower, unit_diagonal=unit)

    return _each_system(j.np, solver, a, b)


def _triangular_vjp(g: Array, a: Array, out: Array, lower: bool, unit: bool) -> tuple[Array, Array]:
    back = solve_triangular(adjoint(a), g, lower=not lower, unit=unit)
    return triangle(-back @ adjoint(out), lower, strict=unit), back


# It reads one triangle of `a`, and a zero on the diagonal gives inf or NaN.
solve_triangular: Primitive = matrix_primitive(
    "solve_triangular",
    operands=("a", "b"),
    spec=_system_spec,
    numpy=lambda a, b, lower, unit: _each_system(np, lambda a, b: _substitute(a, b, lower, unit), a, b),
    xla=_lower_triangular,
    vjp=(_triangular_vjp,),
    joint=True,
)


def _cholesky(x: NDArray) -> Any:
    try:
        factor = np.linalg.cholesky(x)
    except LinAlgError:
        raise LinAlgError(_INDEFINITE) from None
    if np.isnan(factor.diagonal(0, -2, -1)).any():  # some builds of LAPACK let NaN through
        raise LinAlgError(_INDEFINITE)
    return factor


def _lower_cholesky(j: Any, x: Any) -> Any:
    factor = j.lax.linalg.cholesky(x, symmetrize_input=False)
    j.check(j.np.isnan(j.np.diagonal(factor, 0, -2, -1)), LinAlgError, _INDEFINITE)
    return factor


def _cholesky_vjp(g: Array, out: Array) -> Array:
    upper = adjoint(out)
    inner = upper @ g
    middle = (triangle(inner, lower=True) + adjoint(triangle(inner, lower=True, strict=True))) * 0.5
    half = solve_triangular(upper, middle, lower=False, unit=False)
    return hermitian_part(solve_triangular(upper, adjoint(half), lower=False, unit=False))


# The lower factor, from the lower triangle.
cholesky = matrix_primitive(
    "cholesky", spec=lambda x: x, numpy=_cholesky, xla=_lower_cholesky, vjp=(_cholesky_vjp,)
)
