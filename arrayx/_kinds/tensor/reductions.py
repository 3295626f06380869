"""PyTorch's reductions, running totals and statistics."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from arrayx._api.extensions import nan_reductions, numpy_functions
from arrayx._api.standard import elementwise, manipulation, searching, statistics, utility
from arrayx._base import dtypes
from arrayx._core.array import Array
from arrayx._kinds.formulas import of_numpy
from arrayx._kinds.tensor.dialect import inexact, is_torch, promoted
from arrayx._kinds.tensor.table import offer, only_function, operation
from arrayx.linalg import _distances as distances
from arrayx.special import _functions as special


class MinAndMax(NamedTuple):
    """The least and the greatest elements."""

    min: Array
    max: Array


def axes_of(x: Array, dim: Any) -> Any:
    """PyTorch reads no axes as all, and lets a 0-d array have an axis."""
    if type(dim) is int:
        return None if dim in (0, -1) and not x.ndim else dim
    return None if isinstance(dim, tuple | list) and not dim else dim


def _total_dtype(x: Array, dtype: Any) -> Any:
    return dtypes.int64 if dtype is None and x.dtype.kind == "u" and is_torch(x) else dtype


def _offered(function: Callable[..., Any], name: str, model: Any, in_place: bool = False) -> None:
    function.__name__, function.__qualname__, function.__doc__ = name, name, model.__doc__
    offer(function, in_place=in_place)


def _total(name: str, function: Callable[..., Array], is_mean: bool = False) -> None:
    def apply(input: Array, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
        x = inexact(input) if is_mean and dtype is None else input
        return function(x, axes_of(x, dim), keepdims=keepdim, dtype=_total_dtype(x, dtype))

    _offered(apply, name, function)


def _reduction(name: str, function: Callable[..., Array], floating: bool = False) -> None:
    def apply(input: Array, dim: Any = None, keepdim: bool = False) -> Array:
        return function(inexact(input) if floating else input, axes_of(input, dim), keepdims=keepdim)

    _offered(apply, name, function)


def _test(name: str, function: Callable[..., Array]) -> None:
    def apply(input: Array, dim: Any = None, keepdim: bool = False) -> Array:
        found = function(input, dim if input.ndim else axes_of(input, dim), keepdims=keepdim)
        return found.byte() if input.dtype is dtypes.uint8 and is_torch(input) else found

    _offered(apply, name, function)


def _running(name: str, function: Callable[..., Array]) -> None:
    def apply(input: Array, dim: int | None = None, *, dtype: Any = None) -> Array:
        x = manipulation.flat(input) if dim is None or not input.ndim else input
        totals = function(x, dim or 0, dtype=_total_dtype(x, dtype))
        return totals if dim is None or input.ndim else totals.reshape(())

    _offered(apply, name, function, in_place=True)


def _spread(name: str, function: Callable[..., Array]) -> None:
    def apply(
        input: Array, dim: Any = None, unbiased: Any = None, keepdim: bool = False, *, correction: Any = None
    ) -> Array:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        if correction is None:
            correction = int(unbiased is None or bool(unbiased))
        return function(inexact(input), axes_of(input, dim), correction=correction, keepdims=keepdim)

    def with_mean(
        input: Array, dim: Any = None, unbiased: Any = None, keepdim: bool = False, *, correction: Any = None
    ) -> Any:
        axes = None if isinstance(dim, bool) else axes_of(input, dim)
        mean = statistics.mean(inexact(input), axes, keepdims=keepdim)
        return apply(input, dim, unbiased, keepdim, correction=correction), mean

    _offered(apply, name, function)
    apply.__doc__ = f"`arrayx.{name}`, by default with a correction of 1."
    with_mean.__name__, with_mean.__doc__ = f"{name}_mean", f"`{name}` and the mean."
    only_function(with_mean)


def _softmax(name: str, function: Callable[..., Array]) -> None:
    def apply(input: Array, dim: Any = None, dtype: Any = None) -> Array:
        return function(inexact(input), axes_of(input, dim), dtype=dtype)

    _offered(apply, name, function)


def _quantile(name: str) -> None:
    def apply(
        input: Array, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
    ) -> Array:
        x = inexact(input)
        found: Array = of_numpy(name)(x, q, axes_of(x, dim), method=interpolation, keepdims=keepdim)
        return found.to(x.dtype) if x.dtype in dtypes.FLOATING else found

    _offered(apply, name, apply)
    apply.__doc__ = "The values below which the shares `q` of the elements lie." + " NaN is left out." * (
        "nan" in name
    )


_total("sum", statistics.sum)
_total("prod", statistics.prod)
_total("nansum", nan_reductions.nansum)
_total("mean", statistics.mean, is_mean=True)
_total("nanmean", nan_reductions.nanmean, is_mean=True)
_reduction("amax", statistics.max)
_reduction("amin", statistics.min)
_reduction("argmax", searching.argmax)
_reduction("argmin", searching.argmin)
_reduction("count_nonzero", searching.count_nonzero)
_reduction("logsumexp", special.logsumexp, floating=True)
_test("all", utility.all)
_test("any", utility.any)
_running("cumsum", statistics.cumulative_sum)
_running("cumprod", statistics.cumulative_prod)
_spread("var", statistics.var)
_spread("std", statistics.std)
_softmax("softmax", special.softmax)
_softmax("log_softmax", special.log_softmax)
_quantile("quantile")
_quantile("nanquantile")


@operation()
def aminmax(input: Array, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """`amin` and `amax`."""
    return MinAndMax(
        *[f(input, axes_of(input, dim), keepdims=keepdim) for f in (statistics.min, statistics.max)]
    )


@operation()
def norm(input: Array, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Array:
    """The `p`-norm of the elements over the given axes, or over all. "fro" is 2, and "nuc" adds singular values."""
    return distances.norm(inexact(input), p, axes_of(input, dim), keepdim, dtype=dtype)


@operation()
def dist(input: Array, other: Array, p: float = 2) -> Array:
    """The `p`-norm of the difference."""
    return norm(elementwise.subtract(*promoted(input, other)), p)


@operation()
def trace(input: Array) -> Array:
    """The sum along the diagonal of a matrix."""
    return of_numpy("trace")(input, dtype=_total_dtype(input, None))  # type: ignore[no-any-return]


@operation()
def logcumsumexp(input: Array, dim: int) -> Array:
    """The logarithm of the running sum of `exp(input)`, without its overflow."""
    x, reach = manipulation.moveaxis(inexact(input), dim, 0).clone(), 1
    while reach < len(x):  # each takes in twice as many before it at every iteration
        x, reach = manipulation.concat([x[:reach], elementwise.logaddexp(x[reach:], x[:-reach])]), 2 * reach
    return manipulation.moveaxis(x, 0, dim).contiguous()


@operation()
def diff(input: Array, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """The differences of neighbours along an axis, taken `n` times."""
    x, before, after = promoted(input, prepend, append)
    return utility.diff(x, n, dim, before, after)


@operation()
def bincount(input: Array, weights: Array | None = None, minlength: int = 0) -> Array:
    """How often each integer from 0 on occurs, or the sum of its weights."""
    counts = numpy_functions.bincount(input, weights, minlength)
    return counts.float() if weights is not None and weights.dtype is dtypes.float32 else counts


@operation()
def histc(input: Array, bins: int = 100, min: float = 0, max: float = 0) -> Array:
    """How many elements fall into each of some equal bins from `min` to `max`, by default those of the data."""
    x = manipulation.flat(inexact(input.detach()))
    if min == max and x.size:
        min, max = statistics.min(x).item(), statistics.max(x).item()
    if min == max:
        min, max = min - 1, max + 1
    if not -math.inf < min < max < math.inf or bins < 1:
        raise ValueError(f"histc: there cannot be {bins} bins from {min} to {max}")
    inside = (x >= min) & (x <= max)
    places = searching.where(inside, (x - min) * bins / (max - min), 0).long().clip(0, bins - 1)
    return x.new_zeros(bins, dtype=dtypes.int64).index_add(0, places, inside).to(input.dtype)


@operation()
def cov(input: Array, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Array:
    """The covariances of the rows."""
    x = inexact(input)
    return of_numpy("cov")(x, ddof=correction, fweights=fweights, aweights=aweights).to(x.dtype)  # type: ignore[no-any-return]


@operation()
def corrcoef(input: Array) -> Array:
    """The correlations of the rows."""
    x = inexact(input)
    return of_numpy("corrcoef")(x).to(x.dtype)  # type: ignore[no-any-return]


@operation(in_place=True)
def renorm(input: Array, p: float, dim: int, maxnorm: float) -> Array:
    """The slices along `dim`, each scaled down to a `p`-norm of `maxnorm` if it has more."""
    sizes = norm(input, p, tuple(k for k in range(input.ndim) if k != dim % input.ndim), True)
    return input * searching.where(sizes > maxnorm, maxnorm / (sizes + 1e-7), 1)


def trapezoid(y: Array, x: Array | None = None, *, dx: float = 1.0, dim: int = -1) -> Array:
    """The integral along an axis, by the trapezoidal rule."""
    y, x = promoted(y, x, floating=True)
    return of_numpy("trapezoid")(y, x, dx, dim)  # type: ignore[no-any-return]


only_function(trapezoid, "trapezoid trapz")
