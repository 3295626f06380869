"""When the host compiles a function that it could also interpret. That follows from counts and sizes, never a clock."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat

from arrayx._base.caches import Cache
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import Op
from arrayx._ir.passes import inner_functions

# What compiling takes in nanoseconds, on two cores: for a program, and for each of its operations.
_PROGRAM, _SMALL, _FUSED, _LOOP = 40e6, 1.5e6, 3e6, 30e6
_SAVED = 0.75  # the share of a loop's time on the host that a program saves


def _compile_cost(op: Op) -> float:
    if op.prim.nested is not None:
        bodies = inner_functions(op.params)
        return sum([_compile_cost(inner) for body in bodies for inner, _, _ in body.instructions])
    if op.is_view:
        return _SMALL
    cost = _SMALL if op.light else _FUSED if op.prim.elementwise else _LOOP
    # A function that takes NumPy long has a long lowering too.
    return cost * (4 * op.prim.cost if op.prim.elementwise and op.prim.cost > 1.5 else 1)


class Standing:
    """A loop or a branch on `xla`, and what its runs so far would have saved if it had been compiled."""

    def __init__(self, op: Op) -> None:
        self._saving, self._owed = op.cost * _SAVED, _PROGRAM + _compile_cost(op)
        self.is_safe: bool | None = None  # whether its runs so far have met no subnormal number

    def pays(self) -> bool:
        """Counts a run."""
        self._owed -= self._saving
        return self._owed <= 0


_standings: Cache[Op, Standing] = Cache(256)


def standing_of(op: Op) -> Standing:
    return _standings.get(op) or _standings.put(op, Standing(op))


# A function whose shapes keep changing, such as a decoder with a growing cache, would spend its time in the compiler.
_SHAPES_AT_ONCE, _MOST_CALLS_POSTPONED = 2, 4
_shapes_seen: Cache[int, int] = Cache(512)  # how many, for the same operations


@once_per_function
def _postponements(body: Function) -> Iterator[bool]:
    outline = hash(tuple([(op.prim, numbers) for op, numbers, _ in body.instructions]))
    if _shapes_seen.put(outline, (_shapes_seen.get(outline) or 0) + 1) <= _SHAPES_AT_ONCE:
        return iter(())
    cost = _PROGRAM + sum([_compile_cost(op) for op, _, _ in body.instructions])
    return repeat(True, min(int(cost // max(body.cost, 1)), _MOST_CALLS_POSTPONED))


def is_postponed(body: Function) -> bool:
    """Whether this call of a function that the user wants compiled should still be interpreted."""
    return next(_postponements(body), False)


def forget() -> None:
    _standings.clear()
    _shapes_seen.clear()
