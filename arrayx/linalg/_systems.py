"""Linear systems, inverses, powers, determinants and ranks."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from arrayx._api.arguments.operands import as_array, converted, promoted
from arrayx._base import dtypes, shapes
from arrayx._base.shapes import as_int
from arrayx._base.sizes import most
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.payloads import raise_now
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.linear_algebra import determinants, exponential, least_squares, solving, spectral
from arrayx._prims.linear_algebra.matrices import as_column, constant, epsilon, identity_like
from arrayx._prims.linear_algebra.products import adjoint, transposed
from arrayx._prims.signals.fourier import resized
from arrayx._prims.structure import layout
from arrayx.linalg._operands import matrices, narrowed, working


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


def _checked(result: Array) -> Array:
    raise_now(result)
    return result


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """The triangular `L` with `L @ L.mT.conj() == x`, or with `upper` its conjugate transpose.

    Only that triangle of `x` is read. A matrix that is not positive definite raises `LinAlgError`.
    """
    x = matrices(x, "cholesky", square=True)
    factor = _checked(solving.cholesky(working(adjoint(x) if upper else x)))
    return narrowed(layout.copy(adjoint(factor)) if upper else factor, x.dtype)


def _system(op: str, a: Array, b: Array) -> tuple[Array, Array, bool]:
    """Square matrices, right-hand sides as matrices of the same dtype, and whether those were one vector."""
    a, b = promoted(op, matrices(a, op, square=True), as_array(b, op))
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        n = a.shape[-1]
        raise ValueError(
            f"{op}: matrices of shape {a.shape} need shape ({n},) or (..., {n}, K), not {b.shape}"
        )
    shapes.broadcast(op, a.shape[:-2], b.shape[:-2])
    return a, as_column(b) if b.ndim == 1 else b, b.ndim == 1


def _as_vectors(x: Array) -> Array:
    return layout.reshape(x, shape=x.shape[:-1])


def solve(x1: Array, x2: Array, /) -> Array:
    """The `x` with `x1 @ x == x2`. Only a one-dimensional `x2` is a vector; otherwise it holds matrices.

    A singular matrix raises `LinAlgError`.
    """
    a, b, vector = _system("solve", x1, x2)
    x = narrowed(_checked(solving.solve(working(a), working(b), op="solve")), a.dtype)
    return _as_vectors(x) if vector else x


def solve_triangular(
    x1: Array,
    x2: Array,
    /,
    *,
    upper: bool | None = None,
    unitriangular: bool = False,
    lower: bool | None = None,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    unit_diagonal: bool = False,
) -> Array:
    """`solve` by substitution, reading only one triangle of `x1`: the upper, unless `upper` or `lower` says otherwise.

    With `unitriangular`, which SciPy calls `unit_diagonal`, its diagonal is taken to be ones. Otherwise a zero
    there gives inf or NaN. A `trans` of 1 or "T" solves with the triangle's transpose, and 2 or "C" with its
    conjugate transpose.
    """
    if upper is not None and lower is not None:
        raise TypeError("solve_triangular: upper and lower say the same thing; give one")
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"solve_triangular: trans must be 0 or 'N', 1 or 'T', or 2 or 'C', not {trans!r}")
    a, b, vector = _system("solve_triangular", x1, x2)
    lower = bool(lower) if upper is None else not upper
    if trans not in (0, "N"):
        a, lower = transposed(a) if trans in (1, "T") else adjoint(a), not lower
    x = solving.solve_triangular(
        working(a), working(b), lower=lower, unit=bool(unitriangular or unit_diagonal)
    )
    return narrowed(_as_vectors(x) if vector else x, a.dtype)


def cho_factor(a: Array, /, lower: bool = False) -> tuple[Array, bool]:
    """The pair `(factor, lower)` for `cho_solve`. As in SciPy, and unlike `cholesky`, the default is the upper one."""
    return cholesky(matrices(a, "cho_factor", square=True), upper=not lower), bool(lower)


def cho_solve(c_and_lower: tuple[Array, bool], b: Array, /) -> Array:
    """`solve(a, b)`, from a Cholesky factor of `a` and whether it is the lower one. Only that triangle is read.

    The pair is `cho_factor(a)` or `(cholesky(a), True)`.
    """
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError(
            "cho_solve: the first argument must be a pair (factor, lower); "
            "pass cho_factor(a) or (cholesky(a), True)"
        )
    c, b, vector = _system("cho_solve", c_and_lower[0], b)
    factor = working(c) if c_and_lower[1] else adjoint(working(c))
    half = solving.solve_triangular(factor, working(b), lower=True, unit=False)
    x = solving.solve_triangular(adjoint(factor), half, lower=False, unit=False)
    return narrowed(_as_vectors(x) if vector else x, c.dtype)


def inv(x: Array, /) -> Array:
    """The inverse of each matrix. A singular one raises `LinAlgError`."""
    x = matrices(x, "inv", square=True)
    return narrowed(_checked(solving.inv(working(x))), x.dtype)


def det(x: Array, /) -> Array:
    """The determinant of each matrix."""
    x = matrices(x, "det", square=True)
    return narrowed(determinants.det(working(x)), x.dtype)


def slogdet(x: Array, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its size: 0 and -inf for a singular matrix."""
    x = matrices(x, "slogdet", square=True)
    return SlogdetResult(*[narrowed(part, x.dtype) for part in determinants.slogdet.results_of(working(x))])


