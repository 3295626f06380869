"""`scipy.integrate`: an integral has the derivatives of a quadrature, and a trajectory those of its collocation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import agrees, host, refusing, with_value
from arrayx._implicit.formulas import floating, hosted, no_gradient
from arrayx._implicit.rule import UNCONVERGED
from arrayx.scipy._jumps import note_switches
from arrayx.scipy._quadrature import integral
from arrayx.scipy._rules import Followed
from arrayx.scipy._sketches import Sketch
from arrayx.scipy._solving import Solve, solver
from arrayx.scipy._trajectories import resolution, trajectory


@solver("integrate", "quad quad_vec")
def _quad(solve: Solve) -> Any:
    key = "func" if solve.name == "quad" else "f"
    func, weight = solve.model(solve[key]), solve["weight"]
    result = solve.run(**{key: func}, **({"workers": 1} if solve.tracked and key == "f" else {}))
    note_switches(solve, func.raw, np.mean(np.clip(hosted([solve["a"], solve["b"]]), -1e3, 1e3)))
    if not solve.tracked:
        return solve.returned(result)
    if weight not in (None, "sin", "cos") or np.iscomplexobj(result[0]):
        raise no_gradient(solve.name, f"weight={weight!r}" if weight else "a complex function")

    def integrand(t: Any) -> Array:
        value = func.on_arrays(t).reshape(np.shape(result[0]))
        return value * getattr(ax, weight)(solve["wvar"] * t) if weight else value  # type: ignore[no-any-return]

    allowed = 10 * max(solve["epsabs"], solve["epsrel"] * np.abs(result[0]).max())
    value = integral(solve, integrand, solve["a"], solve["b"], solve["points"], result[0], allowed)
    return value, *solve.returned(result[1:])


class _Dense(Followed):
    """The `sol` of a result."""

    _constants = ("ts", "t_min", "t_max", "n_segments")

    def __call__(self, t: Any) -> Array:
        times = floating(t, *self._sources)
        return with_value(self._own(hosted(t)), self._path(times.reshape(-1)).mT)


def _event(solve: Solve, event: Any, path: Callable[[Array], Array], time: float) -> Array:
    return solve.solution(lambda t: event.on_arrays(t, path(t[None])[0]), time, True)


def _sketched(solve: Solve, method: Any, rtol: Any, run: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The result of `solve_ivp`, and if there is a gradient to find, its trajectory."""
    sketch = Sketch(method, resolution(rtol) / 10, lambda: solve.tracked)
    result = run(sketch.method)
    if solve.tracked and not sketch.is_whole:  # a later branch has used a tracked array
        return _sketched(solve, method, rtol, run)
    events = np.concatenate(result.t_events) if result.status == 1 else None
    return result, sketch.taken(
        None if events is None else events[abs(events - host(solve["t_span"][0])).argmax()]
    )


@solver("integrate")
def solve_ivp(solve: Solve) -> Any:
    args = () if solve["args"] is None else tuple(solve["args"])
    fun, events = solve.model(solve["fun"], args), solve["events"]
    events = [solve.model(e, args) for e in ([events] if callable(events) else events or [])]
    options = {"jac": solve.model(solve["jac"], args)} if "jac" in solve.named else {}
    options |= {"fun": fun, "events": None if solve["events"] is None else events, "args": None}
    note_switches(solve, fun.raw, hosted(solve["t_span"][0]), hosted(solve["y0"]))
    method, rtol = solve["method"], 1e-3 if solve["rtol"] is None else solve["rtol"]
    if solve["dense_output"] or not isinstance(
        getattr(scipy.integrate, method, None) if isinstance(method, str) else method, type
    ):
        result = solve.run(**options)
        dense, result.sol = result.sol, None if solve.tracked else result.sol
    else:
        result, dense = _sketched(solve, method, rtol, lambda method: solve.run(**options, method=method))
    if not solve.tracked:
        return solve.returned(result)

    def slope(t: Any, y: Array) -> Array:
        return fun.on_arrays(t, y[:, None] if solve["vectorized"] else y).reshape(-1).broadcast_to(y.shape)  # type: ignore[no-any-return]

    (start, end), fault = solve["t_span"], None if result.success else UNCONVERGED
    path = trajectory(solve, slope, dense, start, solve["y0"], rtol, fault)
    out, times = solve.returned(result), floating(result.t, *solve.arrays)
    if events:
        found = [[_event(solve, e, path, t) for t in ts] for e, ts in zip(events, result.t_events)]
        for k, each in enumerate(found):
            if each:
                out.t_events[k] = ax.stack(each)
                out.y_events[k] = with_value(result.y_events[k], path(out.t_events[k]))
        if result.status == 1:
            end = min((t for each in found for t in each), key=lambda t: abs(host(t) - dense.ts[-1]))
    if solve["t_eval"] is not None:
        times = floating(solve["t_eval"], times)[: len(times)]
    elif len(times) > 1 and result.success:
        # The solver's own steps are constants, between two ends that may not be.
        times = ax.concat([floating(start, times)[None], times[1:-1], floating(end, times)[None]])
    if len(times):
        out.t, out.y = with_value(out.t, times), with_value(out.y, path(times).mT)
    if solve["dense_output"]:
        out.sol = _Dense(dense, [path(floating(end, times)[None])], _path=path)
    return out


@solver("integrate")
def odeint(solve: Solve) -> Any:
    func, order = solve.model(solve["func"]), slice(None, None, 1 if solve["tfirst"] else -1)
    note_switches(solve, func.raw, *(hosted(solve["t"][0]), np.ravel(hosted(solve["y0"])))[order])
    result = solve.run(func=func, Dfun=solve.model(solve["Dfun"]))
    if not solve.tracked:
        return solve.returned(result)
    values, times = result[0] if solve["full_output"] else result, floating(solve["t"], *solve.arrays)
    # It keeps no dense output, so the same method runs once more.
    rtol, atol = (1.49012e-8 if solve[name] is None else hosted(solve[name]) for name in ("rtol", "atol"))
    run = functools.partial(
        scipy.integrate.solve_ivp,
        lambda t, y: np.ravel(func(*(t, y)[order])),
        host(times)[[0, -1]],
        np.ravel(hosted(solve["y0"])),
        t_eval=[],
        rtol=np.maximum(rtol, 1e-13),
        atol=atol,
        max_step=solve["hmax"] or np.inf,
    )
    again, dense = _sketched(solve, "LSODA", rtol, run)

    def slope(t: Any, y: Array) -> Array:
        return func.on_arrays(*(t, y)[order]).reshape(-1)  # type: ignore[no-any-return]

    fault = None if again.success else UNCONVERGED
    found = trajectory(solve, slope, dense, times[0], solve["y0"], rtol, fault)(times)
    slack = 1e3 * max(1e-6, np.max(rtol), np.max(atol) / max(np.abs(host(found)).max(), 1e-300))
    if not agrees(values, found, min(slack, 0.1)):
        found = refusing(found, [found, *solve.tracked], f"odeint: {UNCONVERGED}")
    out = with_value(values, found)
    return (out, solve.returned(result[1])) if solve["full_output"] else out
