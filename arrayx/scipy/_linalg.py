"""`scipy.linalg`: `arrayx.linalg` under SciPy's options, and the conditions of what that lacks."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.linalg

import arrayx as ax
from arrayx import Array, linalg
from arrayx._implicit.attached import beside, host, is_tracked, linear_map, on_host, refusing, with_adjoint
from arrayx._implicit.formulas import NoRule, floating
from arrayx._implicit.rule import SINGULAR, follow, solution_of, tolerance_after
from arrayx.scipy._rules import formula, plainly, rule

F = TypeVar("F", bound=Callable[..., Any])
_formula = functools.partial(formula, "linalg")


def _h(a: Any) -> Any:
    return a.mT.conj()


def _eye(a: Array) -> Array:
    return beside(np.eye(a.shape[-1], dtype=a.dtype), a)


def _hermitian(a: Array, lower: bool, conjugate: bool = True) -> Array:
    """The matrix of which only one triangle is read."""
    part = ax.tril(a, k=-1) if lower else ax.triu(a, k=1)
    return part + (_h(part) + a.real * _eye(a) if conjugate else part.mT + a * _eye(a))


def _batched(function: F) -> F:
    """A formula for single matrices, on SciPy's batches. An argument that is a vector has no batch."""

    @functools.wraps(function)
    def call(**named: Any) -> Any:
        stacks = {key: a for key, a in named.items() if isinstance(a, Array) and a.ndim > 2}
        if not stacks:
            return function(**named)
        shape = np.broadcast_shapes(*(a.shape[:-2] for a in stacks.values()))
        stacks = {key: a.broadcast_to(shape + a.shape[-2:]) for key, a in stacks.items()}
        parts = [function(**named | {key: a[i] for key, a in stacks.items()}) for i in np.ndindex(shape)]
        return ax.stack(parts).reshape(shape + parts[0].shape)

    return call  # type: ignore[return-value]


def _root(name: str, condition: Callable[[Array], Array], right: Array, solve: Any, adjoint: Any) -> Array:
    """The solution of a linear system, from a solver of it and of its adjoint."""
    x = on_host(solve, right)
    return follow(name, lambda x: condition(x) - right, x, functools.partial(linear_map, adjoint, solve))


# Systems


def _read(a: Array, assume_a: str | None, lower: bool) -> Array:
    if assume_a in (None, "gen", "general", "banded"):
        return a
    if assume_a[:3] in ("sym", "her", "pos"):
        return _hermitian(a, lower, conjugate=assume_a[:3] != "sym")
    below, above = {"diagonal": (0, 0), "tridiagonal": (1, 1), "upper triangular": (0, a.shape[-1])}.get(
        assume_a, (a.shape[-1], 0)
    )
    return ax.tril(ax.triu(a, k=-below), k=above)


@_formula()
def solve(a: Array, b: Array, lower: bool, assume_a: str | None, transposed: bool) -> Array:
    a = _read(a.reshape(1, 1) if a.ndim < 2 else a, assume_a, lower)
    return linalg.solve(a.mT if transposed else a, b if b.ndim else b[None])


@_formula()
def inv(a: Array, assume_a: str | None, lower: bool) -> Array:
    return linalg.inv(_read(a, assume_a, lower))


@_formula()
def solve_triangular(a: Array, b: Array, trans: Any, lower: bool, unit_diagonal: bool) -> Array:
    return linalg.solve_triangular(a, b, trans=trans, lower=lower, unit_diagonal=unit_diagonal)


@_formula()
def cholesky(a: Array, lower: bool) -> Array:
    return linalg.cholesky(_hermitian(a, lower), upper=not lower)


@_formula()
def cho_factor(a: Array, lower: bool, result: Any) -> Any:
    """The other triangle holds zeros, or what `a` did."""
    rest = ax.triu(a, k=1) if lower else ax.tril(a, k=-1)
    return cholesky(a, lower) + ax.where(result[0] != 0, rest, 0), lower


@_formula()
def cho_solve(c_and_lower: Any, b: Array) -> Array:
    return linalg.cho_solve((floating(c_and_lower[0], b), bool(np.all(host(c_and_lower[1])))), b)


def _unpacked(lu: Array) -> tuple[Array, Array]:
    return ax.tril(lu, k=-1) + _eye(lu), ax.triu(lu)


