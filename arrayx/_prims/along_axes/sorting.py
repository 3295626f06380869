"""Sorting and searching. NaN sorts after every number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._base.sizes import at_most
from arrayx._base.tilings import Tiling, beside_axes
from arrayx._core.array import Array
from arrayx._core.cotangents import AddInto
from arrayx._core.dispatch import Primitive
from arrayx._prims.structure.gathering import indices_along, scatter
from arrayx._prims.structure.layout import all_batched, batch_by_shifting

argsort: Primitive = Primitive(
    "argsort",
    tilings=beside_axes,
    spec=lambda x, axis, stable: Spec(x.shape, dtypes.int64),
    numpy=lambda x, axis, stable: _argsort(_comparable(x), axis, stable),
    xla=lambda j, x, axis, stable: j.np.argsort(x, axis, stable=True).astype(np.int64),
    batch=batch_by_shifting(lambda: argsort),
    cost=20.0,
)


def _comparable(x: NDArray) -> NDArray:
    # NumPy's generic sort, which bfloat16 gets, does not order NaN.
    return x.astype(np.float32) if x.dtype == dtypes.bfloat16 else x


def _argsort(x: NDArray, axis: int, stable: bool) -> NDArray:
    """NumPy vectorises only its unstable sorts, which are several times faster, so this gets by with those."""
    length = x.shape[axis]
    if x.size < 4096 or length < 64 or x.dtype.kind not in "iuf" or x.itemsize < 4 or length >= 2**31:
        return np.argsort(x, axis, stable=stable)
    if x.itemsize == 8:
        order = np.argsort(x, axis)
        if stable:
            ranked = np.moveaxis(np.take_along_axis(x, order, axis), axis, 0)
            if not (ranked[:-1] < ranked[1:]).all():  # ties, or NaN
                return np.argsort(x, axis, stable=True)
        return order
    # Each element as an integer that sorts as it does, with its position in the low bits.
    if x.dtype.kind == "f":
        bits = np.where(np.isnan(x), np.float32(np.nan), x + np.float32(0)).view(np.int32)
        x = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    keys = x.astype(np.int64)
    keys <<= 31
    keys |= np.arange(length).reshape(-1, *(1,) * (x.ndim - axis - 1))
    keys.sort(axis)
    keys &= 2**31 - 1
    return keys


def _unsort(g: Array, x: Array, axis: int) -> AddInto:
    order = argsort(x, axis=axis, stable=True)
    return AddInto(scatter, (g, *indices_along(x.shape, order, axis)), {"axis": 0, "add": True})


def _sort(x: NDArray, axis: int, stable: bool) -> NDArray:
    values = _comparable(x)
    if stable and values.dtype.kind != "c" and values.size > 1024:
        # Stability shows only in the signs of zeros, and the unstable sort is an order of magnitude faster.
        stable = values.dtype.kind == "f" and bool(np.signbit(values[values == 0]).any())
    return np.sort(values, axis, stable=stable).astype(x.dtype, copy=False)


sort: Primitive = Primitive(
    "sort",
    tilings=beside_axes,
    spec=lambda x, axis, stable: x,
    numpy=_sort,
    xla=lambda j, x, axis, stable: j.np.sort(x, axis, stable=True),
    vjp=(_unsort,),
    mask=(_unsort,),
    batch=batch_by_shifting(lambda: sort),
    cost=5.0,
)


def _searchsorted(table: NDArray, values: NDArray, side: Any) -> Any:
    if table.ndim == 1:
        return np.searchsorted(table, values, side)
    out = np.empty(values.shape, np.int64)
    for row in np.ndindex(table.shape[:-1]):
        out[row] = np.searchsorted(table[row], values[row], side)
    return out


def _lower_searchsorted(j: Any, table: Any, values: Any, side: str) -> Any:
    def search(row: Any, wanted: Any) -> Any:
        return j.np.searchsorted(row, wanted, side).astype(np.int64)

    if not at_most(table.shape[-1], math.inf):
        raise NotImplementedError(
            f"searchsorted: JAX cannot search a table of symbolic length, {table.shape[-1]}"
        )
    for _ in table.shape[:-1]:
        search = j.jax.vmap(search)
    with j.jax.disable_jit(False):  # or its loop would be unrolled
        return search(table, values)


def _batch_searchsorted(args: Sequence[Array], batched: Sequence[bool], side: str) -> Array:
    if batched[0] or args[0].ndim > 1:
        args = all_batched(args, batched)
    return searchsorted(*args, side=side)


# Leading axes of `table` are batch axes, which `values` has too.
searchsorted: Primitive = Primitive(
    "searchsorted",
    operands=("table", "values"),
    tilings=lambda result, table, values, side: [
        Tiling(axis, (axis if axis < len(table.shape) - 1 else None, axis))
        for axis in range(len(result.shape))
    ],
    spec=lambda table, values, side: Spec(values.shape, dtypes.int64),
    numpy=_searchsorted,
    xla=_lower_searchsorted,
    batch=_batch_searchsorted,
    cost=20.0,
)


# The flat positions of the true elements, whose number the caller has read.
flat_nonzero = Primitive(
    "nonzero",
    spec=lambda x, count: Spec((count,), dtypes.int64),
    numpy=lambda x, count: x.ravel().nonzero()[0],
    xla=lambda j, x, count: j.np.flatnonzero(x, size=count).astype(np.int64),
)
