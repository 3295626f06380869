"""Functions from functions: what changes no value, but makes a program cheaper to run or to reuse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from arrayx._base import dtypes
from arrayx._base.primitive import Params
from arrayx._ir.function import Builder, Function, once_per_function
from arrayx._ir.ops import LITERAL, PICK, SIZE, Op


def rewritten(function: Function, replace: Callable[[Builder, int, Op, list[int]], Any]) -> Function:
    """`function`, where `replace` may add other instructions for one, and give the numbers of their results."""
    builder = Builder()
    inputs = list(map(builder.input, function.inputs))
    return builder.finish(builder.inline(function, inputs, lambda *found: replace(builder, *found)))


def inner_functions(params: Params) -> list[Function]:
    """The functions among the parameters of a primitive that runs some."""
    return list(params["branches"]) if "branches" in params else [params["body"]]


def for_running(params: Params) -> Params:
    """Such parameters, with each function `executable`."""
    if "branches" in params:
        return {**params, "branches": tuple(map(executable, params["branches"]))}
    return {**params, "body": executable(params["body"])}


@once_per_function
def executable(function: Function) -> Function:
    """Only what computes: what matters to derivatives alone is gone."""

    def expanded(builder: Builder, position: int, op: Op, operands: list[int]) -> Any:
        return None if op.prim.expand is None else op.prim.expand(builder, *operands, **op.params)

    def narrowed(builder: Builder, position: int, op: Op, operands: list[int]) -> Any:
        builder.scopes = ()
        if op.prim.nested is None:
            return None
        narrow = op.prim.nested.narrow
        params, left = narrow(used[position], **op.params) if narrow else (op.params, range(len(op.spec)))
        return dict(zip(left, builder.apply(op.prim, operands, for_running(params))))

    prims = {op.prim for op, _, _ in function.instructions}
    if not any(prim.expand or prim.nested for prim in prims) and not any(
        path for _, _, path in function.instructions
    ):
        return function
    flat = rewritten(function, expanded)
    used = defaultdict(set)
    for op, numbers, _ in flat.instructions:
        if op.prim is PICK:
            used[numbers[0]].add(op.params["index"])
    return rewritten(flat, narrowed)


def opened(function: Function, sizes: bool = False) -> tuple[Function, list[Any]]:
    """The function with its numbers as further inputs, and those. One program then serves all their values.

    Booleans stay: most are masks of used elements, which the compiler can then fold away. With `sizes`, each symbolic
    number becomes an input too, and is given as its operation.
    """
    values: list[Any] = []

    def lifted(builder: Builder, position: int, op: Op, operands: list[int]) -> Any:
        if not (op.prim is LITERAL or (sizes and op.prim is SIZE)) or op.spec.dtype is dtypes.bool:
            return None
        values.append(op if op.prim is SIZE else LITERAL.numpy(**op.params))
        return builder.input(op.spec)

    return rewritten(function, lifted), values
