"""Comparisons, predicates, bitwise operations and selection."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.primitive import Forward
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._host.kernels import WHERE
from arrayx._prims.elementwise.pointwise import (
    ANY,
    BITS,
    INTEGRAL,
    LOGICAL,
    REAL_FLOATING,
    Domain,
    Pointwise,
    as_ufunc,
    binary,
    pointwise,
    unary,
)


def _same_in_both(name: str, arity: int, domain: Domain, boolean: bool = False) -> Pointwise:
    """A primitive without a derivative that NumPy and `jax.numpy` know by one name."""
    return (unary if arity == 1 else binary)(
        name,
        numpy=getattr(np, name),
        rounds=False,
        xla=lambda j, *operands: getattr(j.np, name)(*operands),
        domain=domain,
        result=lambda dtype: dtypes.bool if boolean else dtype,
        cost=0.25,
    )


equal = _same_in_both("equal", 2, ANY, boolean=True)
not_equal = _same_in_both("not_equal", 2, ANY, boolean=True)
less = _same_in_both("less", 2, ANY, boolean=True)
less_equal = _same_in_both("less_equal", 2, ANY, boolean=True)
greater = _same_in_both("greater", 2, ANY, boolean=True)
greater_equal = _same_in_both("greater_equal", 2, ANY, boolean=True)

isnan = _same_in_both("isnan", 1, ANY, boolean=True)
isinf = _same_in_both("isinf", 1, ANY, boolean=True)
isfinite = _same_in_both("isfinite", 1, ANY, boolean=True)
signbit: Pointwise = _same_in_both("signbit", 1, REAL_FLOATING, boolean=True)

logical_not = _same_in_both("logical_not", 1, LOGICAL)
logical_and = _same_in_both("logical_and", 2, LOGICAL)
logical_or = _same_in_both("logical_or", 2, LOGICAL)
logical_xor = _same_in_both("logical_xor", 2, LOGICAL)

bitwise_invert = _same_in_both("bitwise_invert", 1, BITS)
bitwise_and = _same_in_both("bitwise_and", 2, BITS)
bitwise_or = _same_in_both("bitwise_or", 2, BITS)
bitwise_xor = _same_in_both("bitwise_xor", 2, BITS)
bitwise_left_shift = _same_in_both("bitwise_left_shift", 2, INTEGRAL)
bitwise_right_shift = _same_in_both("bitwise_right_shift", 2, INTEGRAL)


where: Pointwise = pointwise(
    "where",
    ("condition", "x", "y"),
    numpy=as_ufunc(np.where),
    kernels=WHERE,
    rounds=False,
    xla=lambda j, condition, x, y: j.np.where(condition, x, y),
    domain=ANY,
    vjp=(None, lambda g, condition: choose(condition, g, 0), lambda g, condition: choose(condition, 0, g)),
    forward=Forward.LINEAR,
    mask=(None, lambda g, condition: g & condition, lambda g, condition: g & ~condition),
    selects=True,
    singular=False,
    cost=1.0,
)


def choose(condition: Array, x: Any, y: Any) -> Array:
    """`where` for rules: either alternative may be a Python number."""
    if not isinstance(x, Array):
        x = scalar(x, y.dtype, y)
    elif not isinstance(y, Array):
        y = scalar(y, x.dtype, x)
    return where(condition, x, y)
