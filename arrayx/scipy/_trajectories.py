"""The solution of a differential equation as the root of Radau's collocation, of order 9.

The mesh is not the solver's. It resolves the trajectory and a perturbation of it, which a solver knows nothing of.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.polynomial import legendre

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import host, is_tracked, linear_map, refusing
from arrayx._implicit.formulas import floating, no_gradient
from arrayx._implicit.matrices import Factors
from arrayx._implicit.probes import with_some_tangent
from arrayx._implicit.rule import follow
from arrayx.scipy._jumps import MOVING, has_moving_jump
from arrayx.scipy._solving import Solve, at_each

Slope = Callable[[Any, Array], Array]

_S = 5  # stages. The last lies on the end of its interval
_POWERS = np.arange(_S + 1)
_C = (np.sort(legendre.legroots([0] * (_S - 1) + [-1, 1]).real) + 1) / 2
_A = _C[:, None] ** _POWERS[1:] / _POWERS[1:] @ np.linalg.inv(_C[:, None] ** _POWERS[:-1])
# From the start and the stages of an interval to its polynomial, and to that one's last coefficient after Legendre.
_TO_POWERS = np.linalg.inv(np.r_[0, _C][:, None] ** _POWERS)
_HIGHEST = np.linalg.inv(legendre.legvander(2 * np.r_[0, _C] - 1, _S))[-1]
_FIRST = 32  # intervals
_ROUNDS = 16
_SCANNED = 1024  # times in one pass
_BLOCK = 1 << 18  # elements of Jacobians in one pass


def resolution(rtol: Any) -> float:
    """The share of a signal that a polynomial may leave out. The error of the derivatives is smaller."""
    return float(np.clip(np.min(host(rtol)) ** (2 / 3), 1e-6, 1e-3))


def _times(mesh: Any) -> Any:
    return (mesh[:-1, None] + (mesh[1:] - mesh[:-1])[:, None] * _C).reshape(-1)


def _jacobians(solve: Solve, slope: Slope, times: Any, states: Any) -> Any:
    """The Jacobians at some nodes, one below the other."""
    count, n = states.shape
    with ax.no_grad():
        values, pull_back = ax.vjp(lambda y: at_each(slope, solve, times, y), solve.array(states))
        step, blocks = max(1, _BLOCK // states.size), []
        for first in range(0, n, step):
            units = solve.array(np.eye(min(step, n - first), n, first, dtype=values.dtype))
            rows = ax.vmap(lambda unit: pull_back(unit.broadcast_to(states.shape))[0])(units)
            blocks.append(scipy.sparse.csr_array(host(rows).reshape(-1, n)))
    return scipy.sparse.vstack(blocks, format="csr")[np.arange(count * n).reshape(n, count).T.ravel()]


class _Blocks:
    """`Factors` for dense Jacobians: an inverse for each interval, through which a solve passes in turn."""

    def __init__(self, mesh: Any, jacobians: Any) -> None:
        self._n = n = jacobians.shape[1]
        blocks = np.einsum("k,st,ktij->ksitj", -np.diff(mesh), _A, jacobians.toarray().reshape(-1, _S, n, n))
        self.is_factored = bool(np.isfinite(blocks).all())
        self._inverses = np.linalg.inv(np.eye(_S * n) + blocks.reshape(-1, _S * n, _S * n) * self.is_factored)

    def solve(self, b: Any) -> Any:
        x, start = b.reshape(-1, _S, self._n).astype(float), 0.0
        for inverse, stages in zip(self._inverses, x):
            stages.flat = inverse @ (stages + start).ravel()
            start = stages[-1]
        return x.ravel()

    def solve_adjoint(self, g: Any) -> Any:
        v, carried = g.reshape(-1, _S, self._n).astype(float), 0.0
        for inverse, stages in zip(self._inverses[::-1], v[::-1]):
            stages[-1] += carried
            stages.flat = stages.ravel() @ inverse
            carried = stages.sum(0)
        return v.ravel()


def _linearised(mesh: Any, jacobians: Any) -> Factors | _Blocks:
    size, n = jacobians.shape
    if jacobians.nnz > size * n / 10:
        return _Blocks(mesh, jacobians)
    J = jacobians.tocoo()
    node, i = np.divmod(J.row.astype(np.intp), n)
    interval, stage = np.divmod(node, _S)
    rows, everything = (interval * _S + np.arange(_S)[:, None]) * n + i, np.arange(size)
    later = everything[_S * n :]
    entries = [
        np.ones(size),
        -np.ones(later.size),
        (-np.diff(mesh)[interval] * _A[:, stage] * J.data).ravel(),
    ]
    before = later // (_S * n) * _S * n - n + later % n
    places = np.r_[everything, later, rows.ravel()], np.r_[everything, before, np.tile(node * n + J.col, _S)]
    return Factors(scipy.sparse.csc_array((np.concatenate(entries), places), shape=(size, size)))


def _with_starts(start: Any, stages: Any, xp: Any = np) -> Any:
    """For each interval, its start and then its stages."""
    return xp.concat([xp.concat([start[None], stages[:-1, -1]])[:, None], stages], axis=1)


def _roughness(start: Any, stages: Any) -> Any:
    """What each interval's polynomial leaves unresolved, as a share of the size that the signal has reached."""
    signal = _with_starts(start, stages.reshape(-1, _S, start.size))
    sizes = abs(signal).max((0, 1))
    signal = signal / np.maximum(sizes, 1e-6 * sizes.max() + 1e-300)
    reached = np.maximum.accumulate(abs(signal).max((1, 2))) if start.any() else 1.0
    return abs(np.einsum("s,ksn->kn", _HIGHEST, signal)).max(1) / np.maximum(reached, 1e-300)


