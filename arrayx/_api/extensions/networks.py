"""The element-wise steps of neural networks and their optimisers that PyTorch has as plain functions."""

from __future__ import annotations

from arrayx._api.arguments.operands import Operand, as_array, promoted, unary
from arrayx._base.dtypes import INEXACT
from arrayx._core.array import Array
from arrayx._prims.elementwise import arithmetic, special
from arrayx._prims.elementwise.casts import cast, rounded_once
from arrayx._prims.networks import rectifier, updates


def relu(x: Operand, /) -> Array:
    """Each element, or zero if it is negative. The gradient at zero is zero."""
    return unary(rectifier.relu, x)


def sigmoid(x: Operand, /) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    x = as_array(x, "sigmoid")
    result = unary(special.expit, x)
    return cast(result, x.dtype) if x.dtype in INEXACT else result


def rsqrt(x: Operand, /) -> Array:
    """One over the square root of each element."""
    return rounded_once(
        lambda x: 1 / arithmetic.sqrt(x), *promoted("rsqrt", x, domain=arithmetic.sqrt.domain)
    )


def lerp(start: Operand, end: Operand, /, weight: Operand) -> Array:
    """`start + weight * (end - start)`."""
    return rounded_once(updates.lerp, *promoted("lerp", start, end, weight, domain=updates.lerp.domain))


def addcmul(x: Array, a: Operand, b: Operand, /, *, value: Operand = 1) -> Array:
    """`x + value * a * b`."""
    return rounded_once(lambda x, a, b, scale: x + scale * a * b, *promoted("addcmul", x, a, b, value))


def addcdiv(x: Array, a: Operand, b: Operand, /, *, value: Operand = 1) -> Array:
    """`x + value * a / b`."""
    return rounded_once(
        updates.add_quotient, *promoted("addcdiv", x, a, b, value, domain=updates.add_quotient.domain)
    )
