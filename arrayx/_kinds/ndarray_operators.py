"""The operators and the indexing of `ndarray`.

For a user, in the dialect of `arrayx.numpy`, NumPy itself takes small operands. Otherwise they are those of `Array`,
which here also take lists, and leave objects, strings and NumPy's subclasses to NumPy.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.aliasing import views
from arrayx._api.aliasing.memory_order import in_their_order
from arrayx._api.aliasing.strided_views import has_repeats
from arrayx._api.arguments.default_dtype import Default
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.direct_calls import ANY_SIZE, FUSES, directly
from arrayx._api.interop.elements import check_as_numpy, check_cast_as_numpy, element
from arrayx._api.interop.host_calls import on_host, untracked
from arrayx._api.interop.numpy_operators import NUMBERS, NumPyOperator, numpy_unary
from arrayx._api.operators import may_exchange
from arrayx._base.dtypes import BY_NUMPY, float64
from arrayx._base.errors import is_strict
from arrayx._base.layouts import Sparse
from arrayx._base.traits import DIALECT, NDARRAY, NUMPY
from arrayx._base.wording import MISTAKES
from arrayx._core.array import CLASSES
from arrayx._core.modes import setting, wants_dialect
from arrayx._core.operators import Operator
from arrayx._core.protocols import operate_as
from arrayx._core.subscripts import Reader, Writer
from arrayx._kinds.array import Array
from arrayx._kinds.formulas import Formulas
from arrayx._kinds.operators import ARITHMETIC as ARITHMETIC, COMPARISONS, OPERATORS as SHARED

_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNARY = {"pos": np.positive, "neg": np.negative, "abs": np.absolute, "invert": np.invert}
_INTEGERS = frozenset({int, np.int64, np.int32})
_BASIC = _INTEGERS | {slice, type(None), type(...)}
_get, _set = SHARED["getitem"], SHARED["setitem"]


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


def _with_last_word(theirs: Any, operands: Any, targets: Any, ours: Callable[..., Any], *args: Any) -> Any:
    """`ours(*args)` in NumPy's dtypes and under its `errstate`. What that refuses, NumPy may accept."""
    if is_strict():
        if (out := directly(theirs, operands, {}, ANY_SIZE, targets, True)) is not NotImplemented:
            return out
        check_as_numpy(theirs, operands, {})
    try:
        if Default.dtype is float64:
            return ours(*args)
        with setting("as_written", True):
            return ours(*args)
    except (*MISTAKES, OverflowError):
        try:
            out = directly(theirs, operands, {}, ANY_SIZE, targets, True)
        except Exception as refusal:
            raise refusal from None
        if out is NotImplemented:
            raise
        return out


def _binary(stem: str, form: str = "") -> Operator:
    """An operator, or with the `form` "r" or "i" its reflected or augmented one."""
    name, is_reflected, in_place = f"__{form}{stem}__", form == "r", form == "i"
    ours, theirs = SHARED[form + stem], getattr(operator, f"__{stem}__" if is_reflected else name)

    def floored(x: Array, other: Any) -> Any:
        operands = (other, x) if is_reflected else (x, other)
        return Formulas.namespace().floor_divide(*operands, **({"out": x} if in_place else {}))

    exact = floored if stem == "floordiv" else ours

    def general(x: Array, other: Any, is_for_user: bool) -> Any:
        if type(other) is not type(x) and type(other) not in NUMBERS and not _is_numeric(other):
            is_count = stem == "mul" and not x.ndim and x.dtype.kind in "iu"  # as in `[0] * n`
            is_count = is_count and not (is_for_user and type(x) is CLASSES[NUMPY])  # which is no scalar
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
                return _with_last_word(theirs, operands, (x,), exact, x, other)
            is_product = stem == "matmul" and x.ndim <= 2 and getattr(other, "ndim", 0) <= 2
            out = directly(theirs, operands, {}, ANY_SIZE if is_product else FUSES, (), True)
            if out is not NotImplemented:
                return out
            call = (ours, x, other) if stem == "matmul" else (in_their_order, exact, (x, other))
            out = _with_last_word(theirs, operands, (), *call)
        else:
            out = ours(x, other)
        return (
            element(out) if is_for_user and not in_place and isinstance(out, Array) and not out.ndim else out
        )

    def method(x: Array, other: Any, /, is_for_user: bool = False) -> Any:
        if not is_for_user:
            return ours(x, other) if isinstance(other, Array) else general(x, other, False)
        return general(x, other, True)

    return NumPyOperator(method, (ARITHMETIC | COMPARISONS)[stem][1], form, theirs, _UFUNCS[stem])


