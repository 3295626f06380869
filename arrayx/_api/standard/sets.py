"""Distinct elements and membership. Distinct elements come sorted, and every NaN is distinct."""

from __future__ import annotations

from typing import NamedTuple

from arrayx._api.aliasing.indexing import true_positions
from arrayx._api.arguments.operands import Operand, as_array, promoted
from arrayx._api.standard.logic import equal
from arrayx._api.standard.manipulation import flat
from arrayx._base import dtypes
from arrayx._core.array import Array
from arrayx._prims.along_axes import reductions, sorting
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.structure import gathering, layout


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _runs(ordered: Array, op: str) -> tuple[Array, Array]:
    """Which elements of a sorted vector differ from the one before, and their positions."""
    first = layout.uniform(True, (min(ordered.size, 1),), dtypes.bool, ordered)
    is_new = layout.concat(first, ordered[1:] != ordered[:-1], axis=0)
    return is_new, true_positions(is_new, op)


def _lengths(starts: Array, total: int) -> Array:
    end = layout.uniform(total, (min(total, 1),), dtypes.int64, starts)
    return layout.concat(starts[1:], end, axis=0) - starts


def _unique(x: Array, op: str) -> UniqueAllResult:
    x = as_array(x, op)
    elements = flat(x)
    order = sorting.argsort(elements, axis=0, stable=True)
    is_new, starts = _runs(elements[order], op)
    ranks = reductions.cumulative_sum(cast(is_new, dtypes.int64), axis=0) - 1
    inverse = gathering.scatter(ranks, ranks, order, axis=0, add=False)
    indices = order[starts]
    return UniqueAllResult(
        elements[indices], indices, layout.reshape(inverse, shape=x.shape), _lengths(starts, x.size)
    )


def unique_all(x: Array, /) -> UniqueAllResult:
    """The distinct values, the flat index of each one's first occurrence, the inverse, and the counts."""
    return _unique(x, "unique_all")


def unique_inverse(x: Array, /) -> UniqueInverseResult:
    """The distinct values, and for each element of `x` its position among them."""
    found = _unique(x, "unique_inverse")
    return UniqueInverseResult(found.values, found.inverse_indices)


def _sorted_runs(x: Array, op: str) -> tuple[Array, Array]:
    ordered = sorting.sort(flat(as_array(x, op)), axis=0, stable=True)
    return ordered, _runs(ordered, op)[1]


def unique_counts(x: Array, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs."""
    ordered, starts = _sorted_runs(x, "unique_counts")
    return UniqueCountsResult(ordered[starts], _lengths(starts, ordered.size))


def unique_values(x: Array, /) -> Array:
    """The distinct values."""
    ordered, starts = _sorted_runs(x, "unique_values")
    return ordered[starts]


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Which elements of `x1` equal some element of `x2`; or, if `invert`, equal none."""
    if (type(x1) is int) != (type(x2) is int):  # it may fit no dtype
        found = equal(x1, x2).any() if type(x1) is int else equal(x1, x2)
        return ~found if invert else found
    wanted, members = as_array(x1, "isin"), as_array(x2, "isin")
    if wanted.dtype in dtypes.INEXACT or members.dtype in dtypes.INEXACT:
        wanted, members = promoted("isin", x1, x2)
    if not members.size:
        found = (wanted != wanted) & (wanted == wanted)
    else:
        table = sorting.sort(flat(members), axis=0, stable=False)
        # An integer that wraps in this cast finds some place, and then fails the exact comparison.
        places = sorting.searchsorted(table, cast(wanted, table.dtype), side="left")
        found = table[places.clip(max=table.size - 1)] == wanted
    return ~found if invert else found
