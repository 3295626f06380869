"""Where derivatives go in a function, found from its primitives' rules without running them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrayx._base.dtypes import INEXACT
from arrayx._ir.function import Function, needed_by, once_per_function
from arrayx._ir.ops import PICK


def _reached(function: Function, inputs: Sequence[int]) -> list[Any]:
    values: list[Any] = [None] * len(function.instructions) + list(inputs)[::-1]
    for k, (op, numbers, _) in enumerate(function.instructions):
        prim, given = op.prim, [values[n] for n in numbers]
        if prim is PICK:
            values[k] = given[0][op.params["index"]] if op.spec.dtype in INEXACT else False
        elif prim.nested is not None:
            values[k] = prim.nested.reach(given, **op.params) if any(given) else [False] * len(op.spec)
        else:
            most = max([reach for i, reach in enumerate(given) if prim.vjp_rule(i)], default=False)
            values[k] = (
                [most] * len(op.spec) if prim.multiple else most if op.spec.dtype in INEXACT else False
            )
    return values


@once_per_function
def _known(function: Function) -> dict[tuple[int, ...], tuple[int, ...]]:
    return {}


def reach(function: Function, inputs: Sequence[int]) -> tuple[int, ...]:
    """Whether a cotangent can flow from each output back to a tracked input, from the same for each input."""
    known, key = _known(function), tuple(inputs)
    if key not in known:
        known[key] = tuple(map(_reached(function, inputs).__getitem__, function.outputs))
    return known[key]


def reach_in_loop(operands: Sequence[int], body: Function, constants: int, carries: int) -> list[int]:
    """`reach` after any number of iterations, for a body whose first outputs are its inputs after the constants."""
    inputs, carried = list(operands), slice(constants, constants + carries)
    while True:
        outputs = reach(body, inputs)
        merged = list(map(max, inputs[carried], outputs))
        if merged == inputs[carried]:
            return [*merged, *outputs[carries:]]
        inputs[carried] = merged


def read_by_rules(function: Function, inputs: Sequence[int]) -> list[bool]:
    """Which inputs a backward pass needs the values of, to compute again what its rules would have saved."""
    values, saved = _reached(function, inputs), []
    for k, (op, numbers, _) in enumerate(function.instructions):
        for i, number in enumerate(numbers if op.prim is not PICK else ()):
            if values[number] and (rule := op.prim.vjp_rule(i)):
                saved += [numbers[position] for position in rule.saved(len(numbers))] + [k] * rule.saves_out
    needed = needed_by(function.instructions, saved)
    return [~k in needed for k in range(len(inputs))]
