"""PyTorch's operations that go by the order of the elements, most of which give values and indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from arrayx._api.arguments.operands import as_array
from arrayx._api.extensions import torch_functions
from arrayx._api.interop.host_calls import is_tracked
from arrayx._api.standard import (
    creation,
    elementwise,
    indexing,
    manipulation,
    searching,
    sets,
    sorting,
    statistics,
)
from arrayx._base import dtypes
from arrayx._core.array import Array
from arrayx._kinds.tensor.dialect import promoted
from arrayx._kinds.tensor.table import offer, only_function, operation
from arrayx._prims.along_axes.sorting import searchsorted as search_rows


class ValuesAndIndices(NamedTuple):
    """Elements, and their places along an axis."""

    values: Array
    indices: Array


def _picked(x: Array, dim: int, keepdim: bool, places: Callable[[Array], Array]) -> ValuesAndIndices:
    """The elements at the `places` of an array along `dim`. A 0-d one counts as a vector."""
    if not x.ndim:
        x, keepdim = x[None], False
    indices = places(x)
    values = indexing.take_along_axis(x, indices, axis=dim)
    if keepdim:
        return ValuesAndIndices(values, indices)
    return ValuesAndIndices(manipulation.squeeze(values, dim), manipulation.squeeze(indices, dim))


def _positions(x: Array, dim: int) -> Array:
    """The index along one axis, in a shape that broadcasts to that of `x`."""
    return creation.arange(x.shape[dim], device=x.device).reshape(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


def _extreme(
    whole: Callable[..., Array], place: Callable[..., Array], pairwise: Callable[..., Array]
) -> None:
    def apply(input: Array, dim: Any = None, keepdim: bool = False, *, other: Array | None = None) -> Any:
        if other is not None or isinstance(dim, Array):
            return pairwise(*promoted(input, dim if other is None else other))
        if dim is None or isinstance(dim, tuple):
            return whole(input, dim, keepdims=keepdim)
        return _picked(input, dim, keepdim, lambda x: place(x, dim, keepdims=True))

    apply.__name__ = apply.__qualname__ = name = whole.__name__
    apply.__doc__ = (
        f"`{name}` of all elements; along `dim`, values and indices; with another array, of each pair."
    )
    offer(apply)


_extreme(statistics.max, searching.argmax, elementwise.maximum)
_extreme(statistics.min, searching.argmin, elementwise.minimum)


@operation()
def sort(
    input: Array, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> ValuesAndIndices:
    """The elements in order along an axis, and where each came from. Equal ones keep their order."""
    return _picked(input, dim, True, lambda x: sorting.argsort(x, dim, descending=descending))


@operation()
def argsort(input: Array, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Array:
    """The indices of `sort`."""
    return sorting.argsort(input, dim, descending=descending) if input.ndim else sort(input, dim).indices


@operation()
def msort(input: Array) -> Array:
    """The values of `sort` along the first axis."""
    return sort(input, 0).values


@operation()
def kthvalue(input: Array, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`-th smallest element along an axis, counted from 1."""
    if k < 1:
        raise IndexError(f"kthvalue: k counts from 1, so it cannot be {k}")
    return _picked(input, dim, keepdim, lambda x: sorting.argsort(x, dim).narrow(dim, k - 1, 1).clone())


