"""Functions that rearrange elements. Those that NumPy does with a view return a view on every device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from arrayx._api.aliasing.strides import can_view_as
from arrayx._api.aliasing.views import view
from arrayx._api.arguments.operands import as_array, as_arrays, either
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.to_python import values
from arrayx._base import dtypes, keys, spans
from arrayx._base.caches import memo
from arrayx._base.devices import CPU
from arrayx._base.shapes import (
    Axes,
    Shape,
    as_axes,
    as_axis,
    as_int,
    as_ints,
    as_shape,
    broadcast,
    check_broadcasts_to,
    check_rank,
    with_size,
)
from arrayx._base.sizes import at_most, is_one
from arrayx._base.wording import named
from arrayx._core.array import Array
from arrayx._prims.along_axes import reductions, sorting
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.structure import gathering, layout, slicing
from arrayx._prims.structure.ranges import iota


def resolved_shape(x: Array, shape: Any, op: str) -> Shape:
    """A new shape for `x`, with its -1 worked out."""
    return _resolved(x.shape, as_ints(shape, op, "each size in the shape"), op)


@memo
def _resolved(old: Shape, sizes: Shape, op: str) -> Shape:
    check_rank(len(sizes), op)
    size, known = math.prod(old), math.prod(sizes)
    if negative := [n for n in sizes if n < 0]:
        if negative != [-1]:
            raise named(ValueError(f"{op}: shape {sizes} may have one -1, and no other negative size"))
        if known and not size % -known:
            return with_size(sizes, sizes.index(-1), size // -known)
    elif known == size:
        return sizes
    raise named(
        ValueError(
            f"{op}: cannot reshape {old}, which has {size} elements, into {sizes}; "
            "the sizes must multiply to that, and -1 stands for what is left"
        )
    )


def reshape(x: Array, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """The same elements, in C order, in another shape. One size may be -1.

    It is a view where the layout allows. `copy=True` always copies, and `copy=False` raises rather than copy.
    """
    x = as_array(x, "reshape")
    sizes = resolved_shape(x, shape, "reshape")
    if copy:
        return layout.reshape(layout.copy(x), shape=sizes)
    if can_view_as(x, sizes):
        return view(x, layout.reshape, {"shape": sizes})
    if copy is False:
        raise named(
            ValueError(
                f"reshape: copy=False, but this view of shape {x.shape} needs a copy to become {sizes}"
            )
        )
    return layout.reshape(x, shape=sizes)


def flat(x: Array) -> Array:
    """`x` as a vector, for use as an operand: it is not linked to `x`."""
    return x if x.ndim == 1 else layout.reshape(x, shape=(x.size,))


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """A view with the axes in the given order."""
    x = as_array(x, "permute_dims")
    order = as_axes(as_ints(axes, "permute_dims", "axis"), x.ndim, "permute_dims")
    if len(order) != x.ndim:
        raise named(
            ValueError(
                f"permute_dims: axes {order} do not list every axis of shape {x.shape}; to exchange two, use swapaxes()"
            )
        )
    return view(x, layout.permute, {"axes": order})


def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int], /) -> Array:
    """A view with the `source` axes at `destination`, and the others in their old order."""
    x = as_array(x, "moveaxis")
    old, new = as_axes(source, x.ndim, "moveaxis"), as_axes(destination, x.ndim, "moveaxis")
    if len(old) != len(new):
        raise ValueError(f"moveaxis: source {source} and destination {destination} differ in length")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old)):
        order.insert(place, axis)
    return view(x, layout.permute, {"axes": tuple(order)})


def swapaxes(x: Array, /, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged."""
    x = as_array(x, "swapaxes")
    first, second = as_axis(axis1, x.ndim, "swapaxes"), as_axis(axis2, x.ndim, "swapaxes")
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return view(x, layout.permute, {"axes": tuple(order)})


