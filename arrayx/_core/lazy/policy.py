"""When the host compiles a function that it could also interpret. That follows from counts and sizes, never a clock."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import repeat

from arrayx._base.caches import Cache
from arrayx._base.primitive import Forward
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import LITERAL, OVERHEAD, PICK, Op
from arrayx._ir.passes import executable, inner_functions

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


# Nanoseconds that a program saves on calling one of the executor's loops, and on calling a kernel in Python.
_PER_LOOP, _PER_KERNEL = 1e3, 4e3
# The shares of NumPy's time that it saves on work that it fuses, and loses on other work, whose operands it stores
# in fresh pages.
_IN_REGISTERS, _IN_MEMORY = 0.1, 0.5
# Nanoseconds that it loses on a launch, on each argument and result, and on each term of a product or convolution.
_LAUNCH, _PER_ARRAY, _PER_TERM = 30e3, 5e3, 0.006
_PER_COPIED_BYTE, _WORTH_A_CHOICE = 0.15, 200e3
_HEAVY_STEP = 500e3  # with so much work in the average operation, the Python around it counts for nothing


def _terms(op: Op) -> int:
    """How many products it adds up, if it is a product of matrices or a convolution."""
    if op.prim.name in ("matmul", "linear"):
        return int(op.spec.size * op.operand_specs[0].shape[-1])
    if op.prim.name in ("conv", "conv_image", "conv_filter"):
        roles = dict(zip(op.prim.operands, op.operand_specs))
        return int(roles.get("y", op.spec).size * math.prod(roles.get("w", op.spec).shape[1:]))
    return 0


def _work(op: Op) -> float:
    """The nanoseconds that it spends on elements. A write in place touches only those that it is given."""
    if op.prim.in_place is not None:
        return _PER_COPIED_BYTE * sum([x.nbytes for x in op.operand_specs[1:]])
    return op.cost - OVERHEAD


def _saving(op: Op) -> float:
    if op.prim.nested is not None:
        bodies = inner_functions(op.params)
        share = op.cost / max(sum([body.cost for body in bodies]), OVERHEAD)  # the number of iterations
        return share * sum([_saving(inner) for body in bodies for inner, _, _ in body.instructions])
    prim = op.prim
    if op.is_view or prim.kernels is not None or prim in (LITERAL, PICK):
        return _PER_LOOP + _IN_REGISTERS * _work(op)
    if prim.elementwise or prim.forward is Forward.LINEAR:
        return _PER_KERNEL + _IN_REGISTERS * _work(op) * prim.elementwise
    return _PER_KERNEL - max(_PER_TERM * _terms(op), _IN_MEMORY * _work(op))


@once_per_function
def is_faster_interpreted(function: Function) -> bool:
    """Whether the host's executor runs a recording faster than a program would."""
    saved = sum([_saving(op) for op, _, _ in executable(function).instructions])
    return saved < _LAUNCH + _PER_ARRAY * (len(function.inputs) + len(function.outputs))


MOST_WEIGHTS_COPIED = (
    1 << 24
)  # bytes. A step that changes more runs as written, which overwrites them one by one


@once_per_function
def is_faster_as_written(function: Function) -> bool:
    """Whether the Python of a function takes less time than the copies that a recording of it would make.

    So it is for a few large operations that a program would not gain on; and where a little is written to a large
    array, all of which a recording would copy out and back.
    """
    ops, outputs = [op for op, _, _ in function.instructions], set(function.outputs)
    work = sum([OVERHEAD + _work(op) for op in ops])
    written = sum([op.nbytes for k, op in enumerate(ops) if op.prim.in_place is not None and k in outputs])
    is_heavy = work > _HEAVY_STEP * len(ops) and is_faster_interpreted(function)
    return is_heavy or 2 * _PER_COPIED_BYTE * written > work + _WORTH_A_CHOICE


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
