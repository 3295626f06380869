"""Jumps of an integrand that move with a tracked array. The derivative under the integral would lack their part."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import host
from arrayx._implicit.probes import decisions_of
from arrayx.scipy._solving import Solve

MOVING = "the function jumps at a place that moves with a tracked array, so the gradient would lack a part"
_SUSPECTS = 16


def has_moving_jump(
    solve: Solve, function: Callable[..., Array], values: Any, times: Any, *states: Any
) -> bool:
    """Whether a function has one, given its values at some times in order, and at states that count as tracked."""
    values = values.reshape(len(times), -1)
    scale = np.maximum(np.abs(values).max(0), 1e-300)
    rises = (np.abs(np.diff(values, axis=0)) / scale).max(1)
    slopes = np.pad(rises / np.maximum(np.abs(np.diff(times)), 1e-300), 1)
    suspects = np.flatnonzero((slopes[1:-1] > 2 * np.maximum(slopes[:-2], slopes[2:])) & (rises > 1e-6))

    def between(k: int, share: float) -> list[Array]:
        time, *rest = (solve.array(a[k] + share * (a[k + 1] - a[k])) for a in (times, *states))
        return [time, *(state.requires_grad_() for state in rest)]

    def decided(k: int, share: float) -> list[Any]:
        outcomes, sources = decisions_of(function, *between(k, share))
        solve.tracked += sources
        return outcomes

    for k in suspects[np.argsort(-rises[suspects])][:_SUSPECTS]:
        low, high, before = 0.0, 1.0, decided(k, 0)
        if before == decided(k, 1):
            continue
        for _ in range(24):  # a kink is harmless, and shows no difference in the end
            middle = (low + high) / 2
            low, high = (middle, high) if decided(k, middle) == before else (low, middle)
        with ax.no_grad():
            jump = host(function(*between(k, high))) - host(function(*between(k, low)))
        if (np.abs(np.ravel(jump)) / scale).max() > rises[k] / 10:
            return True
    return False


def note_switches(solve: Solve, function: Callable[..., Any], *start: Any) -> None:
    """Find the tracked arrays that a function only compares with, and that its result therefore does not show."""
    if not solve.tracked and ax.is_grad_enabled():
        with suppress(Exception):  # it need not take arrays
            solve.tracked += decisions_of(function, *[solve.array(np.asarray(v, float)) for v in start])[1]
