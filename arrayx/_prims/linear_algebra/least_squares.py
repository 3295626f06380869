"""The pseudo-inverse, least squares and the QR factorisation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.shapes import Spec
from arrayx._base.sizes import least, most
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive, bind
from arrayx._prims.elementwise.casts import real
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.linear_algebra.matrices import (
    as_column,
    as_row,
    constant,
    diagonal_offsets,
    epsilon,
    hermitian_part,
    host_adjoint,
    identity_like,
    matrix_primitive,
    triangle,
)
from arrayx._prims.linear_algebra.products import adjoint
from arrayx._prims.linear_algebra.solving import solve_triangular
from arrayx._prims.linear_algebra.spectral import (
    Cotangents,
    check_finite,
    lower_check_finite,
    svd,
    svdvals_vjp,
)
from arrayx._prims.structure import layout
from arrayx._prims.structure.layout import zero_if_none


def _inverse_factors(xp: Any, x: Any, rtol: Any) -> tuple[Any, Any, Any]:
    """Two matrices whose product is the pseudo-inverse, and the singular values."""
    u, s, vh = xp.linalg.svd(x, full_matrices=False)
    kept = s > rtol[..., None] * s[..., :1]
    return host_adjoint(vh) * xp.where(kept, 1 / s, 0)[..., None, :], host_adjoint(u), s


def _pinv(xp: Any, x: Any, rtol: Any) -> Any:
    left, right, _ = _inverse_factors(xp, x, rtol)
    return left @ right


def _through_truncation(g: Array, x: Array, rtol: Array) -> Array:
    """The cotangent of `x`, from that of `x` without its small singular values."""
    values = constant(svd.results_of(constant(x), full=False)[1])
    kept = values > as_column(rtol) * values[..., :1]
    # Dropping no more than rounding noise changes nothing, and its vectors have no derivative to speak of.
    matters = ~kept & (values > values[..., :1] * (most(*x.shape[-2:]) * epsilon(x)))
    u, s, vh = svd.results_of(choose(as_row(matters.any(-1, keepdims=True)), x, constant(x)), full=False)
    across = as_row(kept) != as_column(kept)
    large = choose(as_row(kept), as_row(s), as_column(s))
    ratio = choose(across, choose(as_row(kept), as_column(s), as_row(s)) / choose(across, large, 1), 0)
    inner = adjoint(u) @ g @ adjoint(vh)
    return g + u @ ((ratio * inner + adjoint(inner)) * (ratio / (1 - ratio * ratio))) @ vh


def _pinv_vjp(g: Array, x: Array, rtol: Array, out: Array, truncates: bool) -> Array:
    # The derivative at constant rank, associated so that no intermediate is larger than `x`.
    m, n = x.shape[-2:]
    tall = m >= n
    a, p, g = (x, out, g) if tall else (adjoint(x), adjoint(out), adjoint(g))
    ph, gh = adjoint(p), adjoint(g)
    columns, rows = gh @ (p @ ph), p @ gh
    total = columns - a @ (p @ columns) + ph @ (rows - rows @ (p @ a) - g @ ph)
    total = total if tall else adjoint(total)
    return _through_truncation(total, x, rtol) if truncates and x.size else total


# `rtol` has the shape of the stack, or none. With `truncates`, it may drop more than rounding noise.
pinv: Primitive = matrix_primitive(
    "pinv",
    operands=("x", "rtol"),
    spec=lambda x, rtol, truncates: Spec((*x.shape[:-2], x.shape[-1], x.shape[-2]), x.dtype),
    numpy=lambda x, rtol, truncates: _pinv(np, check_finite(x, "pinv"), rtol),
    xla=lambda j, x, rtol, truncates: _pinv(j.np, lower_check_finite(j, x, "pinv"), rtol),
    vjp=(_pinv_vjp, None),
    batch=lambda args, batched, truncates: pinv(*_stacked(args, batched), truncates=truncates),
)


def _stacked(args: list[Array], batched: list[bool]) -> list[Array]:
    *matrices, rtol = layout.all_batched(args, batched)
    return [*matrices, layout.padded(rtol, matrices[0].ndim - 3)]


def _lstsq(xp: Any, a: Any, b: Any, rtol: Any) -> tuple[Any, Any]:
    left, right, s = _inverse_factors(xp, a, rtol)
    return left @ (right @ b), s  # forming the pseudo-inverse first would lose digits of the residual


def _lstsq_vjp(g: Cotangents, a: Array, b: Array, rtol: Array, truncates: bool) -> list[Array | None]:
    gx, gs = g
    ga = gb = None
    if gx is not None:
        inverse = pinv(a, rtol, truncates=truncates)
        ga, gb = _pinv_vjp(gx @ adjoint(b), a, rtol, inverse, truncates), adjoint(inverse) @ gx
    if gs is not None:
        ga = zero_if_none(ga, a) + svdvals_vjp(gs, a)
    return [ga, gb, None]


# The solution and the singular values. `b` has at least one column.
lstsq: Primitive = matrix_primitive(
    "lstsq",
    operands=("a", "b", "rtol"),
    multiple=True,
    spec=lambda a, b, rtol, truncates: (
        Spec((*a.shape[:-2], a.shape[-1], b.shape[-1]), a.dtype),
        Spec((*a.shape[:-2], least(*a.shape[-2:])), dtypes.real_of(a.dtype)),
    ),
    numpy=lambda a, b, rtol, truncates: _lstsq(np, check_finite(a, "lstsq"), b, rtol),
    xla=lambda j, a, b, rtol, truncates: _lstsq(j.np, lower_check_finite(j, a, "lstsq"), b, rtol),
    vjp=(_lstsq_vjp,),
    joint=True,
    batch=lambda args, batched, **params: bind(lstsq, _stacked(args, batched), params),
)


def _qr_spec(x: Spec, complete: bool) -> tuple[Spec, Spec]:
    *stack, m, n = x.shape
    k = m if complete else least(m, n)
    return Spec((*stack, m, k), x.dtype), Spec((*stack, k, n), x.dtype)


def _tall_qr_vjp(gq: Array, gr: Array, q: Array, r: Array) -> Array:
    inner = gr @ adjoint(r) - adjoint(q) @ gq
    above = triangle(inner, lower=False, strict=True)
    diagonal = choose(diagonal_offsets(inner) == 0, real(inner) if inner.dtype.kind == "c" else inner, 0)
    total = gq + q @ (above + adjoint(above) + diagonal)
    return adjoint(solve_triangular(r, adjoint(total), lower=False, unit=False))


def _through_complement(g: Array, first: Array, rest: Array) -> Array:
    """The cotangent of the `first` columns of a complete Q, from that of the `rest`."""
    n = first.shape[-1]
    inner = adjoint(rest) @ g
    twist = rest @ (inner - hermitian_part(inner))
    # A product of n reflections differs from the identity by a matrix of rank n, which fixes the rest as
    # [Z; I] - first @ Z. Only the part of `g` that turns the rest within its own span needs this.
    moved = identity_like(first) - first
    noise = scalar(math.sqrt(epsilon(g)), dtypes.real_of(g.dtype), g)
    inverse = pinv(adjoint(moved[..., :n, :]), noise, truncates=False)
    z = inverse @ adjoint(first[..., n:, :])
    back = adjoint(twist) @ moved @ inverse
    turning = layout.concat(z @ back, back, axis=g.ndim - 2) - twist @ adjoint(z)
    return turning - rest @ (adjoint(g) @ first)


def _qr_vjp(g: Cotangents, out: tuple[Array, Array]) -> Array:
    q, r = out
    m, n = q.shape[-2], r.shape[-1]
    if not q.size or not r.size:
        return q @ r
    gq, gr = zero_if_none(g[0], q), triangle(zero_if_none(g[1], r), lower=False)
    if m < n:
        beyond = q @ gr[..., m:]
        square = _tall_qr_vjp(gq + q @ r[..., m:] @ adjoint(gr[..., m:]), gr[..., :m], q, r[..., :m])
        return layout.concat(square, beyond, axis=q.ndim - 1)
    if q.shape[-1] > n:
        extra = 0 if g[0] is None else _through_complement(gq[..., n:], q[..., :n], q[..., n:])
        gq, gr, q, r = gq[..., :n] + extra, gr[..., :n, :], q[..., :n], r[..., :n, :]
    return _tall_qr_vjp(gq, gr, q, r)


qr = matrix_primitive(
    "qr",
    multiple=True,
    spec=_qr_spec,
    numpy=lambda x, complete: tuple(np.linalg.qr(x, "complete" if complete else "reduced")),
    xla=lambda j, x, complete: j.lax.linalg.qr(x, full_matrices=complete),
    vjp=(_qr_vjp,),
)
