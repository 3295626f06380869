"""PyTorch's methods that fill an array with random numbers, beyond `Array`'s."""

from __future__ import annotations

import math
from typing import Any

from arrayx._base import dtypes
from arrayx._core.array import Array
from arrayx._kinds.tensor.table import only_method
from arrayx.random import Generator, _draws as draws


def _fractions(x: Array, generator: Generator | None) -> Array:
    """Uniform float64 in (0, 1), in the shape of `x`."""
    return draws.rand_like(x, dtype=dtypes.float64, generator=generator).clip(2.0**-54)


@only_method
def uniform_(input: Array, low: float = 0.0, to: float = 1.0, *, generator: Generator | None = None) -> Array:
    """Fill this array with uniform numbers in [low, to). Returns this array."""
    return draws.uniform_(input, low, to, generator=generator)


@only_method
def random_(
    input: Array, low: Any = None, to: int | None = None, *, generator: Generator | None = None
) -> Array:
    """Fill this array with uniform integers in [low, to). One bound alone is `to`, by default the dtype's limit."""
    if low is None and to is None:
        to = draws.whole_numbers(input.dtype)[1] + 1
    return draws.random_(input, low or 0, to, generator=generator)


@only_method
def exponential_(input: Array, lambd: float = 1.0, *, generator: Generator | None = None) -> Array:
    """Fill this array with exponential numbers of rate `lambd`. Returns this array."""
    if not lambd > 0:
        raise ValueError(f"exponential_: lambd must be positive, not {lambd}")
    return input.copy_(_fractions(input, generator).log() / -lambd)


@only_method
def geometric_(input: Array, p: float, *, generator: Generator | None = None) -> Array:
    """Fill this array with counts of trials up to the first success, which has chance `p`. Returns this array."""
    if not 0 < p < 1:
        raise ValueError(f"geometric_: p must be between 0 and 1, not {p}")
    return input.copy_((_fractions(input, generator).log() / math.log1p(-p)).ceil())


@only_method
def cauchy_(
    input: Array, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
) -> Array:
    """Fill this array with numbers from Cauchy's distribution. Returns this array."""
    return input.copy_(median + sigma * ((_fractions(input, generator) - 0.5) * math.pi).tan())


@only_method
def log_normal_(
    input: Array, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
) -> Array:
    """Fill this array with numbers whose logarithms are normal. Returns this array."""
    return input.normal_(mean, std, generator=generator).exp_()
