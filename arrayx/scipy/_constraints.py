"""The condition of a minimum under bounds and constraints: which of them hold it, and with what force."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import host
from arrayx._implicit.formulas import floating
from arrayx._implicit.matrices import matrix_of
from arrayx.scipy._solving import Solve

Function = Callable[[Array], Array]
_NEAR = 1e-2  # an interior-point method stops short of a limit, by up to this share of the unknowns
_TOUCHING = 1e-12


class Constraint(NamedTuple):
    function: Function
    low: Any
    high: Any


def limits_of(bounds: Any, pairs: bool = False) -> tuple[Any, Any]:
    if bounds is None:
        return -np.inf, np.inf
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    if not pairs:
        return bounds[0], bounds[1]
    low, high = (
        [end if pair[k] is None else pair[k] for pair in bounds] for k, end in enumerate((-np.inf, np.inf))
    )
    return low, high


def stationary(
    solve: Solve,
    slope: Function,
    point: Any,
    success: Any,
    limits: tuple[Any, Any],
    constraints: Sequence[Constraint] = (),
) -> Array:
    """A minimum with the derivatives of the Karush-Kuhn-Tucker conditions, for the limits that hold it."""
    point = np.asarray(point, float)
    n, start = point.size, solve.array(point)
    if not constraints and not any(np.isfinite(host(floating(limit))).any() for limit in limits):
        return solve.solution(slope, point, success)

    # The unknowns come first, as the quantities that the bounds limit.
    everything = [Constraint(lambda x: x, *limits), *constraints]

    def quantities(x: Array) -> Array:
        return ax.concat([c.function(x).reshape(-1) for c in everything])

    with ax.no_grad():
        sizes, now, force = (
            [c.function(start).size for c in everything],
            host(quantities(start)),
            host(slope(start)),
        )
    low, high = (
        ax.concat([floating(c[k], start).reshape(-1).broadcast_to((m,)) for c, m in zip(everything, sizes)])
        for k in (1, 2)
    )
    normals = matrix_of(lambda x: quantities(x)[n:], start) if constraints else np.zeros((0, n))
    lengths = np.concatenate([np.ones(n), np.linalg.norm(normals, axis=1)])
    above, below = now - host(low), host(high) - now
    is_fixed, is_low = host(low) == host(high), above <= below
    scale = 1 + np.concatenate([np.abs(point), np.full(len(normals), np.abs(point).max())])
    with np.errstate(all="ignore"):
        gaps = np.minimum(above, below) / lengths

    def multipliers(held: Any) -> Any:
        rows, free, found = normals[held[n:]], ~held[:n], np.zeros(len(held))
        found[n:][held[n:]] = np.linalg.lstsq(rows[:, free].T, force[free])[0]
        found[:n] = np.where(free, 0, force - found[n:] @ normals)
        return found

    # A limit holds the minimum if it is pressed on, and would be even at the limit itself.
    held = is_fixed | (gaps <= _TOUCHING * scale)
    for k in np.argsort(gaps / scale):
        if not held[k] and gaps[k] <= _NEAR * scale[k]:
            inward = (np.eye(1, n, k)[0] if k < n else normals[k - n] / lengths[k]) * (1 if is_low[k] else -1)
            with ax.no_grad():
                relief = abs(inward @ (force - host(slope(solve.array(point - gaps[k] * inward)))))
            held[k] = True
            pressure = multipliers(held | (gaps <= gaps[k]))[k] * lengths[k] * (1 if is_low[k] else -1)
            held[k] = pressure > relief and (
                not constraints or pressure > gaps[k] / scale[k] * np.abs(force).max()
            )
    pressed = multipliers(held)
    held &= is_fixed | (np.where(is_low, pressed, -pressed) > 0)
    is_low = np.where(is_fixed, pressed >= 0, is_low)
    limit, places = ax.where(is_low, low, high), n + np.flatnonzero(held[n:])

    def condition(unknowns: Array) -> Array:
        x, rest = unknowns[:n], []
        pull = slope(x)
        if places.size:
            values, pull_back = ax.vjp(lambda x: quantities(x)[places], x)
            pull, rest = pull - pull_back(unknowns[n:])[0], [values - limit[places]]
        return ax.concat([ax.where(held[:n], x - ax.where(held[:n], limit[:n], 0), pull), *rest])

    return solve.solution(condition, np.concatenate([point, multipliers(held)[places]]), success)[:n]
