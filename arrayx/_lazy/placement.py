"""Choosing which parts of a graph stay on the NumPy kernels, and which may go to XLA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise

from arrayx._ir.ops import PICK, Op
from arrayx._lazy.graph import Node
from arrayx._lazy.prices import gain_of, worth_counting
from arrayx._lazy.programs import MAX_PROGRAM_NODES
from arrayx._lazy.turns import between_turns

_MAX_CHOSEN_NODES = 256  # of a program that nobody has asked for: compiling takes more than linear time


def cool(ops: Sequence[Op]) -> None:
    """Let operations run at once again, after they have waited for a graph that gains nothing."""
    for op in ops:
        if op.heat > 0:
            op.heat -= 64 * op.nbytes


def stages(order: list[Node], mode: str, cuts: Sequence[int] = ()) -> list[tuple[bool, list[Node]]]:
    """Cut a graph into parts to run in turn, each marked with whether it stays on the NumPy kernels."""
    ops = [node.op for node in order if node.op]
    gaining = {op for op in set(ops) if gain_of(op) > 0}
    if mode == "never" or (mode == "auto" and not worth_counting(list(filter(gaining.__contains__, ops)))):
        return [(True, order[:])]
    last = mode == "auto"

    def stays(op: Op) -> bool:
        nonlocal last
        if op.prim is not PICK and not (mode == "auto" and op.is_view):  # these go with what came before
            last = op.prim.xla is None or (mode == "auto" and op.prefers_numpy)
        return last

    def spans(piece: tuple[Op, ...]) -> Iterator[tuple[bool, int]]:
        for on_numpy, run in groupby(piece, stays):
            while found := list(islice(run, _MAX_CHOSEN_NODES if mode == "auto" else MAX_PROGRAM_NODES)):
                yield on_numpy or (mode == "auto" and not worth_counting(found)), len(found)

    parts: list[tuple[bool, list[Node]]] = []
    known: dict[tuple[Op, ...], list[tuple[bool, int]]] = {}  # the turns of a loop are cut alike
    nodes = iter(order)
    for start, end in pairwise(cuts or (between_turns(order) if mode == "auto" else (0, len(order)))):
        piece = tuple(ops[start:end])
        for here, count in known.get(piece) or known.setdefault(piece, list(spans(piece))):
            if not (here and parts and parts[-1][0]):
                parts.append((here, []))
            parts[-1][1].extend(islice(nodes, count))
    return parts
