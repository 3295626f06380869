"""Shapes and axes: reading them from arguments, and broadcasting."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.exceptions import AxisError

from arrayx._base.caches import memo
from arrayx._base.dtypes import DType
from arrayx._base.sizes import Size
from arrayx._base.wording import named

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int] | None

MAX_DIMS = 64
_INT = frozenset({int})


class Spec(NamedTuple):
    """All that is known of a value before it is computed."""

    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def as_int(value: Any, op: str, what: str) -> int:
    """Read an integer argument."""
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, Size):
            return value.plain()  # type: ignore[no-any-return]
        if hasattr(value, "__array_namespace__") and hasattr(value, "grad_fn"):
            if not value.ndim and value.dtype.kind in "iu":
                raise  # an Array's own refusal says more
            way = (
                "several arrays go in one list"
                if value.ndim and what == "axis"
                else "take int() of one element"
            )
            raise named(
                TypeError(
                    f"{op}: {what} must be an integer, not {value.dtype.name} of shape {value.shape}; {way}"
                )
            ) from None
        way = "; divide with //, or take int() of it" if isinstance(value, float) else ""
        raise named(TypeError(f"{op}: {what} must be an integer, not {value!r}{way}")) from None


def as_ints(values: Any, op: str, what: str) -> tuple[int, ...]:
    """Read an argument that is one integer or a sequence of them."""
    if type(values) is int:
        return (values,)
    if type(values) is tuple and _INT.issuperset(map(type, values)):
        return values
    if isinstance(values, tuple | list) or (isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0):
        return tuple([v if type(v) is int else as_int(v, op, what) for v in values])
    return (as_int(values, op, what),)


def check_rank(ndim: int, op: str) -> None:
    if ndim > MAX_DIMS:
        raise named(ValueError(f"{op}: {ndim} dimensions are more than the maximum of {MAX_DIMS}"))


def as_shape(shape: Any, op: str) -> Shape:
    """Read a shape argument."""
    sizes = as_ints(shape, op, "each size in the shape")
    check_rank(len(sizes), op)
    count = 1
    for size in sizes:
        if size < 0:
            raise named(ValueError(f"{op}: shape {sizes} has a negative size"))
        count *= size or 1
    if type(count) is int and count > sys.maxsize:
        raise named(ValueError(f"{op}: shape {sizes} has more elements than can be indexed"))
    return sizes


def as_axis(axis: Any, ndim: int, op: str) -> int:
    """Read one axis, counting negative ones from the end."""
    if type(axis) is not int:
        axis = as_int(axis, op, "axis")
    if not -ndim <= axis < ndim:
        raise named(AxisError(axis, ndim, op))
    return axis + ndim if axis < 0 else axis  # type: ignore[no-any-return]


def as_axes(axes: Any, ndim: int, op: str) -> tuple[int, ...]:
    """Read distinct axes, in the order given. None means all."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int:
        return (as_axis(axes, ndim, op),)
    return _distinct_axes(as_ints(axes, op, "axis"), ndim, op)


@memo
def _distinct_axes(axes: tuple[int, ...], ndim: int, op: str) -> tuple[int, ...]:
    result = tuple([as_axis(axis, ndim, op) for axis in axes])
    if len(set(result)) != len(result):
        raise named(ValueError(f"{op}: axes {axes} name one axis twice"))
    return result


def _advice(*shapes: Sequence[object]) -> str:
    symbolic = [size.text for shape in shapes for size in shape if isinstance(size, Size)]
    if any("min(" in text or "max(" in text for text in symbolic):
        return "; a slice may reach past the end of an axis, unless a constraint in symbolic_shape rules that out"
    if symbolic:
        return "; a symbolic size fits only 1 and itself, so give equal sizes one name"
    return "; counted from the last axis, sizes must be equal or 1, so reshape, transpose or add an axis with None"


def broadcast(op: str, *shapes: Shape) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    result: Shape = ()
    for shape in shapes:
        if shape == result or not shape:
            continue
        if len(shape) > len(result):
            shape, result = result, shape
        merged = list(result)
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if merged[axis] == 1:
                merged[axis] = size
            elif size not in (1, merged[axis]):
                listed = " and ".join(map(str, filter(None, shapes)))
                raise named(
                    ValueError(f"{op}: shapes {listed} could not be broadcast together{_advice(*shapes)}")
                )
        result = tuple(merged)
    return result


def check_broadcasts_to(shape: Shape, target: Shape, op: str) -> None:
    if shape and shape != target:
        pairs = zip(reversed(shape), reversed(target))
        if len(shape) > len(target) or any(size not in (1, wanted) for size, wanted in pairs):
            raise named(
                ValueError(f"{op}: shape {shape} does not broadcast to {target}{_advice(shape, target)}")
            )


def without(shape: Shape, axes: Sequence[int]) -> Shape:
    """`shape` with `axes` removed."""
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def with_ones(shape: Shape, axes: Sequence[int]) -> Shape:
    """`shape` with `axes` shrunk to size 1."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
