"""`scipy.optimize`: each solver's condition, and exact derivatives for it to work with."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import host, is_tracked, with_value
from arrayx._implicit.formulas import floating, hosted, sources_in
from arrayx._implicit.matrices import matrix_of
from arrayx._implicit.rule import diagonal_of, slopes_of
from arrayx.scipy._constraints import Constraint, Function, limits_of, stationary
from arrayx.scipy._rules import Followed, rule
from arrayx.scipy._solving import Solve, solver

_WITHOUT_SLOPES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_LOSSES: dict[str, Function] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (ax.sqrt(1 + z) - 1),
    "huber": lambda z: ax.where(z <= 1, z, 2 * ax.sqrt(z) - 1),
    "cauchy": ax.log1p,
    "arctan": ax.atan,
}


def _exact(
    solve: Solve, function: Function, plain: Callable[[Any], Any], start: Any
) -> Callable[..., Any] | None:
    """The Jacobian for SciPy, if arrayx can follow the whole function. A difference at the start has to confirm it."""

    def exact(x: Any) -> Any:
        return matrix_of(lambda x: function(x).reshape(-1), solve.array(np.asarray(x, float)))

    def jacobian(x: Any) -> Any:
        try:
            if np.isfinite(matrix := exact(x)).all():
                return matrix
        except (TypeError, RuntimeError):  # on a branch that the start did not take
            pass
        return np.atleast_2d(scipy.optimize.approx_fprime(x, lambda x: np.ravel(plain(x))))

    def is_confirmed(x: Any, size: float) -> bool:
        move = size * np.where(x, x, 1) * np.random.default_rng(0).uniform(0.5, 1, x.size)
        matrix, here = (exact(x) + exact(x + move)) / 2, np.ravel(plain(x))
        error = np.abs(np.ravel(plain(x + move)) - here - matrix @ move)
        return bool((error <= 1e-3 * np.abs(matrix) @ np.abs(move) + 1e-13 * np.abs(here)).all())

    try:
        x = np.array(start, float).ravel()
        # The longer move rises above the noise of a function that calls a solver.
        return jacobian if is_confirmed(x, 1e-7) or is_confirmed(x, 1e-3) else None
    except Exception:  # SciPy meets it again if it is the function's own
        return None


def _inside(start: Any, limits: tuple[Any, Any]) -> Any:
    """A point near the start around which the function may be called."""
    low, high = (host(floating(limit)) for limit in limits)
    x = np.clip(np.ravel(hosted(start)), low, high)
    room = np.minimum(2e-3 * np.where(x, np.abs(x), 1), (high - low) / 2)
    return np.clip(x, low + room, high - room)


def _constraints(solve: Solve) -> tuple[list[Any], list[Constraint]]:
    """As SciPy takes them, and as functions of arrays between limits."""
    given = solve["constraints"] or []
    plain, found = [], []
    for c in given if isinstance(given, list | tuple) else [given]:
        if isinstance(c, dict):
            args = tuple(c.get("args", ()))
            c = {**c, **{key: solve.model(c[key], args) for key in ("fun", "jac") if key in c}, "args": ()}
            found.append(Constraint(c["fun"].on_arrays, 0.0, 0.0 if c["type"].lower() == "eq" else np.inf))
        elif isinstance(c, scipy.optimize.LinearConstraint):
            A = floating(c.A)
            A = A.reshape(-1, A.shape[-1])
            found.append(Constraint(A.__matmul__, c.lb, c.ub))
        else:
            limits, c = (c.lb, c.ub), copy.copy(hosted(c))
            c.fun, c.jac = solve.model(c.fun, ()), solve.model(c.jac, ())
            found.append(Constraint(c.fun.on_arrays, *limits))
        plain.append(c)
    return plain, found


@rule("optimize", "Bounds LinearConstraint NonlinearConstraint")
def _limits(original: type, /, *args: Any, **kwargs: Any) -> Any:
    own = original(*hosted(args), **hosted(kwargs))
    if not any(map(is_tracked, sources := sources_in([*args, kwargs]))):
        return own
    names = {"Bounds": "lb ub", "LinearConstraint": "A lb ub"}.get(original.__name__, "fun lb ub").split()
    given = {name: getattr(own, name) for name in names} | dict(zip(names, args)) | kwargs
    return Followed(own, sources, **{name: given[name] for name in names})


@solver("optimize")
def minimize(solve: Solve) -> Any:
    fun, jac = solve.model(solve["fun"]), solve.model(solve["jac"])
    limits, method = limits_of(solve["bounds"], pairs=True), solve["method"]
    plain_constraints, constraints = _constraints(solve)

    def objective(x: Array) -> Array:
        return floating(fun.raw(x)[0] if solve["jac"] is True else fun.raw(x)).reshape(())

    def their_slope(x: Array) -> Array:
        return floating(fun.raw(x)[1] if solve["jac"] is True else jac.raw(x)).reshape(-1)

    if jac is None and isinstance(method, str | None) and (method or "").lower() not in _WITHOUT_SLOPES:
        if exact := _exact(solve, objective, fun, _inside(solve["x0"], limits)):
            jac = lambda x: exact(x)[0]  # noqa: E731
    others = {key: solve.model(solve[key]) for key in ("hess", "hessp")}
    result = solve.run(fun=fun, jac=jac, constraints=plain_constraints, **others)
    if not solve.tracked:
        return solve.returned(result)
    has_slope = solve["jac"] is True or callable(solve["jac"])
    is_opaque = has_slope and not is_tracked(objective(solve.array(result.x)))
    is_opaque = is_opaque and is_tracked(their_slope(solve.array(result.x)))
    slope = their_slope if is_opaque else ax.grad(objective)
    x = stationary(solve, slope, result.x, result.success, limits, constraints)
    return _with(solve, result, x=x, **({} if is_opaque else {"fun": objective(x)}))


def _with(solve: Solve, result: Any, **formulas: Array) -> Any:
    """A result object in which some fields have the derivatives of formulas, and the others refuse."""
    out = solve.returned(result, formulas["x"])
    out.update({key: with_value(out[key], formula) for key, formula in formulas.items() if key in out})
    return out


@solver("optimize")
def minimize_scalar(solve: Solve) -> Any:
    fun = solve.model(solve["fun"])
    result = solve.run(fun=fun)
    if not solve.tracked:
        return solve.returned(result)
    slope = ax.grad(lambda x: fun.on_arrays(x[0]).reshape(()))
    x = stationary(solve, slope, np.ravel(result.x), result.success, limits_of(solve["bounds"]))[0]
    return _with(solve, result, x=x, fun=fun.on_arrays(x))


@solver("optimize")
def root(solve: Solve) -> Any:
    fun, jac = solve.model(solve["fun"]), solve.model(solve["jac"])

    def condition(x: Array) -> Array:
        return floating(fun.raw(x)[0] if solve["jac"] is True else fun.raw(x))

    is_minpack = solve["method"].lower() in ("hybr", "lm")
    if jac is None and is_minpack and not {"col_deriv", "band"} & set(solve["options"] or ()):
        jac = _exact(solve, condition, fun, hosted(solve["x0"]))
    result = solve.run(fun=fun, jac=jac)
    if not solve.tracked:
        return solve.returned(result)
    if np.size(result.fun) > np.size(result.x):  # "lm" then finds the least squares
        x = solve.solution(ax.grad(lambda x: (condition(x) ** 2).sum()), result.x, result.success)
    else:
        x = solve.solution(condition, result.x, result.success)
    return _with(solve, result, x=x, fun=condition(x))


@solver("optimize", "fsolve leastsq")
def _minpack(solve: Solve) -> Any:
    func, key = solve.model(solve["func"]), "fprime" if solve.name == "fsolve" else "Dfun"
    jac = solve.model(solve[key])
    if jac is None and not solve["col_deriv"] and solve["band"] is None:
        jac = _exact(solve, func.on_arrays, func, hosted(solve["x0"]))
    result = solve.run(func=func, **{key: jac})
    if not solve.tracked:
        return solve.returned(result)
    if solve.name == "leastsq":
        slope = ax.grad(lambda x: (func.on_arrays(x) ** 2).sum())
        x = solve.solution(slope, result[0], result[-1] in (1, 2, 3, 4))
    elif solve["full_output"]:
        x = solve.solution(func.on_arrays, result[0], result[2] == 1)
    else:  # it only warns of a failure, so that its own tolerance has to hold
        return solve.solution(func.on_arrays, result, solve["xtol"] > 1e-6)
    return x, *solve.returned(result[1:], x)


def _cost(solve: Solve, residuals: Function) -> Function:
    loss, scale = solve["loss"] or "linear", 1.0 if solve["f_scale"] is None else solve["f_scale"]
    rho = (lambda z: floating(loss(z)[0])) if callable(loss) else _LOSSES[loss]
    return lambda x: scale**2 * rho((residuals(x).reshape(-1) / scale) ** 2).sum() / 2


@solver("optimize")
def least_squares(solve: Solve) -> Any:
    args = tuple(solve["args"])
    fun, jac = (solve.model(solve[key], args, solve["kwargs"]) for key in ("fun", "jac"))
    limits = limits_of(solve["bounds"])
    if solve.given.keys().isdisjoint({"jac", "jac_sparsity", "diff_step"}):
        jac = _exact(solve, fun.on_arrays, fun, _inside(solve["x0"], limits)) or jac
    loss = solve.model(solve["loss"], ())
    result = solve.run(
        fun=fun, jac=jac, kwargs={}, loss=(lambda z: np.asarray(loss(z))) if callable(loss) else loss
    )
    if not solve.tracked:
        return solve.returned(result)
    cost = _cost(solve, fun.on_arrays)
    x = stationary(solve, ax.grad(cost), result.x, result.success, limits)
    return _with(solve, result, x=x, cost=cost(x), fun=fun.on_arrays(x))


@solver("optimize")
def curve_fit(solve: Solve) -> Any:
    f, jac, limits = solve.model(solve["f"]), solve.model(solve["jac"]), limits_of(solve["bounds"])
    x, y, sigma = solve["xdata"], floating(solve["ydata"]), solve["sigma"]
    if isinstance(x, list | tuple | np.ndarray | Array):
        x = floating(x, solve.array(0.0))
    sigma = floating(1.0 if sigma is None else sigma)
    if solve["nan_policy"] == "omit":
        kept = ~(ax.isnan(y) | ax.isnan(x).reshape(-1, y.size).any(0))
        x, y = x[..., kept], y[kept]
        sigma = sigma if sigma.size == 1 else sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]

    def model(p: Array) -> Array:
        return f.on_arrays(x, *ax.unstack(p))  # type: ignore[no-any-return]

    result: Any = None
    if jac is None and not {"col_deriv", "diff_step", "epsfcn", "jac_sparsity"} & solve.named.keys():
        plain, start = hosted(x), solve["p0"]
        if start is None:
            start = np.ones(max(len(_positional(solve["f"])) - 1, 0))
        if exact := _exact(solve, model, lambda p: f(plain, *p), _inside(start, limits)):
            with contextlib.suppress(RuntimeError):  # MINPACK takes a slope of exactly zero for a failure
                result = solve.run(f=f, jac=lambda _, *p: exact(np.array(p)))
    result = result or solve.run(f=f, jac=jac)
    if not solve.tracked:
        return solve.returned(result)
    factor = ax.linalg.cholesky(sigma) if sigma.ndim == 2 and sigma.size > 1 else None

    def residuals(p: Array) -> Array:
        errors = model(p) - y
        return errors / sigma if factor is None else ax.linalg.solve_triangular(factor, errors, lower=True)

    p = stationary(solve, ax.grad(_cost(solve, residuals)), result[0], True, limits)
    return p, *solve.returned(result[1:], p, "the covariance, like all but the parameters,")


def _positional(function: Callable[..., Any]) -> list[str]:
    return [
        p.name for p in inspect.signature(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


@solver("optimize", "brentq brenth bisect ridder toms748 newton root_scalar")
def _scalar_root(solve: Solve) -> Any:
    key = "func" if solve.name == "newton" else "f"
    models = {name: solve.model(solve[name]) for name in (key, "fprime", "fprime2") if name in solve.named}
    result = solve.run(**models)
    if not solve.tracked:
        return solve.returned(result)

    def condition(x: Array) -> Array:
        value = models[key].raw(x)
        return floating(value[0] if solve["fprime"] is True or solve["fprime2"] is True else value)

    if isinstance(result, dict):
        result["root"] = solve.solution(condition, result["root"], result["converged"])
        return result
    if not isinstance(result, tuple):  # with `disp`, a failure raises, except that of some elements of many
        success = solve["disp"] and np.size(result) == 1
        return solve.solution(condition, result, success, diagonal_of(condition))
    if hasattr(result, "_replace"):
        x = solve.solution(condition, result[0], np.all(result[1]), diagonal_of(condition))
        return solve.returned(result)._replace(root=x)
    result[1].root = solve.solution(condition, result[0], result[1].converged)
    return result[1].root, result[1]


@solver("optimize")
def fixed_point(solve: Solve) -> Any:
    func = solve.model(solve["func"], tuple(solve["args"]))
    x = solve.run(func=func)
    return solve.solution(lambda x: func.on_arrays(x) - x, x, True) if solve.tracked else solve.returned(x)


@solver("optimize.elementwise", "find_root find_minimum")
def _elementwise(solve: Solve) -> Any:
    args = tuple(solve["args"]) if np.iterable(solve["args"]) else (solve["args"],)
    f = solve.model(solve["f"], ())
    result = solve.run(f=f, args=args)
    if not solve.tracked:
        return solve.returned(result)

    def function(x: Array) -> Array:
        return f.on_arrays(x, *[floating(a).broadcast_to(x.shape) for a in args])  # type: ignore[no-any-return]

    condition = function if solve.name == "find_root" else lambda x: slopes_of(function, x)
    x = solve.solution(condition, result.x, np.all(result.success), diagonal_of(condition))
    return _with(solve, result, x=x, f_x=function(x))


@solver("optimize", "nnls lsq_linear")
def _linear(solve: Solve) -> Any:
    result = solve.run()
    if not solve.tracked:
        return solve.returned(result)
    A, b = floating(solve["A"]), floating(solve["b"]).reshape(-1)
    if solve.name == "nnls":
        x = stationary(solve, lambda x: (A @ x - b) @ A, result[0], True, (0.0, np.inf))
        return x, with_value(result[1], ax.linalg.vector_norm(A @ x - b))
    x = stationary(solve, lambda x: (A @ x - b) @ A, result.x, result.success, limits_of(solve["bounds"]))
    return _with(solve, result, x=x, fun=A @ x - b, cost=((A @ x - b) ** 2).sum() / 2)
