"""Sums and maxima of windows that slide over the last axes.

These are primitives, and not slices, because each slice would start a mask of used elements, which the convolution
before it would then pay for. A `choice` names one element of each window by its number in C order.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward, Routine
from arrayx._base.shapes import Shape, Spec
from arrayx._base.tilings import Tiling
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.signals.geometry import Geometry
from arrayx._prims.structure.layout import all_batched


def _ending_in(shape: Shape, space: Shape) -> Shape:
    return *shape[: -len(space)], *space


def _lowest(x: Any) -> Any:
    kind = x.dtype.kind
    return False if kind == "b" else x.dtype.type(np.iinfo(x.dtype).min) if kind in "iu" else -np.inf


def _padded(xp: Any, x: Any, filler: Any, geometry: Geometry) -> Any:
    if geometry.padded == geometry.space:
        return x
    return xp.pad(x, [(0, 0)] * (x.ndim - len(geometry.space)) + [*geometry.padding], constant_values=filler)


def _along(axis: int, geometry: Geometry) -> list[tuple[Any, ...]]:
    """`Geometry.taps` for one axis of the window."""
    step, gap = geometry.stride[axis], geometry.dilation[axis]
    reach, rest = (geometry.output[axis] - 1) * step + 1, (slice(None),) * (len(geometry.space) - axis - 1)
    return [(..., slice(k * gap, k * gap + reach, step), *rest) for k in range(geometry.window[axis])]


def _reduced(xp: Any, combine: Routine, x: Any, filler: Any, geometry: Geometry) -> Any:
    """One axis at a time, which takes the sum of the window's sizes in steps instead of their product."""
    x = _padded(xp, x, filler, geometry)
    for axis in range(len(geometry.space)):
        x = functools.reduce(combine, [x[tap] for tap in _along(axis, geometry)])
    return x


def _fresh(out: NDArray, geometry: Geometry) -> NDArray:
    return out.copy() if max(geometry.window) == 1 else np.ascontiguousarray(out)


def _kept(x: NDArray, keep: NDArray) -> Any:
    # `where` branches on each element, and a product of floats would turn an infinity into NaN.
    return (x.view(f"i{x.itemsize}") * keep).view(x.dtype)


def _choice_dtype(geometry: Geometry) -> dtypes.DType:
    return dtypes.uint8 if math.prod(geometry.window) <= 256 else dtypes.int32


def _choose(xp: Any, x: Any, peak: Any, geometry: Geometry) -> Any:
    """The first element that is the `peak`, or NaN, found by counting those before it."""
    x, inside = _padded(xp, x, 0, geometry), _padded(xp, xp.ones(geometry.space, bool), False, geometry)
    count, missing = xp.zeros(peak.shape, _choice_dtype(geometry)), xp.ones((), bool)
    has_nan = xp is not np or np.isnan(peak).any()
    for tap in geometry.taps()[:-1]:
        other = x[tap] != peak
        if has_nan:
            other &= x[tap] == x[tap]
        missing = missing & (other if geometry.padded == geometry.space else other | ~inside[tap])
        count += missing
    return count


def _lower_choose(j: Any, x: Any, peak: Any, geometry: Geometry) -> Any:
    choice = _choose(j.np, x, peak, geometry)
    overlap = any(width > step for width, step in zip(geometry.window, geometry.stride))
    return (
        j.stored(choice) if overlap else choice
    )  # or XLA would work it out again for each tap that reads it


def _sum(x: NDArray, *choice: NDArray, geometry: Geometry) -> Any:
    if not choice:
        return _fresh(_reduced(np, np.add, x, 0, geometry), geometry)
    x, out = _padded(np, x, 0, geometry), np.zeros(choice[0].shape, x.dtype)
    for k, tap in enumerate(geometry.taps()):
        out += _kept(x[tap], choice[0] == k)
    return out


def _lower_sum(j: Any, x: Any, *choice: Any, geometry: Geometry) -> Any:
    zero = np.zeros((), x.dtype)
    if not choice:
        return _reduced(j.np, lambda a, b: j.hidden(a + b), x, zero, geometry)
    x, out = _padded(j.np, x, zero, geometry), zero
    for k, tap in enumerate(geometry.taps()):
        out = j.np.where(choice[0] == k, x[tap], out)
    return out


def _spread(y: NDArray, *choice: NDArray, geometry: Geometry) -> Any:
    if choice and _tiles(geometry):
        out, bits = np.empty(_ending_in(y.shape, geometry.space), y.dtype), f"i{y.itemsize}"
        for k, tap in enumerate(geometry.taps()):
            np.multiply(y.view(bits), choice[0] == k, out=out.view(bits)[tap])
    elif choice:
        out = np.zeros(_ending_in(y.shape, geometry.padded), y.dtype)
        for k, tap in enumerate(geometry.taps()):
            out[tap] += _kept(y, choice[0] == k)
    else:
        out = y
        for axis in reversed(range(len(geometry.space))):
            y, out = out, np.zeros(_ending_in(y.shape, geometry.padded[axis:]), y.dtype)
            for tap in _along(axis, geometry):
                out[tap] += y
    return np.ascontiguousarray(out[geometry.interior])


