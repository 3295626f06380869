"""Determinants, and the derivatives of `det`, which exist at singular matrices too."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, bind
from arrayx._prims.elementwise.casts import cast, imag, make_complex
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.linear_algebra.matrices import (
    divide_or_zero,
    finite_matrices,
    host_adjoint,
    identity_like,
    matrix_primitive,
    per_matrix,
)
from arrayx._prims.linear_algebra.products import adjoint, transposed
from arrayx._prims.linear_algebra.solving import inv, lower_lu_solve
from arrayx._prims.structure import layout
from arrayx._prims.structure.layout import zero_if_none


def _lower_pivots(j: Any, x: Any) -> tuple[Any, Any, Any]:
    """Numbers whose product is the determinant, and the LU factors and row order that they come from."""
    lu, swaps, order = j.lax.linalg.lu(x)
    pivots = j.np.diagonal(lu, 0, -2, -1)
    return j.np.where(swaps != j.np.arange(x.shape[-1]), -pivots, pivots), lu, order


def _lower_signed_log(j: Any, pivots: Any) -> tuple[Any, Any]:
    singular, sizes = (pivots == 0).any(-1), abs(pivots)
    signs = pivots / sizes if pivots.dtype.kind == "c" else j.np.where(pivots < 0, -1, 1).astype(pivots.dtype)
    return j.np.where(singular, 0, signs.prod(-1)), j.np.where(singular, -np.inf, j.log(sizes).sum(-1))


def _lower_product(j: Any, pivots: Any) -> Any:
    sign, logarithm = _lower_signed_log(j, pivots)  # no partial product can overflow
    return sign * j.exp(logarithm).astype(sign.dtype)


def _products_of_others(xp: Any, values: Any) -> Any:
    ones = xp.ones_like(values[..., :1])
    before = xp.cumprod(xp.concatenate([ones, values[..., :-1]], -1), -1)
    after = xp.cumprod(xp.concatenate([ones, values[..., :0:-1]], -1), -1)
    return before * after[..., ::-1]


def _diagonalised(xp: Any, x: Any) -> tuple[Any, Any, Any, Any]:
    """The SVD, and the determinant of its two rotations: NaN for a matrix that is not finite."""
    finite = finite_matrices(xp, x)
    u, s, vh = xp.linalg.svd(xp.where(finite, x, 0))
    return u, s, vh, xp.where(finite, xp.linalg.slogdet(u @ vh)[0][..., None, None], np.nan)


def _cofactors_by_svd(xp: Any, x: Any) -> Any:
    u, s, vh, phase = _diagonalised(xp, x)
    return phase * ((u * _products_of_others(xp, s)[..., None, :]) @ vh).conj()


def _cofactors(x: NDArray) -> Any:
    # Near a singular matrix the errors of the determinant and of the inverse cancel: both come from one LU.
    determinant = np.linalg.det(x)[..., None, None]
    regular = abs(determinant) >= np.finfo(x.dtype).tiny
    result = determinant * np.linalg.inv(np.where(regular, x, np.eye(x.shape[-1], dtype=x.dtype))).mT
    failed = ~(regular & finite_matrices(np, result))[..., 0, 0]
    if failed.any():
        result[failed] = _cofactors_by_svd(np, x[failed])
    return result


def _lower_cofactors(j: Any, x: Any) -> Any:
    pivots, lu, order = _lower_pivots(j, x)
    determinant = _lower_product(j, pivots)[..., None, None]
    identity = j.np.broadcast_to(j.np.eye(x.shape[-1], dtype=x.dtype), x.shape)
    result = determinant * lower_lu_solve(j, lu, order, identity).mT
    fine = (abs(determinant) >= np.finfo(x.dtype).tiny) & finite_matrices(j.np, result)
    return j.lax.cond(
        fine.all(), lambda: result, lambda: j.np.where(fine, result, _cofactors_by_svd(j.np, x))
    )


def _slope(xp: Any, x: Any, direction: Any) -> Any:
    u, s, vh, phase = _diagonalised(xp, x)
    on_diagonal = xp.eye(x.shape[-1], dtype=bool)
    without_two = xp.where(on_diagonal, 0, _products_of_others(xp, xp.where(on_diagonal, 1, s[..., None, :])))
    turned = host_adjoint(u) @ direction @ host_adjoint(vh)
    diagonal = (without_two * xp.diagonal(turned, 0, -2, -1)[..., None, :]).sum(-1, keepdims=True)
    return phase * (u.conj() @ xp.where(on_diagonal, diagonal, -without_two * turned.mT) @ vh.conj())


def _trace(x: Array) -> Array:
    return per_matrix(layout.diagonal(x, offset=0).sum(-1))


def _third_derivative(g: Array, x: Array, direction: Array) -> Array:
    singular = per_matrix(slogdet.results_of(x)[0] == 0)
    identity = identity_like(x)
    inverse = inv(choose(singular, identity, x))
    a, b = inverse @ direction, inverse @ g.conj()
    terms = (_trace(a) * _trace(b) - _trace(a @ b)) * identity - _trace(a) * b - _trace(b) * a + a @ b + b @ a
    return choose(singular, math.nan, per_matrix(det(x))).conj() * transposed(terms @ inverse).conj()


def _along(g: Array, x: Array) -> Array:
    return _cofactor_slope(x, g.conj()).conj()  # a Hessian is its own transpose


# The derivative of the cofactors of `x` in a direction.
_cofactor_slope: Primitive = matrix_primitive(
    "cofactor_slope",
    operands=("x", "direction"),
    spec=lambda x, direction: x,
    numpy=lambda x, direction: _slope(np, x, direction) if x.size else x.copy(),
    xla=lambda j, x, direction: _slope(j.np, x, direction),
    vjp=(_third_derivative, _along),
    batch=lambda args, batched: bind(_cofactor_slope, layout.all_batched(args, batched), {}),
)

_cofactor = matrix_primitive(
    "cofactor", spec=lambda x: x, numpy=_cofactors, xla=_lower_cofactors, vjp=(_along,)
)

det: Primitive = matrix_primitive(
    "det",
    spec=lambda x: Spec(x.shape[:-2], x.dtype),
    numpy=np.linalg.det,
    xla=lambda j, x: _lower_product(j, _lower_pivots(j, x)[0]),
    vjp=(lambda g, x: per_matrix(g) * _cofactor(x).conj(),),
)


def _slogdet_vjp(g: tuple[Array | None, Array | None], x: Array, out: tuple[Array, Array]) -> Array:
    sign, logarithm = out
    factor = zero_if_none(g[1], logarithm)
    if x.dtype.kind == "c" and g[0] is not None:
        factor = make_complex(factor, imag(sign.conj() * g[0]))
    regular = sign != 0
    factor = divide_or_zero(cast(factor, x.dtype), regular)
    return per_matrix(factor) * adjoint(inv(choose(per_matrix(regular), x, identity_like(x))))


slogdet: Primitive = matrix_primitive(
    "slogdet",
    multiple=True,
    spec=lambda x: (Spec(x.shape[:-2], x.dtype), Spec(x.shape[:-2], dtypes.real_of(x.dtype))),
    numpy=lambda x: tuple(map(np.asarray, np.linalg.slogdet(x))),
    xla=lambda j, x: _lower_signed_log(j, _lower_pivots(j, x)[0]),
    vjp=(_slogdet_vjp,),
)
