"""The derivatives of a solution, from the condition that it satisfies."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from arrayx._api.extensions.value_checks import require
from arrayx._api.standard.creation import ones_like, zeros_like
from arrayx._api.standard.manipulation import concat
from arrayx._base import trees
from arrayx._base.dtypes import FLOATING
from arrayx._core.array import Array
from arrayx._core.modes import modes, setting
from arrayx._implicit.attached import (
    beside,
    constant,
    host,
    is_readable,
    is_tracked,
    linear_map,
    refusing,
    transforms_of,
    with_adjoint,
    with_value,
)
from arrayx._implicit.matrices import Factors, matrix_of
from arrayx._transforms.jacobians import jacobian as jacobian_of
from arrayx._transforms.reverse import vjp
from arrayx.linalg import solve, svdvals

Condition = Callable[[Array], Array]
SINGULAR = "its condition is singular at the solution, which therefore has no gradient"
UNCONVERGED = "the solver did not converge, so its result has no gradient"
_CLOSE = 1e-3  # the share by which a solution may be off where its derivatives are taken
_STEPS = 9  # of Newton's method, to bring it there


class Tolerance(NamedTuple):
    """How far a step of Newton's method may move a solution: a share of its largest element, plus a constant."""

    rtol: float
    atol: float


def tolerance_after(success: Any, is_unique: bool = False) -> Tolerance:
    """A solver that reports success has met the user's own tolerance. One that does not may still have arrived."""
    return Tolerance(math.inf if is_unique else 0.1, 1e-3) if success else Tolerance(1e-5, 1e-8)


def _limit(residual: Array, order: int, message: str) -> Array:
    """A zero, whose derivatives are zero up to `order` and refused beyond."""
    zero = beside(np.zeros((), residual.real.dtype), residual)
    if not order:
        return refusing(zero, [residual], message)

    def adjoint(g: Array, _: Array, r: Array) -> list[Array | None]:
        return [(g * _limit(r, order - 1, message)).broadcast_to(r.shape) if is_tracked(r) else None]

    return with_adjoint(zero, [residual], adjoint)


def follow(
    name: str, condition: Condition, solution: Array, adjoint: Condition, residual: Any = None
) -> Array:
    """`solution` with the derivatives that keep `condition` at zero. `adjoint` solves with the Jacobian's adjoint.

    Each step of Newton's method with that fixed Jacobian leaves the value alone and makes one more order right.
    The condition runs only now, so it may close over anything, and nothing of it is needed later but its tape.
    """
    x = solution = constant(solution)
    first = residual = condition(x) if residual is None else residual
    if not is_tracked(residual):
        return x
    levels, is_on_tape = transforms_of(residual)
    order = max(len(levels) + 1, 2) if is_on_tape else len(levels)

    def step(k: int, g: Array, *_: Array) -> list[Array | None]:
        return [g, None if k and not levels and not modes.grad else -adjoint(g)]

    for k in range(order):
        x = with_adjoint(solution, [x, condition(x) if k else residual], functools.partial(step, k))
    if is_on_tape:
        x = x + _limit(
            first, order, f"{name}: the tape has its gradient to order {order}; for more, nest arrayx.grad"
        )
    return x


class _Fault(Exception):
    """Why a solution has no gradient."""


def _confirm_regular(condition: Condition, x: Array, step: Any, factors: Factors) -> None:
    """Near a singular solution the matrix is regular, but it changes by half or more in a step toward that."""
    y, pull_back = vjp(condition, beside((host(x) - step).astype(x.dtype), x))
    for direction in (step, factors.weakest):
        v = direction / np.abs(direction).max()
        (row,) = pull_back(beside(factors.solve_adjoint(v).astype(y.dtype), y))
        if abs(host(row) @ v / (v @ v) - 1) > 0.35:
            raise _Fault(f"{SINGULAR}, or the solver stopped too far from it to tell")


def _settled(
    condition: Condition, matrix: Callable[[Array], Any], x: Array, error: Any, tolerance: Tolerance
) -> tuple[Array, Factors]:
    """The point at which to take derivatives, and the factors there.

    A solver with a loose tolerance would pass its error on to them. So Newton's method finishes its work.
    """
    scale, message = np.abs(host(x)).max(), ""
    for steps_left in reversed(range(_STEPS)):
        if not (np.isfinite(scale) and np.isfinite(error).all()):
            raise _Fault(UNCONVERGED)
        if (factors := Factors(matrix(x))).is_singular:
            raise _Fault(SINGULAR)
        size = np.abs(step := factors.solve(error)).max()
        if not message:
            message = f"{UNCONVERGED} (it is off by about {size:.2g}); allow more iterations, or tighten its tolerance"
            if not size <= tolerance.rtol * (scale or 1e-300) + tolerance.atol:
                raise _Fault(message)
        # Each unknown counts by its own size, down to a hundredth of the largest.
        sizes = scale if math.isinf(tolerance.rtol) else np.maximum(abs(host(x)), scale / 100)
        if (abs(step) <= _CLOSE * sizes + 1e-12).all() or not steps_left:
            break
        for share in 0.5 ** np.arange(8):
            moved = beside((host(x) - share * step).astype(x.dtype), x)
            if np.abs(factors.solve(error := host(condition(moved)))).max() < size:
                break
        x, scale = moved, max(scale, np.abs(host(moved)).max())
    if size:
        _confirm_regular(condition, x, step, factors)
    if (abs(step) > 10 * _CLOSE * sizes + min(tolerance.atol, 1e-6)).any():
        raise _Fault(message)
    return x, factors


