"""The methods and attributes that `Array` has from NumPy's ndarray. Most are functions of `arrayx.numpy`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, ClassVar, cast

import numpy as np

from arrayx._api.aliasing import rebinding
from arrayx._api.aliasing.memory_order import arranged, base_of
from arrayx._api.aliasing.strides import layout_is
from arrayx._api.arguments import operands
from arrayx._api.extensions import padding
from arrayx._api.interop import to_python
from arrayx._api.interop.elements import element
from arrayx._api.interop.host_calls import is_tracked
from arrayx._api.standard import data_types, manipulation
from arrayx._base.dtypes import DTypeLike
from arrayx._base.traits import DIALECT, NUMPY
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.eager import plain
from arrayx._core.modes import wants_dialect
from arrayx._core.payloads import memory_of
from arrayx._kinds import torch_methods
from arrayx._kinds.formulas import F, of_numpy, or_numpy

_PAD_MODES_OF_NUMPY = ("empty", "linear_ramp", "maximum", "mean", "median", "minimum")


def running(function: F, name: str) -> F:
    """`cumsum` or `cumprod`, which without an axis runs over the flattened array."""
    either = or_numpy(function, name, "out")

    @functools.wraps(either)
    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        has_axis = (args and args[0] is not None) or (kwargs.get("axis"), kwargs.get("dim")) != (None, None)
        return either(x if has_axis else manipulation.flat(x), *args, **kwargs)

    return cast(F, method)


def cumsum(
    a: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, dim: int | None = None
) -> Array:
    """The running sum along an axis, or without one over the flattened array."""
    return of_numpy("cumsum")(a, operands.either("cumsum", axis, dim, None), dtype, out)  # type: ignore[no-any-return]


def cumprod(
    a: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, dim: int | None = None
) -> Array:
    """The running product along an axis, or without one over the flattened array."""
    return of_numpy("cumprod")(a, operands.either("cumprod", axis, dim, None), dtype, out)  # type: ignore[no-any-return]


def pad(
    x: Array,
    /,
    pad: int | Sequence[int] | Sequence[Sequence[int]],
    mode: str = "constant",
    value: operands.Operand | None = None,
    *,
    constant_values: Any = None,
    **options: Any,
) -> Array:
    """`x` with more elements at the ends of its axes, or fewer for a negative width.

    A flat tuple is read as PyTorch does: (before, after) for the last axis, then for the one before it. Pairs, one
    for each axis, or one integer for all, are read as NumPy does. The modes are "constant", "reflect",
    "symmetric", "replicate" or "edge", and "circular" or "wrap". NumPy's other modes and `options` are
    those of `arrayx.numpy.pad`.
    """
    x, given = operands.as_array(x, "pad"), pad.tolist() if isinstance(pad, np.ndarray) else pad
    if options or mode in _PAD_MODES_OF_NUMPY or isinstance(constant_values, Sequence):
        options |= {} if constant_values is None else {"constant_values": constant_values}
        return of_numpy("pad")(x, padding.widths(given, x.shape), mode, **options)  # type: ignore[no-any-return]
    return padding.padded(x, given, mode, constant_values if value is None else value)


def astype(
    x: Array,
    /,
    dtype: DTypeLike,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    *,
    copy: bool = True,
    device: Any = None,
) -> Array:
    """This array in another dtype, keeping its history. With `copy=False`, itself if nothing changes."""
    if casting != "unsafe" and not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"astype: cannot cast {x.dtype.name} to {dtype} under the rule {casting!r}")
    result = data_types.astype(x, dtype, copy=copy, device=device)
    return result if order == "K" else of_numpy("asarray")(result, order=order)


def copy(x: Array, /, order: str = "C") -> Array:
    """A copy, through which gradients flow."""
    return torch_methods.clone(x) if order == "C" else of_numpy("copy")(x, order)


def reshape(x: Array, /, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    """The same elements in another shape: a view where the layout allows, else a copy."""
    sizes = shape[0] if len(shape) == 1 else shape
    if order == "C":
        return manipulation.reshape(x, sizes, copy=copy)
    return of_numpy("reshape")(x, sizes, order, copy=copy)  # type: ignore[no-any-return]


def compress(x: Array, /, condition: Any, axis: int | None = None, out: Any = None) -> Array:
    """The entries along an axis for which the condition holds."""
    return of_numpy("compress")(condition, x, axis, out)  # type: ignore[no-any-return]


def fill(x: Array, /, value: Any) -> None:
    """Set every element to one value."""
    x.fill_(value)


def partition(x: Array, /, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None) -> None:
    """`arrayx.numpy.partition` in place."""
    x[...] = of_numpy("partition")(x, kth, axis, kind, order)


def item(x: Array, /, *index: Any) -> Any:
    """The one element of the array, or that at a flat position or an index, as a Python number."""
    if len(index) == 1:
        x = x[index[0]] if isinstance(index[0], tuple) else manipulation.flat(x)[index]
    return to_python.item(x[index] if len(index) > 1 else x)


def tobytes(x: Array, /, order: Any = "C") -> bytes:
    """The bytes of the elements."""
    values = to_python.values(x, "tobytes")
    return (values if order == "C" or memory_of(x) is not None else arranged(x, values)).tobytes(order)


def tofile(x: Array, /, fid: Any, sep: str = "", format: str = "%s") -> None:
    """Write the elements to a file, as bytes or as text."""
    to_python.values(x, "tofile").tofile(fid, sep, format)


def rounded(x: Array, ndigits: int | None = None, /) -> Any:
    if ndigits is None:
        return round(to_python.item(x))
    result = of_numpy("round")(x, ndigits)
    return element(result) if not result.ndim and wants_dialect() else result


def setflags(
    x: Array, /, write: bool | None = None, align: bool | None = None, uic: bool | None = None
) -> None:
    """Allow or forbid writes. An array is always aligned, and never a copy that is to be written back."""
    if uic or not (align is None or align):
        raise ValueError(
            "setflags: only `write` can change; an array is always aligned, and never written back"
        )
    if write is not None:
        Flags(x).writeable = write


def set_shape(x: Array, shape: Any) -> None:
    rebinding.become_view(x, lambda old: torch_methods.view(old, shape), "reshape_")


def token(x: Array, /) -> object:
    """What Dask names an array by. Equal values do not make tracked arrays the same."""
    return os.urandom(16).hex() if is_tracked(x) else (str(x.device), np.asarray(x).__reduce__())


class Flags:
    """How the elements of an array lie in memory."""

    __slots__ = ("_array", "c_contiguous", "f_contiguous", "contiguous", "owndata")
    writebackifcopy = False
    _SHORT: ClassVar = {"C": "c_contiguous", "F": "f_contiguous", "FORTRAN": "f_contiguous", "W": "writeable"}
    _SHORT |= {"O": "owndata", "A": "aligned"}

    def __init__(self, x: Array) -> None:
        self._array, self.owndata = x, base_of(x) is None
        self.f_contiguous = layout_is(live(x), attrgetter("flags.f_contiguous"))
        self.c_contiguous = self.contiguous = layout_is(live(x), attrgetter("flags.c_contiguous"))

    @property
    def aligned(self) -> bool:
        return layout_is(live(self._array), attrgetter("flags.aligned"))

    @property
    def fortran(self) -> bool:
        return self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def behaved(self) -> bool:
        return self.writeable

    @property
    def carray(self) -> bool:
        return self.writeable and self.c_contiguous

    @property
    def farray(self) -> bool:
        return self.writeable and self.fnc

    @property
    def writeable(self) -> bool:
        """Whether writes are allowed. Setting it to False also holds for the views that are taken afterwards."""
        return layout_is(live(self._array), attrgetter("flags.writeable"))

    @writeable.setter
    def writeable(self, value: bool) -> None:
        if bool(value) != self.writeable:
            (rebinding.allow_writes if value else rebinding.forbid_writes)(self._array)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, self._SHORT.get(name, name.lower()))

    def __setitem__(self, name: str, value: bool) -> None:
        setattr(self, self._SHORT.get(name, name.lower()), value)

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Flags | type(np.empty(0).flags)):
            return NotImplemented
        return all(self[name] == other[name] for name in ("C", "F", "O", "W", "A"))

    def __repr__(self) -> str:
        return f"Flags({', '.join(f'{name}={self[name]}' for name in 'CFOWA')})"


class Flat:
    """The elements of an array in C order, to iterate over, index and assign to."""

    def __init__(self, x: Array) -> None:
        self.base, self.index = x, 0

    @property
    def coords(self) -> tuple[int, ...]:
        """Where the next element lies."""
        shape = (self.base.size + 1, *self.base.shape[1:])[: self.base.ndim]
        return (
            tuple(map(int, np.unravel_index(self.index, shape)))
            if self.base.size and shape
            else (0,) * len(shape)
        )

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Flat:
        return self

    def __next__(self) -> Any:
        if self.index >= self.base.size:
            raise StopIteration
        if (
            (data := plain(self.base)) is not None
            and self.base._traits & DIALECT == NUMPY
            and wants_dialect()
        ):
            self.index += 1
            return data.flat[self.index - 1]
        value, self.index = self.base[self.coords], self.index + 1
        return element(value) if wants_dialect() else value

    def __getitem__(self, key: Any) -> Any:
        part = manipulation.flat(self.base)[key].clone()
        return element(part) if not part.ndim and wants_dialect() else part

    def __setitem__(self, key: Any, values: Any) -> None:
        of_numpy("put")(self.base, np.arange(self.base.size)[key], values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.copy(), dtype)

    def copy(self) -> Array:
        return self[:]  # type: ignore[no-any-return]


def _compared(name: str) -> Callable[[Flat, Any], Any]:
    return lambda flat, other: getattr(flat.copy(), name)(other.copy() if isinstance(other, Flat) else other)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Flat, _name, _compared(_name))
