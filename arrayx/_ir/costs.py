"""What a function would cost a compiler: whether it is too long, and which values are not worth computing again."""

from __future__ import annotations

from collections import defaultdict

from arrayx._base import keys
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import Op
from arrayx._ir.passes import inner_functions

# With more instructions, loops or slices than these, compiling takes from ten seconds to hours.
MAX_COMPILED, _MAX_LOOPS, _MAX_SLICES = 8000, 64, 640
_MAX_SHAPES = 96


def size_of(op: Op) -> int:
    """How many instructions an operation is, with those of the functions that it runs."""
    if op.prim.nested is None:
        return 1
    return 1 + sum([len(all_ops(body)) for body in inner_functions(op.params)])


def all_ops(function: Function) -> list[Op]:
    ops = [op for op, _, _ in function.instructions]
    bodies = [body for op in ops if op.prim.nested is not None for body in inner_functions(op.params)]
    return [*ops, *[op for body in bodies for op in all_ops(body)]]


@once_per_function
def has_many_slices(function: Function) -> bool:
    """Whether its slices have so many shapes that they must come from a loop that changes their length."""
    shapes = set()
    for op in all_ops(function):
        if "key" in op.params:
            shapes.add((op.operand_specs[0], keys.shape_of(op.params["key"])))
            if len(shapes) > _MAX_SHAPES:
                return True
    return False


@once_per_function
def is_unrolled(function: Function) -> bool:
    """Whether a function still has the iterations of a long loop, one after another."""
    ops = all_ops(function)
    loops = sum(["body" in op.params for op in ops if op.prim.nested is not None])
    slices = sum(["key" in op.params for op in ops])
    return len(ops) > MAX_COMPILED or loops > _MAX_LOOPS or slices > _MAX_SLICES or has_many_slices(function)


def costly_to_repeat(function: Function) -> set[int]:
    """The values to keep in memory, where a compiler that fuses would compute them again for each reader.

    Along a chain of such values, that work multiplies at every step.
    """
    readers: dict[int, list[Op]] = defaultdict(list)
    for op, numbers, _ in function.instructions:
        for n in set(numbers):
            readers[n].append(op)
    work: dict[int, float] = {}  # for one element, in the units of `PrimitiveDef.cost`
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
