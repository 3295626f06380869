"""What the functions here have in common: reading arguments, `out=`, and handing a call to NumPy."""

from __future__ import annotations

import contextlib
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
from arrayx._api.interop.direct_calls import ANY_SIZE, FUSES, GROWS, VIEWS
from arrayx._api.interop.elements import Counterpart, handed_out, in_numpy_s_dialect
from arrayx._api.interop.host_calls import (
    arrays_in,
    as_written,
    is_tracked,
    mapped,
    on_host,
    positional_names,
    untracked,
)
from arrayx._kinds.ndarray import Flat

ArrayLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
Axes: TypeAlias = int | Sequence[int] | None
F = TypeVar("F", bound=Callable[..., Any])

NUMBERS = (bool, int, float, complex)
_FAMILIAR = frozenset({*NUMBERS, list, tuple, np.ndarray})
_OF_NUMBERS = frozenset(map(np.dtype, NUMBERS))
_DTYPES: dict[Any, ax.DType] = {dtype: dtype for dtype in vars(ax).values() if isinstance(dtype, ax.DType)}


class Unsupported(Exception):
    """Only NumPy itself can do this call: it has strings, dates or objects, or an option that needs the host."""


class Foreign(Unsupported):
    """An argument belongs to a library that gives NumPy's functions its own meaning."""


class Truncated(Unsupported):
    """A result goes into an `out` of a lower kind."""


def is_foreign(value: object) -> bool:
    kind = type(value)
    if kind in _FAMILIAR or issubclass(kind, Array | np.generic | np.memmap):
        return False
    return any(hasattr(kind, name) for name in ("__array_ufunc__", "__array_function__", "__array_wrap__"))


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
        x = ax.asarray(value, dtype=dtype, **options)
        if dtype is None and type(value) in (list, tuple) and x.dtype not in _OF_NUMBERS:
            # In a list, Python's numbers do not adapt to the arrays beside them.
            x = ax.asarray(mapped(value, lambda v: np.array(v) if type(v) in NUMBERS else v), **options)
        return x
    except (TypeError, OverflowError):
        if any(map(is_tracked, arrays_in(value))):
            raise
        raise Unsupported from None
    except ValueError as error:
        inside = value.__array__() if "__array__" in str(error) and hasattr(value, "__array__") else None
        if not isinstance(inside, Array):
            raise
        return converted(inside, dtype, **options)  # NumPy takes only its own arrays from `__array__`


def as_array(value: ArrayLike) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, Flat):
        return value.copy()
    if is_foreign(value):
        raise Foreign
    return converted(value)


def for_a_function(value: ArrayLike) -> Array:
    """An array whose parts a user's function will get."""
    return value if isinstance(value, Array) else handed_out(as_array(value), gives_scalars=False)


def as_own(result: Any) -> Any:
    """What a user's function has returned, as a view whose kind may be changed."""
    return result[...] if isinstance(result, Array) else result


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
        np.zeros(0, x.dtype).astype(ax.float64)  # for NumPy's ComplexWarning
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


def by_numpy(
    function: Callable[..., Any],
    name: str,
    args: Any,
    kwargs: dict[str, Any],
    names: Sequence[str] | None = None,
) -> Any:
    """Leave a call to NumPy. A library with its own meaning for it gets the Arrays as they are."""
    if any(is_foreign(value) and not isinstance(value, np.ndarray) for value in _leaves((args, kwargs))):
        return function(*args, **kwargs)
    return on_host(function, name, args, kwargs, names=names)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(value, found.append)
    return found


# These give 0-d arrays where the others give scalars.
_KEEP_ARRAYS = frozenset(
    """array asarray asanyarray asarray_chkfinite require copy astype from_dlpack zeros ones empty full zeros_like
    ones_like empty_like full_like where select piecewise reshape resize squeeze transpose permute_dims moveaxis
    real imag broadcast_to broadcast_arrays as_strided sliding_window_view tile pad roll tensordot cov""".split()  # noqa: SIM905
)


