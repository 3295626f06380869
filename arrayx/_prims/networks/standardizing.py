"""Giving slices mean 0 and variance 1, then scaling and shifting them, in single or double precision."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Shape, Spec, with_ones
from arrayx._base.tilings import beside_axes
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._host.networks import UFUNCS
from arrayx._prims.along_axes import reduction_kernels as kernels, reduction_lowerings as lowerings
from arrayx._prims.along_axes.reduction_kernels import Axes
from arrayx._prims.along_axes.reductions import kept, reduce_mean, reduce_sum, spread_mask
from arrayx._prims.elementwise.pointwise import pointwise, vectorised
from arrayx._prims.structure.layout import (
    batch_by_shifting,
    broadcast,
    padded,
    uniform,
    zeros_for,
)
from arrayx._xla.expressions import Expression

_HUGE = (
    2.0**400
)  # up to it, any number of squares of doubles can be added, and their inverses have all digits


def _total_of_products(a: NDArray, b: NDArray, axes: Axes) -> Any:
    """With the axes kept. Along the last ones, BLAS spares the products a pass through memory."""
    last = [axis for k, axis in enumerate(axes) if axis == a.ndim - len(axes) + k]
    length = kernels.count_of(a, tuple(last))
    if not (32 <= length <= 8 * kernels.SHORT_SUM and a.flags.c_contiguous and b.flags.c_contiguous):
        return kernels.total(np.asarray(a * b), axes, keepdims=True)
    sums = np.vecdot(a.reshape(-1, length), b.reshape(-1, length)).reshape(with_ones(a.shape, last))
    return sums if len(last) == len(axes) else kernels.total(sums, axes, keepdims=True)


def _moments(x: NDArray, axes: Axes) -> tuple[Any, Any, Any]:
    # In double precision, the mean of equal numbers of single precision is that number.
    mean = (np.add.reduce(x, axes, np.float64, keepdims=True) / kernels.count_of(x, axes)).astype(x.dtype)
    centred = np.subtract(x, mean, out=np.empty(x.shape, x.dtype))
    return centred, mean, _total_of_products(centred, centred, axes) / kernels.count_of(x, axes)


def _shrinkage(xp: Any, peak: Any) -> Any:
    return xp.where((peak > _HUGE) & (peak < np.inf), 2.0**-600, 1.0)


def _slices(x: NDArray, axes: Axes) -> Shape | None:
    """The shape (rows, slices, columns) for the executor's kernels, if `x` is float32 and its rows are long."""
    others = [axis for axis in range(x.ndim) if axis not in axes] or [-1]
    first, end = max(others[0], 0), others[-1] + 1
    shape = math.prod(x.shape[:first]), math.prod(x.shape[first:end]), math.prod(x.shape[end:])
    is_one_run = others[-1] - others[0] < len(others)
    return shape if x.dtype == np.float32 and x.size and is_one_run and shape[2] >= 8 else None


def _by_slices(x: NDArray, shape: Shape) -> NDArray:
    return x.reshape(shape).swapaxes(0, 1)


def _standardize(x: NDArray, eps: NDArray, axes: Axes) -> list[Any]:
    if not eps.ndim and (shape := _slices(x, axes)):
        y = np.empty(x.shape, x.dtype)
        moments = UFUNCS["standardize"](_by_slices(x, shape), eps, _by_slices(y, shape))[1:]
        return [y, *[part.reshape(with_ones(x.shape, axes)) for part in moments]]
    y, mean, variance = _moments(x, axes)
    factor: Any = 1
    if x.size and not variance.max() < np.inf:
        factor = _shrinkage(np, abs(x).max(axes, keepdims=True).astype(np.float64))
        y, mean, variance = _moments(x * factor, axes)
    # A slice that has been scaled down is still so large that `eps` is nothing beside it.
    scale = 1 / np.sqrt(variance + eps)
    y *= scale
    if type(factor) is int:
        return [y, scale, mean, variance]
    return [
        np.asarray(part, x.dtype) for part in (y, scale * factor, mean / factor, variance / factor / factor)
    ]


def _lower_standardize(j: Any, x: Any, eps: Any, axes: Axes) -> Any:
    if j.layouts.is_turned(x):
        results = _lower_standardize(
            j, j.layouts.turned(x), j.layouts.turned(eps, x.ndim), j.layouts.axes(x, axes)
        )
        return list(map(j.layouts.restored, results))
    shape, dtype, factor = with_ones(x.shape, axes), x.dtype, np.float64(1)
    if dtype == np.float64 and x.size:
        factor = _shrinkage(
            j.np, lowerings.reduced(j, "max", Expression.of(abs, Expression(x)), axes).reshape(shape)
        )
        x = j.hidden(x * factor)
    mean = lowerings.mean(j, Expression(x), axes).reshape(shape)
    squares = Expression.of(lambda x, mean: j.np.square(x - mean), Expression(x), Expression(mean))
    variance = j.divide(lowerings.reduced(j, "sum", squares, axes), kernels.count_of(x, axes)).reshape(shape)
    scale = 1 / j.sqrt(variance + eps)
    # In eighths, neither the difference overflows nor the scale underflows.
    centre, eightfold = j.stored(((mean / 8).astype(dtype), (scale * 8).astype(dtype)))
    y = j.hidden(j.hidden(x / 8 - centre) * eightfold)
    return [
        y,
        *[
            part.astype(dtype)
            for part in (scale * factor, mean / factor, j.hidden(variance / factor) / factor)
        ],
    ]


