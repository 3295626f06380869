"""The convolution of neural networks (a cross-correlation), and its two transposes.

Images are (batch, channels, *space) and filters (outputs, channels / groups, *window). The three primitives are
the derivatives of one trilinear form, so the rules of each are the other two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward, Routine, Wants
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes.reduction_kernels import total
from arrayx._prims.along_axes.reductions import spread_mask
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure.layout import all_batched, move_axis, reshape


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
        axes = list(zip(self.output, self.stride, self.dilation))
        return [
            (..., *(slice(k * gap, k * gap + count * step, step) for k, (count, step, gap) in zip(tap, axes)))
            for tap in np.ndindex(self.window)
        ]


def _columns(x: NDArray, geometry: Geometry) -> NDArray:
    """The window at each position, as (batch, groups, channels / groups * window, positions)."""
    count, channels = x.shape[:2]
    if geometry.padded != geometry.space:
        padded = np.zeros((count, channels, *geometry.padded), x.dtype)
        padded[geometry.interior] = x
        x = padded
    taps = geometry.taps()
    out = np.empty((count, channels, len(taps), *geometry.output), x.dtype)
    for k, tap in enumerate(taps):
        out[:, :, k] = x[tap]
    groups = geometry.groups
    return out.reshape(count, groups, channels // groups * len(taps), math.prod(geometry.output))


def _filter_rows(w: NDArray, geometry: Geometry) -> NDArray:
    return w.reshape(geometry.groups, len(w) // geometry.groups, math.prod(w.shape[1:]))


def _output_rows(y: NDArray, geometry: Geometry) -> NDArray:
    return y.reshape(len(y), geometry.groups, y.shape[1] // geometry.groups, math.prod(y.shape[2:]))


def _output_shape(x: Shape, w: Shape, geometry: Geometry) -> Shape:
    return x[0], w[0], *geometry.output


def _image_shape(y: Shape, w: Shape, geometry: Geometry) -> Shape:
    return y[0], w[1] * geometry.groups, *geometry.space


def _filter_shape(x: Shape, y: Shape, geometry: Geometry) -> Shape:
    return y[1], x[1] // geometry.groups, *geometry.window


def _conv(x: NDArray, w: NDArray, geometry: Geometry) -> Any:
    return (_filter_rows(w, geometry) @ _columns(x, geometry)).reshape(
        _output_shape(x.shape, w.shape, geometry)
    )


def _conv_image(y: NDArray, w: NDArray, geometry: Geometry) -> Any:
    leading, taps = _image_shape(y.shape, w.shape, geometry)[:2], geometry.taps()
    columns = _filter_rows(w, geometry).mT @ _output_rows(y, geometry)
    columns = columns.reshape(*leading, len(taps), *geometry.output)
    out = np.zeros((*leading, *geometry.padded), y.dtype)
    for k, tap in enumerate(taps):
        out[tap] += columns[:, :, k]
    return np.ascontiguousarray(out[geometry.interior])


def _conv_filter(x: NDArray, y: NDArray, geometry: Geometry) -> Any:
    products = _output_rows(y, geometry) @ _columns(x, geometry).mT
    return total(products, (0,)).reshape(_filter_shape(x.shape, y.shape, geometry))


def _lower_conv(j: Any, x: Any, w: Any, geometry: Geometry) -> Any:
    return j.lax.conv_general_dilated(
        x,
        w,
        geometry.stride,
        geometry.padding,
        rhs_dilation=geometry.dilation,
        feature_group_count=geometry.groups,
        precision=j.precision,
    )


def _transposed(j: Any, function: Routine, shape: Shape, y: Any) -> Any:
    return j.jax.linear_transpose(function, j.jax.ShapeDtypeStruct(shape, y.dtype))(y)[0]


def _lower_conv_image(j: Any, y: Any, w: Any, geometry: Geometry) -> Any:
    return _transposed(
        j, lambda x: _lower_conv(j, x, w, geometry), _image_shape(y.shape, w.shape, geometry), y
    )


def _lower_conv_filter(j: Any, x: Any, y: Any, geometry: Geometry) -> Any:
    return _transposed(
        j, lambda w: _lower_conv(j, x, w, geometry), _filter_shape(x.shape, y.shape, geometry), y
    )


def _merged(x: Array, axis: int) -> Array:
    """A batched array with its batch axis merged into `axis`, as the slower index."""
    x = move_axis(x, 0, axis)
    return reshape(x, shape=(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _bilinear(name: str, operands: str, result: str, shape_of: Routine, **fields: Any) -> Primitive:
    """Operands and result are named x for images, w for filters and y for outputs."""

    def batch(args: Sequence[Array], batched: Sequence[bool], geometry: Geometry) -> Array:
        size = args[list(batched).index(True)].shape[0]
        shape = shape_of(*(x.shape[has:] for x, has in zip(args, batched)), geometry)
        if operands[1] == "w" and not batched[1]:  # more images for the same filters
            axis, out = 0, prim(_merged(args[0], 0), args[1], geometry=geometry)
        else:  # more groups
            parts = [_merged(x, int(role != "w")) for x, role in zip(all_batched(args, batched), operands)]
            axis, out = (
                int(result != "w"),
                prim(*parts, geometry=geometry._replace(groups=size * geometry.groups)),
            )
        return move_axis(reshape(out, shape=(*shape[:axis], size, *shape[axis:])), axis, 0)

    prim: Primitive = Primitive(
        name,
        operands=tuple(operands),
        spec=lambda a, b, geometry: Spec(shape_of(a.shape, b.shape, geometry), a.dtype),
        forward=Forward.MULTILINEAR,
        batch=batch,
        cost=20.0,
        **fields,
    )
    return prim


def _used_images(g: Array, operand_shape: Shape, geometry: Geometry) -> Array:
    """All of a group of channels, unless nothing is used that it makes for this image. It serves both directions."""
    count, groups = len(g), geometry.groups
    outputs = reshape(g, shape=(count, groups, math.prod(g.shape[1:]) // groups))
    used = spread_mask(outputs, (2,), (count, groups, math.prod(operand_shape[1:]) // groups))
    return reshape(used, shape=operand_shape)


def _used_filters(g: Array, operand_shape: Shape) -> Array:
    return spread_mask(move_axis(g, 1, 0), tuple(range(1, g.ndim)), operand_shape)


def _used_transposed_filters(g: Array, operand_shape: Shape, geometry: Geometry) -> Array:
    """The same for `conv_image`, where a channel of the result comes from one column of its group's filters."""
    groups, (rows, columns), window = geometry.groups, operand_shape[:2], math.prod(operand_shape[2:])
    channels = reshape(g, shape=(len(g), groups, columns, math.prod(g.shape[2:])))
    used = spread_mask(move_axis(channels, 0, 1), (1, 3), (groups, rows // groups, columns, window))
    return reshape(used, shape=operand_shape)


def _only(mask_rule: Routine, operand: Array, used: Array | None, *params: Any) -> Array:
    """`operand` with zeros where nothing uses it. The cotangent that meets them is zero, but they may be NaN."""
    return operand if used is None else choose(mask_rule(used, operand.shape, *params), operand, 0)


conv: Primitive = _bilinear(
    "conv",
    "xw",
    "y",
    _output_shape,
    numpy=_conv,
    xla=_lower_conv,
    mask=(_used_images, _used_filters),
    uses=Wants.CHOSEN,
    vjp=(
        lambda g, w, used, geometry: conv_image(g, _only(_used_filters, w, used), geometry=geometry),
        lambda g, x, used, geometry: conv_filter(
            _only(_used_images, x, used, geometry), g, geometry=geometry
        ),
    ),
)

conv_image: Primitive = _bilinear(
    "conv_image",
    "yw",
    "x",
    _image_shape,
    numpy=_conv_image,
    xla=_lower_conv_image,
    mask=(_used_images, _used_transposed_filters),
    uses=Wants.CHOSEN,
    vjp=(
        lambda g, w, used, geometry: conv(
            g, _only(_used_transposed_filters, w, used, geometry), geometry=geometry
        ),
        lambda g, y, used, geometry: conv_filter(
            g, _only(_used_images, y, used, geometry), geometry=geometry
        ),
    ),
)

conv_filter: Primitive = _bilinear(
    "conv_filter",
    "xy",
    "w",
    _filter_shape,
    numpy=_conv_filter,
    xla=_lower_conv_filter,
    vjp=(
        lambda g, y, geometry: conv_image(y, g, geometry=geometry),
        lambda g, x, geometry: conv(x, g, geometry=geometry),
    ),
)
