"""Giving a value from the host the derivative of a formula, of a linear map, or none."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.to_numpy import loses_gradient
from arrayx._api.standard.manipulation import stack
from arrayx._base.dtypes import INEXACT, NDArray
from arrayx._base.traits import NDARRAY
from arrayx._core.array import Array
from arrayx._core.dispatch import common_device, live, without_derivatives
from arrayx._core.payloads import has_values, read
from arrayx._core.tracers import Level, edge_at, level_of, set_traits
from arrayx._prims.batching import Batching
from arrayx._prims.custom import Refusal, attach

Kernel = Callable[..., NDArray]


def is_tracked(value: Any) -> bool:
    return isinstance(value, Array) and loses_gradient(value)


def is_readable(x: Array) -> bool:
    return has_values(live(x))


def constant(x: Array) -> Array:
    return without_derivatives(live(x))


def host(value: Any) -> Any:
    """A copy of an array's values, or a NumPy scalar. Anything else stays as it is."""
    return np.array(read(constant(value), "a call on the host"))[()] if isinstance(value, Array) else value


def beside(value: Any, *others: Array) -> Array:
    """A value as an array of the device and kind of some others. Without any, it follows what it meets."""
    if isinstance(value, Array):
        return value
    device = common_device("a solver", others) if others else None
    traits = functools.reduce(operator.or_, [x._traits for x in others]) if others else NDARRAY
    return set_traits(from_data(np.array(value, order="C"), None, device, None, "a solver"), traits)


def transforms_of(x: Array) -> tuple[list[tuple[Level, bool]], bool]:
    """The levels that differentiate an array, each with whether it does so forward, and whether the tape does."""
    x, found = live(x), []
    while (level := level_of(x)) is not None:
        if level.differentiates:
            found.append((level, edge_at(level, x) is None))
        x = level.lowered(x)
    return found, x.requires_grad


def on_host(kernel: Kernel, *arrays: Array) -> Array:
    """A function of ndarrays, without a derivative. Under `vmap` it is called for each row."""
    arrays = tuple(map(constant, arrays))
    levels = [level for level in map(level_of, arrays) if level is not None]
    if not levels:
        return beside(kernel(*[np.asarray(host(x)) for x in arrays]), *arrays)
    level = max(levels, key=lambda level: level.rank)
    assert isinstance(level, Batching)
    size = next(len(level.lowered(x)) for x in arrays if level.owns(x))
    rows = [
        on_host(kernel, *[level.lowered(x)[k] if level.owns(x) else x for x in arrays]) for k in range(size)
    ]
    return level.batched(stack(rows))


def cotangent_for(x: Array, g: Array) -> Array:
    return live((g.real if g.dtype.kind == "c" and x.dtype.kind != "c" else g).astype(x.dtype, copy=False))


def with_adjoint(value: Array, operands: Sequence[Array], adjoint: Callable[..., Sequence[Any]]) -> Array:
    """`value` as a function of `operands`, whose cotangents are `adjoint(g, value, *operands)`."""

    def backward(gs: Sequence[Array], given: Sequence[Array], outputs: Sequence[Array], /) -> list[Any]:
        found = adjoint(gs[0], outputs[0], *given)
        return [
            None if g is None or x.dtype not in INEXACT else cotangent_for(x, g) for x, g in zip(given, found)
        ]

    return attach([constant(value)], [live(x) for x in operands], backward, "Solver")[0]


def linear_map(apply: Kernel, adjoint: Kernel, x: Array) -> Array:
    """A linear function of ndarrays, given with its conjugate transpose."""
    return with_adjoint(on_host(apply, x), [x], lambda g, *_: [linear_map(adjoint, apply, g)])


def with_value(value: Any, formula: Array) -> Array:
    """`value`, with the derivatives of a formula that gives about the same."""
    value = beside(value, formula)
    formula = formula.reshape(value.shape)
    return with_adjoint(value, [formula], lambda g, *_: [g]) if is_tracked(formula) else constant(value)


def refusing(value: Any, sources: Sequence[Array], message: str, aside: bool = False) -> Array:
    """`value`, which depends on `sources` in a way that has no derivative. Asking for one raises `message`.

    Forward mode asks at once. So there a value that is `aside`, and may never be used, has a tangent of NaN.
    """
    value, sources = constant(beside(value, *sources)), [live(x) for x in sources]
    if aside and any(forward for x in sources for _, forward in transforms_of(x)[0]):
        return with_adjoint(
            value, sources, lambda g, _, *given: [(g.sum() * math.nan).broadcast_to(x.shape) for x in given]
        )
    return attach([value], sources, Refusal(message), "Solver")[0]


def agrees(value: Any, formula: Array, rtol: float = 1e-6) -> bool:
    """Whether a formula gives what the library did. If not, the call has a meaning that the formula lacks."""
    wanted, found = np.ravel(host(value)), np.ravel(host(formula))
    if wanted.shape != found.shape:
        return False
    rtol = max(
        [rtol, *(float(np.finfo(x.dtype).eps) ** 0.4 for x in (wanted, found) if x.dtype.kind in "fc")]
    )
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.0)
    return bool(np.allclose(found, wanted, rtol=0, atol=rtol * scale + 1e-12, equal_nan=True))
