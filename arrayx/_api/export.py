"""Getting values out of an array: as Python objects, and for `pickle` and `copy`."""

from __future__ import annotations

import copy
import math
import operator
from typing import Any

import numpy as np

from arrayx._alias.strides import PHANTOM_ORIGIN, memory_layout
from arrayx._api.interop.conversion import from_data
from arrayx._base import dtypes
from arrayx._base.devices import META, Device
from arrayx._base.dtypes import NDArray
from arrayx._base.lost_gradients import warn_of_lost_gradient
from arrayx._base.shapes import Spec
from arrayx._core.array import Array, alias_of, wrap
from arrayx._core.dispatch import live
from arrayx._core.modes import in_transform, modes
from arrayx._core.payloads import memory_of, read
from arrayx._core.shortcuts import plain
from arrayx._core.storages import as_instance, bare
from arrayx._core.tracers import carries_derivative, is_traced
from arrayx._lazy.graph import abstract
from arrayx._prims.structure import layout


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
    if modes.grad and carries_derivative(live(x)):
        warn_of_lost_gradient(
            op, "a Python number", "compute with arrayx's functions, or call .item() if a constant is meant"
        )


def to_index(x: Array, /) -> int:
    if (data := plain(x)) is not None and not data.ndim and data.dtype.kind in "iu":
        return int(data)
    if x.shape or x.dtype._kind not in "iu":
        raise TypeError(
            f"index: only a 0-d integer array is an integer, not {x.dtype.name} of shape {x.shape}; "
            "check the order of the arguments, or take int() of one element"
        )
    return operator.index(_single(x, "index"))


def rebuild(cls: type[Array], host: NDArray, device: Device, committed: bool, requires_grad: bool) -> Array:
    """The array that `reduce` described. Stored pickles name this function, so it must stay here."""
    out = from_data(host, None, device, True, "unpickling")
    x = as_instance(bare(out), cls)
    x._committed = committed
    return x.requires_grad_(requires_grad)


def reduce(x: Array, /) -> tuple[Any, ...]:
    """Describe a copy, for `pickle` and `copy`: an independent leaf, except for `copy` inside a transform."""
    current, attributes = live(x), getattr(x, "__dict__", None) or None
    if is_traced(current) or (current._edge is not None and modes.grad and in_transform()):
        return copy.copy, (_WithHistory(type(x), current),), (attributes, {})
    slots = {} if getattr(current, "_grad", None) is None else {"_grad": current._grad}
    return *_as_leaf(type(x), current, current.grad_fn is not None), (attributes, slots)


class _WithHistory:
    """An array on its way through `copy`, which gets a clone of it, or through `pickle`, which gets a leaf."""

    def __init__(self, cls: type[Array], x: Array) -> None:
        self._cls, self._x = cls, x

    def __copy__(self) -> Array:
        return as_instance(layout.copy(self._x), self._cls)

    def __deepcopy__(self, memo: dict[int, Any]) -> _WithHistory:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_leaf(self._cls, self._x, carries_derivative(self._x))


def _as_leaf(cls: type[Array], x: Array, has_history: bool) -> tuple[Any, ...]:
    if has_history and modes.grad:
        warn_of_lost_gradient(
            "copy or pickle", "an independent leaf", "use .clone() to keep it, or .detach() first to drop it"
        )
    if x.device is META:
        return rebuild_meta, (cls, x.shape, x.dtype, x.requires_grad)
    host, rest = values(x, "pickle"), (x.device, x._committed, x.requires_grad)
    # NumPy's pickle of bfloat16 damages that dtype under another version of ml_dtypes.
    if x.dtype is dtypes.bfloat16:
        return rebuild_bfloat16, (cls, host.view(np.uint16), *rest)
    return rebuild, (cls, host, *rest)


def rebuild_bfloat16(cls: type[Array], bits: NDArray, *rest: Any) -> Array:
    return rebuild(cls, bits.astype(np.uint16).view(dtypes.bfloat16._numpy), *rest)


def rebuild_meta(cls: type[Array], shape: tuple[int, ...], dtype: dtypes.DType, requires_grad: bool) -> Array:
    return as_instance(wrap(abstract(Spec(shape, dtype), META), True), cls).requires_grad_(requires_grad)


def data_ptr(x: Array, /) -> int:
    """The address of the first element on cpu. Elsewhere, a number that is equal for aliases of one place."""
    x = live(x)
    if (memory := memory_of(x)) is not None:
        return memory.ctypes.data
    return id(alias_of(x).storage) + memory_layout(x).ctypes.data - PHANTOM_ORIGIN.ctypes.data