def _permutation(pivots: Any, like: Array) -> Array:
    def rows(swaps: Any) -> Any:
        order = np.arange(len(swaps))
        for k, other in enumerate(swaps):
            order[[k, other]] = order[[other, k]]
        return order

    pivots = np.asarray(host(pivots))
    return beside(np.eye(pivots.shape[-1], dtype=like.dtype)[np.apply_along_axis(rows, -1, pivots)], like)


@_formula()
def lu_factor(a: Array, result: Any) -> Any:
    if a.shape[-1] != a.shape[-2]:
        raise NoRule("a matrix that is not square")
    packed, permuted = beside(result[0], a), _permutation(result[1], a) @ a
    if not np.diagonal(result[0], axis1=-2, axis2=-1).all():
        return refusing(packed, [a], f"lu_factor: {SINGULAR}"), None
    L, U = _unpacked(packed)

    def adjoint(g: Array) -> Array:
        inner = ax.tril(_h(L) @ ax.tril(g, k=-1), k=-1) + ax.triu(ax.triu(g) @ _h(U))
        return _h(linalg.solve_triangular(U, _h(linalg.solve_triangular(_h(L), inner))))  # type: ignore[no-any-return]

    return follow("lu_factor", lambda lu: ax.matmul(*_unpacked(lu)) - permuted, packed, adjoint), None


@_formula()
def lu_solve(lu_and_piv: Any, b: Array, trans: int) -> Array:
    lu, columns = floating(lu_and_piv[0], b), b[:, None] if b.ndim == 1 else b
    P = _permutation(lu_and_piv[1], lu)
    lower = functools.partial(linalg.solve_triangular, lu, lower=True, unit_diagonal=True, trans=trans)  # type: ignore[arg-type]
    upper = functools.partial(linalg.solve_triangular, lu, trans=trans)  # type: ignore[arg-type]
    return P.mT @ lower(upper(columns)) if trans else upper(lower(P @ columns))


def _shifted(x: Array, by: int) -> Array:
    """Along the first axis, with zeros coming in."""
    by = max(-len(x), min(by, len(x)))
    zeros = ax.zeros_like(x[: abs(by)])
    return ax.concat([zeros, x[: len(x) - by]] if by >= 0 else [x[-by:], zeros])


@_formula()
@_batched
def solve_banded(l_and_u: Any, ab: Array, b: Array) -> Array:
    (below, above), bands = map(int, l_and_u), host(ab)
    mirrored = np.array([np.roll(band, k - above) for k, band in enumerate(bands)])[::-1].conj()

    def product(x: Array) -> Any:
        return sum(
            _shifted(band.reshape(-1, *[1] * (x.ndim - 1)) * x, k - above) for k, band in enumerate(ab)
        )

    forward = functools.partial(scipy.linalg.solve_banded, (below, above), bands, check_finite=False)
    adjoint = functools.partial(scipy.linalg.solve_banded, (above, below), mirrored, check_finite=False)
    return _root("solve_banded", product, b, forward, adjoint)


def _mirrored(ab: Array, lower: bool) -> Array:
    """The bands of the conjugate transpose of a triangle."""
    offsets = range(len(ab)) if lower else range(1 - len(ab), 1)
    return ax.stack([_shifted(band, k) for k, band in zip(offsets, ab)][::-1]).conj()


@_formula()
@_batched
def solveh_banded(ab: Array, b: Array, lower: bool) -> Array:
    low, up = (ab, _mirrored(ab, True)) if lower else (_mirrored(ab, False), ab)
    return solve_banded(l_and_u=(len(ab) - 1,) * 2, ab=ax.concat([up[:-1], low[:1].real, low[1:]]), b=b)


@_formula()
@_batched
def cholesky_banded(ab: Array, lower: bool) -> Array:
    low = ab if lower else _mirrored(ab, False)
    own, width = scipy.linalg.cholesky_banded(host(low), lower=True), len(ab)
    is_used = np.arange(width)[:, None] + np.arange(ab.shape[1]) < ab.shape[1]

    def condition(c: Array) -> Array:
        product = [sum(_shifted(c[k + j] * c[j], j) for j in range(width - k)) for k in range(width)]
        return ax.where(is_used, ax.stack(product), c) - low  # type: ignore[arg-type]

    factor = solution_of("cholesky_banded", condition, beside(own, ab), tolerance_after(True))
    return factor if lower else ax.where(is_used[::-1, ::-1], _mirrored(factor, True), ab)


