"""Differences, integrals, interpolation and convolution of samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    along,
    as_array,
    axes_of,
    axis_of,
    cast_to,
    check_cast,
    fusing,
    inexact,
    is_inexact,
    native,
    operand,
    ordered,
)
from arrayx.numpy._elementwise import imag, real

_NUMBERED_MODES: dict[Any, Any] = {0: "valid", 1: "same", 2: "full"}


@fusing
def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    x = as_array(a)
    before, after = (None if end is None else as_array(end) for end in (prepend, append))
    return ax.diff(x, n=n, axis=axis, prepend=before, append=after) if n else x


@fusing
def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Array:
    x = as_array(ary).reshape(-1)
    parts = [as_array(part) for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    for part in parts:
        check_cast("ediff1d", part.dtype, x.dtype, "same_kind")
    return ax.concat([cast_to(part, x.dtype) for part in parts], None)


def _slopes(y: Array, spacing: Any, edge_order: int) -> Array:
    """The derivative along the last axis. Inside, it is that of the parabola through three points."""
    size = y.shape[-1]
    if size <= edge_order:
        raise ValueError(f"gradient: edge_order {edge_order} needs more than {size} points along each axis")
    is_even = not np.ndim(spacing)
    if not is_even and spacing.shape != (size,):
        raise ValueError(f"gradient: coordinates of shape {spacing.shape} do not fit an axis of size {size}")
    steps = inexact(spacing) if isinstance(spacing, Array) else spacing  # integers would wrap around
    steps = steps if is_even else ax.diff(steps)
    if not is_even and not is_inexact(spacing):  # as floats, large ones lose their small differences
        steps = ax.where(abs(steps) < 2.0**62, ax.diff(spacing.long()), steps)
    chords = ax.diff(y) / steps
    left, right = (steps, steps) if is_even else (steps[:-1], steps[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if is_even:
        inside = (y[..., 2:] - y[..., :-2]) / (2 * steps)
    else:
        inside = (chords[..., :-1] * right + chords[..., 1:] * left) / (left + right)
    if edge_order == 2:  # a chord's slope is the mean of the parabola's slopes at its ends
        first, last = 2 * first - inside[..., :1], 2 * last - inside[..., -1:]
    return cast_to(ax.concat([first, inside, last], -1), y.dtype)


@fusing
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    y = inexact(f)
    axes, spacings = axes_of(y, axis), list(map(operand, varargs)) or [1.0]
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: there are {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    results = tuple(
        ax.moveaxis(_slopes(ax.moveaxis(y, k, -1), h, edge_order), -1, k) for k, h in zip(axes, spacings)
    )
    return results[0] if len(results) == 1 else results


@fusing
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    values, steps = as_array(y), operand(dx)
    if x is not None and (places := as_array(x)).ndim == 1:
        steps = ax.diff(places).reshape(-1, *[1] * (values.ndim - 1 - axis_of(values, axis)))
    elif x is not None:
        steps = ax.diff(places, axis=axis)
    sums = along(values, axis, slice(1, None)) + along(values, axis, slice(-1))
    return ax.sum(steps * sums / 2.0, axis)


@native
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Array:
    at, knots, values = cast_to(ordered(x), ax.float64), cast_to(ordered(xp), ax.float64), as_array(fp)
    values = cast_to(values, ax.result_type(values, ax.float64))
    if values.dtype.kind == "c":  # an infinity in one part must not spread to the other
        parts = []
        for part in (real, imag):
            before, after = (None if end is None else part(end) for end in (left, right))
            parts.append(interp(at, knots, part(values), before, after, period))
        result = parts[0].astype(values.dtype)
        result.imag[...] = parts[1]
        return result
    if not at.size and knots.shape == values.shape == (0,):
        return at.copy()
    if knots.ndim != 1 or not knots.size or knots.shape != values.shape:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not {knots.shape} and {values.shape}"
        )
    if period is not None:
        length = abs(as_array(period))
        length = ax.require(length, length != 0, "interp: the period must not be zero")
        at, order = at % length, ax.argsort(knots % length)
        knots, values, left, right = (knots % length)[order], values[order], None, None
        knots = ax.concat([knots[-1:] - length, knots, knots[:1] + length])
        values = ax.concat([values[-1:], values, values[:1]])
    below = (ax.searchsorted(knots, at, side="right") - 1).clip(0, max(knots.size - 2, 0))
    above = (below + 1).clip(max=knots.size - 1)
    x0, x1, y0, y1 = knots[below], knots[above], values[below], values[above]
    slope = (y1 - y0) / (x1 - x0)
    result = y0 + slope * (at - x0)
    # Infinite values and repeated knots make that NaN where the answer is plain.
    plain = ax.where(at == x1, y1, ax.where((at == x0) | (y0 == y1), y0, y1 + slope * (at - x1)))
    result = ax.where((result.isnan() & ~at.isnan()) | (knots.size == 1), plain, result)
    result = ax.where(
        (at == x1) & (result != y1), y1 + ax.where(slope.isfinite(), slope * (at - x1), 0), result
    )
    result = ax.where(at < knots[0], values[0] if left is None else operand(left), result)
    return ax.where(at > knots[-1], values[-1] if right is None else operand(right), result)


@fusing
def unwrap(
    p: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = 2 * math.pi
) -> Array:
    x, period = as_array(p), operand(period)
    x = cast_to(x, ax.result_type(x, period))
    steps, half = ax.diff(x, axis=axis), period / 2 if is_inexact(x) else period // 2
    wrapped = (steps + half) % period - half
    wrapped = ax.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = ax.where(abs(steps) < (period / 2 if discont is None else operand(discont)), 0, wrapped - steps)
    return x + ax.cumulative_sum(jumps, axis, dtype=x.dtype, include_initial=True)


@native
def convolve(a: ArrayLike, v: ArrayLike, mode: Any = "full") -> Array:
    return ax.convolve(as_array(a), as_array(v), _NUMBERED_MODES.get(mode, mode))


@native
def correlate(a: ArrayLike, v: ArrayLike, mode: Any = "valid") -> Array:
    x, y, mode = as_array(a), as_array(v), _NUMBERED_MODES.get(mode, mode)
    y = y.conj() if y.dtype.kind == "c" else y
    # Of an even overlap, "same" keeps the half that depends on which is the longer.
    return ax.convolve(x, y.flip(), mode) if x.size >= y.size else ax.convolve(y, x.flip(), mode).flip()
