"""Keeping the intermediates of a layer within the precision and the range of their dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._errors import not_an_array

_HALVES = {ax.float16, ax.bfloat16}


def parameter_dtype(dtype: Any) -> Any:
    """The dtype of a layer that was given `dtype`: by default float32, or a narrower default dtype."""
    if dtype is not None:
        return dtype
    return ax.get_default_dtype() if ax.get_default_dtype() in _HALVES else ax.float32


def in_dtype_of(input: Array, weight: Array | None) -> Array:
    """Floating input, cast to the dtype of a layer's parameter."""
    if not isinstance(input, Array):
        raise TypeError(not_an_array(input))
    dtype = input.dtype
    if weight is None or dtype is weight.dtype or dtype.kind == "c":
        return input
    return input.to(weight.dtype)


def widened(x: Array) -> Array:
    """float16 and bfloat16 as float32. Cast once, before any use, so that the gradient is rounded once too."""
    return x.float() if getattr(x, "dtype", None) in _HALVES else x


def narrowed(result: Array, first: Array, *others: Any) -> Array:
    """What was computed from widened operands, in the dtype that they promote to. None is no operand."""
    if result.dtype is not ax.float32 or getattr(first, "dtype", None) is ax.float32:
        return result
    if not result.ndim and ax.is_autocast_enabled(result.device):  # a loss keeps its digits there
        return result
    dtype = ax.result_type(first, *[x for x in others if x is not None])
    return result.to(dtype) if dtype in _HALVES else result


def _limit(x: Array) -> float:
    """The size up to which any number of squares can be added, and their inverses still have all digits."""
    return 2.0**400 if x.dtype is ax.float64 else 2.0**40


def is_moderate(x: Array) -> bool:
    """Whether `x` is known to need no guard against infinities and overflow.

    On cpu a look costs far less than the guard. Elsewhere it would force a read, and the guard is fused.
    """
    if not (isinstance(x, Array) and x.is_floating_point() and x.size) or x.device == "meta":
        return True
    if x.device != "cpu":
        return False
    try:
        values, limit = x.detach().numpy(), _limit(x)
    except TypeError:  # inside compile or vmap, there are no values
        return False
    return bool(values.max() < limit and values.min() > -limit)


def shrinkage(x: Array, axes: int | tuple[int, ...] | None) -> Array:
    """A constant for each slice over `axes` that makes it safe to square: 1, unless the slice is huge and finite."""
    peak, limit = abs(x.detach()).amax(axes, keepdims=True), _limit(x)
    return ax.where(peak.isfinite(), limit / peak.clip(limit), 1)


def average(x: Array, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """A mean that does not overflow where it fits. The input may have been widened from bfloat16."""
    return x.mean(axis, dtype=x.dtype if x.is_floating_point() else None, keepdims=keepdims)