@_formula()
def cho_solve_banded(cb_and_lower: Any, b: Array) -> Array:
    factor, lower = floating(cb_and_lower[0], b), cb_and_lower[1]
    if factor.ndim > 2:
        raise NoRule("a batch of factors")
    low, up = (factor, _mirrored(factor, True)) if lower else (_mirrored(factor, False), factor)
    half = solve_banded(l_and_u=(len(low) - 1, 0), ab=low, b=b)
    return solve_banded(l_and_u=(0, len(up) - 1), ab=up, b=half)


@_formula()
def solve_toeplitz(c_or_cr: Any, b: Array) -> Array:
    c, r = (
        (floating(v, b) for v in c_or_cr)
        if isinstance(c_or_cr, tuple)
        else (c := floating(c_or_cr, b), c.conj())
    )
    steps = np.arange(n := c.shape[-1])
    return linalg.solve(
        ax.concat([ax.flip(r[..., 1:], axis=-1), c], axis=-1)[..., n - 1 + steps[:, None] - steps], b
    )


@_formula()
def solve_circulant(c: Array, b: Array, caxis: int, baxis: int, outaxis: int) -> Array:
    x = ax.fft.ifft(ax.fft.fft(ax.moveaxis(b, baxis, -1)) / ax.fft.fft(ax.moveaxis(c, caxis, -1)))
    return ax.moveaxis(x if "c" in (b.dtype.kind, c.dtype.kind) else x.real, -1, outaxis)


@_formula()
def lstsq(a: Array, b: Array, cond: float | None, result: Any) -> Any:
    columns = b[:, None] if b.ndim == 1 else b
    cond = float(np.finfo(a.dtype).eps) if cond is None else cond
    x = (
        linalg.lstsq(a, columns, cond)[0]
        if a.ndim == columns.ndim == 2
        else linalg.pinv(a, rtol=cond) @ columns
    )
    residuals = (abs(columns - a @ x) ** 2).sum(-2)
    is_given = np.size(result[1]) == residuals.size and not np.isnan(result[1]).any()
    return x, residuals if is_given else None, None, None if result[3] is None else linalg.svdvals(a)


@_formula()
def pinv(a: Array, atol: float | None, rtol: float | None, return_rank: bool) -> Any:
    if atol:
        rtol = (rtol or max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)) + atol / linalg.svdvals(a.detach())[
            ..., 0
        ]  # type: ignore[assignment]
    return (linalg.pinv(a, rtol=rtol), None) if return_rank else linalg.pinv(a, rtol=rtol)


@_formula()
def pinvh(a: Array, atol: float | None, rtol: float | None, lower: bool, return_rank: bool) -> Any:
    return pinv(_hermitian(a, lower), atol, rtol, return_rank)


# Decompositions


@_formula()
def det(a: Array) -> Array:
    return linalg.det(a)


@_formula()
def norm(a: Array, ord: Any, axis: Any, keepdims: bool) -> Array:
    return linalg.norm(a, ord=ord, axis=axis, keepdims=keepdims)


@_formula()
def svdvals(a: Array) -> Array:
    return linalg.svdvals(a)


def _signs(vectors: Array, theirs: Any) -> Array:
    """What turns our columns into SciPy's."""
    if vectors.dtype.kind == "c":
        raise NoRule("the phases of complex vectors")
    return ax.sign((vectors.detach() * theirs).sum(-2, keepdims=True))


@_formula()
def svd(a: Array, full_matrices: bool, compute_uv: bool, result: Any) -> Any:
    if not compute_uv:
        return linalg.svdvals(a)
    U, s, Vh = linalg.svd(a, full_matrices=False)
    signs = _signs(U, result[0][..., : s.shape[-1]])
    U, Vh = U * signs, signs.mT * Vh
    return U if U.shape == result[0].shape else None, s, Vh if Vh.shape == result[2].shape else None


