"""What the functions here have in common: reading arguments, `out=`, and handing a call to NumPy."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.elements import in_numpy_s_dialect
from arrayx._api.interop.host_calls import (
    arrays_in,
    as_written,
    host_function,
    is_tracked,
    laid_out,
    mapped,
    on_host,
)
from arrayx._kinds.ndarray import ndarray

__all__ = [
    "in_numpy_s_dialect",
    "ndarray",
    "arrays_in",
    "as_written",
    "host_function",
    "is_tracked",
    "laid_out",
    "mapped",
    "on_host",
]

ArrayLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
Axes: TypeAlias = int | Sequence[int] | None
F = TypeVar("F", bound=Callable[..., Any])

NUMBERS = (bool, int, float, complex)
_DTYPES: dict[Any, ax.DType] = {dtype: dtype for dtype in vars(ax).values() if isinstance(dtype, ax.DType)}


class Unsupported(Exception):
    """Only NumPy itself can do this call: it has strings, dates or objects, or an option that needs the host."""


class Foreign(Unsupported):
    """An argument belongs to a library that gives NumPy's functions its own meaning."""


def is_foreign(value: object) -> bool:
    kind = type(value)
    if kind is np.ndarray or issubclass(kind, Array | np.generic | np.memmap):
        return False
    return hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")


def as_dtype(dtype: DTypeLike) -> ax.DType:
    found = _DTYPES.get(np.dtype(dtype))
    if found is None:
        raise Unsupported
    return found


def optional_dtype(dtype: DTypeLike) -> ax.DType | None:
    return None if dtype is None else as_dtype(dtype)


def converted(value: ArrayLike, dtype: ax.DType | None = None, **options: Any) -> Array:
    """`arrayx.asarray`, which leaves to NumPy what it has no dtype for, and the wording of ragged lists."""
    try:
        return ax.asarray(value, dtype=dtype, **options)
    except (TypeError, OverflowError):
        if any(map(is_tracked, arrays_in(value))):
            raise
        raise Unsupported from None


def as_array(value: ArrayLike) -> Array:
    if isinstance(value, Array):
        return value
    if is_foreign(value):
        raise Foreign
    return converted(value)


def operand(value: ArrayLike) -> Any:
    """An Array, or a Python number, which adapts to the dtype beside it."""
    return value if type(value) in NUMBERS else as_array(value)


def ordered(value: ArrayLike) -> Array:
    """An array for a function that compares. Only NumPy has an order for complex numbers."""
    x = as_array(value)
    if x.dtype.kind == "c":
        raise Unsupported
    return x


def is_inexact(x: Array) -> bool:
    return x.is_floating_point() or x.dtype.kind == "c"


def inexact(value: ArrayLike) -> Array:
    x = as_array(value)
    return x if is_inexact(x) else x.astype(ax.float64)


def cast_to(x: Array, dtype: DTypeLike) -> Array:
    """`x` itself if it has the dtype, or if that is None."""
    if dtype is None or x.dtype is dtype:
        return x
    wanted = as_dtype(dtype)
    if x.dtype.kind == "c" and wanted.kind != "c" and wanted is not ax.bool:
        x = x.real
    return x.astype(wanted, copy=False)


def check_cast(op: str, source: ax.DType, target: Any, casting: Any) -> None:
    if source is not target and not np.can_cast(source, target, casting):
        raise TypeError(f"{op}: cannot cast {source.name} to {target.name} under the rule {casting!r}")


def count_up(count: int, like: Array, axis: int = 0, ndim: int = 1) -> Array:
    """0, 1, 2, ... along one of `ndim` axes, on the device of `like` but not committed to it."""
    with ax.default_device(like.device):
        positions = ax.arange(count)
    return positions if ndim == 1 else positions.reshape([count if k == axis else 1 for k in range(ndim)])


def filled(shape: Sequence[int], value: Any, like: Array, dtype: DTypeLike = None) -> Array:
    with ax.default_device(like.device):
        return ax.full(shape, value, dtype=like.dtype if dtype is None else dtype)


def sizes_of(shape: Any) -> tuple[int, ...]:
    """A shape in Python's integers, since arithmetic on NumPy's wraps around."""
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def axis_of(x: Array, axis: int) -> int:
    return normalize_axis_index(operator.index(axis), x.ndim)