def matrix_power(x: Array, n: int, /) -> Array:
    """Each matrix multiplied by itself `n` times; for negative `n`, its inverse."""
    x, n = matrices(x, "matrix_power", square=True), as_int(n, "matrix_power", "n")
    if n == 0:
        # Selecting keeps the device of `x`, and gives it a gradient of zero.
        return choose(scalar(True, dtypes.bool, x), identity_like(x), x)
    if n == 1:
        return layout.copy(x)
    if x.dtype in dtypes.HALVES:
        return narrowed(matrix_power(working(x), n), x.dtype)
    base, result = inv(x) if n < 0 else x, None
    for place, bit in enumerate(reversed(f"{abs(n):b}")):
        base = base @ base if place else base
        if bit == "1":
            result = base if result is None else result @ base
    assert result is not None
    return result


def expm(x: Array, /) -> Array:
    """The exponential of each matrix: the sum of `matrix_power(x, k) / k!`. One that is not finite gives NaN."""
    x = matrices(x, "expm", square=True)
    return narrowed(exponential.expm(working(x)), x.dtype)


def _tolerance(rtol: Any, x: Array, op: str) -> Array:
    """One relative tolerance, or one for each matrix."""
    dtype = dtypes.real_of(x.dtype)
    if rtol is None:
        return scalar(most(*x.shape[-2:]) * epsilon(x), dtype, x)
    given = constant(converted(as_array(rtol, op), dtype, op))
    shapes.broadcast(op, given.shape, x.shape[:-2])
    return given


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """How many singular values exceed `rtol` times the largest. By default `rtol` is `max(M, N) * eps`."""
    x = working(constant(matrices(x, "matrix_rank")))
    return _rank(spectral.svdvals(x), _tolerance(rtol, x, "matrix_rank"))


def _rank(values: Array, rtol: Array) -> Array:
    return (values > as_column(rtol) * values[..., :1]).sum(-1)


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """The Moore-Penrose pseudo-inverse. Singular values that `matrix_rank` would not count are dropped."""
    x = matrices(x, "pinv")
    a = working(x)
    tolerance = _tolerance(rtol, a, "pinv")
    if tolerance.ndim:
        stack = shapes.broadcast("pinv", tolerance.shape, x.shape[:-2])
        a = layout.broadcast(a, shape=(*stack, *x.shape[-2:]))
        tolerance = layout.broadcast(tolerance, shape=stack)
    return narrowed(least_squares.pinv(a, tolerance, truncates=rtol is not None), x.dtype)


def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises the norm of `a @ x - b`, for one matrix and a vector or matrix `b`.

    As in NumPy, the results are `x`, the squared residual of each column, the rank and the singular values.
    The residuals are empty unless `a` is tall and of full rank; where the rank cannot be read (under `vmap`
    and `compile`), unless it is tall. `rcond` is `matrix_rank`'s `rtol`, and a negative one means `eps`.
    """
    a, b = promoted("lstsq", matrices(a, "lstsq"), as_array(b, "lstsq"))
    if a.ndim != 2 or b.ndim not in (1, 2) or b.shape[0] != a.shape[0]:
        raise ValueError(f"lstsq: expected shapes (M, N) and (M,) or (M, K), not {a.shape} and {b.shape}")
    source, (m, n) = a.dtype, a.shape
    a, columns = working(a), working(as_column(b) if b.ndim == 1 else b)
    rtol = _tolerance(rcond, a, "lstsq")
    if rtol.ndim:
        raise ValueError(f"lstsq: rcond must be one number, not of shape {rtol.shape}")
    if rcond is not None:
        rtol = choose(rtol < 0, epsilon(a), rtol)
    count = columns.shape[1]
    x, values = least_squares.lstsq.results_of(
        a, resized(columns, 1, count or 1), rtol, truncates=rcond is not None
    )
    x, rank = resized(x, 1, count), _rank(values, rtol)
    try:
        determined = m > n and int(rank) == n
    except TypeError:
        determined = True
    errors = columns - a @ x if determined else columns[:0, :0]
    residuals = (errors * errors.conj()).real.sum(0)
    x = _as_vectors(x) if b.ndim == 1 else x
    return narrowed(x, source), narrowed(residuals, source), rank, narrowed(values, source)
