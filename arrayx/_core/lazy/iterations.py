"""Cutting a graph between the iterations of the loop that recorded it, so that each part is the same program."""

from __future__ import annotations

from itertools import accumulate

from arrayx._base.shapes import Spec
from arrayx._core.lazy.graph import Node
from arrayx._ir.ops import PICK
from arrayx._ir.repeats import runs

_LONGEST_ITERATION = 1000
# A part has at least so many nodes, which XLA can then fuse; and up to the most, so many nanoseconds of work.
_FEWEST_NODES, _MOST_NODES, _ENOUGH_WORK = 40, 64, 4e6


def _narrowest(nodes: list[Node], period: int) -> int:
    """Where in the second of three iterations the fewest bytes are alive. It is the same place wherever they begin."""
    last = {id(arg): k for k, node in enumerate(nodes) for arg in node.args}
    changes = [0] * (len(nodes) + 1)
    for k, node in enumerate(nodes):
        nbytes = node.spec.nbytes + 1 if type(node.spec) is Spec else 0
        changes[k + 1] += nbytes
        changes[last.get(id(node), k) + 1] -= nbytes
    alive, names = list(accumulate(changes)), [node.op.prim.name for node in nodes if node.op]
    places = [k for k in range(period, 2 * period) if names[k] != PICK.name]
    least = min(map(alive.__getitem__, places))
    return min([k for k in places if alive[k] == least], key=lambda k: names[k : k + period]) - period


def between_iterations(order: list[Node]) -> list[int]:
    """Where to cut, with both ends. The parts of an outermost loop have equally many iterations, or at its end one."""
    if len(order) < 2 * _FEWEST_NODES:
        return [0, len(order)]
    cuts, taken, ops = {0, len(order)}, bytearray(len(order)), [node.op for node in order]
    for start, end, period in reversed(list(runs(ops, 3, _LONGEST_ITERATION))):
        if end - start < 2 * _FEWEST_NODES or taken.find(1, start + period, end - period) >= 0:
            continue
        work = sum([node.op.cost for node in order[start : start + period] if node.op])
        iterations = max(-(-_FEWEST_NODES // period), min(int(_ENOUGH_WORK // work), _MOST_NODES // period))
        if end - start >= 2 * iterations * period:
            parts = range(
                start + _narrowest(order[start : start + 3 * period], period), end + 1, iterations * period
            )
            cuts.update(parts, range(parts[-1], end + 1, period))
            taken[start:end] = b"\1" * (end - start)
    return sorted(cuts)
