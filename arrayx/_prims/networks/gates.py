"""Activations of the form `x * gate(x)`, for a gate that rises from 0 to 1, in single or double precision.

A formula takes a namespace of NumPy's or JAX's functions. It works in place where it can, which for JAX only binds a
name again. On the host, float32 has the same formulas in `_host/networks.h`.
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
from arrayx._prims.elementwise.pointwise import REAL_FLOATING, Pointwise, as_ufunc, unary, vectorised
from arrayx._prims.elementwise.transcendental import exp

_SATURATED = 1000.0  # beyond it, every gate is exactly 0 or 1
_LINEAR = math.sqrt(8 / math.pi)
_CUBIC = 0.044715 * _LINEAR
_DENSITY = 1 / math.sqrt(2 * math.pi)


def _bell(xp: Any, x: Any) -> Any:
    exponent = x * x
    exponent *= -0.5
    return xp.exp(exponent)


_NUMPY = SimpleNamespace(exp=np.exp, maximum=np.maximum, clip=np.clip, ndtr=special.ndtr.numpy)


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
            numpy=vectorised(name, as_ufunc(lambda x: formula(_NUMPY, x))),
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
