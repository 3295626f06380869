"""Errors that depend on values. On a lazy device they are raised when a result that needs them is read."""

from __future__ import annotations

from typing import Any

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.structure.bounds import below
from arrayx._prims.structure.layout import all_batched


def _require(x: NDArray, holds: NDArray, message: str) -> NDArray:
    if not holds.all():
        raise ValueError(message)
    return x.copy()


def _lower_require(j: Any, x: Any, holds: Any, message: str) -> Any:
    j.check(~holds, ValueError, message.replace("{", "{{").replace("}", "}}"))
    return x


# `x`, or a ValueError unless all of `holds` is true.
require: Primitive = Primitive(
    "require",
    operands=("x", "holds"),
    spec=lambda x, holds, message: x,
    numpy=_require,
    failures=lambda x, holds, message: [message],
    accepts=lambda x, holds, message: {1: lambda flags: flags.all()},
    xla=_lower_require,
    vjp=(lambda g: g, None),
    mask=(lambda g: g, None),
    forward=Forward.LINEAR,
    batch=lambda args, batched, message: require(*all_batched(args, batched), message=message),
)


def within(index: Array, *, size: int, op: str) -> Array:
    """`index`, or an IndexError unless it is in `range(size)`."""
    message = f"{op}: index {{}} is out of bounds; it must be at least 0 and less than {size}"
    return below(index, limit=size, message=message, error=IndexError)
