"""Gathering pending nodes into runs for the blocked executor, and finishing them."""

from __future__ import annotations

from collections import Counter
from typing import Any

from arrayx._backends.numpy import blocks, threads
from arrayx._backends.numpy.blocks import Step
from arrayx._base.cuts import Cut
from arrayx._base.dtypes import NDArray
from arrayx._ir.ops import Op
from arrayx._lazy.buffers import host_value
from arrayx._lazy.graph import Node
from arrayx._lazy.interpreter import LOST, OF_THE_VALUES, check_fits, interpret, is_spent, run_light, run_node
from arrayx._memory.host import HEAVY, UNTOUCHED
from arrayx._memory.pool import holds_alone, recycled_empty
from arrayx._memory.references import other_holders

_MAX_MEMBERS = 256


class _Group:
    """Nodes that are cut along axes of one length, and need no other pending node."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.cuts: dict[int, Cut] = {}  # by the id of the node

    def cut_for(self, node: Node, op: Op) -> Cut | None:
        """The cut by which a node can read its operands in this group block by block."""
        given = [(k, self.cuts[id(arg)].axis) for k, arg in enumerate(node.args) if id(arg) in self.cuts]
        for cut in op.cuts if len(self.nodes) < _MAX_MEMBERS else ():
            if all(axis is not None and cut.operands[k] == axis for k, axis in given):
                return cut if blocks.suits(op, cut) else None
        return None

    def _steps(self) -> list[Step]:
        steps: dict[int, Step] = {}
        for node in self.nodes:
            assert node.op is not None
            operands = [steps.get(id(arg)) or host_value(arg) for arg in node.args]
            steps[id(node)] = Step(node.op, node.params, self.cuts[id(node)], operands)
        return list(steps.values())

    def _spent_inputs(self, uses: Counter[int]) -> list[Node]:
        """The heavy inputs that only this group holds, if none of its kernels can fail half way."""
        inputs = {id(arg): arg for node in self.nodes for arg in node.args if id(arg) not in self.cuts}
        found = [inputs.pop(key) for key in list(inputs) if inputs[key].spec.nbytes >= HEAVY]
        if not found or any(node.op is None or node.op.may_fail for node in self.nodes):
            return []
        return [
            found[k]
            for k, count in enumerate(other_holders(found))
            if count == uses[id(found[k])]
            and found[k].buffer is None
            and holds_alone(getattr, found[k], "value")
        ]

    def _can_overwrite(self, spent: Node, position: int) -> bool:
        node = self.nodes[position]
        assert node.op is not None
        axis, end = self.cuts[id(node)].axis, position + node.op.prim.ufunc
        return spent.spec == node.spec and all(
            k < end and self.cuts[id(reader)].operands[i] == axis
            for k, reader in enumerate(self.nodes)
            for i, arg in enumerate(reader.args)
            if arg is spent
        )

    def finish(self, into: tuple[int, NDArray] | None = None) -> None:
        """Finish the nodes that anything else holds. `into` is the memory for the node with an id."""
        uses = Counter([id(arg) for node in self.nodes for arg in node.args])
        held = [count > uses[key] for key, count in zip(self.cuts, other_holders(self.nodes))]
        spent, steps, overwritten = self._spent_inputs(uses), self._steps(), []
        for step, is_held in zip(steps, held):
            step.root.out = step.root.out or is_held
        for k, (node, step) in enumerate(zip(self.nodes, steps)):
            if not step.out or step.cut.axis is None:
                step.out = None
            elif into is not None and into[0] == id(node):
                step.out = into[1]
            elif (taken := next((x for x in spent if self._can_overwrite(x, k)), None)) is not None:
                step.out = taken.value
                overwritten.append(taken)
                spent.remove(taken)
            else:
                check_fits(step.op)
                step.out = recycled_empty(node.shape, node.dtype)

        def work() -> None:
            for node in overwritten:
                node.value, node.error = None, RuntimeError(LOST)
            blocks.run(steps)
            for node, step in zip(self.nodes, steps):
                if step.out is not None:
                    node.value, node.op, node.args, node.load = step.out, None, (), 0

        try:
            if overwritten:
                threads.uninterrupted(work)
            else:
                work()
        except OF_THE_VALUES:  # one at a time, each error finds the nodes that depend on it
            interpret(self.nodes)
        else:
            interpret(
                [
                    node
                    for node, step in zip(self.nodes, steps)
                    if step.op.is_view and step.root.out is not None
                ]
            )


class _Schedule:
    """The groups that are open, by the length of their cuts. None of them needs another."""

    def __init__(self) -> None:
        self._open: dict[int, _Group] = {}
        self._lengths: dict[int, int] = {}  # by the id of a member

    def close(self, length: int, into: Any = None) -> None:
        group = self._open.pop(length)
        for key in group.cuts:
            del self._lengths[key]
        group.finish(into)

    def close_all(self) -> None:
        while self._open:
            self.close(next(iter(self._open)))

    def _join(self, node: Node, op: Op, cut: Cut) -> None:
        length = self._lengths[id(node)] = blocks.length_of(op, cut)
        group = self._open.get(length) or self._open.setdefault(length, _Group())
        group.nodes.append(node)
        group.cuts[id(node)] = cut

    def add(self, node: Node) -> None:
        op = node.op
        assert op is not None
        if not self._open and op.is_middling:
            return run_node(node)  # blocks would cost more to plan than they save
        needed = {self._lengths[key] for key in map(id, node.args) if key in self._lengths}
        if not needed and run_light(node):
            return
        if op.prim.window is not None and len(needed) == 1 and self._write_through(node, op):
            return
        if needed:
            length = self._lengths[
                id(max([arg for arg in node.args if id(arg) in self._lengths], key=_nbytes))
            ]
            for other in sorted(needed - {length}):
                self.close(other)
            if not _has_failed(node) and (cut := self._open[length].cut_for(node, op)) is not None:
                return self._join(node, op, cut)
            self.close(length)
        if op.light or op.is_view or not op.cuts or _has_failed(node):
            if op.prim.in_place is not None and not op.light:
                self.close_all()  # they may be the last to read what it can then overwrite
            return run_node(node)
        first = host_value(node.args[0])
        if _is_many_zeros(op, first) or (cut := blocks.best_cut(op, first)) is None:
            return run_node(node)
        if len(self._open.get(blocks.length_of(op, cut), _Group()).nodes) >= _MAX_MEMBERS:
            self.close_all()
        self._join(node, op, cut)

    def _write_through(self, node: Node, op: Op) -> bool:
        """Have a group compute the values of a write in their place. Returns whether it has."""
        target, values = op.operand_specs
        if id(node.args[0]) in self._lengths or _has_failed(node) or node.args[1].op.is_view:  # type: ignore[union-attr]
            return False
        spent = is_spent(node)
        if not spent and 2 * values.nbytes < target.nbytes:
            return False
        out = node.args[0].value if spent else recycled_empty(node.shape, node.dtype)
        window = op.prim.window(host_value(node.args[0]), values, out, **node.params)  # type: ignore[misc]
        if window is None:
            return False
        self.close(self._lengths[id(node.args[1])], (id(node.args[1]), window))
        if node.args[1].value is window:
            node.value, node.op, node.args, node.load = out, None, (), 0
        else:
            run_node(node)
        return True


def _nbytes(node: Node) -> int:
    return node.spec.nbytes


def _is_many_zeros(op: Op, first: NDArray) -> bool:
    """The system gives those without memory, until they are written to."""
    return op.nbytes >= UNTOUCHED and "shape" in op.params and not first.ndim and not any(first.tobytes())


def _has_failed(node: Node) -> bool:
    return any(arg.error is not None for arg in node.args)


def run_in_blocks(order: list[Node]) -> None:
    """Finish all of `order` and empty it, so that each intermediate is freed after its last use."""
    schedule = _Schedule()
    order.reverse()
    while order:
        schedule.add(order.pop())
    schedule.close_all()
