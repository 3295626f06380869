"""The cotangents of slices that cut an array into a few parts along one axis, as `split` and `unbind` do.

Joined, they are the array's cotangent. Added one by one, they would also make a mask that leaves nothing out.
"""

from __future__ import annotations

from arrayx._base.caches import memo
from arrayx._base.keys import Key, whole
from arrayx._base.shapes import Shape, with_size
from arrayx._base.spans import is_symbolic
from arrayx._core.array import Array
from arrayx._prims.structure.layout import concat, reshape

_MOST = 8  # more come from a loop, whose writes can be rolled


@memo
def _place(key: Key, shape: Shape) -> tuple[int, int, int] | None:
    """The one axis that a key cuts, and where its part starts and stops."""
    if None in key:
        return None
    cut = [(axis, item) for axis, (item, every) in enumerate(zip(key, whole(shape))) if item != every]
    if len(cut) != 1 or is_symbolic((cut[0], shape[cut[0][0]])):
        return None
    axis, span = cut[0]
    span = span if isinstance(span, range) else range(span, span + 1)  # type: ignore[arg-type,operator]
    return (axis, span.start, span.stop) if span.step == 1 and _MOST * len(span) >= shape[axis] > 0 else None


class SliceGradients:
    """Those that have reached one array, and do not overlap."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.parts: dict[tuple[int, int, int], tuple[Key, Array]] = {}

    def take(self, key: Key, g: Array) -> bool:
        """Keep the cotangent of a slice, if it fits in."""
        if (place := _place(key, self.shape)) is None:
            return False
        if any(
            axis != place[0] or (start < place[2] and place[1] < stop) for axis, start, stop in self.parts
        ):
            return False
        self.parts[place] = key, g
        return True

    def joined(self) -> Array | None:
        """The whole cotangent, or None if there are gaps."""
        places = sorted(self.parts)
        if len(places) < 2 or sum([stop - start for _, start, stop in places]) < self.shape[places[0][0]]:
            return None
        parts = []
        for axis, start, stop in places:
            g, shape = self.parts[axis, start, stop][1], with_size(self.shape, axis, stop - start)
            parts.append(g if g.shape == shape else reshape(g, shape=shape))
        return concat(*parts, axis=axis)