@_formula()
def qr(a: Array, mode: str, result: Any) -> Any:
    if mode != "economic" and (mode != "full" or a.shape[-2] > a.shape[-1]):
        raise NoRule(f"mode={mode!r} on this shape")
    Q, R = linalg.qr(a)
    return Q * (signs := _signs(Q, result[0])), signs.mT * R


@_formula("eigh eigvalsh")
def _eigh(
    a: Array, b: Array | None, lower: bool, subset_by_index: Any, result: Any, eigvals_only: bool = True
) -> Any:
    a, (first, last) = _hermitian(a, lower), (0, a.shape[-1]) if subset_by_index is None else subset_by_index
    if b is not None:
        inverse = linalg.inv(linalg.cholesky(_hermitian(b, lower)))
        a = inverse @ a @ _h(inverse)
    if eigvals_only:
        return linalg.eigvalsh(a)[..., first : last + 1]
    values, vectors = (part[..., first : last + 1] for part in linalg.eigh(a))
    theirs = result[1] if b is None else np.linalg.solve(_h(host(inverse)), result[1])
    vectors = vectors * _signs(vectors, theirs)
    return values, vectors if b is None else _h(inverse) @ vectors


@_formula()
def eigvals(a: Array, result: Any) -> Array:
    values = linalg.eigvals(a)
    return ax.take_along_axis(
        values, beside(abs(result[..., None] - host(values)[..., None, :]).argmin(-1), a), axis=-1
    )


# Functions of matrices


def _function(kernel: Callable[[Any], Any], A: Array) -> Array:
    """Its derivative in a direction is a corner of the same function of a matrix of twice the size."""

    def adjoint(g: Array, _: Array, A: Array) -> list[Array]:
        n, tiny = len(A), float(np.finfo(A.dtype).tiny) ** 0.5
        scale = (abs(A.detach()).amax() + tiny) / ax.where((size := abs(g.detach()).amax()) > 0, size, 1)
        top, bottom = [A, _h(g) * scale], [ax.zeros_like(A), A]
        return [
            _h(_function(kernel, ax.concat([ax.concat(top, axis=1), ax.concat(bottom, axis=1)]))[:n, n:])
            / scale
        ]

    return with_adjoint(on_host(kernel, A), [A], adjoint)


def _away_from(name: str, A: Array, value: Array, distance: Callable[[Any], Any]) -> Array:
    """Refuse where an eigenvalue lies on a point at which the function has no derivative."""
    eigenvalues = np.linalg.eigvals(host(A))
    if distance(eigenvalues).min() > 10 * len(A) * np.finfo(A.dtype).eps * abs(eigenvalues).max():
        return value
    return refusing(value, [A], f"{name}: it has no gradient at this matrix, where its condition is singular")


def _from_cut(eigenvalues: Any) -> Any:
    return np.where(eigenvalues.real < 0, abs(eigenvalues.imag), abs(eigenvalues))


@_formula()
def expm(A: Array) -> Array:
    return linalg.expm(A) if A.ndim > 1 else ax.exp(A)


@_formula()
@_batched
def sqrtm(A: Array) -> Array:
    def root(A: Array) -> Array:
        return with_adjoint(
            on_host(scipy.linalg.sqrtm, A), [A], lambda g, X, _: [_sylvester(_h(X), _h(X), g)]
        )

    return _away_from("sqrtm", A, root(A), abs)


@_formula()
@_batched
def logm(A: Array) -> Array:
    return _away_from("logm", A, _function(scipy.linalg.logm, A), _from_cut)


@_formula()
@_batched
def signm(A: Array) -> Array:
    return _away_from("signm", A, linalg.solve(sqrtm(A=A @ A), A), lambda eigenvalues: abs(eigenvalues.real))


@_formula()
def fractional_matrix_power(A: Array, t: Any) -> Array:
    if not isinstance(t, Array) and t == int(t):
        return linalg.matrix_power(A, int(t))
    return linalg.expm(t * logm(A=A))


def _halves(A: Array, is_circular: bool) -> tuple[Array, Array]:
    """The cosine and the sine, or the hyperbolic ones."""
    up, down = (linalg.expm(sign * (1j if is_circular else 1) * A) for sign in (1, -1))
    even, odd = (up + down) / 2, (up - down) / (2j if is_circular else 2)
    return (even, odd) if A.dtype.kind == "c" else (even.real, odd.real)


