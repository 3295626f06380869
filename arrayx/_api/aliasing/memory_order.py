"""Arrays whose axes lie in memory in another order than C's. On every device, such an array can be a permuted view."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._api.aliasing.strides import memory_layout
from arrayx._api.aliasing.views import view
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Shape
from arrayx._base.spans import is_symbolic
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.payloads import memory_of
from arrayx._core.storages import stored_value
from arrayx._prims.structure import layout
from arrayx._prims.structure.striding import strided

_REORDERING = (layout.permute, strided)
_ARRAYS = (Array, np.ndarray)


def order_in(memory: NDArray) -> tuple[int, ...] | None:
    """The axes of an ndarray from the outermost in memory to the innermost, or None if that is C order."""
    if memory.flags.c_contiguous:
        return None
    if memory.flags.f_contiguous:
        return tuple(range(memory.ndim - 1, -1, -1))
    steps = [abs(stride) for size, stride in zip(memory.shape, memory.strides) if size > 1 and stride]
    if steps == sorted(steps, reverse=True):
        return None
    return tuple(sorted(range(memory.ndim), key=lambda axis: -abs(memory.strides[axis])))


def _has_an_order(shape: Shape) -> bool:
    return len(shape) - shape.count(1) > 1


def _is_reordered(x: Array) -> bool:
    alias = x._alias
    return alias is not None and not alias.is_indexed and any(prim in _REORDERING for prim, _ in alias.steps)


def order_of(x: Array) -> tuple[int, ...] | None:
    """`order_in` for an array on any device. With symbolic sizes it is None."""
    if (memory := memory_of(x)) is not None:
        return order_in(memory)
    if not _is_reordered(x) or is_symbolic((x.shape, stored_value(x).shape)) or not _has_an_order(x.shape):
        return None
    (prim, params), *others = alias_of(x).steps
    if prim is layout.permute and not others and 1 not in x.shape:
        return None if params["axes"] == tuple(range(x.ndim)) else layout.inverse(params["axes"])
    return order_in(memory_layout(live(x)))


def arranged(x: Array, value: NDArray) -> NDArray:
    """The value of a lazy array, which may have been computed in any order, in the order of the array."""
    if not _is_reordered(x):
        return value if order_in(value) is None else value.copy()
    if not value.flags.c_contiguous or (order := order_of(x)) is None:
        return value
    return value.transpose(order).copy().transpose(layout.inverse(order))


def laid_out_as(fresh: Array, order: Sequence[int]) -> Array:
    """The array that, with its axes in `order`, is the C-ordered `fresh`."""
    out = view(fresh, layout.permute, {"axes": layout.inverse(order)})
    alias_of(out).owns_data = True
    return out


def base_of(x: Array) -> Array | None:
    """The array that `x` is a view of, as NumPy's `base` has it."""
    return None if x._alias is not None and x._alias.owns_data else x._base


def read_only(x: Array) -> Array:
    """A view of all of `x` that refuses writes."""
    return view(x, layout.broadcast, {"shape": x.shape})


def in_their_order(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """An element-wise function's result, in the order in which its operands lie if they agree on one."""
    order = None
    for x in operands:
        if isinstance(x, _ARRAYS) and x.ndim > 1:
            own = order_of(x) if isinstance(x, Array) else order_in(x)
            if own is not None and order in (None, own):
                order = own
            elif is_symbolic(x.shape) or _has_an_order(x.shape):
                return function(*operands)
    if order is None or any(
        getattr(x, "ndim", 0) > (len(order) if isinstance(x, _ARRAYS) else 0) for x in operands
    ):
        return function(*operands)

    def turned(x: Any) -> Any:
        if not isinstance(x, _ARRAYS) or not x.ndim:
            return x
        if not isinstance(x, Array):
            return x[(None,) * (len(order) - x.ndim)].transpose(order)
        if x.ndim < len(order):
            x = layout.reshape(x, shape=(1,) * (len(order) - x.ndim) + x.shape)
        return layout.permute(x, axes=order)

    result = function(*map(turned, operands))
    return (
        tuple(laid_out_as(y, order) for y in result) if type(result) is tuple else laid_out_as(result, order)
    )
