"""Checking that integers are in range, without reading them."""

from __future__ import annotations

from typing import Any

from arrayx._base.dtypes import NDArray
from arrayx._core.dispatch import Primitive
from arrayx._prims.structure.layout import batch_by_broadcasting


def _below(x: NDArray, limit: int, message: str, error: type[Exception] = ValueError) -> NDArray:
    outside = (x < 0) | (x >= limit)
    if outside.any():
        raise error(message.format(x[outside].flat[0]))
    return x.copy()


def _lower_below(j: Any, x: Any, limit: int, message: str, error: type[Exception] = ValueError) -> Any:
    j.check((x < 0) | (x >= limit), error, message, x)
    return x


# `x` itself, or `error` if an element is not in range(limit). `{}` in the message stands for it.
below: Primitive = Primitive(
    "below",
    spec=lambda x, **params: x,
    numpy=_below,
    failures=lambda x, message, **params: [message],
    accepts=lambda x, limit, **params: {0: lambda index: ((index >= 0) & (index < limit)).all()},
    xla=_lower_below,
    batch=batch_by_broadcasting(lambda: below),
)
