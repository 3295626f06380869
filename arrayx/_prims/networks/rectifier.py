"""`relu`, and the gate that its gradient passes through."""

from __future__ import annotations

import numpy as np

from arrayx._base.primitive import Forward
from arrayx._prims.elementwise.pointwise import (
    REAL,
    Pointwise,
    as_ufunc,
    binary,
    unary,
    vectorised,
)

# `x`, and zero where `y` is not positive.
gate: Pointwise = binary(
    "gate",
    numpy=vectorised("gate", as_ufunc(lambda x, y: np.where(y <= 0, x.dtype.type(0), x))),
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
    numpy=vectorised("relu", lambda x, **options: np.maximum(x, x.dtype.type(0), **options)),
    rounds=False,
    xla=lambda j, x: j.np.maximum(x, np.zeros((), x.dtype)),
    domain=REAL,
    derivative=lambda g, out: gate(g, out),
    mask=(lambda g, out: g & ~(out <= 0),),
    selects=True,
    singular=False,
)
