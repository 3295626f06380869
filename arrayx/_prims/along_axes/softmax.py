"""Normalised exponentials over axes, of real numbers."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Routine
from arrayx._base.tilings import beside_axes
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._host.networks import UFUNCS
from arrayx._prims.along_axes import reduction_kernels as kernels, reduction_lowerings as lowerings
from arrayx._prims.along_axes.reduction_kernels import Axes
from arrayx._prims.along_axes.reductions import kept, reduce_sum, reduction, spread_mask
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import as_ufunc
from arrayx._prims.elementwise.transcendental import exp
from arrayx._prims.structure.layout import batch_by_shifting


def _peak(x: NDArray, axes: Axes) -> Any:
    return kernels.reduced(np.maximum, x, axes, keepdims=True, initial=-np.inf)


def _lower_peak(j: Any, x: Any, axes: Axes) -> Any:
    return j.np.max(x, axes, keepdims=True, initial=-np.inf)


def _below_peak(x: NDArray, axes: Axes) -> NDArray:
    """`x` less its maximum, in new memory. Terms of +inf are at the peak, and so share all the weight."""
    peak = _peak(x, axes)
    out = np.asarray(x - peak)
    if not peak.max(initial=0) < np.inf:
        out[(x == np.inf) & (peak == np.inf)] = 0
    return out


def lower_below_peak(j: Any, x: Any, axes: Axes) -> Any:
    peak = _lower_peak(j, x, axes)
    return j.np.where((x == np.inf) & (peak == np.inf), 0, x - peak)


def _softmax(x: NDArray, axes: Axes) -> NDArray:
    out = _below_peak(x, axes)
    np.exp(out, out=out)
    out /= kernels.total(out, axes, keepdims=True)
    return out


def _lower_softmax(j: Any, x: Any, axes: Axes) -> Any:
    weights = j.exp(lower_below_peak(j, x, axes))
    return j.divide(weights, lowerings.total(j, weights, axes, keepdims=True))


def _log_softmax(x: NDArray, axes: Axes) -> NDArray:
    out = _below_peak(x, axes)
    out -= np.log(kernels.total(np.asarray(np.exp(out)), axes, keepdims=True))
    return out


def _lower_log_softmax(j: Any, x: Any, axes: Axes) -> Any:
    shifted = lower_below_peak(j, x, axes)
    return shifted - j.np.log(lowerings.total(j, j.np.exp(shifted), axes, keepdims=True))


def _logsumexp(xp: Any, total: Routine, x: Any, peak: Any, axes: Axes) -> Any:
    # The largest terms are counted apart, so that a small rest keeps its digits, and infinities are exact.
    top = x == peak
    rest = total(xp.where(top, 0, xp.exp(x - peak)), axes)
    return xp.log1p(rest + (xp.sum(top, axes) - 1).astype(x.dtype)) + xp.squeeze(peak, axes)


def _total(g: Array, axes: Axes) -> Array:
    return kept(reduce_sum(g, axes=axes), g.shape, axes)


def _normalising(name: str, numpy: Routine, xla: Routine, vjp: Routine) -> Primitive:
    def kernel(x: NDArray, axes: Axes, out: NDArray | None = None) -> Any:
        if x.dtype == np.float32 and axes == (x.ndim - 1,):
            return UFUNCS[name](x, out)
        return as_ufunc(numpy)(x, out=out, axes=axes)

    prim: Primitive = Primitive(
        name,
        spec=lambda x, axes: x,
        numpy=kernel,
        takes_out=True,
        xla=xla,
        vjp=(vjp,),
        mask=(lambda g, axes: spread_mask(g, axes, g.shape),),
        singular=True,
        batch=batch_by_shifting(lambda: prim),
        tilings=beside_axes,
        cost=3.0,
    )
    return prim


softmax = _normalising(
    "softmax", _softmax, _lower_softmax, lambda g, out, axes: out * (g - _total(g * out, axes))
)
log_softmax = _normalising(
    "log_softmax", _log_softmax, _lower_log_softmax, lambda g, out, axes: g - exp(out) * _total(g, axes)
)


def _logsumexp_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    # Where the result is infinite, the terms of +inf share the gradient, and those of -inf have none.
    nothing = kept(out == -math.inf, x.shape, axes)
    return choose(nothing, 0, kept(g, x.shape, axes)) * softmax(choose(nothing, 0, x), axes=axes)


logsumexp = reduction(
    "logsumexp",
    numpy=lambda x, axes: _logsumexp(np, kernels.total, x, _peak(x, axes), axes),
    xla=lambda j, x, axes: _logsumexp(j.np, partial(lowerings.total, j), x, _lower_peak(j, x, axes), axes),
    vjp=(_logsumexp_vjp,),
    mask=(lambda g, x, axes: kept(g, x.shape, axes) & (x != -math.inf),),
    selects=True,
    singular=True,
    cost=4.0,
)
