"""Checks of values: that they are close to others, or meet a condition."""

from __future__ import annotations

from arrayx._api.arguments.operands import Operand, as_array, promoted
from arrayx._base import dtypes
from arrayx._core.array import Array
from arrayx._prims import checks
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import QUOTIENT


def isclose(
    a: Operand, b: Operand, /, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Array:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    x, y = (
        cast(v, dtypes.promote(v.dtype, dtypes.float32)) for v in promoted("isclose", a, b, domain=QUOTIENT)
    )
    close = (x == y) | (y.isfinite() & x.isfinite() & (abs(x - y) <= atol + rtol * abs(y)))
    return close | (x.isnan() & y.isnan()) if equal_nan else close


def allclose(
    a: Operand, b: Operand, /, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere, as a Python bool."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def require(x: Array, condition: Operand, /, message: str) -> Array:
    """A copy of `x`, or a ValueError with `message` unless all of `condition` is true.

    No value is read, so it works under a recording and `vmap`. On a lazy device, reading what depends on it raises.
    """
    holds = cast(as_array(condition, "require"), dtypes.bool)
    return checks.require(as_array(x, "require"), holds, message=message)
