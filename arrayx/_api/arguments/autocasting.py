"""What `autocast` does to the operands of a call. While it is on, `switch.fast` is off."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from arrayx._base import dtypes
from arrayx._base.dtypes import DType
from arrayx._core.array import Array
from arrayx._core.dispatch import common_device
from arrayx._core.modes import modes, setting, switch
from arrayx._prims.elementwise.casts import cast

F = TypeVar("F", bound=Callable[..., Any])

ELIGIBLE = (dtypes.float32, dtypes.float16, dtypes.bfloat16)
_PRODUCTS = frozenset({"matmul", "einsum", "tensordot", "vecdot"})
_is_convolution = re.compile(r"conv(_transpose)?\dd").fullmatch


def dtype_on(device_type: str) -> DType | None:
    """The dtype of the innermost `autocast` that covers a type of device, if that is enabled."""
    for kind, dtype in reversed(modes.autocast):
        if kind == device_type or (kind == "xla" and device_type not in ("cpu", "meta")):
            return dtype
    return None


def _cast(op: str, operands: Sequence[Any], instead: DType | None = None) -> tuple[Any, ...]:
    arrays = [x for x in operands if isinstance(x, Array)]
    dtype = dtype_on(common_device(op, arrays).type) if arrays else None
    return tuple(
        cast(x, instead or dtype) if dtype and isinstance(x, Array) and x.dtype in ELIGIBLE else x
        for x in operands
    )


def lowered(op: str, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands of any function, in the dtype that autocast gives them there."""
    return _cast(op, operands) if _is_convolution(op) or op in _PRODUCTS else operands


def autocasting(function: F, instead: DType | None = None) -> F:
    """A function of `arrayx.fused`, whose positional arguments take autocast's dtype, or `instead`, under it."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if switch.fast or not modes.autocast:
            return function(*args, **kwargs)
        args = _cast(function.__name__, args, instead)
        with setting("autocast", ()):  # what it widens inside stays wide
            return function(*args, **kwargs)

    call.__module__ = "arrayx.fused"  # where pickle finds it
    return call  # type: ignore[return-value]
