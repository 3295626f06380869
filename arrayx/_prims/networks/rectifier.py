"""`relu`, and the gate that its gradient passes through."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward
from arrayx._prims.elementwise.pointwise import (
    REAL,
    Pointwise,
    as_ufunc,
    binary,
    unary,
)


def _gate(x: NDArray, y: NDArray) -> Any:
    # `where` branches on each element, which is several times slower for the random signs of activations.
    bits = np.dtype(f"i{x.itemsize}")
    return (x.view(bits) * ~(y <= 0)).view(x.dtype)


# `x`, and zero where `y` is not positive.
gate: Pointwise = binary(
    "gate",
    numpy=as_ufunc(_gate),
    rounds=False,
    xla=lambda j, x, y: j.np.where(y <= 0, 0, x),
    domain=REAL,
    vjp=(lambda g, y: gate(g, y), None),
    forward=Forward.POINTWISE,
    mask=(lambda g, y: g & ~(y <= 0), None),
    selects=True,
    singular=False,
)

relu = unary(
    "relu",
    numpy=lambda x, **options: np.maximum(x, x.dtype.type(0), **options),
    rounds=False,
    xla=lambda j, x: j.np.maximum(x, np.zeros((), x.dtype)),
    domain=REAL,
    derivative=lambda g, out: gate(g, out),
    mask=(lambda g, out: g & ~(out <= 0),),
    selects=True,
    singular=False,
)
