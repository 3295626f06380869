"""Operators, and the in-place forms that are derived from functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, ParamSpec

from numpy import ndarray

from arrayx._api.aliasing import indexing, writes
from arrayx._api.aliasing.strided_views import check_distinct
from arrayx._api.arguments.operands import OPERAND_TYPES, Operand, beside, bound
from arrayx._api.interop.conversion import as_stored, from_data, placed
from arrayx._api.interop.to_python import data_ptr
from arrayx._base import dtypes, shapes
from arrayx._base.call_sites import is_called_as
from arrayx._base.wording import MISTAKES, explain
from arrayx._core.array import Array, alias_of
from arrayx._core.modes import switch
from arrayx._core.operators import Operator
from arrayx._core.storages import stored
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import Pointwise

P = ParamSpec("P")
_COMMON = frozenset({int, float, ndarray})


def _is_operand(other: object) -> bool:
    """Whether an operator takes `other`. A subclass of a type that it knows may opt out, as it does for NumPy."""
    return isinstance(other, OPERAND_TYPES) and getattr(other, "__array_ufunc__", True) is not None


def _from_sequence(x: Array, other: object, op: str, reflected: bool = False) -> Array | None:
    """A list, tuple or range of numbers as an operand beside `x`. None where Python has a meaning of its own."""
    if type(other) not in (list, tuple, range):
        return None
    if op == "add" and reflected and type(other) is list:  # `items += x` extends the list
        return None
    if op == "multiply" and not x.ndim and x.dtype.kind in "iu":  # and this repeats it
        return None
    try:
        operand = from_data(other, None, None, None, op)
        if op in ("equal", "not_equal"):
            shapes.broadcast(op, x.shape, operand.shape)
    except (TypeError, ValueError):
        return None
    return operand


def operator(
    function: Callable[[Any, Any], Array], prim: Pointwise | None = None, reflected: bool = False
) -> Operator:
    """A function as an operator, which leaves foreign types to their own methods."""
    name = function.__name__

    def method(self: Array, other: Operand, /) -> Array:
        if type(other) is not type(self) and type(other) not in _COMMON and not _is_operand(other):
            if (other := _from_sequence(self, other, name, reflected)) is None:  # type: ignore[assignment]
                return NotImplemented  # type: ignore[no-any-return]
        return function(other, self) if reflected else function(self, other)

    return Operator(method, prim, "r" * reflected)


def applying(prim: Pointwise) -> Callable[[Any, Any], Array]:
    """The function that only applies a primitive."""
    function: Any = partial(bound, prim)
    function.__name__ = prim.name
    return function  # type: ignore[no-any-return]


def store_result(x: Array, result: Array, op: str) -> Array:
    """Write into `x` a fresh result that was computed from it. The kind of dtype must not grow."""
    if result.shape != x.shape:
        raise ValueError(
            f"{op}: the result has shape {result.shape}, and cannot be stored in shape {x.shape}; "
            "compute a new array instead"
        )
    have, want = result.dtype, x.dtype
    if dtypes.RANK[have] > dtypes.RANK[want] or (have.kind, want.kind) == ("i", "u"):
        raise TypeError(f"{op}: the result is {have.name}, and cannot be stored in {want.name}; use astype()")
    writes.take_over(x, cast(result, want), op)
    return x


def in_place(function: Callable[Concatenate[Array, P], Array]) -> Callable[Concatenate[Array, P], Array]:
    """The form of a function that stores its result in its first argument, and returns that."""
    op = f"{function.__name__}_"

    @functools.wraps(function)
    def method(x: Array, /, *args: P.args, **kwargs: P.kwargs) -> Array:
        try:
            check_distinct(x, op)
            return store_result(x, function(x, *args, **kwargs), op)
        except MISTAKES as error:
            explain(error, function)
            raise

    method.__name__ = method.__qualname__ = op
    method.__doc__ = f"`{function.__name__}` in place. Returns this array."
    return method


def augmented(function: Callable[[Any, Any], Array], prim: Pointwise | None = None) -> Operator:
    """An operator such as `+=`. On the host, the kernel of `prim` writes straight into the array."""
    op = f"{function.__name__} in place"

    def method(self: Array, other: Operand, /) -> Array:
        if not isinstance(other, OPERAND_TYPES):
            if (other := _from_sequence(self, other, function.__name__)) is None:
                return NotImplemented
        if prim is not None and switch.fast and (operand := beside(self, other, prim)) is not None:
            if stored(self, prim, (operand,), {}):
                return self
        return store_result(self, function(self, other), op)

    return Operator(method, prim, "i")


def _shuffled(x: Array, place: int, row: Array) -> bool:
    """Serve NumPy's own `shuffle`, which takes any other array for a list and runs `x[i], x[j] = x[j], x[i]`.

    With views that would lose a row. So the first of the two stores exchanges the rows, and the second does nothing.
    """
    if x._alias is None or alias_of(row).storage is not x._alias.storage or not is_called_as("shuffle"):
        return False
    source = (data_ptr(row) - data_ptr(x)) // (x.strides[0] or 1)
    if source < place:
        x[[source, place]] = x[[place, source]]
    return True


def setitem(x: Array, key: Any, value: Any, /) -> None:
    """Assign as NumPy does, casting `value` to this dtype. With repeated indices, the last value stays."""
    if (
        isinstance(value, Array)
        and type(key) is int
        and value._alias is not None
        and _shuffled(x, key, value)
    ):
        return
    # `x[key] += y` ends by storing a view in its own place, and for that it need not be brought up to date.
    is_own = isinstance(value, Array) and value._alias is not None and value._alias.base is x
    indexing.store(x, key, value if is_own and value.dtype is x.dtype else as_stored(value, x, "assignment"))


may_exchange = partial(is_called_as, "shuffle")


def copy_(x: Array, source: Operand, /, non_blocking: bool = False) -> Array:
    """Overwrite this array with `source`, broadcast, cast and moved from any device. Returns this array."""
    writes.assign(x, placed(as_stored(source, x, "copy_"), x.device), "copy_")
    return x


def fill_(x: Array, value: Operand, /) -> Array:
    """Set every element to one value. Returns this array."""
    number = as_stored(value, x, "fill_")
    if number.ndim:
        raise ValueError(f"fill_: the value must be one number, not of shape {number.shape}; use copy_()")
    writes.assign(x, number, "fill_")
    return x


def zero_(x: Array, /) -> Array:
    """Set every element to zero. Returns this array."""
    return fill_(x, 0)
