"""Comparisons, predicates, and logical and bitwise functions, element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._api.arguments.operands import Operand, as_array, binary, unary
from arrayx._base import dtypes
from arrayx._base.sizes import Size
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.operators import unpromoted
from arrayx._core.tracing import is_weak
from arrayx._prims.elementwise import logic
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import Pointwise


def _compare(prim: Pointwise, x: Any, y: Any) -> Array:
    """Compare by mathematical value, also where no integer dtype holds both sides."""
    if (out := unpromoted(prim, x, y)) is not None:
        return out
    if type(x) is int and type(y) is not int:
        return _compare_to_int(prim, as_array(y, prim.name), x, reflected=True)
    if type(y) is int:
        return _compare_to_int(prim, as_array(x, prim.name), y, reflected=False)
    if type(x) is Size or type(y) is Size:
        is_first = type(x) is Size
        size, other = (x, y) if is_first else (y, x)
        if isinstance(other, Array) and other.dtype.kind in "biu":
            size = scalar(size, dtypes.int64, other, prim.name)
            x, y = (size, other) if is_first else (other, size)
    if hasattr(x, "dtype") and hasattr(y, "dtype"):
        x, y = as_array(x, prim.name), as_array(y, prim.name)
        if x.dtype is dtypes.uint64 and y.dtype.kind == "i":
            return logic.choose(y < 0, prim.numpy(1, 0).item(), prim(x, cast(y, dtypes.uint64)))
        if y.dtype is dtypes.uint64 and x.dtype.kind == "i":
            return logic.choose(x < 0, prim.numpy(0, 1).item(), prim(cast(x, dtypes.uint64), y))
        if is_weak(x) != is_weak(y) and x.dtype.kind in "iu" and y.dtype.kind in "iu":  # a loop's index
            dtype = dtypes.promote(x.dtype, y.dtype)
            return prim(cast(x, dtype), cast(y, dtype))
    return binary(prim, x, y)


def _compare_to_int(prim: Pointwise, x: Array, number: int, reflected: bool) -> Array:
    if x.dtype not in dtypes.INEXACT:
        lowest, highest = dtypes.LIMITS.get(x.dtype, (0, 1))
        if not lowest <= number <= highest:
            beyond = np.int8(1 if number > highest else -1)
            answer = prim.numpy(beyond, 0) if reflected else prim.numpy(0, beyond)
            return (logic.equal if answer else logic.not_equal)(x, x)
    return binary(prim, number, x) if reflected else binary(prim, x, number)


def equal(x1: Operand, x2: Operand, /) -> Array:
    """Where `x1 == x2`."""
    return _compare(logic.equal, x1, x2)


def not_equal(x1: Operand, x2: Operand, /) -> Array:
    """Where `x1 != x2`."""
    return _compare(logic.not_equal, x1, x2)


def less(x1: Operand, x2: Operand, /) -> Array:
    """Where `x1 < x2`."""
    return _compare(logic.less, x1, x2)


def less_equal(x1: Operand, x2: Operand, /) -> Array:
    """Where `x1 <= x2`."""
    return _compare(logic.less_equal, x1, x2)


def greater(x1: Operand, x2: Operand, /) -> Array:
    """Where `x1 > x2`."""
    return _compare(logic.greater, x1, x2)


def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    """Where `x1 >= x2`."""
    return _compare(logic.greater_equal, x1, x2)


def isnan(x: Operand, /) -> Array:
    """Where an element, or either part of it, is NaN."""
    return unary(logic.isnan, x)


def isinf(x: Operand, /) -> Array:
    """Where an element, or either part of it, is infinite."""
    return unary(logic.isinf, x)


def isfinite(x: Operand, /) -> Array:
    """Where an element is neither infinite nor NaN."""
    return unary(logic.isfinite, x)


def signbit(x: Operand, /) -> Array:
    """Where the sign bit is set, as it is for -0.0 too."""
    return unary(logic.signbit, x)


def logical_not(x: Operand, /) -> Array:
    """Where an element is false or zero."""
    return unary(logic.logical_not, x)


def bitwise_invert(x: Operand, /) -> Array:
    """Each element with every bit flipped."""
    return unary(logic.bitwise_invert, x)


def logical_and(x1: Operand, x2: Operand, /) -> Array:
    """Where both are true."""
    return binary(logic.logical_and, x1, x2)


def logical_or(x1: Operand, x2: Operand, /) -> Array:
    """Where at least one is true."""
    return binary(logic.logical_or, x1, x2)


def logical_xor(x1: Operand, x2: Operand, /) -> Array:
    """Where exactly one is true."""
    return binary(logic.logical_xor, x1, x2)


def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    """The bits that are set in both."""
    return binary(logic.bitwise_and, x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    """The bits that are set in either."""
    return binary(logic.bitwise_or, x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Array:
    """The bits that are set in exactly one."""
    return binary(logic.bitwise_xor, x1, x2)


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1` with its bits moved `x2` places up."""
    return binary(logic.bitwise_left_shift, x1, x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1` with its bits moved `x2` places down, keeping its sign."""
    return binary(logic.bitwise_right_shift, x1, x2)