def public(function: F) -> F:
    """A function with no counterpart in NumPy that could take its calls, as users call it."""
    return in_numpy_s_dialect(as_written(function))


def _rank(dtype: Any) -> int:
    return {"b": 0, "i": 1, "u": 1, "f": 2, "V": 2, "c": 3}.get(dtype.kind, -1)


def widened(a: ArrayLike, out: Any) -> Any:
    """The operand of a reduction, in the dtype of `out` if that is wider. NumPy accumulates in it then."""
    x, dtype = as_array(a), getattr(out[0] if type(out) is tuple else out, "dtype", None)
    return cast_to(x, ax.result_type(x, _DTYPES.get(dtype, x.dtype)))


def native_in(
    home: ModuleType,
    limit: float = ANY_SIZE,
    casting: str | None = None,
    out_or_dtype: bool = False,
    links: bool = False,
) -> Callable[[F], F]:
    """Makes a formula the counterpart of the function with its name in `home`.

    NumPy's function takes a user's call whose operands are on the host, untracked and below `limit`, and any call that
    the formula cannot do. It also takes an ndarray of its own if the result `links` to that.

    The formula declares `out` where NumPy has it, and leaves it alone: the result is stored from here, under the rule
    `casting`. With `out_or_dtype`, a call may have only one of the two.
    """

    def decorate(function: F) -> F:
        name, names = function.__name__, positional_names(function)
        original, parameters = getattr(home, name), inspect.signature(function).parameters
        place = names.index("out") if "out" in names else 1 << 30
        accumulates = casting is None and {"dtype", "out"} <= parameters.keys()

        def stored(out: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            has_dtype = {**dict(zip(names, args)), **kwargs}.get("dtype") is not None
            if out_or_dtype and has_dtype:
                raise TypeError(f"{name}: give out or dtype, not both")
            if accumulates and args and not has_dtype:
                args = (widened(args[0], out), *args[1:])
            result = function(*args, **kwargs)
            if (
                casting is None
                and isinstance(out, Array | np.ndarray)
                and _rank(out.dtype) < _rank(result.dtype)
            ):
                raise Truncated  # each of NumPy's functions has its own way to round, or to refuse
            return delivered(name, result, out, kwargs.get("casting", casting or "unsafe"))

        def computed(args: Any, kwargs: dict[str, Any]) -> Any:
            if len(args) > place and args[place] is not None:
                return stored(args[place], (*args[:place], None, *args[place + 1 :]), kwargs)
            if kwargs and kwargs.get("out") is not None and "out" in parameters:
                return stored(kwargs["out"], args, kwargs | {"out": None})
            if links and args and isinstance(args[0], np.ndarray) and not any(True for _ in arrays_in(args)):
                raise Unsupported
            return function(*args, **kwargs)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return computed(args, kwargs)
            except Truncated:
                out = args[place] if len(args) > place else kwargs["out"]
                if out.dtype.kind in "biu":  # no gradient passes into integers
                    args, kwargs = mapped((args, kwargs), lambda x: x if x is out else untracked(x))
            except Foreign:
                if any(True for _ in arrays_in((args, kwargs))):
                    with contextlib.suppress(Unsupported):
                        return computed(*mapped((args, kwargs), _as_data))
            except Unsupported:
                pass
            return by_numpy(original, f"{home.__name__}.{name}", args, kwargs, names)

        call.__doc__ = function.__doc__ or f"`{home.__name__}.{name}`, on any device."
        formula = as_written(call)
        counterpart = Counterpart(original, formula, limit, name not in _KEEP_ARRAYS)
        return cast(F, in_numpy_s_dialect(formula, counterpart, function if links else None))

    return decorate


native = native_in(np)
fusing = native_in(np, FUSES)
growing = native_in(np, GROWS)
viewing = native_in(np, VIEWS, links=True)
by_formula = native_in(np, VIEWS)  # it converts an array, asks about it, or passes it to a function