def expand_dims(x: Array, /, axis: int | Sequence[int] = 0, *, dim: int | None = None) -> Array:
    """A view with axes of size 1 at the given places of the result."""
    x = as_array(x, "expand_dims")
    given = as_ints(either("expand_dims", axis, dim, 0), "expand_dims", "axis")
    ndim = x.ndim + len(given)
    check_rank(ndim, "expand_dims")
    new, old = as_axes(given, ndim, "expand_dims"), iter(x.shape)
    return view(
        x, slicing.select, {"key": tuple([None if k in new else spans.whole(next(old)) for k in range(ndim)])}
    )


def squeeze(x: Array, /, axis: Axes = None, *, dim: Axes = None) -> Array:
    """A view without the given axes, which must have size 1; by default, without all that have.

    As in PyTorch, an axis given as `dim` stays if it is longer.
    """
    x = as_array(x, "squeeze")
    axes = as_axes(either("squeeze", axis, dim, None), x.ndim, "squeeze")
    if axis is not None and any(x.shape[k] != 1 for k in axes):
        raise ValueError(
            f"squeeze: shape {x.shape} does not have size 1 along axes {axes}; index or reduce them instead"
        )
    key = tuple([0 if k in axes and is_one(size) else spans.whole(size) for k, size in enumerate(x.shape)])
    return view(x, slicing.select, {"key": key})


def flip(x: Array, /, axis: Axes = None, *, dim: Axes = None, dims: Axes = None) -> Array:
    """A view with the order reversed along the given axes, or along all."""
    x = as_array(x, "flip")
    axis, ndim = either("flip", axis, dim if dims is None else dims, None), x.ndim
    if axis is None:
        return x[(slice(None, None, -1),) * ndim]
    axes = as_axes(axis, ndim, "flip")
    return x[tuple([slice(None, None, -1 if k in axes else 1) for k in range(ndim)])]


def unstack(x: Array, /, axis: int = 0, *, dim: int | None = None) -> tuple[Array, ...]:
    """One view for each position along an axis, without that axis."""
    x = as_array(x, "unstack")
    axis = as_axis(either("unstack", axis, dim, 0), x.ndim, "unstack")
    return tuple(view(x, slicing.select, {"key": keys.along(x.shape, axis, k)}) for k in range(x.shape[axis]))


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return broadcast("broadcast_shapes", *[as_shape(shape, "broadcast_shapes") for shape in shapes])


