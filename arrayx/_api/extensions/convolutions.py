"""Convolutions over one, two or three axes, and their transposes."""

from __future__ import annotations

from collections.abc import Sequence

from arrayx._api.arguments.operands import promoted
from arrayx._api.extensions.padding import padded
from arrayx._base import dtypes
from arrayx._base.shapes import Shape, as_int, as_ints
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import REAL_FLOATING
from arrayx._prims.signals import filters
from arrayx._prims.signals.geometry import Geometry
from arrayx._prims.structure import layout

Sizes = int | Sequence[int]


def _per_axis(value: Sizes, rank: int, least: int, op: str, name: str) -> Shape:
    sizes = as_ints(value, op, name)
    if len(sizes) not in (1, rank) or min(sizes) < least:
        raise ValueError(f"{op}: {name} must be one or {rank} integers of at least {least}, not {value}")
    return sizes * (rank // len(sizes))


def _geometry(
    op: str, x: Shape, w: Shape, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int
) -> Geometry:
    rank = len(w) - 2
    steps, gaps = _per_axis(stride, rank, 1, op, "stride"), _per_axis(dilation, rank, 1, op, "dilation")
    if padding == "same" and max(steps) == 1:
        totals = [gap * (width - 1) for width, gap in zip(w[2:], gaps)]
        ends = tuple((total // 2, total - total // 2) for total in totals)
    elif isinstance(padding, str) and padding != "valid":
        raise ValueError(f"{op}: padding {padding!r} must be 'valid', or 'same' with a stride of 1")
    else:
        sizes = _per_axis(0 if isinstance(padding, str) else padding, rank, 0, op, "padding")
        ends = tuple((size, size) for size in sizes)
    groups = as_int(groups, op, "groups")
    if groups < 1 or w[0] % groups or x[1] != w[1] * groups or 0 in w:
        raise ValueError(
            f"{op}: a weight of shape {w} in {groups} group(s) does not fit {x[1]} input channels; "
            "make in_channels equal to them, and put the channels before the other axes of each sample"
        )
    geometry = Geometry(x[2:], w[2:], steps, ends, gaps, groups)
    if any(size < 1 for size in geometry.output):
        raise ValueError(
            f"{op}: the window {w[2:]} with dilation {gaps} is larger than the padded input {geometry.padded}; "
            "add padding, or use a smaller kernel"
        )
    return geometry


def _operands(op: str, rank: int, x: Array, weight: Array, bias: Array | None) -> list[Array]:
    """The input, the weight and the bias if there is one, in one dtype."""
    x, weight, *offsets = promoted(op, x, weight, *(() if bias is None else (bias,)), domain=REAL_FLOATING)
    if weight.ndim != rank + 2 or x.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"{op}: the input must have {rank + 1} or {rank + 2} axes and the weight {rank + 2}, "
            f"but their shapes are {x.shape} and {weight.shape}; the input is ([batch,] channels, ...), "
            "so add what is missing with unsqueeze()"
        )
    return [x, weight, *offsets]


def _batch(x: Array, rank: int) -> Array:
    return x if x.ndim == rank + 2 else layout.reshape(x, shape=(1, *x.shape))


def _finished(op: str, out: Array, offsets: Sequence[Array], like: Array) -> Array:
    """`out` with the bias added, and with the dtype and the number of axes of the input."""
    channels = out.shape[1]
    for offset in offsets:
        if offset.shape != (channels,):
            raise ValueError(f"{op}: the bias has shape {offset.shape}, and there are {channels} filters")
        out = out + layout.reshape(offset, shape=(channels, *(1,) * (out.ndim - 2)))
    return cast(out if out.ndim == like.ndim else layout.reshape(out, shape=out.shape[1:]), like.dtype)


def _convolve(
    rank: int,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Array:
    op = f"conv{rank}d"
    x, weight, *offsets = _operands(op, rank, x, weight, bias)
    images = _batch(x, rank)
    geometry = _geometry(op, images.shape, weight.shape, stride, padding, dilation, groups)
    work = dtypes.promote(x.dtype, dtypes.float32)
    return _finished(op, filters.conv(cast(images, work), cast(weight, work), geometry=geometry), offsets, x)


def _transposed_geometry(
    op: str, y: Shape, w: Shape, stride: Sizes, padding: Sizes, extra: Sizes, dilation: Sizes, groups: int
) -> Geometry:
    """That of the convolution which leads from the result back to the input."""
    rank = len(w) - 2
    steps, gaps = _per_axis(stride, rank, 1, op, "stride"), _per_axis(dilation, rank, 1, op, "dilation")
    cuts, more = _per_axis(padding, rank, 0, op, "padding"), _per_axis(extra, rank, 0, op, "output_padding")
    if any(added >= max(step, gap) for added, step, gap in zip(more, steps, gaps)):
        raise ValueError(
            f"{op}: output_padding {more} must be less than the stride {steps} or the dilation {gaps}"
        )
    groups = as_int(groups, op, "groups")
    if groups < 1 or w[0] % groups or y[1] != w[0] or 0 in w:
        raise ValueError(
            f"{op}: a weight of shape {w} in {groups} group(s) does not fit {y[1]} input channels"
        )
    space = tuple(
        (size - 1) * step + gap * (width - 1) + 1 - 2 * cut + added
        for size, width, step, gap, cut, added in zip(y[2:], w[2:], steps, gaps, cuts, more)
    )
    if any(size < 1 for size in (*space, *y[2:])):
        raise ValueError(f"{op}: an input of size {y[2:]} with padding {cuts} leaves no result")
    return Geometry(space, w[2:], steps, tuple((cut, cut) for cut in cuts), gaps, groups)


def _convolve_transposed(
    rank: int,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sizes,
    padding: Sizes,
    extra: Sizes,
    groups: int,
    dilation: Sizes,
) -> Array:
    op = f"conv_transpose{rank}d"
    x, weight, *offsets = _operands(op, rank, x, weight, bias)
    work = dtypes.promote(x.dtype, dtypes.float32)
    y = cast(_batch(x, rank), work)
    geometry = _transposed_geometry(op, y.shape, weight.shape, stride, padding, extra, dilation, groups)
    if geometry.output != y.shape[2:]:  # an output_padding of a whole stride makes room for further windows
        y = padded(y, [(0, 0), (0, 0), *((0, due - size) for due, size in zip(geometry.output, y.shape[2:]))])
    return _finished(op, filters.conv_image(y, cast(weight, work), geometry=geometry), offsets, x)


def conv1d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` for signals of shape (batch, channels, length)."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Slide filters (outputs, channels / groups, height, width) over images (batch, channels, height, width).

    The filters are not flipped. `padding` is a number of zeros for both ends, "valid" or "same".
    """
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` for volumes of shape (batch, channels, depth, height, width)."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Array:
    """`conv_transpose2d` for signals of shape (batch, channels, length)."""
    return _convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Array:
    """The transpose of `conv2d`: each pixel adds a copy of the filters (channels, outputs / groups, height, width).

    The copies lie `stride` apart. `padding` is cut from both ends of the result, and `output_padding` is put back
    at the far one.
    """
    return _convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Array:
    """`conv_transpose2d` for volumes of shape (batch, channels, depth, height, width)."""
    return _convolve_transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)
