"""Running a pending graph node by node on the NumPy kernels."""

from __future__ import annotations

from operator import getitem
from typing import Any

import numpy as np

from arrayx._backends.numpy import blocks, threads
from arrayx._backends.xla.faults import fresh
from arrayx._base.shapes import Spec
from arrayx._base.wording import deferred
from arrayx._ir.ops import Op
from arrayx._lazy.buffers import host_value
from arrayx._lazy.graph import Node
from arrayx._memory.host import HEAVY, LARGE, PHYSICAL_MEMORY
from arrayx._memory.pool import holds_alone, recycled_empty
from arrayx._memory.references import others

# Errors that come from the values, so that trying again would raise them again.
OF_THE_VALUES = (IndexError, ValueError, ArithmeticError)
LOST = "xla: this array's memory was being reused by a computation that failed"


def check_fits(op: Op) -> None:
    if op.nbytes > PHYSICAL_MEMORY:
        raise MemoryError(f"{op.prim.name}: a result of shape {op.spec.shape} does not fit in memory")


def is_spent(node: Node) -> bool:
    """Whether the first operand dies with this operation, and nothing else can reach its memory."""
    return (
        not others(getitem, node.args, 0)
        and node.args[0].buffer is None
        and holds_alone(getattr, node.args[0], "value")
    )


def _write(node: Node, op: Op) -> None:
    """A write to a large array. After an interrupt, one that stores can start again, but not one that adds."""
    adds = node.params.get("add")
    spent = is_spent(node) and (not adds or op.nbytes >= HEAVY // 4)
    first, *rest = map(host_value, node.args)
    out = first if spent else blocks.copied(first)

    def work() -> None:
        op.prim.in_place(out, *rest, **node.params)  # type: ignore[misc]
        node.value, node.op, node.args, node.load = out, None, (), 0

    if spent and adds:
        threads.uninterrupted(work)
    else:
        work()


def _evaluate(node: Node, op: Op) -> Any:
    values = list(map(host_value, node.args))
    if op.prim.takes_out and op.nbytes >= LARGE:
        return op.prim.numpy(*values, out=recycled_empty(node.shape, node.dtype), **node.params)
    value = op.prim.numpy(*values, **node.params)
    # A small view of a large array would keep it alive, and stand in the way of writing to it.
    return value.copy() if op.is_view and op.shrinks and op.nbytes < LARGE else value


def run_node(node: Node) -> None:
    """Finish one node whose operands are finished. Call it inside `quiet()`."""
    op = node.op
    assert op is not None
    node.error = next((arg.error for arg in node.args if arg.error is not None), None)
    try:
        if node.error is None and op.prim.in_place is not None and not op.light:
            return _write(node, op)
        if node.error is None:
            value = _evaluate(node, op)
            node.value = np.asarray(value) if type(op.spec) is Spec else value
            if op.stays_pending:
                return
    except OF_THE_VALUES as error:
        node.error = deferred(fresh(error), node.site)
    node.op, node.args, node.load = None, (), 0


def run_light(node: Node) -> bool:
    """Finish a small node whose operands are all on the host, if nothing unusual happens."""
    op, args = node.op, node.args
    if op is None or not op.light:
        return False
    values = []
    for arg in args:
        if (value := arg.value) is None:
            return False
        values.append(value)
    try:
        value = op.prim.numpy(*values, **node.params) if node.params else op.prim.numpy(*values)
    except OF_THE_VALUES:
        return False
    node.value = value if type(value) is np.ndarray else np.asarray(value)
    node.op, node.args, node.load = None, (), 0
    return True


def interpret(order: list[Node]) -> None:
    """Finish all of `order` and empty it, so that each intermediate is freed after its last use."""
    order.reverse()
    while order:
        node = order.pop()
        if not run_light(node):
            run_node(node)
