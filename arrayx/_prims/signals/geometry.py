"""The shapes of a convolution, or of any window that slides over images."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from arrayx._base.shapes import Shape


class Geometry(NamedTuple):
    """Everything about a convolution but its values, and its numbers of images and channels."""

    space: Shape
    window: Shape
    stride: Shape
    padding: tuple[tuple[int, int], ...]
    dilation: Shape
    groups: int

    @property
    def padded(self) -> Shape:
        return tuple(size + sum(ends) for size, ends in zip(self.space, self.padding))

    @property
    def output(self) -> Shape:
        rows = zip(self.padded, self.window, self.stride, self.dilation)
        return tuple((size - gap * (width - 1) - 1) // step + 1 for size, width, step, gap in rows)

    @property
    def interior(self) -> tuple[Any, ...]:
        """The key of an image inside its padding."""
        return ..., *(slice(start, start + size) for size, (start, _) in zip(self.space, self.padding))

    def taps(self) -> list[tuple[Any, ...]]:
        """For each element of the window, the key of what it meets in a padded image."""
        reaches = [(count - 1) * step + 1 for count, step in zip(self.output, self.stride)]
        axes = list(zip(reaches, self.stride, self.dilation))
        return [
            (..., *(slice(k * gap, k * gap + reach, step) for k, (reach, step, gap) in zip(tap, axes)))
            for tap in np.ndindex(self.window)
        ]


def output_shape(x: Shape, w: Shape, geometry: Geometry) -> Shape:
    return x[0], w[0], *geometry.output


def image_shape(y: Shape, w: Shape, geometry: Geometry) -> Shape:
    return y[0], w[1] * geometry.groups, *geometry.space


def filter_shape(x: Shape, y: Shape, geometry: Geometry) -> Shape:
    return y[1], x[1] // geometry.groups, *geometry.window


def mirrored(geometry: Geometry) -> Geometry | None:
    """The convolution that is the transpose of this one, given mirrored filters. A stride leaves none."""
    reaches = [gap * (width - 1) for width, gap in zip(geometry.window, geometry.dilation)]
    padding = tuple(
        [(reach - before, reach - after) for reach, (before, after) in zip(reaches, geometry.padding)]
    )
    if max(geometry.stride) > 1 or min(map(min, padding)) < 0:
        return None
    return geometry._replace(space=geometry.output, padding=padding)
