"""Resizing signals, images and volumes, one axis at a time. Positions and weights are worked out on the host."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.nn._module import Module
from arrayx.nn._pooling import Sizes, adaptive_average, per_axis
from arrayx.nn._precision import narrowed, widened

Factors = float | Sequence[float]

# The modes that weigh neighbours, each with the number of axes that it resizes.
_SMOOTH = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_MODES = ("nearest", "nearest-exact", "area", *_SMOOTH)


def _triangle(distance: Any) -> Any:
    return np.maximum(1 - abs(distance), 0)


def _cubic(distance: Any, slope: float) -> Any:
    """Keys' kernel, which has this slope at a distance of 1."""
    t = abs(distance)
    near, far = ((slope + 2) * t - slope - 3) * t * t + 1, slope * (t - 1) * (t - 2) ** 2
    return np.where(t <= 1, near, np.where(t < 2, far, 0))


def _neighbours(size: int, count: int, step: float, corners: bool, cubic: bool) -> tuple[Any, Any]:
    """The positions that each result comes from and their weights, both as (count, taps). The edges repeat."""
    k = np.arange(count)[:, None]
    centres = k * step if corners else (k + 0.5) * step - 0.5
    if cubic:
        places = np.floor(centres) + np.arange(-1, 3)
        return places.clip(0, size - 1), _cubic(places - centres, -0.75)
    centres = centres.clip(0, size - 1)
    places = np.floor(centres) + np.arange(2)
    return places.clip(0, size - 1), _triangle(places - centres)


def _smoothed(size: int, count: int, step: float, cubic: bool) -> tuple[Any, Any]:
    """`_neighbours` for a kernel that is as wide as the step, and is scaled up where an edge cuts it off."""
    centres, stretch = (np.arange(count)[:, None] + 0.5) * step, max(step, 1)
    reach = stretch * (2 if cubic else 1)
    starts = np.floor(centres - reach + 0.5).clip(0, size - 1)
    stops = np.floor(centres + reach + 0.5).clip(1, size)
    places = starts + np.arange((stops - starts).max())
    distances = (places + 0.5 - centres) / stretch
    weights = (_cubic(distances, -0.5) if cubic else _triangle(distances)) * (places < stops)
    return np.minimum(places, stops - 1), weights / weights.sum(1, keepdims=True)


def _taken(x: Array, axis: int, places: Any) -> Array:
    return x.index_select(axis, x.new_tensor(places.astype(np.int64), dtype=ax.int64))


def _weighed(x: Array, axis: int, places: Any, weights: Any) -> Array:
    weights = weights.reshape(*weights.shape, *(1,) * (x.ndim - axis - 1))
    if places.shape[1] > 4:
        return (_taken(x, axis, places) * x.new_tensor(weights)).sum(axis + 1)
    terms = [_taken(x, axis, places[:, k]) * x.new_tensor(weights[:, k]) for k in range(places.shape[1])]
    return functools.reduce(operator.add, terms)


