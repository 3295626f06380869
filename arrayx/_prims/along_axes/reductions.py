"""Reductions over axes, and running sums and products."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrayx._base import dtypes, keys
from arrayx._base.dtypes import DType
from arrayx._base.primitive import Forward, Routine
from arrayx._base.shapes import Shape, Spec, with_ones, with_size, without
from arrayx._base.sizes import least
from arrayx._base.tilings import Merging, beside_axes, of_reduction
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes import (
    balanced_products,
    reduction_kernels as kernels,
    reduction_lowerings as lowerings,
)
from arrayx._prims.along_axes.reduction_kernels import Axes
from arrayx._prims.elementwise import kinks
from arrayx._prims.elementwise.arithmetic import as_weights
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.elementwise.logic import choose, isnan
from arrayx._prims.structure.layout import (
    batch_by_shifting,
    broadcast,
    concat,
    inverse,
    permute,
    reshape,
    uniform,
)
from arrayx._prims.structure.slicing import reverse, select, slice_along


def reduction(
    name: str,
    *,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    identity: bool = True,
    merging: Merging | None = None,
    **fields: Any,
) -> Primitive:
    """A primitive that removes `axes`, which are sorted. Without an `identity` they cannot be empty."""

    def spec(x: Spec, axes: Axes) -> Spec:
        if not identity and any(x.shape[axis] == 0 for axis in axes):
            raise ValueError(
                f"{name}: shape {x.shape} has no elements along axes {axes}; check its size first"
            )
        return Spec(without(x.shape, axes), result(x.dtype))

    fields.setdefault("xla", lambda j, x, axes: lowerings.reduced(j, name, j.operands[0], axes))
    prim: Primitive = Primitive(
        name,
        spec=spec,
        tilings=of_reduction(merging),
        batch=batch_by_shifting(lambda: prim),
        **fields,
    )
    return prim


def _folding(ufunc: np.ufunc, kernel: Routine | None = None, folds: Routine | bool = True) -> dict[str, Any]:
    """The fields of a reduction that the executor has."""
    return {
        "numpy": kernel or partial(kernels.reduced, ufunc),
        "kernels": kernels.KERNELS[ufunc],
        "folds": folds,
    }


def kept(result: Array, shape: Shape, axes: Axes) -> Array:
    """A reduction's result with its axes back at size 1."""
    return reshape(result, shape=with_ones(shape, axes))


def _count(shape: Shape, axes: Axes) -> int:
    return math.prod([shape[axis] for axis in axes])


def _spread(g: Array, operand_shape: Shape, axes: Axes) -> Array:
    return broadcast(kept(g, operand_shape, axes), shape=operand_shape)


reduce_sum = reduction(
    "sum",
    **_folding(np.add, kernels.total),
    vjp=(_spread,),
    forward=Forward.LINEAR,
    mask=(_spread,),
)


def _mean(name: str, xla: Routine, **fields: Any) -> Primitive:
    return reduction(
        name,
        **fields,
        xla=xla,
        vjp=(lambda g, operand_shape, axes: _spread(g / _count(operand_shape, axes), operand_shape, axes),),
        forward=Forward.LINEAR,
        mask=(_spread,),
    )


# Of single or double precision, like `squared_deviations` and `norm`. In single, none of them overflows on the way.
reduce_mean = _mean(
    "wide_mean",
    lambda j, x, axes: lowerings.mean(j, j.operands[0], axes).astype(x.dtype),
    numpy=kernels.mean,
)
# This one overflows where the sum does. NumPy's does, and SciPy's tests expect it of every library.
plain_mean = _mean(
    "mean",
    lambda j, x, axes: j.divide(lowerings.reduced(j, "sum", j.operands[0], axes), _count(x.shape, axes)),
    **_folding(np.add, lambda x, axes: kernels.total(x, axes) / _count(x.shape, axes), operator.truediv),
)

reduce_any = reduction("any", **_folding(np.logical_or))

reduce_all = reduction("all", **_folding(np.logical_and))


def spread_mask(g: Array, axes: Axes, shape: Shape) -> Array:
    """The mask, in `shape`, of an operand whose elements along `axes` are each needed for all of the result's."""
    return broadcast(kept(reduce_any(g, axes=axes), g.shape, axes), shape=shape)


def sum_to(g: Array, shape: Shape) -> Array:
    """Undo broadcasting: add up a cotangent, or join a mask, until it has `shape`."""
    have = g.shape
    if have == shape:
        return g
    extra = len(have) - len(shape)
    axes = (*range(extra), *[extra + k for k, size in enumerate(shape) if size != have[extra + k]])
    total = (reduce_any if g.dtype is dtypes.bool else reduce_sum)(g, axes=axes)
    return total if total.shape == shape else reshape(total, shape=shape)


def _attains(x: Array, out: Array, axes: Axes) -> Array:
    return (x == kept(out, x.shape, axes)) | isnan(x)


def _extreme_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    attains = _attains(x, out, axes)
    wide = at_least_single(g)
    share = cast(wide / reduce_sum(as_weights(attains, wide), axes=axes), g.dtype)
    return choose(attains, kept(share, x.shape, axes), 0)


def _extreme(name: str, ufunc: np.ufunc) -> Primitive:
    return reduction(
        name,
        identity=False,
        **_folding(ufunc),
        vjp=(_extreme_vjp,),
        mask=(lambda g, x, out, axes: kept(g, x.shape, axes) & _attains(x, out, axes),),
        selects=True,
    )