def axes_of(x: Array, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def along(x: Array, axis: int, key: Any) -> Array:
    return x[(slice(None),) * (axis % x.ndim) + (key,)]


def flat_or_along(x: Array, axis: int | None) -> tuple[Array, int]:
    """An array and an axis of it, where None means the flattened array."""
    x = x.reshape(-1) if axis is None or not x.ndim else x
    return x, axis_of(x, axis or 0)


def delivered(op: str, result: Any, out: Any, casting: str = "same_kind") -> Any:
    """`out`, which may be an ndarray, with the result written into it."""
    if isinstance(out, tuple):
        (out,) = out
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"{op}: out must be an array, not {type(out).__name__}")
    if np.shape(result) != out.shape:
        raise ValueError(f"{op}: the result has shape {np.shape(result)}, and out has {out.shape}")
    if isinstance(result, Array):
        check_cast(op, result.dtype, out.dtype, casting)
        if isinstance(out, Array):
            result = cast_to(result, out.dtype)
        else:
            on_host(lambda values: out.__setitem__(..., values), f"{op} into an ndarray", (result,), {})
            return out
    out[...] = result
    return out


def _as_data(value: Any) -> Any:
    """A table or labelled array as its values. Types with functions of their own keep their turn."""
    if is_foreign(value) and not hasattr(type(value), "__array_function__"):
        return converted(getattr(value, "data", value) if hasattr(value, "dims") else value)
    return value


def by_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Leave a call to NumPy. A library with its own meaning for it gets the Arrays as they are."""
    if any(is_foreign(value) and not isinstance(value, np.ndarray) for value in _leaves((args, kwargs))):
        return function(*args, **kwargs)
    return on_host(function, name, args, kwargs)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


# These give 0-d arrays where the others give scalars.
_KEEP_ARRAYS = frozenset(
    """array asarray asanyarray asarray_chkfinite require copy astype from_dlpack zeros ones empty full zeros_like
    ones_like empty_like full_like where select choose piecewise reshape resize squeeze transpose permute_dims moveaxis
    real imag broadcast_to broadcast_arrays as_strided sliding_window_view tile pad roll tensordot cov load loadtxt
    genfromtxt""".split()  # noqa: SIM905
)


def public(function: F, original: Any = None) -> F:
    """A function as users call it. NumPy's `original` reports its floating-point errors."""
    return in_numpy_s_dialect(function, original, function.__name__ not in _KEEP_ARRAYS)


def native_in(home: ModuleType, casting: str = "unsafe", out_or_dtype: bool = False) -> Callable[[F], F]:
    """Makes a function the counterpart of the one with its name in `home`, which takes the calls that it cannot.

    The function declares `out` where NumPy has it, and leaves it alone: the result is stored from here.
    With `out_or_dtype`, a call may have only one of the two.
    """

    def decorate(function: F) -> F:
        name = function.__name__
        parameters = inspect.signature(function).parameters
        positional = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        place = positional.index("out") if "out" in positional else 1 << 30

        def handed_over(args: Any, kwargs: dict[str, Any], reason: Unsupported) -> Any:
            if isinstance(reason, Foreign) and any(True for _ in arrays_in((args, kwargs))):
                try:
                    return function(*mapped(args, _as_data), **mapped(kwargs, _as_data))
                except Unsupported:
                    pass
            return by_numpy(getattr(home, name), f"{home.__name__}.{name}", args, kwargs)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            out = kwargs.pop("out", None) if kwargs and "out" in parameters else None
            if len(args) > place:
                out, args = args[place], (*args[:place], None, *args[place + 1 :])
            if out_or_dtype and out is not None and kwargs.get("dtype") is not None:
                raise TypeError(f"{name}: give out or dtype, not both")
            try:
                result = function(*args, **kwargs)
            except Unsupported as reason:
                result = handed_over(args, kwargs, reason)
            return result if out is None else delivered(name, result, out, kwargs.get("casting", casting))

        call.__doc__ = function.__doc__ or f"`{home.__name__}.{name}`, on any device."
        return cast(F, public(call, getattr(home, name, None)))

    return decorate


native = native_in(np)
native_with_safe_out = native_in(np, "same_kind")
