"""How NumPy's functions and methods hand out their results: in NumPy's dialect, with 0-d ones as values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from arrayx._alias.views import in_dialect
from arrayx._api.arguments.default_dtype import as_written
from arrayx._api.interop.host_calls import arrays_in, mapped
from arrayx._api.interop.to_python import values
from arrayx._base.dtypes import KIND
from arrayx._base.errors import is_strict
from arrayx._base.traits import DIALECT, NDARRAY, NUMPY
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import wants_dialect
from arrayx._core.payloads import is_on_the_host, read
from arrayx._core.tracers import set_dialect

F = TypeVar("F", bound=Callable[..., Any])

# The classes of 0-d values, by the kind of their dtype if they are plain numbers, and under None otherwise.
VALUE_CLASSES: dict[str | None, Any] = {}


def element(x: Array) -> Any:
    """A fresh 0-d result as a value, if it is an ndarray: NumPy's scalar where its dialect allows."""
    dialect = x._traits & DIALECT
    if dialect not in (NDARRAY, NUMPY):
        return x
    is_number = is_on_the_host(current := live(x))
    if is_number and dialect == NUMPY:
        return read(current, "item")[()]
    x.__class__ = VALUE_CLASSES.get(KIND[x.dtype] if is_number else None, VALUE_CLASSES[None])
    return x


def check_as_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
    """Let NumPy's own function meet the floating-point errors of a call, and report them as `errstate` asks."""

    def copied(value: Any) -> Any:
        return values(value, "errstate").copy() if isinstance(value, Array) else _copy_of_ndarray(value)

    function(*mapped(tuple(args), copied), **mapped(kwargs, copied))


def _copy_of_ndarray(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def in_numpy_s_dialect(function: F, original: Any = None, gives_scalars: bool = True) -> F:
    """A function of `arrayx.numpy` as its users call it. For other callers, results have their operands' kind.

    `original` is NumPy's function, if that can have floating-point errors.
    """
    plain = as_written(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not wants_dialect():
            return plain(*args, **kwargs)
        if original is not None and is_strict():
            check_as_numpy(original, args, kwargs)
        result = plain(*args, **kwargs)
        if isinstance(result, Array) and result._traits & DIALECT == NUMPY and result.ndim:
            return result
        given = set(map(id, arrays_in((args, kwargs))))

        def handed_out(y: Any) -> Any:
            if not isinstance(y, Array):
                return y
            if id(y) in given:
                return y if y._traits & DIALECT == NDARRAY else in_dialect(y, NUMPY)
            set_dialect(y, NUMPY)
            return element(y) if gives_scalars and not y.ndim else y

        return mapped(result, handed_out)

    return cast(F, call)
