"""Questions about shapes, dtypes and memory, which need no values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx import Array
from arrayx._api.interop.host_calls import arrays_in, laid_out
from arrayx._kinds.ndarray import ndarray, scalar
from arrayx.numpy._calls import (
    ArrayLike,
    DTypeLike,
    as_array,
    by_formula,
)


def _outline(a: ArrayLike) -> Any:
    """Something that NumPy can ask about in the place of `a`."""
    if not any(True for _ in arrays_in(a)):
        return a
    x = as_array(a)
    return np.broadcast_to(np.empty((), x.dtype), x.shape)


@by_formula
def shape(a: ArrayLike) -> tuple[int, ...]:
    return a.shape if isinstance(a, Array) else np.shape(_outline(a))


@by_formula
def ndim(a: ArrayLike) -> int:
    return len(shape(a))


@by_formula
def size(a: ArrayLike, axis: int | None = None) -> int:
    return np.size(_outline(a), axis)


@by_formula
def iscomplexobj(x: ArrayLike) -> bool:
    return np.iscomplexobj(_outline(x))


@by_formula
def isrealobj(x: ArrayLike) -> bool:
    return not iscomplexobj(x)


@by_formula
def isscalar(element: Any) -> bool:
    """Whether something is a single number, or a 0-d array that stands where NumPy has a scalar."""
    if not isinstance(element, Array):
        return np.isscalar(element)
    return not element.ndim and (isinstance(element, scalar) or not isinstance(element, ndarray))


@by_formula
def iterable(y: Any) -> bool:
    return bool(y.ndim) if isinstance(y, Array) else np.iterable(y)


@by_formula
def isfortran(a: Array) -> bool:
    return bool(a.flags.f_contiguous and not a.flags.c_contiguous)


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array) else value


@by_formula
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


@by_formula
def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> bool:
    return np.can_cast(_dtype_of(from_), to, casting)


@by_formula
def common_type(*arrays: ArrayLike) -> Any:
    return np.common_type(*map(_outline, arrays))


def _share(test: Callable[..., bool], a: ArrayLike, b: ArrayLike, max_work: int) -> bool:
    memories = [laid_out(x) if isinstance(x, Array) else (None, x) for x in (a, b)]
    (first, x), (second, y) = memories
    return first is second and test(x, y, max_work=max_work)


@by_formula
def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: int = -1) -> bool:
    return _share(np.shares_memory, a, b, max_work)


@by_formula
def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: int = 0) -> bool:
    return _share(np.may_share_memory, a, b, max_work)
