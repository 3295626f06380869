"""A Tensor's operators and indexing. They differ from `Array`'s for the arrays of `arrayx.torch`, in a user's code."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.operators import may_exchange
from arrayx._base import dtypes
from arrayx._base.traits import TENSOR, TORCH
from arrayx._core.dispatch import live
from arrayx._core.modes import wants_dialect
from arrayx._core.operators import Operator
from arrayx._core.payloads import has_values
from arrayx._core.protocols import operate_as
from arrayx._core.subscripts import Reader, Writer
from arrayx._core.tracers import is_traced
from arrayx._kinds.array import Array
from arrayx._kinds.operators import ARITHMETIC, COMPARISONS, OPERATORS as SHARED
from arrayx._kinds.tensor.dialect import OWN
from arrayx._kinds.tensor.table import FUNCTIONS, store

_USUAL = frozenset({dtypes.float32, dtypes.float64})
_NUMBERS = frozenset({int, float})
_BASIC = frozenset({int, slice, type(None), type(...)})
_get, _set = SHARED["getitem"], SHARED["setitem"]


def _may_differ(x: Array, other: Any) -> bool:
    """Whether PyTorch's promotion applies to two operands, and could give another dtype than arrayx's."""
    if isinstance(other, Array):
        return bool((x._traits | other._traits) & OWN) and not (x.dtype is other.dtype and x.dtype in _USUAL)
    if not x._traits & OWN or (type(other) in _NUMBERS and x.dtype in _USUAL):
        return False
    # PyTorch leaves an operator with an ndarray to NumPy.
    return isinstance(other, int | float | complex | np.number | np.bool)


def _binary(stem: str, exact: Callable[..., Array], prim: Any, form: str = "") -> Operator:
    """On operands that need no promotion, the dialects agree."""
    shared, op = SHARED[form + stem], f"{exact.__name__} in place"

    def method(self: Array, other: Any, /, is_for_user: bool = False) -> Any:
        if not (_may_differ(self, other) and (is_for_user or wants_dialect())):
            return shared(self, other)
        if form == "i":
            return store(self, exact(self, other), op)
        return exact(other, self) if form else exact(self, other)

    return Operator(method, None if stem in ("floordiv", "mod") else prim, form)


def _as_item(item: Any) -> Any:
    """An entry of a key as PyTorch reads it: bytes are a mask, and a 0-d integer array selects as an integer does."""
    if not isinstance(item, Array | np.ndarray | np.integer):
        return item
    if item.dtype == dtypes.uint8 and not isinstance(item, np.integer):
        return item != 0
    if item.ndim or item.dtype.kind not in "iu":
        return item
    if isinstance(item, Array) and (is_traced(current := live(item)) or not has_values(current)):
        return item
    return operator.index(item)


def _is_integer(item: Any) -> bool:
    return type(item) is int or (isinstance(item, Array) and not item.ndim and item.dtype.kind == "i")


def _as_pytorch(x: Array, key: Any) -> tuple[Array, Any]:
    """A view and a key, with which NumPy's rules pick what PyTorch's pick of `x`.

    There integers are taken first, so they have no say in where the axes of index arrays go.
    """
    nested = list | tuple | slice | Array | np.ndarray | type(None) | type(...)
    if type(key) is list and len(key) < 32 and any(isinstance(item, nested) for item in key):
        key = tuple(key)
    if not isinstance(key, tuple):
        return x, _as_item(key)
    items = list(map(_as_item, key))
    if all(type(item) in _BASIC or _is_integer(item) for item in items) or not any(map(_is_integer, items)):
        return x, tuple(items)
    first: list[Any] = []
    rest: list[Any] = []
    for item in items:
        if _is_integer(item):
            first.append(item)
            continue
        rest.append(item)
        if item is ... or type(item) is slice:
            first.append(item if item is ... else slice(None))
        elif item is not None:
            array = item if isinstance(item, Array) else np.asarray(item)
            first += [slice(None)] * (array.ndim if array.dtype == dtypes.bool else 1)
    if any(isinstance(item, Array) for item in first):  # integers whose values are not known
        places = [k for k, item in enumerate(items) if type(item) not in _BASIC or type(item) is int]
        if places[-1] - places[0] < len(places):
            return x, tuple(items)
        first = [operator.index(item) if isinstance(item, Array) else item for item in first]
    return _get(x, tuple(first)), tuple(rest)


def getitem(x: Array, key: Any, /) -> Any:
    """Index as NumPy does; an array of `arrayx.torch`, as PyTorch does."""
    if x._traits & OWN and type(key) not in _BASIC:
        if not (type(key) is tuple and _BASIC.issuperset(map(type, key))) and wants_dialect():
            x, key = _as_pytorch(x, key)
    return _get(x, key)


def setitem(x: Array, key: Any, value: Any, /) -> None:
    if x._traits & OWN and type(key) not in _BASIC:
        if not (type(key) is tuple and _BASIC.issuperset(map(type, key))) and wants_dialect():
            x, key = _as_pytorch(x, key)
    _set(x, key, value)


_NAMES = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}
_NAMES |= {stem: ARITHMETIC[stem][0].__name__ for stem in ("and", "or", "xor", "lshift", "rshift")}
OPERATORS = SHARED | {
    "getitem": Reader(getitem, gives_views_only=True),
    "setitem": Writer(setitem, may_exchange),
}


def install() -> None:
    """Called once `FUNCTIONS` is complete."""
    for stem, (_, prim) in (ARITHMETIC | COMPARISONS).items():
        for form in () if stem == "matmul" else ("", "r", "i") if stem in ARITHMETIC else ("",):
            OPERATORS[form + stem] = _binary(stem, FUNCTIONS[_NAMES.get(stem, stem)], prim, form)
    operate_as(OPERATORS, TENSOR, TORCH)
