"""Short chains of arithmetic that training runs so often that each is worth one primitive."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.memory import NDArray
from arrayx._base.primitive import Forward
from arrayx._prims.pointwise import FLOATING, QUOTIENT, REAL, Pointwise, as_ufunc, binary, pointwise, unary


def _gate(x: NDArray, y: NDArray) -> Any:
    # `where` branches on each element, which is several times slower for the random signs of activations.
    bits = np.dtype(f"i{x.itemsize}")
    return (x.view(bits) * ~(y <= 0)).view(x.dtype)


# `x`, and zero where `y` is not positive.
gate: Pointwise = binary(
    "gate",
    numpy=as_ufunc(_gate),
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
    xla=lambda j, x: j.np.maximum(x, np.zeros((), x.dtype)),
    domain=REAL,
    derivative=lambda g, out: gate(g, out),
    mask=(lambda g, out: g & ~(out <= 0),),
    selects=True,
    singular=False,
)

lerp = pointwise(
    "lerp",
    ("start", "end", "weight"),
    numpy=lambda start, end, weight, **options: np.add(start, (end - start) * weight, **options),
    xla=lambda j, start, end, weight: start + j.rounded((end - start) * weight),
    domain=FLOATING,
    derivatives=(lambda weight: 1 - weight, lambda weight: weight, lambda start, end: end - start),
    cost=1.0,
)

# x + scale * y / z
add_quotient = pointwise(
    "addcdiv",
    ("x", "y", "z", "scale"),
    numpy=lambda x, y, z, scale, **options: np.add(x, scale * y / z, **options),
    xla=lambda j, x, y, z, scale: x + scale * y / z,
    domain=QUOTIENT,
    derivatives=(
        lambda g: g,
        lambda z, scale: scale / z,
        lambda y, z, scale: -scale * (y / z) / z,
        lambda y, z: y / z,
    ),
    cost=1.0,
)