def _without_values(
    name: str, condition: Condition, x: Array, residual: Array, tolerance: Tolerance
) -> Array:
    """The rule under `vmap` or in a recording, where the checks are a part of the program."""
    matrix = constant(jacobian_of(condition)(x))
    sizes = svdvals(matrix / abs(matrix).amax(1, keepdims=True).clip(min=np.finfo(x.dtype).tiny))
    matrix = require(matrix, sizes[-1] > 100 * float(np.finfo(x.dtype).eps) * sizes[0], f"{name}: {SINGULAR}")
    is_near = abs(solve(matrix, constant(residual))).amax() <= tolerance.rtol * abs(x).amax() + tolerance.atol
    matrix = require(matrix, is_near, f"{name}: {UNCONVERGED}")
    return follow(name, condition, x, lambda g: solve(matrix.mT, g), residual)


def solution_of(
    name: str,
    condition: Condition,
    solution: Array,
    tolerance: Tolerance,
    jacobian: Callable[[Array], Any] | None = None,
) -> Array:
    """`solution` with the derivatives that keep `condition` at zero, or with a refusal that says why it has none."""
    shape, x = solution.shape, constant(solution).reshape(-1)

    def flat(x: Array) -> Array:
        return condition(x.reshape(shape)).reshape(-1)

    residual = flat(x)
    if not is_tracked(residual) or not x.size:
        return x.reshape(shape)
    if residual.size != x.size:
        raise ValueError(
            f"{name}: the condition has {residual.size} elements for {x.size} unknowns; they must match"
        )
    if x.dtype not in FLOATING or residual.dtype not in FLOATING:
        raise TypeError(
            f"{name}: a gradient needs real floating unknowns and conditions; split complex ones in two"
        )
    if not (is_readable(x) and is_readable(residual)):
        return _without_values(name, flat, x, residual, tolerance).reshape(shape)

    def matrix(x: Array) -> Any:
        found = (
            matrix_of(flat, x, may_be_sparse=True) if jacobian is None else host(jacobian(x.reshape(shape)))
        )
        return found if np.ndim(found) == 2 else np.reshape(found, (x.size, x.size))

    try:
        with setting("grad", False):
            settled, factors = _settled(flat, matrix, x, host(residual), tolerance)
    except _Fault as fault:
        return refusing(x, [residual], f"{name}: {fault}").reshape(shape)
    adjoint = functools.partial(linear_map, factors.solve_adjoint, factors.solve)
    if settled is x:
        return follow(name, flat, x, adjoint, residual).reshape(shape)
    return with_value(x, follow(name, flat, settled, adjoint)).reshape(shape)


def slopes_of(condition: Condition, x: Array) -> Array:
    """The derivatives of an element-wise function."""
    y, pull_back = vjp(condition, x)
    return pull_back(ones_like(y))[0] + zeros_like(x)  # type: ignore[no-any-return]


def diagonal_of(condition: Condition) -> Callable[[Array], Any]:
    """The `jacobian` for an element-wise condition."""
    import scipy.sparse

    return lambda x: scipy.sparse.diags_array(np.ravel(host(slopes_of(condition, x))))


def _joined(tree: Any) -> Array:
    return concat([beside(leaf).reshape(-1) for leaf in trees.flatten(tree)[0]])


def implicit(
    condition: Callable[..., Any],
    solver: Callable[..., Any],
    /,
    *args: Any,
    jacobian: Callable[..., Any] | None = None,
    rtol: float = 1e-4,
    atol: float = 1e-8,
) -> Any:
    """The `x = solver(*args)` for which `condition(x, *args)` is zero, with the derivatives that follow from that.

    The solver gets detached arguments, runs once under `no_grad`, and may be any code. `x` is a real array, or a tuple,
    list or dict of them. The condition has as many elements, and is written with arrayx. Gradients reach all that it
    uses, in `args` or closed over. For a minimum, the condition is the objective's `grad`.

    The gradient raises if the condition's Jacobian is singular, or if a step of Newton's method would move `x` by more
    than `rtol * max(abs(x)) + atol`. `jacobian(x, *args)` may supply that matrix, dense or as SciPy's sparse array.
    """
    with setting("grad", False):
        found = solver(*trees.mapped(lambda a: a.detach() if isinstance(a, Array) else a, args))
    given = [a for a in trees.flatten(args)[0] if isinstance(a, Array)]
    leaves, structure = trees.flatten(found)
    leaves = [beside(leaf, *given) for leaf in leaves]
    ends = list(itertools.accumulate(leaf.size for leaf in leaves))

    def parts(x: Array) -> Any:
        pieces = (x[end - a.size : end].reshape(a.shape).astype(a.dtype) for a, end in zip(leaves, ends))
        return trees.unflatten(structure, pieces)

    matrix = None if jacobian is None else lambda x: jacobian(parts(x), *args)
    return parts(
        solution_of(
            "implicit",
            lambda x: _joined(condition(parts(x), *args)),
            _joined(leaves),
            Tolerance(rtol, atol),
            matrix,
        )
    )
