"""An integral as a sum over Gauss's nodes, on panels that resolve both the integrand and its derivative."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import host, is_tracked, refusing, transforms_of, with_adjoint, with_value
from arrayx._implicit.formulas import floating, hosted
from arrayx._implicit.probes import with_some_tangent
from arrayx._implicit.rule import UNCONVERGED
from arrayx.scipy._jumps import MOVING, has_moving_jump
from arrayx.scipy._solving import Solve, at_each

_NODES, _WEIGHTS = legendre.leggauss(21)
_HIGHEST = np.linalg.inv(legendre.legvander(_NODES, 20))[
    -2:
]  # the last two coefficients, from values at the nodes
_TOLERANCE = 1e-9
_ROUNDS = 150
_MOST = 2000  # panels


def _first_panels(low: float, high: float, points: Any) -> Any:
    """Rows of two ends, a side and an anchor. With a side of ±1 they are ends in s, for anchor + side * (1 - s) / s."""
    inner = {float(p) for p in ([] if points is None else points) if low < p < high}
    ends = [low, *sorted(inner or ([0.0] if np.isinf([low, high]).all() else [])), high]
    rows = [
        (0, 1, -1, b) if np.isinf(a) else (0, 1, 1, a) if np.isinf(b) else (a, b, 0, 0)
        for a, b in itertools.pairwise(ends)
    ]
    return _quartered(np.array(rows, float))


def _quartered(panels: Any) -> Any:
    ends, parts = np.linspace(panels[:, 0], panels[:, 1], 5, axis=1), np.repeat(panels, 4, axis=0)
    parts[:, 0], parts[:, 1] = ends[:, :-1].ravel(), ends[:, 1:].ravel()
    return parts


def _rule(panels: Any) -> tuple[Any, Any]:
    """The nodes of each panel, and the derivative of the substitution there."""
    low, high, side, anchor = panels.T[:, :, None]
    s = low + (high - low) * (_NODES + 1) / 2
    safe = np.where(side, s, 1)
    return np.where(side, anchor + side * (1 - safe) / safe, s), (high - low) / 2 / safe**2


def _resolved(solve: Solve, function: Callable[[Any], Array], panels: Any) -> tuple[Any, Any, bool]:
    """Nodes in order, their weights, and whether the sum has converged on them."""
    nodes, weights, sizes, worst = [], [], 0.0, 0.0
    for rounds_left in reversed(range(_ROUNDS)):
        times, stretch = _rule(panels)
        values, tangent = with_some_tangent(lambda: at_each(function, solve, times.ravel()))  # noqa: B023
        signals = np.stack([host(values), tangent], 1).reshape(*times.shape, 2, -1)
        # Far out in a tail, a term of the function may overflow. SciPy's value confirms that nothing is left there.
        is_void = ~np.isfinite(signals).all((2, 3)) & ~(abs(signals[:, :, 0]) > 1e-100).any(2)
        signals = np.where(is_void[..., None, None], 0, signals) * stretch[..., None, None]
        shares = np.einsum("n,pnsv->psv", _WEIGHTS, abs(signals))
        errors = abs(np.einsum("kn,pnsv->pksv", _HIGHEST, signals)).sum(1).max(-1)
        errors = (errors / np.maximum((sizes + shares.sum(0)).max(-1), 1e-300)).max(-1)
        is_least = panels[:, 1] - panels[:, 0] < 1e-12 * abs(panels[:, 1])  # nodes would round to the ends
        is_done = is_least | ~(errors > (_TOLERANCE if values.dtype == np.float64 else 1e-5))
        is_done |= not rounds_left or len(panels) > _MOST
        nodes.append(times[is_done[:, None] & ~is_void])
        weights.append((stretch * _WEIGHTS)[is_done[:, None] & ~is_void])
        sizes, worst = sizes + shares[is_done].sum(0), errors[is_done].max(initial=worst)
        if not len(panels := _quartered(panels[~is_done])):
            break
    order = np.argsort(np.concatenate(nodes))
    return np.concatenate(nodes)[order], np.concatenate(weights)[order], worst <= 1e-5


def _beyond(function: Callable[[Any], Array], limit: Array) -> Any:
    """The integral from a limit's value to the limit itself. It is zero, and has the derivatives by that limit."""
    if not is_tracked(limit) or np.isinf(at := host(limit)):
        return 0.0
    (levels, is_on_tape), move, height = transforms_of(limit), limit - at, function(at).detach()
    if len(levels) == 1 and not is_on_tape:
        return move * height
    mean = sum(w / 2 * function(at + move * (c + 1) / 2) for c, w in zip(*legendre.leggauss(4)))
    # The rest has no part in a first derivative, which a slope that is infinite at the limit must not spoil.
    rest = move * (mean - height)
    return move * height + with_adjoint(
        rest, [rest], lambda g, *_: [g if levels or ax.is_grad_enabled() else None]
    )


def integral(
    solve: Solve, function: Callable[[Any], Array], a: Any, b: Any, points: Any, value: Any, allowed: float
) -> Array:
    """SciPy's `value`, with derivatives. It may differ from the sum by `allowed`."""
    a, b = (floating(limit, *solve.arrays).reshape(()) for limit in (a, b))
    total, fault = _beyond(function, b) - _beyond(function, a) + solve.array(0 * value), None
    if not np.isfinite(host(total)).all():
        fault = "the function is not finite at a tracked limit, so Leibniz's rule gives no gradient"
    if host(a) != host(b):
        low, high = sorted([host(a), host(b)])
        times, weights, has_converged = _resolved(solve, function, _first_panels(low, high, hosted(points)))
        weights *= np.sign(host(b) - host(a))
        values = at_each(function, solve, times)
        total = total + ax.tensordot(solve.array(weights), values, axes=1)
        size = np.tensordot(abs(weights), abs(host(values)), 1).max()
        if not (has_converged and np.abs(host(total) - value).max() <= allowed + 1e-5 * size):
            fault = fault or f"{UNCONVERGED}; name the difficult places in `points`, or raise `limit`"
        elif has_moving_jump(solve, function, host(values), times):
            fault = f"{MOVING}; integrate up to that place and on from it"
    if fault:
        return refusing(value, [total, *solve.tracked], f"{solve.name}: {fault}")
    return with_value(value, total)
