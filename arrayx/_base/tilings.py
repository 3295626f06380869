"""The ways in which an operation can run on one block of its operands at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from arrayx._base.dtypes import INEXACT
from arrayx._base.shapes import Spec


class Merging(NamedTuple):
    """How a reduction goes across blocks. Each function takes the primitive's parameters too."""

    start: Callable[..., Any]  # the operands' blocks -> a partial result
    merge: Callable[..., Any]  # partial results, stacked along a new first axis -> one
    finish: Callable[..., Any] = lambda partial, x, **params: (
        partial
    )  # the last one, and the first operand's spec


class Tiling(NamedTuple):
    """An axis of the result, and the axis of each operand that it follows. An operand with None is needed whole."""

    axis: int | None  # None for a reduction across the blocks
    operands: tuple[int | None, ...]
    merging: Merging | None = None


def following(result: Spec, operand: Spec, axis: int, skipped: int = 0) -> int | None:
    """The operand's axis that broadcasts to one of the result's, not counting the last `skipped` of those."""
    own = axis + len(operand.shape) - len(result.shape) + skipped
    return own if own >= 0 and operand.shape[own] != 1 else None


def by_broadcasting(result: Spec, *operands: Spec, **params: Any) -> list[Tiling]:
    """For a primitive that works element by element."""
    return [
        Tiling(axis, tuple([following(result, x, axis) for x in operands]))
        for axis in range(len(result.shape))
    ]


def _worked_on(params: dict[str, Any]) -> Sequence[int]:
    return params["axes"] if "axes" in params else (params["axis"],)


def beside_axes(result: Spec, *operands: Spec, **params: Any) -> list[Tiling]:
    """For a primitive that works along its parameter `axis` or `axes`, and keeps them."""
    others = [axis for axis in range(len(result.shape)) if axis not in _worked_on(params)]
    return [Tiling(axis, (axis,) * len(operands)) for axis in others]


def of_reduction(merging: Merging | None) -> Callable[..., list[Tiling]]:
    """For a primitive that removes its parameter `axes`."""

    def tilings(result: Spec, x: Spec, axes: Sequence[int]) -> list[Tiling]:
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        across = merging is not None and (x.dtype.itemsize != 2 or x.dtype not in INEXACT)
        return [
            Tiling(kept.index(axis), (axis,)) if axis in kept else Tiling(None, (axis,), merging)
            for axis in range(len(x.shape))
            if axis in kept or across
        ]

    return tilings
