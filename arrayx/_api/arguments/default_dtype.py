"""The dtype of floating results that no argument gives one to."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from arrayx._base.dtypes import INEXACT, DType, complex_of, float64, scalar_dtype
from arrayx._base.wording import MISTAKES, explain
from arrayx._core.array import Array
from arrayx._core.modes import modes, setting
from arrayx._core.tracing import is_weak

F = TypeVar("F", bound=Callable[..., Any])


class Default:
    dtype = float64  # of all threads


def defaulted(dtype: DType = float64, operands: Sequence[Any] = ()) -> DType:
    """`dtype`, which `operands` promote to, or the default in its place if no floating array is among them."""
    if Default.dtype is float64 or dtype not in INEXACT:
        return dtype
    typed = [x for x in operands if not scalar_dtype(x)]
    # An array that stands for a Python number counts as one, and arithmetic among those stays Python's.
    arrays = [x for x in typed if not (isinstance(x, Array) and is_weak(x))]
    if (typed and not arrays) or any(x.dtype.kind not in "biu" for x in arrays) or modes.as_written:
        return dtype
    return complex_of(Default.dtype) if dtype.kind == "c" else Default.dtype


def as_written(function: F) -> F:
    """A function whose dtypes are its own business: neither the default dtype nor `autocast` applies inside it."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            if Default.dtype is float64 and not modes.autocast:
                return function(*args, **kwargs)
            with setting("as_written", True), setting("autocast", ()):
                return function(*args, **kwargs)
        except MISTAKES as error:
            explain(error, function)
            raise

    return call  # type: ignore[return-value]
