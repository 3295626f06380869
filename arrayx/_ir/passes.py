"""Functions from functions: what changes no value, but makes a program cheaper to run or to reuse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from arrayx._base import dtypes, keys
from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Params
from arrayx._ir.function import Builder, Function, once_per_function
from arrayx._ir.ops import LITERAL, PICK, Op


def rewritten(function: Function, replace: Callable[[Builder, int, Op, list[int]], Any]) -> Function:
    """`function`, where `replace` may add other instructions for one, and give the numbers of their results."""
    builder = Builder()
    inputs = list(map(builder.input, function.inputs))
    return builder.finish(builder.inline(function, inputs, lambda *found: replace(builder, *found)))


def inner_functions(params: Params) -> list[Function]:
    """The functions among the parameters of a primitive that runs some."""
    return list(params["branches"]) if "branches" in params else [params["body"]]


def size_of(op: Op) -> int:
    """How many instructions an operation is, with those of the functions that it runs."""
    if op.prim.nested is None:
        return 1
    return 1 + sum([len(_all_ops(body)) for body in inner_functions(op.params)])


# With more instructions, loops or slices than these, compiling takes from ten seconds to hours.
MAX_COMPILED, _MAX_LOOPS, _MAX_SLICES = 8000, 64, 640
_MAX_SHAPES = 96


def _all_ops(function: Function) -> list[Op]:
    ops = [op for op, _, _ in function.instructions]
    bodies = [body for op in ops if op.prim.nested is not None for body in inner_functions(op.params)]
    return [*ops, *[op for body in bodies for op in _all_ops(body)]]


@once_per_function
def has_many_slices(function: Function) -> bool:
    """Whether its slices have so many shapes that they must come from a loop that changes their length."""
    shapes = set()
    for op in _all_ops(function):
        if "key" in op.params:
            shapes.add((op.operand_specs[0], keys.shape_of(op.params["key"])))
            if len(shapes) > _MAX_SHAPES:
                return True
    return False


@once_per_function
def is_unrolled(function: Function) -> bool:
    """Whether a function still has the turns of a long loop, one after another."""
    ops = _all_ops(function)
    loops = sum(["length" in op.params for op in ops if op.prim.nested is not None])
    slices = sum(["key" in op.params for op in ops])
    return len(ops) > MAX_COMPILED or loops > _MAX_LOOPS or slices > _MAX_SLICES or has_many_slices(function)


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
        builder.regions = ()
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


def opened(function: Function) -> tuple[Function, list[NDArray]]:
    """The function with its numbers as further inputs, and those. One program then serves all their values.

    Booleans stay: most are masks of used elements, which the compiler can then fold away.
    """
    values = []

    def lifted(builder: Builder, position: int, op: Op, operands: list[int]) -> Any:
        if op.prim is not LITERAL or op.spec.dtype is dtypes.bool:
            return None
        values.append(LITERAL.numpy(**op.params))
        return builder.input(op.spec)

    return rewritten(function, lifted), values


def costly_to_repeat(function: Function) -> set[int]:
    """The values to keep in memory, where a compiler that fuses would compute them again for each reader.

    Along a chain of such values, that work multiplies at every step.
    """
    readers: dict[int, list[Op]] = defaultdict(list)
    for op, numbers, _ in function.instructions:
        for n in set(numbers):
            readers[n].append(op)
    work: dict[int, float] = {}  # for one element, in the units of `Record.cost`
    chosen = set()
    for k, (op, numbers, _) in enumerate(function.instructions):
        if not (op.prim.elementwise or op.is_view):
            continue
        work[k] = (0 if op.is_view else op.prim.cost) + sum([work.get(n, 0) for n in set(numbers)])
        moved = any(reader.is_view and reader.prim.view.strided and _moves(reader) for reader in readers[k])  # type: ignore[union-attr]
        limit = _MOST_IF_SMALL if op.light else _MOST_IF_MOVED if moved else _MOST_REPEATED
        if len(readers[k]) > 1 and work[k] * (len(readers[k]) - 1) > limit:
            chosen.add(k)
            work[k] = 0
    return chosen


_MOST_IF_MOVED, _MOST_REPEATED, _MOST_IF_SMALL = 1, 8, 200


def _moves(view: Op) -> bool:
    """Whether a view does more than add axes."""
    whole = keys.whole(view.operand_specs[0].shape)
    return (
        "key" not in view.params or tuple([item for item in view.params["key"] if item is not None]) != whole
    )
