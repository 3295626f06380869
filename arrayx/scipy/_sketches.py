"""A solver's dense output in memory that follows the trajectory, and not the number of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate
from numpy.polynomial import chebyshev

_BATCH = 256  # steps that wait to be merged
_LEAST = 8  # steps; fewer take less memory as they are
_DEGREE = 15


class _Merged(scipy.integrate.DenseOutput):  # type: ignore[misc]
    """One polynomial for many steps."""

    def __init__(self, steps: list[Any]) -> None:
        super().__init__(steps[0].t_old, steps[-1].t)
        nodes = chebyshev.chebpts2(_DEGREE + 1)
        values = _joined(steps)(self.t_old + (self.t - self.t_old) * (nodes + 1) / 2)
        self._coefficients = np.linalg.solve(chebyshev.chebvander(nodes, _DEGREE), values.T)

    def _call_impl(self, t: Any) -> Any:
        return chebyshev.chebval(2 * (t - self.t_old) / (self.t - self.t_old) - 1, self._coefficients)


def _joined(steps: list[Any], end: float | None = None) -> Any:
    return scipy.integrate.OdeSolution(
        [*(step.t_old for step in steps), steps[-1].t if end is None else end], steps
    )


def _merged(steps: list[Any], states: Any, tolerance: float) -> list[Any]:
    if len(steps) < _LEAST:
        return steps
    piece, half = _Merged(steps), len(steps) // 2
    if (abs(piece([step.t for step in steps]).T - states) <= tolerance * abs(states).max(0)).all():
        return [piece]
    return _merged(steps[:half], states[:half], tolerance) + _merged(steps[half:], states[half:], tolerance)


class Sketch:
    """It listens to the steps of a method, from the moment that `is_wanted`."""

    def __init__(self, method: Any, tolerance: float, is_wanted: Callable[[], Any]) -> None:
        self.is_whole = True
        self._pieces: list[Any] = []
        self._waiting: list[tuple[Any, Any]] = []
        self._tolerance, sketch = tolerance, self

        class Method(getattr(scipy.integrate, method, None) if isinstance(method, str) else method):  # type: ignore[misc]
            def step(self) -> Any:
                message = super().step()
                sketch.is_whole = sketch.is_whole and bool(is_wanted())
                if sketch.is_whole and self.status != "failed" and self.t != self.t_old:
                    sketch._add(self.dense_output(), self.y)
                return message

        self.method = Method

    def _add(self, step: Any, state: Any) -> None:
        if len(self._waiting) == _BATCH:
            steps, states = zip(*self._waiting)
            self._pieces += _merged(list(steps), np.array(states), self._tolerance)
            self._waiting = []
        self._waiting.append((step, state.copy()))

    def taken(self, end: float | None = None) -> Any:
        """The solution, up to an `end` inside the last step. None if no step was made."""
        steps = self._pieces + [step for step, _ in self._waiting]
        self._pieces, self._waiting = [], []
        if steps and end == steps[-1].t_old:
            steps.pop()
        return _joined(steps, end) if steps else None
