"""Padding with a constant or with an array's own elements, by the widths of PyTorch or of NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrayx._api.arguments.operands import Operand
from arrayx._api.interop.conversion import as_stored
from arrayx._base.shapes import Shape, as_int, as_ints, check_broadcasts_to, with_size
from arrayx._core.array import Array
from arrayx._prims.elementwise import logic
from arrayx._prims.structure import gathering, layout, slicing
from arrayx._prims.structure.ranges import iota

_PAD_MODES = ("constant", "reflect", "symmetric", "replicate", "edge", "circular", "wrap")


def widths(pad: Any, shape: Shape) -> list[Shape]:
    if isinstance(pad, Sequence) and pad and isinstance(pad[0], Sequence):
        pairs = [as_ints(pair, "pad", "each width") for pair in pad] * (len(shape) if len(pad) == 1 else 1)
    elif isinstance(pad, Sequence):
        flat = as_ints(pad, "pad", "each width")
        pairs = [flat[k : k + 2] for k in range(0, len(flat), 2)][::-1]
        pairs = [(0, 0)] * (len(shape) - len(pairs)) + pairs
    else:
        pairs = [(as_int(pad, "pad", "the width"),) * 2] * len(shape)
    fits = (len(pair) == 2 and size + sum(min(n, 0) for n in pair) >= 0 for pair, size in zip(pairs, shape))
    if len(pairs) != len(shape) or not all(fits):
        raise ValueError(f"pad: widths {pad} do not fit shape {shape}; each padded axis takes two")
    return pairs


def _sources(places: Array, size: int, mode: str) -> Array:
    """Which element of an axis is repeated at each place, inside it or out."""
    if mode in ("replicate", "edge") or size == 1:
        return places.clip(0, size - 1)
    if mode in ("circular", "wrap"):
        return places % size
    period = 2 * size - 2 * (mode == "reflect")
    phase = places % period
    return logic.where(phase < size, phase, period - (mode == "symmetric") - phase)


def padded(x: Array, pad: Any, mode: str = "constant", value: Operand | None = None) -> Array:
    out = x
    if mode not in _PAD_MODES or (mode != "constant" and value is not None):
        raise ValueError(
            f"pad: mode {mode!r} must be one of {', '.join(_PAD_MODES)}; only the first takes a value"
        )
    filler = as_stored(0 if value is None else value, x, "pad")
    check_broadcasts_to(filler.shape, (), "pad")
    for axis, (before, after) in enumerate(widths(pad, x.shape)):
        size = x.shape[axis]
        if not (before or after):
            continue
        if mode == "constant":
            ends = [
                layout.broadcast(filler, shape=with_size(out.shape, axis, max(n, 0))) for n in (before, after)
            ]
            if min(before, after) < 0:
                out = slicing.slice_along(out, axis, slice(max(-before, 0), size + min(after, 0)))
            out = layout.concat(ends[0], out, ends[1], axis=axis)
        elif size:
            out = gathering.gather(
                out, _sources(iota(before + size + after, x) - before, size, mode), axis=axis
            )
        else:
            raise ValueError(f"pad: mode {mode!r} cannot extend the empty axis {axis} of shape {x.shape}")
    return layout.copy(x) if out is x else out
