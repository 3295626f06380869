"""`scipy.ndimage`: the linear filters, and interpolation by B-splines."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.special

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, host, linear_map
from arrayx._implicit.formulas import floating
from arrayx.scipy._convolving import along, convolved, extended, folded
from arrayx.scipy._rules import formula

_formula = functools.partial(formula, "ndimage")
_MARGIN = 12  # what SciPy adds before its prefilter, in the modes for which that has no exact border
_SHORT = 64  # on a shorter axis the prefilter's borders are not exact enough for it to be its own adjoint


def _axes(x: Array, axes: Any) -> list[int]:
    return list(range(x.ndim)) if axes is None else [int(axis) % x.ndim for axis in np.atleast_1d(axes)]


def _each(value: Any, count: int) -> list[Any]:
    is_many = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return list(value) if is_many else [value] * count


# Filters


@_formula()
def correlate(input: Array, weights: Array, mode: Any, cval: Any, origin: Any, axes: Any) -> Array:
    axes, shape = _axes(input, axes), [1] * input.ndim
    for axis, n, shift in zip(axes, weights.shape, _each(origin, len(axes))):
        input, shape[axis] = extended(input, axis, n // 2 + shift, n - 1 - n // 2 - shift, mode, cval), n
    weights = ax.permute_dims(weights, tuple(np.argsort(axes).tolist()))
    return convolved(input, ax.flip(weights).conj().reshape(shape), "valid")


@_formula()
def convolve(input: Array, weights: Array, mode: Any, cval: Any, origin: Any, axes: Any) -> Array:
    origin = [-shift - (n % 2 == 0) for shift, n in zip(_each(origin, weights.ndim), weights.shape)]
    return correlate(input, ax.flip(weights).conj(), mode, cval, origin, axes)


@_formula()
def correlate1d(input: Array, weights: Array, axis: int, mode: str, cval: Any, origin: int = 0) -> Array:
    return correlate(input, floating(weights, input), mode, cval, origin, [axis])


@_formula()
def convolve1d(input: Array, weights: Array, axis: int, mode: str, cval: Any, origin: int) -> Array:
    return convolve(input, weights, mode, cval, origin, [axis])


@_formula()
def gaussian_filter1d(
    input: Array, sigma: Any, axis: int, order: int, mode: str, cval: Any, truncate: float, radius: int | None
) -> Array:
    reach = int(truncate * host(sigma) + 0.5) if radius is None else radius
    z = beside(np.arange(-reach, reach + 1.0), input) / sigma
    bell, (before, hermite) = ax.exp(-z * z / 2), (0.0, 1.0)
    for k in range(order):
        before, hermite = hermite, z * hermite - k * before
    return correlate1d(input, bell / bell.sum() * hermite / sigma**order, axis, mode, cval)


@_formula()
def gaussian_filter(
    input: Array, sigma: Any, order: Any, mode: Any, cval: Any, truncate: float, radius: Any, axes: Any
) -> Array:
    axes = _axes(input, axes)
    for axis, width, k, way, reach in zip(axes, *(_each(v, len(axes)) for v in (sigma, order, mode, radius))):
        if host(width) > 1e-15:
            input = gaussian_filter1d(input, width, axis, k, way, cval, truncate, reach)
    return input


def _gaussian_derivatives(
    x: Array, order: int, sigma: Any, mode: Any, cval: Any, truncate: float, axes: Any
) -> Any:
    axes = _axes(x, axes)
    for axis, way in zip(axes, _each(mode, len(axes))):
        yield gaussian_filter(x, sigma, [order * (k == axis) for k in axes], way, cval, truncate, None, axes)


@_formula()
def gaussian_laplace(input: Array, sigma: Any, mode: Any, cval: Any, axes: Any, truncate: float = 4.0) -> Any:
    return sum(_gaussian_derivatives(input, 2, sigma, mode, cval, truncate, axes))


@_formula()
def gaussian_gradient_magnitude(
    input: Array, sigma: Any, mode: Any, cval: Any, axes: Any, truncate: float = 4.0
) -> Any:
    parts = ax.stack(list(_gaussian_derivatives(input, 1, sigma, mode, cval, truncate, axes)))
    return ax.linalg.vector_norm(parts, axis=0)


@_formula()
def uniform_filter1d(input: Array, size: int, axis: int, mode: str, cval: Any, origin: int) -> Array:
    return correlate1d(input, beside(np.full(size, 1 / size), input), axis, mode, cval, origin)


@_formula()
def uniform_filter(input: Array, size: Any, mode: Any, cval: Any, origin: Any, axes: Any) -> Array:
    axes = _axes(input, axes)
    for axis, n, way, shift in zip(axes, *(_each(v, len(axes)) for v in (size, mode, origin))):
        input = uniform_filter1d(input, int(n), axis, way, cval, shift) if n > 1 else input
    return input


@_formula()
def laplace(input: Array, mode: Any, cval: Any, axes: Any) -> Any:
    axes, taps = _axes(input, axes), floating([1, -2, 1], input)
    return sum(correlate1d(input, taps, axis, way, cval) for axis, way in zip(axes, _each(mode, len(axes))))


def _edges(name: str, smoothing: list[int]) -> None:
    def function(input: Array, axis: int, mode: Any, cval: Any) -> Array:
        modes, axis = _each(mode, input.ndim), axis % input.ndim
        for k in sorted(range(input.ndim), key=lambda k: k != axis):
            input = correlate1d(
                input, floating([-1, 0, 1] if k == axis else smoothing, input), k, modes[k], cval
            )
        return input

    _formula(name)(function)


_edges("sobel", [1, 2, 1])
_edges("prewitt", [1, 1, 1])


# Interpolation


@_formula()
def spline_filter1d(input: Array, order: int, axis: int, mode: str) -> Array:
    n, run = input.shape[axis], functools.partial(scipy.ndimage.spline_filter1d, order=order, mode=mode)
    if n <= _SHORT:
        return ax.moveaxis(ax.moveaxis(input, axis, -1) @ run(np.eye(n)), -1, axis)
    # It is symmetric, if the ends of a mirrored axis count half.
    shares = np.ones(n)
    shares[[0, -1]] = 1 if mode in ("reflect", "grid-mirror", "nearest", "grid-wrap") else 0.5
    shares = host(along(beside(shares), axis, input.ndim))
    apply = functools.partial(run, axis=axis, output=np.result_type(input.dtype, float))
    return linear_map(apply, lambda g: shares * apply(g / shares), input)


@_formula()
def spline_filter(input: Array, order: int, mode: str) -> Array:
    for axis in range(input.ndim if order > 1 else 0):
        input = spline_filter1d(input, order, axis, mode)
    return input


def _taps(c: Array, order: int) -> tuple[Any, Array]:
    """The places on which a B-spline draws at some coordinates, and their weights."""
    c = c if order % 2 else c + 0.5
    whole = np.floor(host(c))
    u, weights = c - whole, [ax.ones_like(c)]
    for d in range(1, order + 1):
        before, after = [0, *weights], [*weights, 0]
        weights = [((u + d - j) * before[j] + (j + 1 - u) * after[j]) / d for j in range(d + 1)]
    return whole.astype(np.intp)[:, None] - order // 2 + np.arange(order + 1), ax.stack(weights, axis=1)


@_formula()
def map_coordinates(
    input: Array, coordinates: Array, order: int, mode: str, cval: Any, prefilter: bool
) -> Array:
    points, ndim = coordinates.reshape(input.ndim, -1), input.ndim
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            points = points + _MARGIN
            for axis in range(ndim):
                input = extended(input, axis, _MARGIN, _MARGIN, mode, cval)
        input = spline_filter(input, order, mode)
    places, weights, is_outside, is_beyond = [], [], False, False
    for axis, (c, n) in enumerate(zip(points, input.shape)):
        is_off = (host(c) < 0) | (host(c) > n - 1)
        if mode == "constant":
            is_outside, c = is_outside | is_off, ax.where(is_off, 0, c)
        elif mode == "wrap" and n > 1:
            c = c - is_off * (n - 1) * np.where(
                host(c) < 0, np.ceil(host(c) / (n - 1)) - 1, host(c) // (n - 1)
            )
        taps, shares = _taps(c, order)
        shape = (-1, *[order + 1 if k == axis else 1 for k in range(ndim)])
        way = {"constant": "mirror", "wrap": "mirror", "grid-constant": "nearest"}.get(mode, mode)
        places.append(folded(taps, n, way).reshape(shape))
        weights.append(shares.reshape(shape))
        is_beyond = is_beyond | ((taps < 0) | (taps >= n)).reshape(shape)
    values = input[tuple(places)]
    values = ax.where(is_beyond, cval, values) if mode == "grid-constant" else values
    total = (values * math.prod(weights)).sum(tuple(range(1, ndim + 1)))
    return ax.where(is_outside, cval, total) if mode == "constant" else total


@_formula()
def affine_transform(
    input: Array,
    matrix: Array,
    offset: Any,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
    output_shape: Any,
) -> Array:
    n, shape = input.ndim, input.shape if output_shape is None else output_shape
    if matrix.ndim == 2 and matrix.shape[1] > n:
        matrix, offset = matrix[:n, :n], matrix[:n, n]
    grid = np.indices(shape, float).reshape(n, -1)
    points = (matrix @ grid if matrix.ndim == 2 else matrix[:, None] * grid) + floating(offset).reshape(-1, 1)
    return map_coordinates(input, points, order, mode, cval, prefilter).reshape(tuple(shape))


@_formula()
def shift(input: Array, shift: Array, order: int, mode: str, cval: Any, prefilter: bool) -> Array:
    return affine_transform(
        input, beside(np.ones(input.ndim), input), -shift, order, mode, cval, prefilter, None
    )


@_formula()
def zoom(
    input: Array, zoom: Any, order: int, mode: str, cval: Any, prefilter: bool, grid_mode: bool, result: Any
) -> Array:
    old, new = np.array(input.shape) - (not grid_mode), np.array(result.shape) - (not grid_mode)
    step = np.where(new, old / np.maximum(new, 1), 1)
    offset = (step - 1) / 2 * grid_mode
    return affine_transform(input, beside(step, input), offset, order, mode, cval, prefilter, result.shape)


@_formula()
def rotate(
    input: Array,
    angle: Array,
    axes: Any,
    reshape: bool,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
    result: Any,
) -> Array:
    axes = tuple(sorted(_axes(input, axes)))
    planes, shape = ax.moveaxis(input, axes, (-2, -1)), [result.shape[axis] for axis in axes]
    sine, cosine = (f(angle * math.pi / 180) for f in (ax.sin, ax.cos))
    sine, cosine = (
        v - host(v) + getattr(scipy.special, f)(host(angle)) for v, f in ((sine, "sindg"), (cosine, "cosdg"))
    )
    turn = ax.stack([cosine, sine, -sine, cosine]).reshape(2, 2)
    offset = (np.array(planes.shape[-2:]) - 1) / 2 - turn @ ((np.array(shape) - 1) / 2)
    each = planes.reshape(-1, *planes.shape[-2:])
    turned = ax.stack(
        [affine_transform(plane, turn, offset, order, mode, cval, prefilter, shape) for plane in each]
    )
    return ax.moveaxis(turned.reshape(*planes.shape[:-2], *shape), (-2, -1), axes)