def unary(stem: str) -> Callable[[Array], Any]:
    name = f"__{stem}__"
    ours, theirs = getattr(Array, name), getattr(operator, name)

    def method(x: Array, /) -> Any:
        if not wants_dialect():
            return ours(x)
        is_numpy_s = x._traits & DIALECT == NUMPY
        out = _with_last_word(theirs, (x,), (), in_their_order, ours, (x,)) if is_numpy_s else ours(x)
        return out if not isinstance(out, Array) or out.ndim or out is x else element(out)

    method.__name__ = name
    return numpy_unary(method, theirs, _UNARY[stem])


def _is_advanced(key: Any) -> bool:
    return not _BASIC.issuperset(map(type, key)) if type(key) is tuple else type(key) not in _BASIC


def getitem(x: Array, key: Any, /) -> Any:
    kind = type(key)
    if kind is not slice and _is_advanced(key) and x._traits & DIALECT == NUMPY and wants_dialect():
        if (out := directly(operator.getitem, (x, key), {}, FUSES, (), True)) is not NotImplemented:
            return out
    out = _get(x, key)
    if out.ndim or key is ... or (kind is tuple and any(item is ... for item in key)):
        return out
    out = views.unshared(out)
    return element(out) if wants_dialect() else out


def setitem(x: Array, key: Any, value: Any, /) -> None:
    kind, is_advanced = type(value), type(key) is not int and _is_advanced(key)
    if kind is type(x) and not is_advanced and value.dtype is x.dtype:
        _set(x, key, value)
        return
    if is_strict() and wants_dialect() and x._traits & DIALECT == NUMPY:
        check_cast_as_numpy(value, x.dtype)
    if not wants_dialect():
        _set(x, key, value)
        return
    if is_advanced and x._traits & DIALECT == NUMPY and not has_repeats(x):
        if directly(operator.setitem, (x, key, value), {}, FUSES, (x,), True) is not NotImplemented:
            return
    is_array = isinstance(value, Array | np.ndarray | np.generic)
    if is_array and value.dtype.kind == "c" and x.dtype.kind not in "cb":
        np.zeros(0, value.dtype).astype(float64)  # for NumPy's ComplexWarning
        value = value.real
    elif kind in NUMBERS and x.dtype.kind in "iu":
        value = _converted(value, x)
    try:
        _set(x, key, value)
    except TypeError:
        if isinstance(value, Array) or kind in NUMBERS:
            raise
        _set(x, key, _converted(value, x))


OPERATORS = {form + stem: _binary(stem, form) for stem in ARITHMETIC for form in ("", "r", "i")}
OPERATORS |= {stem: _binary(stem) for stem in COMPARISONS}
OPERATORS["getitem"] = Reader(getitem, gives_views_only=True, gives_scalars=True)
OPERATORS["setitem"] = Writer(setitem, may_exchange)
operate_as(OPERATORS, NDARRAY, NUMPY)


def _converted(value: Any, x: Array) -> Any:
    """What NumPy makes of a value that is assigned: it reads strings and objects, and refuses NaN for an integer."""
    if type(value) in NUMBERS:
        (cell := np.empty(1, x.dtype))[0] = value
        return cell[0]
    return on_host(np.array, "assignment", (value, x.dtype), {})