def _middle(x: Array, dim: int | None, keepdim: bool, skips_nan: bool) -> Any:
    axis = dim or 0

    def places(x: Array) -> Array:
        order, is_nan = sorting.argsort(x, axis), x.isnan()
        if skips_nan:
            return indexing.take_along_axis(
                order, ((~is_nan).sum(axis, keepdims=True) - 1).clip(0) // 2, axis=axis
            )
        middle = order.narrow(axis, (x.shape[axis] - 1) // 2, 1)
        return searching.where(is_nan.any(axis, keepdims=True), is_nan.argmax(axis, keepdims=True), middle)

    if dim is not None:
        return _picked(x, dim, keepdim, places)
    middle = _picked(manipulation.flat(x), 0, False, places).values
    if not is_tracked(x):
        return middle
    ties = (x == middle) | (x.isnan() & middle.isnan())  # which share the gradient, as those of a maximum do
    return searching.where(ties, x, -math.inf).amax()


@operation()
def median(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the middle elements, or NaN if there is one. Along `dim`, values and indices."""
    return _middle(input, dim, keepdim, skips_nan=False)


@operation()
def nanmedian(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the elements that are not NaN."""
    return _middle(input, dim, keepdim, skips_nan=True)


def _leaders(x: Array, dim: int, stays: Callable[[Array, Array], Array]) -> Array:
    """For each place along an axis, the index of the best element so far. `stays(early, late)` compares two."""
    values = manipulation.moveaxis(x.detach(), dim, 0)
    places, reach = _positions(values, 0).broadcast_to(values.shape), 1
    while reach < len(values):  # each takes in twice as many before it at every iteration
        early, late = values[:-reach], values[reach:]
        kept = (stays(early, late) | early.isnan()) & ~late.isnan()
        values, places = (
            manipulation.concat([part[:reach], searching.where(kept, part[:-reach], part[reach:])])
            for part in (values, places)
        )
        reach *= 2
    return manipulation.moveaxis(places, 0, dim).clone()


def _running(x: Array, dim: int, stays: Callable[[Array, Array], Array]) -> ValuesAndIndices:
    return _picked(
        x, dim, True, lambda x: creation.zeros_like(x, dtype=dtypes.int64) + _leaders(x, dim, stays)
    )


@operation()
def cummax(input: Array, dim: int) -> ValuesAndIndices:
    """The running maximum along an axis, and where it was last met."""
    return _running(input, dim, lambda early, late: early > late)


@operation()
def cummin(input: Array, dim: int) -> ValuesAndIndices:
    """The running minimum along an axis, and where it was last met."""
    return _running(input, dim, lambda early, late: early < late)


@operation()
def mode(input: Array, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The least of the most frequent elements along an axis, and its last place."""

    def places(x: Array) -> Array:
        ordered, order = sort(manipulation.moveaxis(x.detach(), dim, -1))
        equals_before = _positions(ordered, -1) - searchsorted(ordered, ordered)
        return manipulation.moveaxis(order.gather(-1, equals_before.argmax(-1, keepdims=True)), -1, dim)

    return _picked(input, dim, keepdim, places)


@operation()
def topk(input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The `k` largest or smallest elements along an axis, always in order, and their places."""
    return torch_functions.topk(input, k, dim, largest) if input.ndim else sort(input, dim)


@only_function
def searchsorted(
    sorted_sequence: Array,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Array | None = None,
) -> Array:
    """Where each element would go in a sorted vector, or in its own row of several."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', and agree with right, not {side!r}")
    rows = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    rows, values = promoted(rows.detach(), input.detach() if isinstance(input, Array) else input)
    values, side = as_array(values, "searchsorted").to(rows.dtype), side or ("right" if right else "left")
    if rows.ndim == 1:
        found = searching.searchsorted(rows, values, side=side)  # type: ignore[arg-type]
    elif rows.shape[:-1] == values.shape[:-1]:
        found = search_rows(rows, values, side=side)
    else:
        raise ValueError(
            f"searchsorted: shapes {rows.shape} and {values.shape} may differ only along the last axis"
        )
    return found.int() if out_int32 else found


@only_function
def bucketize(input: Any, boundaries: Array, *, out_int32: bool = False, right: bool = False) -> Array:
    """`searchsorted` with its arguments the other way round."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def _runs(rows: Array, order: Array | None, x: Array, dim: int | None, wanted: tuple[bool, bool]) -> Any:
    """The first of each run of equal rows, and what is `wanted` of the inverse and the counts."""
    differs = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    is_first = manipulation.concat([differs.new_ones(min(len(rows), 1)), differs])
    inverse, starts = is_first.cumsum(0) - 1, searching.nonzero(is_first)[0]
    inverse = inverse if order is None else inverse.scatter(0, order, inverse)
    counts = manipulation.concat([starts[1:], starts.new_full((min(len(rows), 1),), len(rows))]) - starts
    values = manipulation.moveaxis(rows[starts], 0, dim or 0).contiguous()
    extras = [
        y
        for y, is_wanted in zip((inverse.reshape(x.shape) if dim is None else inverse, counts), wanted)
        if is_wanted
    ]
    return (values, *extras) if extras else values


def _rows(x: Array, dim: int | None) -> Array:
    return manipulation.flat(x) if dim is None else manipulation.moveaxis(x, dim, 0)


@operation()
def unique(
    input: Array,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in order; and if asked, the inverse indices and the counts."""
    rows = _rows(input, dim)
    order = creation.arange(len(rows), device=rows.device)
    for column in reversed(rows.flatten(1).unbind(1)) if rows.ndim > 1 else [rows]:
        order = order[sorting.argsort(column[order])]
    return _runs(rows[order], order, input, dim, (return_inverse, return_counts))


@operation()
def unique_consecutive(
    input: Array, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique` of neighbours only."""
    return _runs(_rows(input, dim), None, input, dim, (return_inverse, return_counts))


@only_function
def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each of `elements` is among `test_elements`."""
    return sets.isin(*promoted(elements, test_elements), invert=invert)