def broadcast_to(x: Array, /, shape: int | Sequence[int]) -> Array:
    """A view that repeats `x` to fill `shape`. If it does repeat anything, it cannot be written to."""
    x = as_array(x, "broadcast_to")
    sizes = as_shape(shape, "broadcast_to")
    check_broadcasts_to(x.shape, sizes, "broadcast_to")
    extra = len(sizes) - x.ndim
    if sizes == (1,) * extra + x.shape:
        return view(x, slicing.select, {"key": (None,) * extra + keys.whole(x.shape)})
    return view(x, layout.broadcast, {"shape": sizes})


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, each broadcast to their common shape."""
    operands = [as_array(x, "broadcast_arrays") for x in arrays]
    shape = broadcast("broadcast_arrays", *[x.shape for x in operands])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in operands)


def concat(arrays: Sequence[Array], /, axis: int | None = 0, *, dim: int | None = None) -> Array:
    """The arrays joined along an existing axis. With `axis=None` they are flattened first."""
    parts = as_arrays(arrays, "concat")
    axis = either("concat", axis, dim, 0)
    if axis is None:
        parts, axis = list(map(flat, parts)), 0
    if not parts[0].ndim:
        raise named(ValueError("concat: 0-d arrays have no axis to join along; use stack()"))
    return layout.concat(*parts, axis=as_axis(axis, parts[0].ndim, "concat"))


def stack(arrays: Sequence[Array], /, axis: int = 0, *, dim: int | None = None) -> Array:
    """Arrays of one shape, joined along a new axis."""
    parts = as_arrays(arrays, "stack")
    shape = parts[0].shape
    for part in parts:
        if part.shape != shape:
            raise named(
                ValueError(
                    f"stack: shapes {shape} and {part.shape} differ; pad them to one shape, or use concat()"
                )
            )
    axis = as_axis(either("stack", axis, dim, 0), len(shape) + 1, "stack")
    return layout.concat(
        *[layout.reshape(part, shape=(*shape[:axis], 1, *shape[axis:])) for part in parts], axis=axis
    )


def roll(
    x: Array, /, shift: int | Sequence[int], axis: Axes = None, *, dim: Axes = None, dims: Axes = None
) -> Array:
    """The elements moved `shift` places along each axis, wrapping around. Without an axis, in flat order."""
    x = as_array(x, "roll")
    shifts = as_ints(shift, "roll", "shift")
    axis = either("roll", axis, dim if dims is None else dims, None)
    if axis is None:
        return layout.reshape(roll(flat(x), sum(shifts), 0), shape=x.shape)
    axes = [as_axis(k, x.ndim, "roll") for k in as_ints(axis, "roll", "axis")]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: shift {shift} and axis {axis} differ in length")
    out = x
    for places, k in zip(shifts * len(axes) if len(shifts) == 1 else shifts, axes * len(shifts)):
        size = x.shape[k]
        start = -places % size if size else 0
        is_near = at_most(abs(places), 2)
        if at_most(1, start) and (x.device is CPU or is_near):
            out = layout.concat(
                *[slicing.slice_along(out, k, s) for s in (slice(start, None), slice(start))], axis=k
            )
        elif size and not (is_near and at_most(start, 0)):
            # A window on the doubled axis, so that a shift that varies is not part of the program's structure.
            whole = keys.whole(x.shape)
            key = (*whole[:k], spans.span(start, size), *whole[k + 1 :])
            out = layout.copy(slicing.select(layout.concat(out, out, axis=k), key=key))
    return layout.copy(x) if out is x else out


def _repeated(x: Array, inner: Sequence[int], outer: Sequence[int]) -> Array:
    """Each element `inner[k]` times along axis k, and then the whole `outer[k]` times."""
    counts = [(o, n, i) for o, n, i in zip(outer, x.shape, inner)]
    kept = [(count, part == 1) for triple in counts for part, count in enumerate(triple) if count != 1]
    spread = layout.reshape(x, shape=tuple(count if own else 1 for count, own in kept))
    result = as_shape([math.prod(triple) for triple in counts], "repeat")
    return layout.reshape(layout.fill(spread, shape=tuple(count for count, _ in kept)), shape=result)


def tile(x: Array, repetitions: int | Sequence[int], /) -> Array:
    """Copies of the whole array, side by side along each axis."""
    x = as_array(x, "tile")
    counts = as_shape(repetitions, "tile")
    x = layout.reshape(x, shape=(1,) * (len(counts) - x.ndim) + x.shape)
    return _repeated(x, (1,) * x.ndim, (1,) * (x.ndim - len(counts)) + counts)


def repeat(x: Array, /, repeats: int | Array, axis: int | None = None, *, dim: int | None = None) -> Array:
    """Each element along an axis, `repeats` times in a row. Without an axis, `x` is flattened first."""
    x = as_array(x, "repeat")
    axis = either("repeat", axis, dim, None)
    if axis is None:
        x, axis = flat(x), 0
    axis = as_axis(axis, x.ndim, "repeat")
    counts = None if isinstance(repeats, int) else from_data(repeats, None, None, None, "repeat")
    if counts is not None and counts.dtype in dtypes.INEXACT:
        raise named(TypeError(f"repeat: the counts must be integers, not {counts.dtype.name}"))
    if counts is not None and counts.shape not in ((), (1,), (x.shape[axis],)):
        raise named(
            ValueError(f"repeat: counts of shape {counts.shape} do not fit an axis of size {x.shape[axis]}")
        )
    numbers: list[Any] = [repeats] if counts is None else values(counts, "repeat").ravel().tolist()
    if min(numbers, default=0) < 0:
        raise named(ValueError(f"repeat: a count is negative, {min(numbers)}"))
    if counts is None or counts.size == 1:
        ones = (1,) * x.ndim
        return _repeated(x, with_size(ones, axis, as_int(numbers[0], "repeat", "repeats")), ones)
    ends = reductions.cumulative_sum(cast(counts, dtypes.int64), axis=0)
    places = iota(as_shape(sum(numbers), "repeat")[0], ends)
    return gathering.gather(x, sorting.searchsorted(ends, places, side="right"), axis=axis)