def _lower_put(j: Any, y: Any, tap: tuple[Any, ...], space: Shape) -> Any:
    """Zeros that end in `space`, with `y` at `tap`."""
    ends = [(0, 0, 0)] * (y.ndim - len(space))
    for part, size, count in zip(tap[1:], space, y.shape[len(ends) :]):
        start, step = part.start or 0, part.step or 1
        ends.append((start, size - start - (count - 1) * step - 1, step - 1))
    return j.lax.pad(y, np.zeros((), y.dtype), ends)


def _tiles(geometry: Geometry) -> bool:
    """Whether each element is in exactly one window."""
    covered = tuple([count * width for count, width in zip(geometry.output, geometry.window)])
    return (
        geometry.stride == geometry.window
        and max(geometry.dilation) == 1
        and covered == geometry.space == geometry.padded
    )


def _lower_spread(j: Any, y: Any, *choice: Any, geometry: Geometry) -> Any:
    space, zero = geometry.padded, np.zeros((), y.dtype)
    if choice and _tiles(geometry):
        spread = (..., *(slice(None), None) * len(space))
        places = np.arange(math.prod(geometry.window), dtype=choice[0].dtype)
        places = places.reshape([size for width in geometry.window for size in (1, width)])
        return j.np.where(choice[0][spread] == places, y[spread], zero).reshape(_ending_in(y.shape, space))
    if choice:
        taps = enumerate(geometry.taps())
        parts = [_lower_put(j, j.np.where(choice[0] == k, y, zero), tap, space) for k, tap in taps]
        return functools.reduce(j.np.add, parts)[geometry.interior]
    for axis in reversed(range(len(space))):
        y = functools.reduce(
            j.np.add, [_lower_put(j, y, tap, space[axis:]) for tap in _along(axis, geometry)]
        )
    return y[geometry.interior]


def _leading_axes(result: Spec, *operands: Spec, geometry: Geometry) -> list[Tiling]:
    return [Tiling(axis, (axis,) * len(operands)) for axis in range(len(result.shape) - len(geometry.space))]


def _windowed(name: str, xla: Routine, **fields: Any) -> Primitive:
    def lower(j: Any, *operands: Any, geometry: Geometry) -> Any:
        x = operands[0]
        if not any(map(j.layouts.is_turned, operands)) or x.ndim != len(geometry.space) + 2:
            return xla(j, *operands, geometry=geometry)
        # The channels become one more axis of the space, with a window of 1.
        along = Geometry(*[(*old, new) for old, new in zip(geometry, (x.shape[1], 1, 1, (0, 0), 1))], 1)  # type: ignore[misc,call-arg,arg-type]
        return j.layouts.restored(xla(j, *map(j.layouts.turned, operands), geometry=along))

    def batch(args: Sequence[Array], batched: Sequence[bool], geometry: Geometry) -> Array:
        return prim(*all_batched(args, batched), geometry=geometry)

    prim: Primitive = Primitive(name, xla=lower, batch=batch, tilings=_leading_axes, cost=2.0, **fields)
    return prim


def _pooled(x: Spec, *choice: Spec, geometry: Geometry) -> Spec:
    return Spec(_ending_in(x.shape, geometry.output), x.dtype)


def _through_spread(g: Array, choice: Sequence[Array], geometry: Geometry) -> Array:
    return window_spread(g, *choice, geometry=geometry)


def _through_sum(g: Array, choice: Sequence[Array], geometry: Geometry) -> Array:
    return window_sum(g, *choice, geometry=geometry)


def _through_first(g: Array, x: Array, out: Array, geometry: Geometry) -> Array:
    return window_spread(g, window_choice(x, out, geometry=geometry), geometry=geometry)


# The sum of each window; with a choice, that element alone.
window_sum: Primitive = _windowed(
    "window_sum",
    operands=("x", "*choice"),
    spec=_pooled,
    numpy=_sum,
    xla=_lower_sum,
    vjp=(_through_spread, None),
    mask=(_through_spread, None),
    selects=True,  # it may leave out a margin
    forward=Forward.MULTILINEAR,  # LINEAR would start the masks that every convolution takes
)

# The transpose of `window_sum`.
window_spread: Primitive = _windowed(
    "window_spread",
    operands=("y", "*choice"),
    spec=lambda y, *choice, geometry: Spec(_ending_in(y.shape, geometry.space), y.dtype),
    numpy=_spread,
    xla=_lower_spread,
    vjp=(_through_sum, None),
    mask=(_through_sum, None),
    forward=Forward.MULTILINEAR,
)

window_choice: Primitive = _windowed(
    "window_choice",
    operands=("x", "peak"),
    spec=lambda x, peak, geometry: Spec(peak.shape, _choice_dtype(geometry)),
    numpy=functools.partial(_choose, np),
    xla=_lower_choose,
)

window_max: Primitive = _windowed(
    "window_max",
    spec=_pooled,
    numpy=lambda x, geometry: _fresh(_reduced(np, np.maximum, x, _lowest(x), geometry), geometry),
    xla=lambda j, x, geometry: _reduced(j.np, j.np.maximum, x, _lowest(x), geometry),
    vjp=(_through_first,),
    mask=(_through_first,),
    selects=True,
)
