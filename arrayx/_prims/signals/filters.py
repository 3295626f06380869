"""The convolution of neural networks (a cross-correlation), and its two transposes.

Images are (batch, channels, *space) and filters (outputs, channels / groups, *window). The three primitives are
the derivatives of one trilinear form, so the rules of each are the other two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from arrayx._base.primitive import Forward, Routine, Wants
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes.reductions import spread_mask
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.signals import filter_kernels as kernels, filter_lowerings as lowerings
from arrayx._prims.signals.geometry import Geometry, filter_shape, image_shape, output_shape
from arrayx._prims.structure.layout import all_batched, move_axis, reshape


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
    count, groups = g.shape[0], geometry.groups
    outputs = reshape(g, shape=(count, groups, math.prod(g.shape[1:]) // groups))
    used = spread_mask(outputs, (2,), (count, groups, math.prod(operand_shape[1:]) // groups))
    return reshape(used, shape=operand_shape)


def _used_filters(g: Array, operand_shape: Shape) -> Array:
    return spread_mask(move_axis(g, 1, 0), tuple(range(1, g.ndim)), operand_shape)


def _used_transposed_filters(g: Array, operand_shape: Shape, geometry: Geometry) -> Array:
    """The same for `conv_image`, where a channel of the result comes from one column of its group's filters."""
    groups, (rows, columns), window = geometry.groups, operand_shape[:2], math.prod(operand_shape[2:])
    channels = reshape(g, shape=(g.shape[0], groups, columns, math.prod(g.shape[2:])))
    used = spread_mask(move_axis(channels, 0, 1), (1, 3), (groups, rows // groups, columns, window))
    return reshape(used, shape=operand_shape)


def _only(mask_rule: Routine, operand: Array, used: Array | None, *params: Any) -> Array:
    """`operand` with zeros where nothing uses it. The cotangent that meets them is zero, but they may be NaN."""
    return operand if used is None else choose(mask_rule(used, operand.shape, *params), operand, 0)


conv: Primitive = _bilinear(
    "conv",
    "xw",
    "y",
    output_shape,
    numpy=kernels.conv,
    xla=lowerings.conv,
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
    image_shape,
    numpy=kernels.conv_image,
    xla=lowerings.conv_image,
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
    filter_shape,
    numpy=kernels.conv_filter,
    xla=lowerings.conv_filter,
    vjp=(
        lambda g, y, geometry: conv_image(y, g, geometry=geometry),
        lambda g, x, geometry: conv(x, g, geometry=geometry),
    ),
)