reduce_max = _extreme("max", np.maximum)
reduce_min = _extreme("min", np.minimum)


def _position(name: str) -> Primitive:
    """The position of an extreme along the one axis in `axes`."""
    return reduction(
        name,
        result=lambda dtype: dtypes.int64,
        identity=False,
        numpy=lambda x, axes: getattr(x, name)(axes[0]),
        xla=lambda j, x, axes: lowerings.position(j, name, j.operands[0], axes[0]),
    )


argmax = _position("argmax")
argmin = _position("argmin")


def _squared_deviations_vjp(g: Array, x: Array, axes: Axes) -> Array:
    if not x.size:
        return x
    # Measured from one of the elements, constant data is exactly zero even where its mean is not exact.
    first = select(x, key=keys.whole(with_ones(x.shape, axes)))
    shifted = x - first
    return kept(cast(g + g, x.dtype), x.shape, axes) * (
        shifted - kept(reduce_mean(shifted, axes=axes), x.shape, axes)
    )


# The sum of squared distances from the mean, of real numbers, in float64: its root may fit where it does not.
squared_deviations = reduction(
    "squared_deviations",
    result=lambda dtype: dtypes.float64,
    numpy=kernels.squared_deviations,
    merging=Merging(kernels.moments, kernels.merged_moments, kernels.finished_moments),
    xla=lambda j, x, axes: lowerings.squared_deviations(j, j.operands[0], axes),
    vjp=(_squared_deviations_vjp,),
    mask=(_spread,),
    singular=True,
    cost=1.5,
)


def _norm_vjp(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    size = kept(out, x.shape, axes)
    gradient = kept(choose(out == 0, 0, g), x.shape, axes) * (x / choose(size == 0, 1, size))
    return kinks.guarded(gradient, kept(g, x.shape, axes), x, size, "norm")


# The Euclidean length, of real numbers. Its subgradient at zero is zero.
norm = reduction(
    "norm",
    numpy=kernels.norm,
    merging=Merging(kernels.norm, lambda parts, axes: kernels.norm(parts, (0,))),
    xla=lambda j, x, axes: lowerings.norm(j, j.operands[0], axes),
    vjp=(_norm_vjp,),
    mask=(_spread,),
    singular=True,
    cost=1.0,
)


def _shifted(x: Array, axis: int, by: int, filler: int) -> Array:
    """`x` moved `by` places toward the end of an axis, or toward its start if negative."""
    pad = uniform(filler, with_size(x.shape, axis, least(abs(by), x.shape[axis])), x.dtype, x)
    if by > 0:
        return concat(pad, slice_along(x, axis, slice(None, -by)), axis=axis)
    return concat(slice_along(x, axis, slice(-by, None)), pad, axis=axis)


def _product_before(x: Array, axis: int) -> Array:
    return cumulative_prod(_shifted(x, axis, 1, 1), axis=axis)


def _prod_vjp(g: Array, x: Array, axes: Axes) -> Array:
    # The product of the other factors, found without dividing, so that zeros are no special case.
    order = (*without(tuple(range(x.ndim)), axes), *axes)
    moved = permute(x, axes=order)
    rows = reshape(moved, shape=(*g.shape, math.prod(moved.shape[g.ndim :])))
    others = _product_before(rows, g.ndim) * reverse(_product_before(reverse(rows, g.ndim), g.ndim), g.ndim)
    return kept(g, x.shape, axes) * permute(reshape(others, shape=moved.shape), axes=inverse(order)).conj()


reduce_prod = reduction(
    "prod",
    numpy=balanced_products.product,
    xla=balanced_products.lower_product,
    vjp=(_prod_vjp,),
    mask=(_spread,),
    singular=True,
    cost=1.0,
)


def _running(name: str, kernel: Routine, lower: Routine, **fields: Any) -> Primitive:
    prim: Primitive = Primitive(
        name,
        spec=lambda x, axis: x,
        numpy=kernel,
        takes_out=True,
        tilings=beside_axes,
        xla=lower,
        batch=batch_by_shifting(lambda: prim),
        cost=2.0,
        **fields,
    )
    return prim


def _sum_from_the_end(g: Array, axis: int) -> Array:
    return reverse(cumulative_sum(reverse(g, axis), axis=axis), axis)


def _any_from_the_end(g: Array, axis: int) -> Array:
    return _sum_from_the_end(g.to(dtypes.int64), axis) > 0


cumulative_sum: Primitive = _running(
    "cumulative_sum",
    partial(kernels.running, np.add),
    lambda j, x, axis: j.np.cumsum(x, axis, dtype=x.dtype),
    vjp=(_sum_from_the_end,),
    forward=Forward.LINEAR,
    mask=(_any_from_the_end,),
)


def _cumulative_prod_vjp(g: Array, x: Array, axis: int) -> Array:
    # Solves total[i] = g[i] + x[i + 1] * total[i + 1] by doubling. Nothing is divided, so zeros are fine.
    x = x.conj()
    total, factor, reach = g, _shifted(x, axis, -1, 0), 1
    while reach < x.shape[axis]:
        total = total + factor * _shifted(total, axis, -reach, 0)
        factor = factor * _shifted(factor, axis, -reach, 0)
        reach *= 2
    return _product_before(x, axis) * total


cumulative_prod: Primitive = _running(
    "cumulative_prod",
    balanced_products.running_product,
    balanced_products.lower_running_product,
    vjp=(_cumulative_prod_vjp,),
    mask=(_any_from_the_end,),
    singular=True,
)
