"""The structure of a graph: what a compiled program depends on, and nothing else."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

from arrayx._base.memory import LARGE
from arrayx._base.shapes import Spec
from arrayx._lazy.graph import Node, Op, holders


class Structure(NamedTuple):
    """A graph without its data. Instruction `k` has number `k`, and input `k` has number `~k`."""

    inputs: tuple[Spec, ...]
    instructions: tuple[tuple[Op, tuple[int, ...]], ...]
    outputs: tuple[int, ...]
    # Inputs that are single numbers on the host. They travel together, one array for each dtype.
    scalars: tuple[int, ...]
    # Large inputs that nothing needs after the run.
    dead: tuple[int, ...]
    # How many run-time integers each instruction that has any takes.
    starts: tuple[tuple[int, int], ...]
    # On a mesh, how each input is split.
    layouts: tuple[Any, ...] = ()


class Graph:
    """Pending nodes in order, numbered and with their inputs gathered."""

    __slots__ = ("nodes", "inputs", "instructions", "starts", "_start_counts", "_uses", "_input_uses")

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.inputs: list[Node] = []
        self.instructions: list[tuple[Op, tuple[int, ...]]] = []
        self.starts: list[int] = []
        self._start_counts: list[tuple[int, int]] = []
        self._uses = uses = [0] * len(nodes)
        self._input_uses: list[int] = []
        numbers: dict[int, int] = {}
        for position, node in enumerate(nodes):
            operands = []
            for arg in node.args:
                number = numbers.get(id(arg))
                if number is None:
                    number = numbers[id(arg)] = ~len(self.inputs)
                    self.inputs.append(arg)
                    self._input_uses.append(1)
                elif number < 0:
                    self._input_uses[~number] += 1
                else:
                    uses[number] += 1
                operands.append(number)
            numbers[id(node)] = position
            assert node.op is not None
            self.instructions.append((node.op, tuple(operands)))
            if node.starts:
                self.starts += node.starts
                self._start_counts.append((position, len(node.starts)))

    def visible(self, wanted: set[int]) -> tuple[int, ...]:
        """The nodes to keep: those in `wanted` (by id), and those that something outside the graph holds.

        An unwanted view stays pending, since it is free to take later, and its source is kept instead.
        So does a free operation, which lowerings can make use of knowing.
        """
        held = [count > uses for count, uses in zip(holders(self.nodes), self._uses)]
        outputs = []
        for position in range(len(held) - 1, -1, -1):
            if id(self.nodes[position]) in wanted:
                outputs.append(position)
            elif held[position]:
                op, operands = self.instructions[position]
                if not op.is_view:
                    if type(op.spec) is Spec and not op.prim.free:
                        outputs.append(position)
                elif operands[0] >= 0:
                    held[operands[0]] = True
                else:
                    self._input_uses[~operands[0]] = -1
        return tuple(outputs[::-1])

    def dead_inputs(self) -> tuple[int, ...]:
        """The large inputs that only this graph holds. Call `visible` first."""
        counts = holders(self.inputs)
        return tuple(
            [
                k
                for k, uses in enumerate(self._input_uses)
                if counts[k] == uses and self.inputs[k].spec.nbytes >= LARGE
            ]
        )

    def structure(
        self, outputs: tuple[int, ...], dead: tuple[int, ...] = (), layouts: tuple[Any, ...] = ()
    ) -> Structure:
        return Structure(
            tuple([node.spec for node in self.inputs]),
            tuple(self.instructions),
            outputs,
            tuple([k for k, node in enumerate(self.inputs) if not node.shape and on_host(node)]),
            dead,
            tuple(self._start_counts),
            layouts,
        )

    def fingerprint(self) -> int:
        """A number that equal graphs have in common, even in different processes."""
        return zlib.crc32(repr([(op.prim, op.spec, operands) for op, operands in self.instructions]).encode())


def on_host(node: Node) -> bool:
    """Whether a finished node can be read without waiting for an accelerator."""
    return node.device._host or node.buffer is None
