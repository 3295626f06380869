"""Products of many factors that do not leave the dtype's range on the way, in whatever order they are taken.

The plain product comes first. Only where that is not a normal number is each factor scaled by a power of two, so
that every running product is near 1, and the powers are put back at the end. `xp` is NumPy or `jax.numpy`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Routine
from arrayx._base.shapes import without
from arrayx._base.sizes import at_most
from arrayx._prims.along_axes.reduction_kernels import Axes, count_of, double_of, running


def _scaled(xp: Any, z: Any, exponent: Any, join: Routine) -> Any:
    exponent = xp.clip(exponent, -4096, 4096).astype(np.int32)
    if z.dtype.kind == "c":
        return join(xp.ldexp(z.real, exponent), xp.ldexp(z.imag, exponent))
    return xp.ldexp(z, exponent)


def _balanced(xp: Any, x: Any, axis: int, join: Routine) -> Any:
    wide = x.astype(double_of(x.dtype))
    logarithms = xp.log2(abs(wide))
    exponents = xp.rint(xp.cumsum(xp.where(xp.isfinite(logarithms), logarithms, 0), axis))
    factors = _scaled(xp, wide, -xp.diff(exponents, axis=axis, prepend=0), join)
    return _scaled(xp, xp.cumprod(factors, axis), exponents, join).astype(x.dtype)


def _balanced_total(xp: Any, x: Any, axes: Axes, join: Routine) -> Any:
    rows = xp.moveaxis(x, axes, tuple(range(-len(axes), 0))).reshape(*without(x.shape, axes), -1)
    return _balanced(xp, rows, rows.ndim - 1, join)[..., -1]


def _is_normal(xp: Any, x: Any) -> Any:
    return (abs(x) >= np.finfo(x.dtype).tiny) & xp.isfinite(x)


def _complex(re: NDArray, im: NDArray) -> NDArray:
    return np.stack([re, im], -1).view(np.complex128)[..., 0]


def _can_stray(x: Any, count: int) -> bool:
    return bool(x.dtype.kind in "fc" and x.size and not at_most(count, 2))


def product(x: NDArray, axes: Axes) -> Any:
    plain = np.multiply.reduce(x, axes, x.dtype)
    if not _can_stray(x, count_of(x, axes)) or (normal := _is_normal(np, plain)).all():
        return plain
    return np.where(normal, plain, _balanced_total(np, x, axes, _complex))


def running_product(x: NDArray, axis: int, out: NDArray | None = None) -> Any:
    out = running(np.multiply, x, axis, out)
    if _can_stray(x, x.shape[axis]) and not _is_normal(np, out.take(-1, axis)).all():
        np.copyto(out, _balanced(np, x, axis, _complex), where=~_is_normal(np, out))
    return out


def _mended(j: Any, plain: Any, balanced: Routine) -> Any:
    normal = _is_normal(j.np, plain)
    return j.lax.cond(normal.all(), lambda: plain, lambda: j.np.where(normal, plain, balanced()))


def lower_product(j: Any, x: Any, axes: Axes) -> Any:
    if not _can_stray(x, count_of(x, axes)):
        return j.np.prod(x, axes, dtype=x.dtype)
    plain = j.np.prod(x, axes, dtype=double_of(x.dtype)).astype(x.dtype)
    return _mended(j, plain, lambda: _balanced_total(j.np, x, axes, j.lax.complex))


def lower_running_product(j: Any, x: Any, axis: int) -> Any:
    plain = j.np.cumprod(x, axis, dtype=x.dtype)
    if not _can_stray(x, x.shape[axis]):
        return plain
    return _mended(j, plain, lambda: _balanced(j.np, x, axis, j.lax.complex))
