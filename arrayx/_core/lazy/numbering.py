"""Numbering pending nodes, to find the function that they make and which of its values are still wanted."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from arrayx._base.memory import HEAVY
from arrayx._base.references import other_holders
from arrayx._base.shapes import Spec
from arrayx._core.lazy.buffers import layouts
from arrayx._core.lazy.graph import Node
from arrayx._ir.function import Function, Instruction
from arrayx._xla.signature import ProgramKey

_FEW = 1 << 13  # elements, which take less to copy than an upload takes to start


class Numbering:
    """Pending nodes in order, numbered and with their inputs gathered."""

    __slots__ = ("nodes", "inputs", "instructions", "starts", "_uses", "_input_uses")

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.inputs: list[Node] = []
        self.instructions: list[Instruction] = []
        self.starts: list[int] = []
        self._uses = uses = [0] * len(nodes)
        self._input_uses: list[int] = []
        numbers: dict[Node, int] = {}
        for position, node in enumerate(nodes):
            operands = []
            for arg in node.args:
                number = numbers.get(arg)
                if number is None:
                    number = numbers[arg] = ~len(self.inputs)
                    self.inputs.append(arg)
                    self._input_uses.append(1)
                elif number < 0:
                    self._input_uses[~number] += 1
                else:
                    uses[number] += 1
                operands.append(number)
            numbers[node] = position
            assert node.op is not None
            self.instructions.append((node.op, tuple(operands), ()))
            if node.starts:
                self.starts += node.starts

    def visible(self, wanted: set[int]) -> tuple[int, ...]:
        """The nodes to keep: those in `wanted` (by id), and those that something outside the graph holds.

        An unwanted view stays pending, since it is free to take later, and its source is kept instead.
        So does a free operation, which lowerings can make use of knowing.
        """
        held = [count > uses for count, uses in zip(other_holders(self.nodes), self._uses)]
        outputs = []
        for position in range(len(held) - 1, -1, -1):
            if id(self.nodes[position]) in wanted:
                outputs.append(position)
            elif held[position]:
                op, operands, _ = self.instructions[position]
                if not op.is_view:
                    if type(op.spec) is Spec and not op.prim.free:
                        outputs.append(position)
                elif operands[0] >= 0:
                    held[operands[0]] = True
                else:
                    self._input_uses[~operands[0]] = -1
        return tuple(outputs[::-1])

    def dead_inputs(self) -> list[int]:
        """The inputs that only this graph holds. Call `visible` first."""
        return [k for k, count in enumerate(other_holders(self.inputs)) if count == self._input_uses[k]]

    def program_key(self, outputs: tuple[int, ...], dead: Sequence[int] = ()) -> ProgramKey:
        inputs, device = self.inputs, self.nodes[0].device
        function = Function(tuple([node.spec for node in inputs]), tuple(self.instructions), outputs)
        packed = [k for k, node in enumerate(inputs) if not node.shape and _on_host(node)]
        is_joined = not (device._host or device._is_split)
        if is_joined:
            packed += [k for k in dead if _is_packed(inputs[k], function)]
        heavy = [k for k in dead if inputs[k].spec.nbytes >= HEAVY]
        donatable = tuple([k for k in heavy if not getattr(inputs[k].buffer, "exported", False)])
        return ProgramKey(function, tuple(sorted(packed)), donatable, layouts(inputs, device), is_joined)

    def fingerprint(self) -> int:
        """A number that equal graphs have in common, even in different processes."""
        return zlib.crc32(
            repr([(op.prim, op.spec, operands) for op, operands, _ in self.instructions]).encode()
        )


def _is_packed(node: Node, function: Function) -> bool:
    """A few numbers for one use. Not the first state of a loop, whose next would need another program."""
    is_few = node.buffer is None and node.shape != () and 0 < node.spec.size <= _FEW
    return is_few and node.spec not in function.results


def _on_host(node: Node) -> bool:
    """Whether a finished node can be read without waiting for an accelerator."""
    return node.device._host or node.buffer is None
