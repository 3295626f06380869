"""Gradients of SciPy's element-wise solvers, from the condition that a solution satisfies.

Through the solver's steps, a root that bisection happens to hit would have a gradient of zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.arguments.operands import as_array
from arrayx._api.interop.to_numpy import loses_gradient
from arrayx._api.standard.creation import ones_like
from arrayx._core.array import Array
from arrayx._prims.checks import require
from arrayx._transforms.forward import jvp

NAMES = ("find_root", "find_minimum")
_STEPS = (
    3  # of Newton's. Each doubles the number of orders that are right: three, up to the seventh derivative
)


def _with_slope(function: Callable[[Array], Array], x: Array) -> Any:
    return jvp(function, (x,), (ones_like(x),))


def _detached(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_detached, value))
    return value.detach() if isinstance(value, Array) else value


def with_implicit_gradient(solver: Callable[..., Any], name: str) -> Callable[..., Any]:
    """One of the solvers in `NAMES`. Its values stay as they are."""

    def solve(f: Callable[..., Array], init: Any, /, *, args: Any = (), **options: Any) -> Any:
        result = solver(f, init, args=args, **options)
        if not (isinstance(result.f_x, Array) and loses_gradient(result.f_x)):
            return result
        result.update({key: _detached(value) for key, value in result.items()})
        given = [
            as_array(a, name).broadcast_to(result.x.shape) for a in (args if np.iterable(args) else [args])
        ]

        def function(x: Array) -> Array:
            return f(x, *given)

        def condition(x: Array) -> Array:
            return function(x) if name == "find_root" else _with_slope(function, x)[1]

        x, message = result.x, f"{name}: the function is too flat at a solution for that to have a gradient"
        for _ in range(_STEPS):
            value, slope = _with_slope(condition, x)
            x = x - (value - value.detach()) / require(slope, slope != 0, message=message)
        value = function(x)
        result.update(x=x, f_x=result.f_x + (value - value.detach()))
        return result

    return solve
