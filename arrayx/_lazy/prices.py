"""What compiling a graph would cost, and what it would save, from counts and sizes alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from arrayx._backends.xla.signature import Blueprint
from arrayx._ir.function import Function
from arrayx._ir.ops import Op
from arrayx._ir.passes import inner_functions
from arrayx._memory.pool import POOL_BYTES

# Estimates in nanoseconds, for two threads whatever their number, which must not change a result.
_CALL, _CALL_PER_ARRAY, _PREPARING_A_NODE, _PER_BYTE = 100e3, 6e3, 10e3, 0.03
_COMPILE, _PER_SMALL_NODE, _PER_FUSED_NODE, _PER_LOOP = 40e6, 1.5e6, 3e6, 30e6
# What a program saves over the blocked executor, as a share of NumPy's time for an operation.
_IF_FUSED, _IF_LOOPED, _OTHERWISE, _IF_MIDDLING = 0.25, 0.75, -0.5, 0.8
_PER_FRESH_BYTE = 0.5
_PASS = 0.5  # the `cost` of an operation that only waits for memory
_MOST_RUNS = 300  # a graph that would need more to earn its price is not counted


def gain_of(op: Op) -> float:
    if op.prim.nested is not None:
        return op.cost * _IF_LOOPED
    if op.is_middling and (op.is_view or op.prim.elementwise or op.prim.window is not None):
        return 0 if op.is_view else op.cost * _IF_MIDDLING * min(_PASS / op.prim.cost, 1)
    if op.light or op.is_view:
        return -_PREPARING_A_NODE
    if op.prim.elementwise:  # fusing saves the passes over memory, and not the arithmetic
        return op.cost * _IF_FUSED * min(_PASS / op.prim.cost, 1) - _PREPARING_A_NODE
    return op.cost * (_IF_FUSED if op.prim.rewrite is not None else _OTHERWISE) - _PREPARING_A_NODE


def _price(op: Op) -> float:
    if op.prim.nested is not None:
        return sum(
            [_price(inner) for body in inner_functions(op.params) for inner, _, _ in body.instructions]
        )
    if op.is_view:
        return _PER_SMALL_NODE
    price = _PER_SMALL_NODE if op.light else _PER_FUSED_NODE if op.prim.elementwise else _PER_LOOP
    # A function that takes NumPy long has a long lowering too.
    return price * (4 * op.prim.cost if op.prim.elementwise and op.prim.cost > 1.5 else 1)


def worth_counting(ops: Sequence[Op]) -> bool:
    """Whether a program for these operations might ever earn its price."""
    counts = Counter(ops).items()
    gain = (sum([count * gain_of(op) for op, count in counts]) - _CALL) * _MOST_RUNS
    return gain > _COMPILE and gain > _COMPILE + sum([count * _price(op) for op, count in counts])


def saving_of(blueprint: Blueprint) -> float:
    """What one run of the program would save over the blocked executor."""
    function = blueprint.function
    ops, arrays = [op for op, _, _ in function.instructions], (*function.inputs, *function.results)
    # Both executors wait for memory alike, and that time is in the gains.
    moving = _PER_BYTE * sum([spec.nbytes for spec in arrays])
    # XLA takes fresh pages, and small ones, for a result that the pool has no room for.
    moving += _PER_FRESH_BYTE * sum([y.nbytes for y in function.results if y.nbytes > POOL_BYTES // 4])
    return sum(map(gain_of, ops)) - moving - _CALL - _CALL_PER_ARRAY * (len(arrays) - len(blueprint.scalars))


def compiling_price(function: Function) -> float:
    return _COMPILE + sum([_price(op) for op, _, _ in function.instructions])