def _mean(x: Array, axes: Axes) -> Array:
    return kept(reduce_mean(x, axes=axes), x.shape, axes)


def _standardize_by_x(g: Sequence[Array | None], out: Sequence[Array], axes: Axes) -> Array:
    (y, scale, *_), (of_y, of_scale, of_mean, of_variance) = out, g
    count = max(kernels.count_of(y, axes), 1)
    total = zeros_for(y) if of_y is None else _slope(of_y, y, scale, axes=axes)
    if of_scale is not None:
        total = total - y * (of_scale * scale * scale / count)
    if of_mean is not None:
        total = total + of_mean / count
    return total if of_variance is None else total + y * (of_variance / scale * (2 / count))


def _standardize_by_eps(g: Sequence[Array | None], out: Sequence[Array], axes: Axes) -> Array:
    y, scale = out[:2]
    total = uniform(0, scale.shape, y.dtype, y) if g[1] is None else g[1] * scale
    if g[0] is not None:
        total = total + kept(reduce_sum(g[0] * y, axes=axes), y.shape, axes)
    return total * scale * scale * -0.5


def _used_slices(g: Sequence[Array | None], shapes: Sequence[Shape], axes: Axes) -> Array:
    first, *rest = [spread_mask(mask, axes, with_ones(shapes[0], axes)) for mask in g if mask is not None]
    for mask in rest:
        first = first | mask
    return first


def _standardize_spec(x: Spec, eps: Spec, axes: Axes) -> tuple[Spec, ...]:
    return x, *[Spec(with_ones(x.shape, axes), x.dtype)] * 3


def _batch_standardize(args: Sequence[Array], batched: Sequence[bool], axes: Axes) -> Any:
    x, eps = args
    x = x if batched[0] else broadcast(x, shape=(eps.shape[0], *x.shape))
    return standardize.results_of(
        x, padded(eps, x.ndim - 1) if batched[1] else eps, axes=tuple([k + 1 for k in axes])
    )


# `(x - mean) * scale`, where `scale` is `(variance + eps) ** -0.5`; and those three, with `axes` kept.
standardize: Primitive = Primitive(
    "standardize",
    operands=("x", "eps"),
    multiple=True,
    spec=_standardize_spec,
    numpy=_standardize,
    xla=_lower_standardize,
    vjp=(_standardize_by_x, _standardize_by_eps),
    mask=(_used_slices,),
    singular=True,
    uses=Wants.CHOSEN,
    batch=_batch_standardize,
    cost=2.0,
)


def _slope_kernel(g: NDArray, y: NDArray, scale: NDArray, axes: Axes, out: NDArray | None = None) -> Any:
    out = np.empty(y.shape, y.dtype) if out is None else out
    if (
        out.flags.c_contiguous
        and g.shape == y.shape
        and (shape := _slices(y, axes))
        and scale.size == shape[1]
    ):
        UFUNCS["standardize_slope"](
            _by_slices(g, shape), _by_slices(y, shape), scale.ravel(), _by_slices(out, shape)
        )
        return out
    np.multiply(y, _total_of_products(g, y, axes) / kernels.count_of(y, axes), out=out)
    out += kernels.mean(g, axes, keepdims=True)
    np.subtract(g, out, out=out)
    out *= scale
    return out


def _lower_slope(j: Any, g: Any, y: Any, scale: Any, axes: Axes) -> Any:
    if j.layouts.is_turned(y):
        axes, (g, y, scale) = j.layouts.axes(y, axes), map(j.layouts.turned, (g, y, scale))
        return j.layouts.restored(_lower_slope(j, g, y, scale, axes))
    terms = Expression(g), Expression.of(j.np.multiply, Expression(g), Expression(y))
    sums = [lowerings.reduced(j, "sum", x, axes).reshape(scale.shape) for x in terms]
    shift, tilt = j.stored([total / kernels.count_of(y, axes) for total in sums])
    return j.hidden((g - shift - y * tilt) * scale)


# The Jacobian of `standardize`, which is symmetric, times `cotangent`.
_slope: Primitive = Primitive(
    "standardize_slope",
    operands=("cotangent", "y", "scale"),
    spec=lambda g, y, scale, axes: y,
    numpy=_slope_kernel,
    xla=_lower_slope,
    vjp=(
        lambda g, y, scale, axes: _slope(g, y, scale, axes=axes),
        lambda g, cotangent, y, scale, axes: (
            -scale * (g * _mean(cotangent * y, axes) + cotangent * _mean(g * y, axes))
        ),
        lambda g, cotangent, y, axes: (
            g * (cotangent - _mean(cotangent, axes) - y * _mean(cotangent * y, axes))
        ),
    ),
    mask=(lambda g, axes: spread_mask(g, axes, g.shape),),
    singular=True,
    batch=batch_by_shifting(lambda: _slope),
    tilings=beside_axes,
    takes_out=True,
    cost=2.0,
)


# Unlike a product, it asks for no masks of used elements from the `relu` after it.
affine = pointwise(
    "affine",
    ("x", "weight", "bias"),
    numpy=vectorised("affine", lambda x, weight, bias, **options: np.add(x * weight, bias, **options)),
    xla=lambda j, x, weight, bias: j.hidden(x * weight) + bias,
    derivatives=(lambda weight: weight, lambda x: x, lambda g: g),
    uses=Wants.CHOSEN,
    cost=0.8,
)
