"""Getting values out of an array as Python numbers and lists, or by their address."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

from arrayx._api.aliasing.strides import PHANTOM_ORIGIN, memory_layout
from arrayx._base.dtypes import NDArray
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.eager import plain
from arrayx._core.escapes import note_escape
from arrayx._core.modes import wants_dialect
from arrayx._core.payloads import memory_of, read
from arrayx._core.snapshots import address_handed_over


def values(x: Array, op: str) -> NDArray:
    """The array's values, to look at but not to keep or write to."""
    return read(live(x), op)


def item(x: Array, /) -> Any:
    """The one element of the array, as a Python number."""
    return _single(x, "item", ValueError)


def _single(x: Array, op: str, error: type[Exception] = TypeError) -> Any:
    if x.size != 1:
        raise error(
            f"{op}: only an array with one element is a number, and this has shape {x.shape}; "
            "reduce or index it first, or use tolist()"
        )
    return values(x, op).item()


def tolist(x: Array, /) -> Any:
    """The elements as nested lists of Python numbers; a plain number for a 0-d array."""
    return values(x, "tolist").tolist()


def to_bool(x: Array, /) -> bool:
    if (data := plain(x)) is not None and not data.ndim:
        return bool(data)
    if x.size != 1:
        raise ValueError(f"bool: the truth of an array of shape {x.shape} is ambiguous; use any() or all()")
    return bool(values(x, "bool"))


def to_int(x: Array, /) -> int:
    return int(_single(x, "int"))


def to_floor(x: Array, /) -> int:
    return math.floor(_single(x, "floor"))  # type: ignore[no-any-return]


def to_ceiling(x: Array, /) -> int:
    return math.ceil(_single(x, "ceil"))  # type: ignore[no-any-return]


def to_float(x: Array, /) -> float:
    number = float(_single(x, "float"))
    _note_number(x, "float")
    return number


def to_complex(x: Array, /) -> complex:
    number = complex(_single(x, "complex"))
    _note_number(x, "complex")
    return number


def _note_number(x: Array, op: str) -> None:
    advice = "compute with arrayx's functions, or call .item() if a constant is meant"
    note_escape(live(x), op, "a Python number", advice, caller=sys._getframe(2))


def to_index(x: Array, /) -> int:
    if (data := plain(x)) is not None and not data.ndim and data.dtype.kind in "iu":
        return int(data)
    if x.shape or x.dtype.kind not in "iu":
        raise TypeError(
            f"index: only a 0-d integer array is an integer, not {x.dtype.name} of shape {x.shape}; "
            "check the order of the arguments, or take int() of one element"
        )
    return operator.index(_single(x, "index"))


def data_ptr(x: Array, /) -> int:
    """The address of the first element on cpu. Elsewhere, a number that is equal for aliases of one place."""
    x = live(x)
    if (memory := memory_of(x)) is not None:
        if wants_dialect():
            address_handed_over(memory)
        return memory.ctypes.data
    return id(alias_of(x).storage) + memory_layout(x).ctypes.data - PHANTOM_ORIGIN.ctypes.data
