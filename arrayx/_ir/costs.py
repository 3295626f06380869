"""What a function would cost a compiler: whether it is too long, and which values are not worth computing again."""

from __future__ import annotations

from collections import defaultdict

from arrayx._base import keys
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import OVERHEAD, Op
from arrayx._ir.passes import inner_functions

# With more instructions, loops or slices than these, compiling takes from ten seconds to hours.
MAX_COMPILED, _MAX_LOOPS, _MAX_SLICES = 8000, 64, 640
_MAX_SHAPES = 96


def size_of(op: Op) -> int:
    """How many instructions an operation is, with those of the functions that it runs."""
    if op.prim.nested is None:
        return 1
    return 1 + sum([len(_all_ops(body)) for body in inner_functions(op.params)])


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
    """Whether a function still has the iterations of a long loop, one after another."""
    ops = _all_ops(function)
    loops = sum(["body" in op.params for op in ops if op.prim.nested is not None])
    slices = sum(["key" in op.params for op in ops])
    return len(ops) > MAX_COMPILED or loops > _MAX_LOOPS or slices > _MAX_SLICES or has_many_slices(function)


@once_per_function
def gains_nothing_on_host(function: Function) -> bool:
    """Whether a program would be no faster than the host's engine.

    So it is where nearly all the time goes to large products, factorisations and sorts; and where a little is
    written to a large array, all of which a program would copy out and back.
    """
    theirs = rest = copying = 0.0
    outputs = set(function.outputs)
    for k, (op, _, _) in enumerate(function.instructions):
        if op.prefers_numpy:
            side = min([min(x.shape[-2:]) for x in op.operand_specs if len(x.shape) > 1], default=0)
            theirs += op.cost * max(side / _SIDE_OF_ONE_PASS, 1)
        elif op.prim.in_place is not None:
            rest += OVERHEAD + _PER_COPIED_BYTE * sum([x.nbytes for x in op.operand_specs[1:]])
            copying += 2 * _PER_COPIED_BYTE * op.nbytes * (k in outputs)
        else:
            rest += op.cost
    return theirs > _MOSTLY * rest + _WORTH_A_CHOICE or copying > theirs + rest + _WORTH_A_CHOICE


# A product of matrices with this side takes as long as its `cost` says, and a larger one longer in proportion.
_SIDE_OF_ONE_PASS = 100
_MOSTLY, _PER_COPIED_BYTE, _WORTH_A_CHOICE = 4, 0.15, 200e3  # the last two in nanoseconds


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
