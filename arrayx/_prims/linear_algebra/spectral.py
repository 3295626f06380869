"""Eigenvalues and singular values, with their vectors.

In the reverse rules, a cotangent is None for a result that nothing used.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._base.sizes import least
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.elementwise.casts import imag, real
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.linear_algebra import tall
from arrayx._prims.linear_algebra.matrices import (
    as_column,
    as_row,
    constant,
    diagonal_offsets,
    divide_or_zero,
    epsilon,
    finite_matrices,
    hermitian_part,
    matrix_primitive,
)
from arrayx._prims.linear_algebra.products import adjoint
from arrayx._prims.linear_algebra.solving import solve
from arrayx._prims.structure.gathering import take_along
from arrayx._prims.structure.layout import zero_if_none, zeros_for
from arrayx._prims.structure.ranges import positions

Cotangents: TypeAlias = "tuple[Array | None, ...]"

_NOT_FINITE = "{}: the matrix must not contain infs or NaNs"


def check_finite(x: NDArray, op: str) -> NDArray:
    if not np.isfinite(x).all():
        raise LinAlgError(_NOT_FINITE.format(op))
    return x


def lower_check_finite(j: Any, x: Any, op: str) -> Any:
    finite = finite_matrices(j.np, x)
    j.check(~finite, LinAlgError, _NOT_FINITE.format(op))
    return j.np.where(finite, x, 0)  # LAPACK may never return otherwise


def _column_sizes(g: Array) -> Array:
    return abs(constant(g)).sum(-2)


def _close(values: Array, relative: bool = False) -> Array:
    """Which pairs of values differ by no more than the rounding of the largest; if `relative`, of their own."""
    values = constant(values)
    scale = abs(values) if relative else abs(values).amax(-1, keepdims=True)
    gaps = abs(as_row(values) - as_column(values))
    return (gaps <= as_row(scale * (4 * values.shape[-1] * epsilon(values)))) & (diagonal_offsets(gaps) != 0)


def _over_gaps(coupling: Array, values: Array, sizes: Array, values_used: bool) -> Array:
    """Each `coupling[i, j] / (values[j] - values[i])`, and zero on the diagonal.

    Between repeated values this is 0 / 0 if the loss does not depend on the basis of their subspace. That
    counts as zero where the loss uses neither vector (`sizes` measures their cotangents), or no value at all.
    Otherwise the limit depends on how the loss goes on, which a cotangent does not tell, so it is NaN.
    """
    rounding = (as_row(sizes) + as_column(sizes)) * (4 * values.shape[-1] * epsilon(values))
    # The tiny values of an ill-conditioned matrix are distinct enough for a smooth function of them.
    undecided = _close(values, relative=values_used) & (abs(constant(coupling)) < rounding)
    coupling = choose(undecided, math.nan if values_used else 0, coupling)
    return divide_or_zero(
        choose(diagonal_offsets(coupling) == 0, 0, coupling), as_row(values) - as_column(values)
    )


def _weighted(vectors: Array, values: Array, g: Array) -> Array:
    """`vectors`, about to be scaled by `g`. Those of repeated values that `g` leaves out are held still."""
    return choose(as_row(_close(values).any(-1) & (g == 0)), constant(vectors), vectors)


def _phase_cotangent(g: Array, vectors: Array) -> Array:
    """The slope of the loss as each complex vector is turned by a phase."""
    return imag((vectors.conj() * g).sum(-2, keepdims=True))


def _with_fixed_phase(g: Array, vectors: Array, slope: Array, row: Array | int = 0) -> Array:
    """The cotangent of complex vectors whose phase LAPACK fixes, by making their entry in `row` real."""
    anchor = (positions(g.shape[-2], 0, 2, g) == row) & (abs(vectors) > math.sqrt(epsilon(g)))
    return g - choose(anchor, 1j * slope / choose(anchor, vectors.conj(), 1), 0)


def _eigh(x: NDArray, vectors: bool) -> Any:
    function: Any = np.linalg.eigh if vectors else np.linalg.eigvalsh
    if np.isfinite(x).all():
        return function(x)
    finite = finite_matrices(np, np.tril(x))
    return _nan_unless(np, finite, function(np.where(finite, x, 0)), vectors)


def _nan_unless(xp: Any, finite: Any, results: Any, vectors: bool) -> Any:
    if not vectors:
        return xp.where(finite[..., 0], results, np.nan)
    return xp.where(finite[..., 0], results[0], np.nan), xp.where(finite, results[1], np.nan)


def _lower_eigh(j: Any, x: Any, vectors: bool) -> Any:
    finite = finite_matrices(j.np, j.np.tril(x))
    v, w = j.lax.linalg.eigh(j.np.where(finite, x, 0), symmetrize_input=False)
    return _nan_unless(j.np, finite, (w, v) if vectors else w, vectors)


def _eigh_vjp(g: Cotangents, out: tuple[Array, Array]) -> Array:
    (gw, gv), (w, v) = g, out
    total = zeros_for(v)
    if not v.size:
        return total
    if gw is not None:
        used = _weighted(v, w, gw)
        total = (used * as_row(gw)) @ adjoint(used)
    if gv is not None:
        if v.dtype.kind == "c":
            gv = _with_fixed_phase(gv, v, _phase_cotangent(gv, v))
        inner = adjoint(v) @ gv
        rotation = _over_gaps((inner - adjoint(inner)) * 0.5, w, _column_sizes(gv), gw is not None)
        total = total + v @ rotation @ adjoint(v)
    return hermitian_part(total)


def _using(g: Array, values: Array) -> Array:
    """`g`, made to depend on the values: a second derivative must know that the loss uses them."""
    return g + 0 * values


def _eigvalsh_vjp(g: Array, x: Array) -> Array:
    w, v = eigh.results_of(x)
    return _eigh_vjp((_using(g, w), None), (w, v))


def _real_values(x: Spec) -> Spec:
    return Spec((*x.shape[:-2], least(*x.shape[-2:])), dtypes.real_of(x.dtype))


# Both read the lower triangle.
eigh: Primitive = matrix_primitive(
    "eigh",
    multiple=True,
    spec=lambda x: (_real_values(x), x),
    numpy=lambda x: tuple(_eigh(x, True)),
    xla=lambda j, x: _lower_eigh(j, x, True),
    vjp=(_eigh_vjp,),
)

eigvalsh = matrix_primitive(
    "eigvalsh",
    spec=_real_values,
    numpy=lambda x: _eigh(x, False),
    xla=lambda j, x: _lower_eigh(j, x, False),
    vjp=(_eigvalsh_vjp,),
)


def _as_complex(x: NDArray) -> NDArray:
    return x.astype(np.promote_types(x.dtype, np.complex64), copy=False)


def _lower_eig(j: Any, x: Any, vectors: bool) -> Any:
    if j.platform == "tpu":
        return NotImplemented
    x = lower_check_finite(j, x, "eig" if vectors else "eigvals")
    results = j.lax.linalg.eig(x, compute_left_eigenvectors=False, compute_right_eigenvectors=vectors)
    return results if vectors else results[0]


def _eig_vjp(g: Cotangents, out: tuple[Array, Array], is_real: bool) -> Array:
    (gw, gv), (w, v) = g, out
    middle = choose(diagonal_offsets(v) == 0, as_row(zero_if_none(gw, w)), 0)
    if gv is not None and v.size:
        largest = abs(v).argmax(-2, keepdims=True)
        gv = _with_fixed_phase(gv, v, _phase_cotangent(gv, v), largest)
        across = gv - v * real((v.conj() * gv).sum(-2, keepdims=True))  # the vectors keep their length
        middle = middle + _over_gaps(adjoint(v) @ across, w.conj(), _column_sizes(gv), gw is not None)
    total = solve(adjoint(v), middle @ adjoint(v), op="the gradient of eig, from its eigenvectors")
    return real(total) if is_real else total


def _eigvals_vjp(g: Array, x: Array, out: Array, is_real: bool) -> Array:
    w, v = eig.results_of(x, is_real=is_real)
    if w.size:
        # LAPACK may order the values differently when it also finds the vectors.
        nearest = abs(as_column(constant(w)) - as_row(constant(out))).argmin(-1)
        same = abs(constant(w) - constant(out)) <= abs(constant(w)).amax(-1, keepdims=True) * math.sqrt(
            epsilon(w)
        )
        g = choose(same, g, take_along(g, nearest, g.ndim - 1))
    return _eig_vjp((_using(g, w), None), (w, v), is_real)


def _complex_values(x: Spec, is_real: bool) -> Spec:
    return Spec(x.shape[:-1], dtypes.complex_of(x.dtype))


eig: Primitive = matrix_primitive(
    "eig",
    multiple=True,
    spec=lambda x, is_real: (_complex_values(x, is_real), Spec(x.shape, dtypes.complex_of(x.dtype))),
    numpy=lambda x, is_real: tuple(map(_as_complex, np.linalg.eig(check_finite(x, "eig")))),
    xla=lambda j, x, is_real: _lower_eig(j, x, True),
    vjp=(_eig_vjp,),
)

eigvals = matrix_primitive(
    "eigvals",
    spec=_complex_values,
    numpy=lambda x, is_real: _as_complex(np.linalg.eigvals(check_finite(x, "eigvals"))),
    xla=lambda j, x, is_real: _lower_eig(j, x, False),
    vjp=(_eigvals_vjp,),
)


def _svd_spec(x: Spec, full: bool) -> tuple[Spec, Spec, Spec]:
    *stack, m, n = x.shape
    k = least(m, n)
    return (
        Spec((*stack, m, m if full else k), x.dtype),
        _real_values(x),
        Spec((*stack, n if full else k, n), x.dtype),
    )


def _thin(g: Array | None, vectors: Array, k: int) -> tuple[Array | None, Array]:
    """The first `k` columns of a square basis, with a cotangent that stands for the other columns too."""
    if vectors.shape[-1] == k:
        return g, vectors
    first, rest = vectors[..., :k], vectors[..., k:]
    if g is None:
        return None, first
    # The other columns are an arbitrary basis of the complement. Only a loss that ignores which has a slope.
    inner = constant(adjoint(rest) @ g[..., k:])
    twist = abs(inner - adjoint(inner)).amax((-2, -1), keepdims=True)
    arbitrary = twist > abs(constant(g)).amax((-2, -1), keepdims=True) * math.sqrt(epsilon(g))
    return choose(arbitrary, math.nan, g[..., :k] - rest @ (adjoint(g[..., k:]) @ first)), first


def _svd_vjp(g: Cotangents, out: tuple[Array, Array, Array]) -> Array:
    (gu, gs, gvh), (u, s, vh) = g, out
    k = s.shape[-1]
    if not s.size:
        return u[..., :k] @ vh[..., :k, :]
    gu, u = _thin(gu, u, k)
    gv, v = _thin(None if gvh is None else adjoint(gvh), adjoint(vh), k)
    terms = []
    if gs is not None:
        # A singular value of zero is at a kink, like abs(0).
        slopes = choose(s == 0, 0, gs)
        terms.append((_weighted(u, s, slopes) * as_row(slopes)) @ adjoint(_weighted(v, s, slopes)))
    if gu is not None or gv is not None:
        terms.append(_singular_vectors_vjp(zero_if_none(gu, u), zero_if_none(gv, v), u, s, v, gs is not None))
    return sum(terms[1:], terms[0])


def _singular_vectors_vjp(gu: Array, gv: Array, u: Array, s: Array, v: Array, values_used: bool) -> Array:
    m, n = u.shape[-2], v.shape[-2]
    if u.dtype.kind == "c":
        slope = _phase_cotangent(gu, u) + _phase_cotangent(gv, v)
        gu, gv = (gu, _with_fixed_phase(gv, v, slope)) if m >= n else (_with_fixed_phase(gu, u, slope), gv)
    inner_u, inner_v = adjoint(u) @ gu, adjoint(v) @ gv
    left, right = (inner_u - adjoint(inner_u)) * 0.5, (inner_v - adjoint(inner_v)) * 0.5
    together = _over_gaps(left + right, s, _column_sizes(gu) + _column_sizes(gv), values_used)
    turned = u @ (together + divide_or_zero(left - right, as_row(s) + as_column(s)))
    if m > n:
        turned = turned + divide_or_zero(gu - u @ inner_u, as_row(s))
    total = turned @ adjoint(v)
    return total + u @ adjoint(divide_or_zero(gv - v @ inner_v, as_row(s))) if m < n else total


def svdvals_vjp(g: Array, x: Array) -> Array:
    u, s, vh = svd.results_of(x, full=False)
    return _svd_vjp((None, _using(g, s), None), (u, s, vh))


def _svd(x: NDArray, full: bool) -> tuple[NDArray, ...]:
    check_finite(x, "svd")
    return tuple(np.linalg.svd(x) if full else tall.svd(x, vectors=True))


svd: Primitive = matrix_primitive(
    "svd",
    multiple=True,
    spec=_svd_spec,
    numpy=_svd,
    xla=lambda j, x, full: j.lax.linalg.svd(lower_check_finite(j, x, "svd"), full_matrices=full),
    vjp=(_svd_vjp,),
)


svdvals = matrix_primitive(
    "svdvals",
    spec=_real_values,
    numpy=lambda x: tall.svd(check_finite(x, "svdvals"), vectors=False),
    xla=lambda j, x: j.lax.linalg.svd(
        lower_check_finite(j, x, "svdvals"), full_matrices=False, compute_uv=False
    ),
    vjp=(svdvals_vjp,),
)
