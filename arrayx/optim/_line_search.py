"""Finding a step that meets the strong Wolfe conditions: algorithms 3.5 and 3.6 of Nocedal and Wright."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from arrayx import Array

_DECREASE, _CURVATURE = 1e-4, 0.9
_SHORTEST = 1e-9  # a bracket that moves no parameter by this much is not split


class Trial(NamedTuple):
    """The objective at some length along a direction."""

    length: float
    loss: float
    slope: float
    gradient: Array


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where in [low, high] the cubic through two trials is least, or the middle if it has no minimum."""
    a, b = (a, b) if a.length <= b.length else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        place = b.length - (b.length - a.length) * ((b.slope + root - bend) / (b.slope - a.slope + 2 * root))
    except (ValueError, ZeroDivisionError):
        place = math.nan
    return (low + high) / 2 if math.isnan(place) else min(max(place, low), high)


class StrongWolfe:
    """One search from `start`. `evaluate` is called at most `budget + 1` times."""

    def __init__(self, evaluate: Callable[[float], Trial], start: Trial, reach: float, budget: int) -> None:
        """`reach` is the largest element of the direction."""
        self._evaluate, self._start, self._reach, self._budget = evaluate, start, reach, budget
        self._count = 0

    def _try(self, length: float) -> Trial:
        self._count += 1
        return self._evaluate(length)

    def _falls(self, trial: Trial) -> bool:
        return trial.loss <= self._start.loss + _DECREASE * trial.length * self._start.slope

    def _is_flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * self._start.slope

    def search(self, length: float) -> Trial:
        """Lengthen the step until it serves, or has passed one that does."""
        before, trial = self._start, self._try(length)
        while self._count <= self._budget:
            if not self._falls(trial) or (self._count > 2 and trial.loss >= before.loss):
                return self._narrow(before, trial)
            if self._is_flat(trial):
                return trial
            if trial.slope >= 0:
                return self._narrow(before, trial)
            least = trial.length + 0.01 * (trial.length - before.length)
            before, trial = trial, self._try(_cubic_minimum(before, trial, least, 10 * trial.length))
        return trial if trial.loss < self._start.loss else self._start

    def _narrow(self, best: Trial, other: Trial) -> Trial:
        if other.loss < best.loss:
            best, other = other, best
        crept = False  # whether the last trial was next to an end
        while self._count <= self._budget:
            low, high = sorted((best.length, other.length))
            if (high - low) * self._reach < _SHORTEST:
                break
            length, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
            creeps = min(high - length, length - low) < margin
            if creeps and (crept or length in (low, high)):
                length, creeps = high - margin if high - length < length - low else low + margin, False
            trial, crept = self._try(length), creeps
            if not (self._falls(trial) and trial.loss < best.loss):
                best, other = (trial, best) if trial.loss < best.loss else (best, trial)
            elif self._is_flat(trial):
                return trial
            else:
                best, other = trial, best if trial.slope * (other.length - best.length) >= 0 else other
        return best