def _features(solve: Solve, slope: Slope, dense: Any, spacing: float) -> Any:
    """Times at which the tracked arrays act, in pulses that the trajectory does not show while they are zero."""
    count, found = int(abs(dense.ts[-1] - dense.ts[0]) / spacing) + 1, [np.zeros(0)]
    for first in range(0, count * (count > _FIRST), _SCANNED):
        times = np.interp(np.arange(first, min(first + _SCANNED, count) + 1), [0, count], dense.ts[[0, -1]])
        push = with_some_tangent(lambda: at_each(slope, solve, times, solve.array(dense(times).T)))[1]  # noqa: B023
        changes = abs(np.diff(push, axis=0)) / np.maximum(abs(push).max(0), 1e-300)
        variation = np.r_[0, np.nan_to_num(changes.max(1)).cumsum()]
        found.append(np.interp(np.arange(0.3, variation[-1], 0.6), variation, times))
    return np.concatenate(found)


def _resolved(solve: Solve, slope: Slope, dense: Any, start: Any, tolerance: float) -> tuple[Any, Any, Any]:
    """A mesh, the states at its nodes, and the factors of the linearised condition, or None if there are none."""
    n, steps = start.size, np.linspace(0, len(dense.ts) - 1, _FIRST + 1)
    mesh = np.interp(steps if len(dense.ts) <= _FIRST else steps.round(), np.arange(len(dense.ts)), dense.ts)
    if spacing := host(solve["max_step"] or solve["hmax"]):
        mesh = np.union1d(mesh, _features(solve, slope, dense, spacing))[:: 1 if mesh[-1] > mesh[0] else -1]
    kick = np.random.default_rng(0).uniform(1, 2, n) * np.maximum(abs(dense(mesh)).max(1), 1e-6)
    states, pushes, jacobians = np.zeros((0, n)), np.zeros((0, n)), scipy.sparse.csr_array((0, n))
    sources = np.full(len(mesh) - 1, -1)  # for each interval, the one of the last round that it equals
    for rounds_left in reversed(range(_ROUNDS)):
        is_new = np.repeat(sources < 0, _S)
        times = _times(mesh)[is_new]
        new = dense(times).T.copy()
        order = (sources[:, None] * _S + np.arange(_S)).ravel()
        order[is_new] = len(states) + np.arange(len(new))
        push = with_some_tangent(lambda: at_each(slope, solve, times, solve.array(new)))[1]  # noqa: B023
        states, pushes = np.concatenate([states, new])[order], np.concatenate([pushes, push])[order]
        jacobians = scipy.sparse.vstack([jacobians, _jacobians(solve, slope, times, new)], format="csr")
        factors = _linearised(mesh, jacobians := jacobians[(order[:, None] * n + np.arange(n)).ravel()])
        if not factors.is_factored or not np.isfinite(pushes).all():
            break
        kicked, pushed = np.zeros(states.shape), np.diff(mesh)[:, None, None] * _A @ pushes.reshape(-1, _S, n)
        kicked[:_S] = kick
        signals = (
            (start, states),
            (kick, factors.solve(kicked.ravel())),
            (0 * kick, factors.solve(pushed.ravel())),
        )
        excess = np.max([_roughness(*signal) for signal in signals], axis=0) / tolerance
        if excess.max() <= (1 if rounds_left else 100):
            return mesh, states, factors
        if not rounds_left or not np.isfinite(excess).all():
            break
        parts = np.where(excess > 1, np.ceil(np.minimum(1.2 * excess ** (1 / _S), 8)), 1).astype(int)
        places = np.r_[0, np.cumsum(np.repeat(1 / parts, parts))].round(9)
        mesh = np.interp(places, np.arange(len(mesh)), mesh)
        sources = np.repeat(np.where(parts == 1, np.arange(len(parts)), -1), parts)
    return mesh, states, None


