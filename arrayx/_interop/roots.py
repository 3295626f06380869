"""Gradients of SciPy's element-wise solvers where they compute with Arrays.

Through the solver's steps, a root that bisection happens to hit would have a gradient of zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._api.arguments.operands import as_array
from arrayx._core.array import Array
from arrayx._implicit.attached import is_tracked, with_value
from arrayx._implicit.rule import diagonal_of, slopes_of, solution_of, tolerance_after
from arrayx._interop.contents import converted


def with_implicit_gradient(solver: Callable[..., Any], name: str) -> Callable[..., Any]:
    """`find_root` or `find_minimum`. Its values stay as they are."""

    def solve(f: Callable[..., Array], init: Any, /, *, args: Any = (), **options: Any) -> Any:
        result = solver(f, init, args=args, **options)
        if not is_tracked(result.f_x):
            return result
        result = converted(result, lambda value: value.detach() if isinstance(value, Array) else value)
        given = [
            as_array(a, name).broadcast_to(result.x.shape) for a in (args if np.iterable(args) else [args])
        ]

        def function(x: Array) -> Array:
            return f(x, *given)

        condition = function if name == "find_root" else lambda x: slopes_of(function, x)
        x = solution_of(
            name, condition, result.x, tolerance_after(result.success.all()), diagonal_of(condition)
        )
        result.update(x=x, f_x=with_value(result.f_x, function(x)))
        return result

    return solve
