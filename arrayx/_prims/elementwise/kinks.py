"""Second derivatives where a length is zero.

There, the first derivative of `f(length)` is taken to be zero. If `f` is flat at zero too, as a square is, the whole is
smooth, and the chain rule would give a second derivative that lacks a term.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.primitive import Forward
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, live
from arrayx._core.tracers import carries_derivative
from arrayx._prims.checks import require
from arrayx._prims.structure.layout import all_batched, uniform


def _refusing(g: Array, at: Array, message: str) -> Array:
    return require(uniform(0, g.shape, g.dtype, g), ~(at & (g != 0)), message=message)


# Zeros, whose derivative raises unless it is asked for only away from `at`.
_kink: Primitive = Primitive(
    "kink",
    operands=("x", "at"),
    spec=lambda x, at, message: x,
    numpy=lambda x, at, message: -np.zeros(x.shape, x.dtype),
    xla=lambda j, x, at, message: -j.np.zeros_like(x),
    vjp=(_refusing, None),
    mask=(lambda g: g, None),
    forward=Forward.POINTWISE,
    batch=lambda args, batched, message: _kink(*all_batched(args, batched), message=message),
)


def guarded(gradient: Array, g: Array, x: Array, length: Any, op: str) -> Array:
    """The `gradient` by `x` of a `length` whose cotangent is `g`. Both broadcast to `x`."""
    if not (carries_derivative(live(g)) and carries_derivative(live(x))):
        return gradient
    message = (
        f"{op}: the second derivative of a function of it, such as its square, cannot be found where it is zero; "
        "write the square as sum(x * x)"
    )
    return gradient + _kink(x, ((length == 0) & (g == 0)).broadcast_to(x.shape), message=message)