def _nearest(x: Array, axis: int, count: int, step: float, exact: bool) -> Array:
    size = x.shape[axis]
    # In float32, so that a position which falls on the border of two elements goes the way it does in PyTorch.
    centres = (np.arange(count, dtype=np.float32) + np.float32(0.5 if exact else 0)) * np.float32(step)
    places = np.floor(centres).clip(0, size - 1)
    times = count // size
    if count % size or (places != np.arange(count) // times).any():
        return _taken(x, axis, places)
    return _repeated(x, axis, times)


def _whole(scale_factor: Factors | None, rank: int) -> list[int] | None:
    """The factors, if they are whole numbers that enlarge. Those need no size's value, so it may be symbolic."""
    factors = list(scale_factor) if isinstance(scale_factor, Sequence) else [scale_factor] * rank
    if len(factors) == rank and all(type(k) in (int, float) and k in range(2, 65) for k in factors):
        return list(map(int, factors))  # type: ignore[arg-type]
    return None


def _repeated(x: Array, axis: int, times: int) -> Array:
    # The gradient of a repetition is a sum, which is much faster than a scatter.
    copies = x.unsqueeze(axis + 1).expand(*x.shape[: axis + 1], times, *x.shape[axis + 1 :])
    return copies.flatten(axis, axis + 1)


def _sizes_and_steps(
    space: tuple[int, ...], size: Sizes | None, scale_factor: Factors | None, recompute: bool | None
) -> tuple[Sequence[int], list[float]]:
    """The new sizes, and how far apart the results lie in the input."""
    op, rank = "interpolate", len(space)
    if size is not None and scale_factor is None:
        if recompute:
            raise ValueError(f"{op}: recompute_scale_factor has no meaning with a size")
        if isinstance(size, Sequence) and len(size) != rank:
            raise ValueError(f"{op}: size must have one entry for each of the axes {space}, not {size}")
        sizes: Sequence[int] = per_axis(size, rank, op, "size")
    elif size is None and scale_factor is not None:
        factors = (
            list(map(float, scale_factor))
            if isinstance(scale_factor, Sequence)
            else [float(scale_factor)] * rank
        )
        if len(factors) != rank or not all(1 <= n * factor < math.inf for n, factor in zip(space, factors)):
            raise ValueError(
                f"{op}: scale_factor must be one or {rank} numbers that leave some of the axes {space}, "
                f"not {scale_factor}"
            )
        sizes = [math.floor(n * factor) for n, factor in zip(space, factors)]
        if not recompute:
            return sizes, [1 / factor for factor in factors]
    else:
        raise ValueError(f"{op}: give either size or scale_factor")
    return sizes, [n / count for n, count in zip(space, sizes)]


def _check(input: Array, mode: str, align_corners: bool | None, antialias: bool) -> None:
    op = "interpolate"
    if mode not in _MODES:
        raise ValueError(f"{op}: mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if not 3 <= input.ndim <= 5 or 0 in input.shape[2:]:
        raise ValueError(
            f"{op}: expected (batch, channels) and one to three more axes that are not empty, not {input.shape}"
        )
    if mode in _SMOOTH and input.ndim != _SMOOTH[mode] + 2:
        raise ValueError(
            f"{op}: mode {mode!r} needs {_SMOOTH[mode] + 2} axes, and the shape is {input.shape}"
        )
    for name, given in (("align_corners", align_corners is not None), ("antialias", antialias)):
        if given and mode not in _SMOOTH:
            raise ValueError(f"{op}: {name} is for the modes {', '.join(_SMOOTH)}, not {mode!r}")
    if not (mode.startswith("nearest") or input.is_floating_point() or input.dtype is ax.uint8):
        raise TypeError(f"{op}: mode {mode!r} needs real floating or uint8 input, not {input.dtype.name}")


def interpolate(
    input: Array,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resize the axes behind (batch, channels), to `size` or by `scale_factor`.

    `mode` is nearest, nearest-exact, area, linear, bilinear, bicubic or trilinear. With `align_corners`, the centres
    of the outermost elements stay in place, and otherwise their outer edges do. `recompute_scale_factor` replaces
    the factor by the ratio of the sizes. `antialias` widens the kernel of an axis that shrinks.
    """
    _check(input, mode, align_corners, antialias)
    space, cubic = input.shape[2:], mode == "bicubic"
    if size is None and mode.startswith("nearest") and (times := _whole(scale_factor, len(space))):
        x = functools.reduce(lambda x, k: _repeated(x, k + 2, times[k]), range(len(space)), widened(input))
        return narrowed(x.contiguous(), input)
    sizes, steps = _sizes_and_steps(space, size, scale_factor, recompute_scale_factor)
    if math.prod(sizes) > sys.maxsize // 8:
        raise ValueError(f"interpolate: the sizes {tuple(sizes)} have more elements than can be indexed")
    if align_corners:
        steps = [(n - 1) / (count - 1) if count > 1 else 0.0 for n, count in zip(space, sizes)]
    rounds = input.dtype is ax.uint8 and not mode.startswith("nearest")
    x = start = input.float() if rounds else widened(input)
    if mode == "area":
        x = adaptive_average("interpolate", x, len(space), sizes)
    else:
        # Whether PyTorch leaves an axis alone if a factor is too near 1 to change its size.
        keeps = antialias or mode.endswith("linear")
        # The axis that shrinks most goes first, which leaves the least work for the others.
        for k in sorted(range(len(space)), key=lambda k: (sizes[k] / space[k], -k)):
            n, count, step = space[k], sizes[k], steps[k]
            if count == n and (step == 1 or keeps):
                continue
            if mode not in _SMOOTH:
                x = _nearest(x, k + 2, count, step, mode == "nearest-exact")
            elif antialias:
                x = _weighed(x, k + 2, *_smoothed(n, count, step, cubic))
            else:
                x = _weighed(x, k + 2, *_neighbours(n, count, step, bool(align_corners), cubic))
    if rounds:
        return (x + 0.5).clip(0, 255).to(ax.uint8)
    # A repetition of a single element may still be a view of the input.
    return narrowed(x.clone() if x is start or 1 in space else x, input)


class Upsample(Module):
    """`interpolate` as a module."""

    _shown = ("size", "scale_factor", "mode", "align_corners", "recompute_scale_factor")

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )
