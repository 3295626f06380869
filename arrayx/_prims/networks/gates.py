"""Activations of the form `x * gate(x)`, for a gate that rises from 0 to 1, in single or double precision.

A formula takes a namespace of NumPy's or JAX's functions. It works in place where it can, which for JAX only binds a
name again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from arrayx._base.primitive import Routine
from arrayx._core.array import Array
from arrayx._prims.elementwise import special, special_lowerings
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import REAL_FLOATING, Pointwise, as_ufunc, unary
from arrayx._prims.elementwise.transcendental import exp

_SATURATED = 1000.0  # beyond it, every gate is exactly 0 or 1
_LINEAR = math.sqrt(8 / math.pi)
_CUBIC = 0.044715 * _LINEAR
_DENSITY = 1 / math.sqrt(2 * math.pi)

# The normal tail beyond x, over exp(-x**2 / 2), as t times a polynomial in t = 4 / (4 + x), highest power first.
# Fitted by least squares for x up to 15, it is right to 3e-8.
_TAIL = (
    *(0.0167946064, -0.0639909389, 0.0545566036, 0.024430149, 0.0161728602),
    *(0.084717037, 0.0727037409, 0.095356174, 0.0995129961, 0.0997467761),
)


def _bell(xp: Any, x: Any) -> Any:
    exponent = x * x
    exponent *= -0.5
    return xp.exp(exponent)


def _normal(x: Any) -> Any:
    """The normal distribution function. On float32, SciPy's takes four times as long as this on NumPy."""
    if x.dtype != np.float32:
        return special.ndtr.numpy(x)
    t = 4 / (abs(x) + 4)
    tail = _TAIL[0] * t
    for coefficient in _TAIL[1:]:
        tail += coefficient
        tail *= t
    tail *= _bell(np, x)
    return abs((x > 0) - tail)


_NUMPY = SimpleNamespace(exp=np.exp, maximum=np.maximum, clip=np.clip, ndtr=_normal)


def _namespace(j: Any) -> SimpleNamespace:
    return SimpleNamespace(
        exp=j.np.exp, maximum=j.np.maximum, clip=j.np.clip, ndtr=partial(special_lowerings.ndtr, j)
    )


def _logistic_of_minus(xp: Any, x: Any) -> Any:
    weight = xp.exp(x)
    weight += 1
    return 1 / weight


def _nearly_normal(xp: Any, x: Any) -> Any:
    exponent = x * x
    exponent *= -_CUBIC
    exponent -= _LINEAR
    exponent *= x
    return _logistic_of_minus(xp, exponent)


def _nearly_normal_rate(xp: Any, x: Any, gate: Any) -> Any:
    rate = x * x
    rate *= 3 * _CUBIC
    rate += _LINEAR
    rate *= gate
    rate *= 1 - gate
    return rate


def _logistic_curvature(x: Array, u: Array, rate: Any, bend: Any) -> Array:
    """The second derivative of `x * expit(u)`, from the first two of `u`."""
    gate, rest = special.expit(u), special.expit(-u)
    return gate * rest * (2 * rate + x * (bend + (rest - gate) * rate * rate))  # type: ignore[no-any-return]


def _gated(name: str, gate: Routine, rate: Routine, curvature: Callable[[Array], Array]) -> Pointwise:
    """`rate` is the gate's derivative, given the gate; `curvature` the activation's second."""

    def value(xp: Any, x: Any) -> Any:
        x = xp.maximum(x, -_SATURATED)
        x *= gate(xp, x)
        return x

    def slope(xp: Any, x: Any) -> Any:
        x = xp.clip(x, -_SATURATED, _SATURATED)
        share = gate(xp, x)
        x *= rate(xp, x, share)
        x += share
        return x

    def primitive(name: str, formula: Routine, derivative: Routine) -> Pointwise:
        return unary(
            name,
            numpy=as_ufunc(lambda x: formula(_NUMPY, x)),
            xla=lambda j, x: formula(_namespace(j), x),
            domain=REAL_FLOATING,
            derivative=derivative,
            cost=2.5,
        )

    first = primitive(f"{name}_slope", slope, lambda x: curvature(choose(abs(x) > _SATURATED, _SATURATED, x)))
    return primitive(name, value, lambda x: first(x))


silu = _gated(
    "silu",
    lambda xp, x: _logistic_of_minus(xp, -x),
    lambda xp, x, gate: gate * (1 - gate),
    lambda x: _logistic_curvature(x, x, 1, 0),
)
gelu = _gated(
    "gelu",
    lambda xp, x: xp.ndtr(x),
    lambda xp, x, gate: _bell(xp, x) * _DENSITY,
    lambda x: exp(-0.5 * (x * x)) * _DENSITY * (2 - x * x),
)
tanh_gelu = _gated(
    "tanh_gelu",
    _nearly_normal,
    _nearly_normal_rate,
    lambda x: _logistic_curvature(
        x, x * (_LINEAR + _CUBIC * x * x), _LINEAR + 3 * _CUBIC * x * x, 6 * _CUBIC * x
    ),
)