def trajectory(
    solve: Solve, slope: Slope, dense: Any, t0: Any, y0: Any, rtol: Any, fault: str | None
) -> Callable[[Array], Array]:
    """The states at given times, with their derivatives, around the solver's dense output."""
    t0, y0 = floating(t0, *solve.arrays).reshape(1), floating(y0, *solve.arrays).reshape(-1)
    if y0.dtype.kind == "c":
        raise no_gradient(solve.name, "complex states")
    y0, n = y0.astype(ax.float64), y0.size
    if not fault and (dense is None or dense.ts[0] == dense.ts[-1]):
        fault = "a span of no length has no gradient"
    if not fault:
        mesh, states, factors = _resolved(solve, slope, dense, host(y0), resolution(rtol))
        if factors is None:
            fault = "the equation's derivative is not finite or too rough on the trajectory, so it has no gradient"
    if fault:
        given = [y0, slope(host(t0)[0], y0), *solve.tracked]
        return lambda t: refusing(np.zeros((len(t), n)), [t, *given], f"{solve.name}: {fault}")
    knots = ax.concat([t0, solve.array(mesh[1:])]) if is_tracked(t0) else mesh
    lengths, times, stages = knots[1:] - knots[:-1], _times(knots), solve.array(states.reshape(-1, _S, n))
    slopes = at_each(slope, solve, times, solve.array(states))

    def condition(stages: Array, slopes: Array | None = None) -> Array:
        slopes = at_each(slope, solve, times, stages.reshape(-1, n)) if slopes is None else slopes
        rises = lengths[:, None, None] * (_A @ slopes.reshape(stages.shape))
        return stages - _with_starts(y0, stages, ax)[:, :1] - rises  # type: ignore[no-any-return]

    def adjoint(g: Array) -> Array:
        return linear_map(factors.solve_adjoint, factors.solve, g.reshape(-1)).reshape(g.shape)

    stages = follow(solve.name, condition, stages, adjoint, condition(stages, slopes))
    if has_moving_jump(solve, slope, host(slopes), host(times), states):
        given = [stages, *solve.tracked]
        stages = refusing(stages, given, f"{solve.name}: {MOVING}; stop there with an event, and start again")
    return functools.partial(_at, mesh, solve.array(knots), _with_starts(y0, stages, ax))


def _at(mesh: Any, knots: Array, values: Array, t: Array) -> Array:
    direction = np.sign(mesh[-1] - mesh[0])
    k = np.searchsorted(direction * mesh[1:-1], direction * host(t))
    share = ((t - knots[k]) / (knots[k + 1] - knots[k]))[:, None]
    weights = functools.reduce(lambda total, row: total * share + row, _TO_POWERS[::-1], 0.0)
    return (weights[:, :, None] * values[k]).sum(1)  # type: ignore[index, no-any-return]
