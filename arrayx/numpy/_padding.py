"""`pad`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.host_calls import arrays_in
from arrayx.numpy._calls import (
    ArrayLike,
    Unsupported,
    along,
    as_array,
    axis_of,
    cast_to,
    fusing,
    is_inexact,
    ordered,
)
from arrayx.numpy._creation import linspace

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": ax.max,
    "minimum": ax.min,
    "mean": ax.mean,
    "median": ax.median,
}
_OPTIONS = {
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(("edge", "wrap", "empty")),
    "constant": "constant_values",
    "linear_ramp": "end_values",
}


def _pairs(values: Any, ndim: int) -> list[Any]:
    """A value for each end of each axis, from one for all, a pair for all, or one or two for each axis."""
    if not any(True for _ in arrays_in(values)):
        return np.broadcast_to(np.array(values, object), (ndim, 2)).tolist()  # type: ignore[no-any-return]
    return [list(pair) for pair in ax.broadcast_to(as_array(values), (ndim, 2))]


def _widths(pad_width: Any, x: Array) -> list[Any]:
    if isinstance(pad_width, dict):
        given = {axis_of(x, axis): np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad: the widths must be integers, not {pad_width!r}")
    if (widths < 0).any():
        raise ValueError(f"pad: a width is negative in {pad_width!r}")
    return np.broadcast_to(widths, (x.ndim, 2)).tolist()  # type: ignore[no-any-return]


def _odd_reflection(x: Array, axis: int, width: int, mode: str) -> Array:
    """What comes after the end of an axis, mirrored in its last point."""
    size, skipped = x.shape[axis], mode == "reflect" and x.shape[axis] > 1
    while x.shape[axis] < size + width:
        mirrored = along(ax.flip(x, axis), axis, slice(int(skipped), size))
        x = ax.concat([x, 2 * along(x, axis, slice(-1, None)) - mirrored], axis)
    return along(x, axis, slice(size, size + width))


def _beyond(x: Array, axis: int, width: int, mode: str, setting: Any) -> Array:
    """What comes after the end of an axis."""
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode in ("constant", "empty"):
        return ax.broadcast_to(cast_to(as_array(0 if setting is None else setting), x.dtype), shape)
    if mode == "linear_ramp":
        ramp = linspace(
            0 if setting is None else setting, along(x, axis, -1), width, False, dtype=x.dtype, axis=axis
        )
        return ax.flip(ramp, axis)
    if mode not in _STATISTICS:
        return _odd_reflection(x, axis, width, mode)
    count = x.shape[axis] if setting is None else min(round(float(setting)), x.shape[axis])
    if count < 0:
        raise ValueError(f"pad: stat_length is negative, {setting}")
    value = _STATISTICS[mode](along(x, axis, slice(x.shape[axis] - count, None)), axis, keepdims=True)
    return ax.broadcast_to(cast_to(value if is_inexact(x) else value.round(), x.dtype), shape)


@fusing
def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    if callable(mode):
        raise Unsupported
    x = given = ordered(array) if mode in ("maximum", "minimum", "median") else as_array(array)
    if mode not in _OPTIONS or kwargs.keys() - {_OPTIONS[mode]}:
        raise ValueError(f"pad: there is no mode {mode!r} with the keywords {sorted(kwargs)}")
    widths, setting = _widths(pad_width, x), next(iter(kwargs.values()), None)
    if mode in ("maximum", "minimum") and any(0 in pair for pair in _pairs(setting, x.ndim)):
        raise ValueError(f"pad: a stat_length of 0 has no {mode}")
    if mode in ("edge", "wrap", "reflect", "symmetric") and setting != "odd":
        return ax.pad(x, widths, mode) if widths else x.copy()
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, _pairs(setting, x.ndim))):
        if not (before or after):
            continue
        if not x.shape[axis] and mode not in ("constant", "empty"):
            raise ValueError(f"pad: mode {mode!r} cannot extend the empty axis {axis}")
        front = ax.flip(_beyond(ax.flip(x, axis), axis, before, mode, first), axis)
        x = ax.concat([front, x, _beyond(x, axis, after, mode, last)], axis)
    return x.copy() if x is given else x
