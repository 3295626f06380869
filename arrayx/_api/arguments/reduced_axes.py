"""What the functions that reduce over axes have in common."""

from __future__ import annotations

import math
from typing import Any, TypedDict

from arrayx._api.arguments.operands import as_array, either
from arrayx._base.caches import memo
from arrayx._base.shapes import Axes, as_axes, as_ints, with_ones
from arrayx._base.wording import unexpected_keyword
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, bind
from arrayx._prims.structure import layout


class Aliases(TypedDict, total=False):
    """PyTorch's names for `axis` and `keepdims`."""

    dim: Axes
    keepdim: bool


@memo
def _sorted_axes(axis: Axes, ndim: int, op: str) -> tuple[int, ...]:
    return tuple(sorted(as_axes(axis, ndim, op)))


class Reduction:
    """The array and the axes that a reduction was called with."""

    __slots__ = ("x", "axes", "keepdims")

    def __init__(self, op: str, x: Any, axis: Axes, keepdims: bool, aliases: Aliases) -> None:
        if aliases:
            for name in aliases.keys() - Aliases.__optional_keys__:
                if name != "out" or aliases.get("out") is not None:  # xarray passes NumPy's default
                    raise unexpected_keyword(op, name, ("axis", "keepdims"))
            axis = either(op, axis, aliases.get("dim"), None)
            keepdims = keepdims or aliases.get("keepdim", False)
        self.x = x = as_array(x, op)
        known = axis if axis is None or type(axis) is int else as_ints(axis, op, "axis")
        self.axes = _sorted_axes(known, x.ndim, op)
        self.keepdims = keepdims

    @property
    def count(self) -> int:
        """How many elements go into each result."""
        shape = self.x.shape
        return math.prod([shape[axis] for axis in self.axes])

    def by(self, prim: Primitive, x: Array) -> Array:
        return bind(prim, (x,), {"axes": self.axes})  # type: ignore[no-any-return]

    def finish(self, result: Array) -> Array:
        return layout.reshape(result, shape=with_ones(self.x.shape, self.axes)) if self.keepdims else result

    def as_last_axis(self, x: Array) -> Array:
        """An array of the operand's shape with the reduced axes merged into one, at the end."""
        others = [axis for axis in range(x.ndim) if axis not in self.axes]
        moved = layout.permute(x, axes=(*others, *self.axes))
        return layout.reshape(moved, shape=(*moved.shape[: len(others)], self.count))
