"""Looking at how a user's function depends on tracked arrays, which it may hold anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from arrayx._base.dtypes import INEXACT, NDArray
from arrayx._base.primitive import Params
from arrayx._base.settings import Options
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, bind, live
from arrayx._core.modes import setting
from arrayx._core.tape import next_number, reachable
from arrayx._core.tracers import Level, Tracer, edge_at, level_of, tangent_at
from arrayx._implicit.attached import beside, host, is_tracked
from arrayx._transforms.reverse import grad
from arrayx.autograd._engine import Pass, Seed

_STEPPED = frozenset({"sign", "floor", "ceil", "round", "trunc", "floor_divide", "remainder", "copysign"})


def with_some_tangent(function: Callable[[], Array]) -> tuple[Array, NDArray]:
    """A result, and its derivative in some direction of the tracked arrays that the function uses."""
    start = next_number()
    y = live(function())
    level = level_of(y)
    edge = y._edge if level is None else edge_at(level, y)
    if edge is None:
        return y, np.zeros(y.shape) if level is None else host(tangent_at(level, y))
    edges = [edge, *(e for node in reachable([edge[0]], start) for e in node._edges if e is not None)]
    sources = list(dict.fromkeys(e for e in edges if e[0]._number < start))
    generator = np.random.default_rng(0)

    def along_direction(g: Array) -> Any:
        found = Pass(sources, retain_graph=True, calls_hooks=False).run([Seed(edge, live(g))])
        parts = [found[source].value.real for source in sources if source in found]
        return sum(((part * generator.uniform(1, 2, part.shape)).sum() for part in parts), 0 * g.sum())

    with setting("grad", False):
        return y, host(grad(along_direction)(beside(np.zeros(y.shape, y.dtype), y)))


class _Watching(Level):
    """It notes the outcome of each comparison or rounding in which a tracked array has a part."""

    differentiates = True  # so that values can be read

    def __init__(self) -> None:
        super().__init__("a solver")
        self.outcomes: list[Any] = []
        self.sources: list[Array] = []

    def watched(self, x: Array) -> Array:
        return Tracer(self, live(x)).boxed() if x.dtype in INEXACT else x

    def process(self, prim: Primitive, args: Sequence[Array], params: Params) -> Any:
        inner = [self.lowered(x) for x in args]
        out = bind(prim, inner, params)
        if prim.multiple:
            return tuple(map(self.watched, out))
        if (out.dtype not in INEXACT or prim.name in _STEPPED) and any(map(is_tracked, inner)):
            outcome = host(out)
            if prim.name in ("remainder", "copysign"):
                outcome = np.floor_divide(*map(host, inner)) if prim.name == "remainder" else np.sign(outcome)
            self.outcomes.append(outcome.tolist())
            self.sources += filter(is_tracked, inner)
        return self.watched(out)


def decisions_of(function: Callable[..., Any], *arrays: Array) -> tuple[list[Any], list[Array]]:
    """What a function decides by setting its arguments against tracked arrays, and those arrays."""
    level = _Watching()
    with level:
        function(*map(level.watched, arrays))
    return level.outcomes, level.sources


_is_in_solver = ContextVar("inside a solver", default=False)


class _InSolvers:
    """A value for a switch of the whole process, which is on only for the thread that runs a solver."""

    def __bool__(self) -> bool:
        return _is_in_solver.get()


@contextmanager
def numpy_followed() -> Iterator[None]:
    """Let NumPy's own functions keep the gradients of Arrays, so that a model need not be written again."""
    if Options.numpy_dispatch is False:
        Options.numpy_dispatch = _InSolvers()  # type: ignore[assignment]
    token = _is_in_solver.set(True)
    try:
        yield
    finally:
        _is_in_solver.reset(token)