def _trigonometric(name: str) -> None:
    def function(A: Array) -> Array:
        even, odd = _halves(A, is_circular=not name.endswith("hm"))
        return even if name.startswith("cos") else odd if name.startswith("sin") else linalg.solve(even, odd)

    _formula(name)(function)


for _name in ("cosm", "sinm", "tanm", "coshm", "sinhm", "tanhm"):
    _trigonometric(_name)


# Equations in matrices


def _sylvester_kernel(a: Any, b: Any, q: Any) -> Any:
    dtype = np.result_type(
        a, b, q
    )  # SciPy would take the real Schur form of a real matrix beside complex ones
    return scipy.linalg.solve_sylvester(a.astype(dtype), b.astype(dtype), q.astype(dtype))


def _sylvester(a: Array, b: Array, q: Array) -> Array:
    def adjoint(g: Array, x: Array, a: Array, b: Array, _: Array) -> list[Array]:
        v = _sylvester(_h(a), _h(b), g)
        return [-v @ _h(x), -_h(x) @ v, v]

    return with_adjoint(on_host(_sylvester_kernel, a, b, q), [a, b, q], adjoint)


@_formula()
@_batched
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    x, others = _sylvester(a, b, q), np.linalg.eigvals(host(b))
    first = np.linalg.eigvals(host(a))[:, None]
    if abs(first + others).min() > 10 * len(a) * np.finfo(x.dtype).eps * max(
        abs(first).max(), abs(others).max()
    ):
        return x
    return refusing(x, [a, b, q], f"solve_sylvester: {SINGULAR}")


@_formula("solve_continuous_lyapunov solve_lyapunov")
def _continuous_lyapunov(a: Array, q: Array) -> Array:
    return solve_sylvester(a=a, b=_h(a), q=q)


@_formula()
def solve_discrete_lyapunov(a: Array, q: Array, method: Any) -> Array:
    inverse = linalg.inv(a + _eye(a))  # Cayley's transform makes it continuous
    return _continuous_lyapunov(inverse @ (a - _eye(a)), -2 * inverse @ q @ _h(inverse))


def _riccati(name: str) -> None:
    is_discrete = "discrete" in name

    def function(a: Array, b: Array, q: Array, r: Array, s: Array | None, balanced: bool) -> Array:
        r, s = r.reshape(b.shape[1], -1), ax.zeros_like(b) if s is None else s
        q, r = (q + _h(q)) / 2, (r + _h(r)) / 2

        def gain(x: Array) -> Array:
            return (
                linalg.solve(r + _h(b) @ x @ b, _h(b) @ x @ a + _h(s))
                if is_discrete
                else linalg.solve(r, _h(b) @ x + _h(s))
            )

        def condition(x: Array) -> Any:
            if is_discrete:
                return _h(a) @ x @ a - x - (_h(a) @ x @ b + s) @ gain(x) + q
            return _h(a) @ x + x @ a - (x @ b + s) @ gain(x) + q

        x = beside(getattr(scipy.linalg, name)(*map(host, (a, b, q, r)), s=host(s), balanced=balanced), a)
        closed = (a - b @ gain(x)).detach()
        if is_discrete:
            return follow(name, condition, x, lambda g: -solve_discrete_lyapunov(closed, g, None))
        return follow(name, condition, x, lambda g: _continuous_lyapunov(closed, g))

    _formula(name)(_batched(function))


_riccati("solve_continuous_are")
_riccati("solve_discrete_are")


# Special matrices


@rule("linalg", "toeplitz circulant hankel block_diag")
def _arranged(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A matrix whose elements are copies of its arguments' or zeros. SciPy arranges their numbers."""
    arguments = inspect.signature(original).bind(*args, **kwargs).arguments
    given = [floating(a) for a in arguments.get("arrs", arguments.values()) if a is not None]
    if not any(map(is_tracked, given)):
        return plainly(original, *args, **kwargs)
    if original.__name__ == "toeplitz" and len(given) == 1:
        given.append(given[0].conj())
    ends = np.cumsum([a.size for a in given])
    numbers = original(*[np.arange(end - a.size, end).reshape(a.shape) + 1 for a, end in zip(given, ends)])
    return ax.concat([ax.zeros(1, dtype=given[0].dtype), *(a.reshape(-1) for a in given)])[numbers]
