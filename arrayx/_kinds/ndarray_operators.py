"""The operators and the indexing of `ndarray`.

For a user, in the dialect of `arrayx.numpy`, NumPy itself takes small operands. Otherwise they are those of `Array`,
which here also take lists, and leave objects, strings and NumPy's subclasses to NumPy.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._alias import views
from arrayx._alias.memory_order import in_their_order
from arrayx._api.arguments.default_dtype import Default
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.direct_calls import ANY_SIZE, FUSES, directly, of_operands
from arrayx._api.interop.elements import check_as_numpy, element
from arrayx._api.interop.host_calls import on_host, untracked
from arrayx._base.dtypes import BY_NUMPY, float64
from arrayx._base.errors import is_strict
from arrayx._base.layouts import Sparse
from arrayx._base.traits import DIALECT, NUMPY
from arrayx._base.wording import MISTAKES
from arrayx._core.modes import setting, wants_dialect
from arrayx._core.short_indexing import assigned
from arrayx._core.shortcuts import plain
from arrayx._kinds.array import Array

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
COMPARISONS = "eq ne lt le gt ge".split()  # noqa: SIM905
_NUMBERS = frozenset({int, float, bool, complex, *(dtype.type for dtype in BY_NUMPY)})
_INTEGERS = frozenset({int, np.int64, np.int32})
_BASIC = _INTEGERS | {slice, type(None), type(...)}
_get, _set = Array.__getitem__, Array.__setitem__


def _is_numeric(other: Any) -> bool:
    if isinstance(other, np.ndarray | np.generic):
        return (type(other) is np.ndarray or isinstance(other, np.generic)) and other.dtype in BY_NUMPY
    return isinstance(other, Array | int | float | complex | Sparse)


def _takes_over(other: Any) -> bool:
    """Whether NumPy would leave an operator to the other operand, as it does for a data frame or a sparse matrix."""
    kind = type(other)
    is_numpy_s = (
        issubclass(kind, np.ndarray | np.generic) and getattr(kind, "__array_ufunc__", True) is not None
    )
    return not is_numpy_s and (hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_priority__"))


def _as_operand(other: Any) -> Any:
    """A list of numbers as an array. Anything else stays as it is."""
    if type(other) not in (list, tuple, range):
        return other
    try:
        return from_data(other, None, None, None, "operator")
    except TypeError:
        return other


def _with_last_word(ours: Callable[..., Any], theirs: Any, operands: Any, targets: Any = ()) -> Any:
    """`ours()` in NumPy's dtypes and under its `errstate`. What that refuses, NumPy may accept."""
    if is_strict():
        if (out := directly(theirs, operands, {}, ANY_SIZE, targets, True)) is not NotImplemented:
            return out
        check_as_numpy(theirs, operands, {})
    try:
        if Default.dtype is float64:
            return ours()
        with setting("as_written", True):
            return ours()
    except (*MISTAKES, OverflowError):
        try:
            out = directly(theirs, operands, {}, ANY_SIZE, targets, True)
        except Exception as refusal:
            raise refusal from None
        if out is NotImplemented:
            raise
        return out


def binary(stem: str, form: str = "") -> Callable[[Array, Any], Any]:
    """An operator, or with the `form` "r" or "i" its reflected or augmented one."""
    name, is_reflected, in_place = f"__{form}{stem}__", form == "r", form == "i"
    ours, theirs = getattr(Array, name), getattr(operator, f"__{stem}__" if is_reflected else name)
    is_pointwise = stem != "matmul" and not in_place

    def general(x: Array, other: Any, is_for_user: bool) -> Any:
        if type(other) not in _NUMBERS and not _is_numeric(other):
            is_count = stem == "mul" and not x.ndim and x.dtype.kind in "iu"  # as in `[0] * n`
            if _takes_over(other) or (is_count and isinstance(other, list | tuple | str)):
                return NotImplemented
            if not _is_numeric(operand := _as_operand(other)):
                first = untracked(x) if stem in COMPARISONS else x
                operands = (other, first) if is_reflected else (first, other)
                return on_host(theirs, f"an operator with a {type(other).__name__}", operands, {})
            other = operand
        if is_for_user and (x._traits | getattr(other, "_traits", 0)) & DIALECT == NUMPY:
            operands = (other, x) if is_reflected else (x, other)
            if in_place:
                return _with_last_word(lambda: ours(x, other), theirs, operands, (x,))
            if (out := directly(theirs, operands, {}, FUSES, (), True)) is not NotImplemented:
                return out
            out = _with_last_word(
                lambda: in_their_order(ours, (x, other)) if is_pointwise else ours(x, other), theirs, operands
            )
        else:
            out = ours(x, other)
        return (
            element(out) if is_for_user and not in_place and isinstance(out, Array) and not out.ndim else out
        )

    def method(x: Array, other: Any, /, is_for_user: bool = False) -> Any:
        if not (is_for_user or wants_dialect()):
            return ours(x, other) if isinstance(other, Array) else general(x, other, False)
        out = None if in_place else of_operands(theirs, x, other, is_reflected)
        return general(x, other, True) if out is None else out

    method.__name__ = name
    return method


def getitem(x: Array, key: Any, /) -> Any:
    items = key if type(key) is tuple else (key,)
    if _INTEGERS.issuperset(map(type, items)):
        data = plain(x)
        if data is not None and data.ndim == len(items) and x._traits & DIALECT == NUMPY and wants_dialect():
            return data[key]
    elif not _BASIC.issuperset(map(type, items)) and x._traits & DIALECT == NUMPY and wants_dialect():
        if (out := directly(operator.getitem, (x, key), {}, FUSES, (), True)) is not NotImplemented:
            return out
    out = _get(x, key)
    if out.ndim or any(item is ... for item in items):
        return out
    out = views.unshared(out)
    return element(out) if wants_dialect() else out


def setitem(x: Array, key: Any, value: Any, /) -> None:
    if type(value) in _NUMBERS and x.dtype.kind == "f" and not is_strict() and assigned(x, key, value):
        return
    if not wants_dialect():
        return _set(x, key, value)
    if (
        isinstance(value, Array | np.ndarray | np.generic)
        and value.dtype.kind == "c"
        and x.dtype.kind not in "cb"
    ):
        np.zeros(0, value.dtype).astype(float64)  # for NumPy's ComplexWarning
        value = value.real
    elif type(value) in _NUMBERS and x.dtype.kind in "iu":
        value = _converted(value, x)
    try:
        _set(x, key, value)
    except TypeError:
        if isinstance(value, Array) or type(value) in _NUMBERS:
            raise
        _set(x, key, _converted(value, x))


def _converted(value: Any, x: Array) -> Any:
    """What NumPy makes of a value that is assigned: it reads strings and objects, and refuses NaN for an integer."""
    if type(value) in _NUMBERS:
        (cell := np.empty(1, x.dtype))[0] = value
        return cell[0]
    return on_host(np.array, "assignment", (value, x.dtype), {})
