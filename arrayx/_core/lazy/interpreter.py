"""Running pending nodes one by one on the NumPy kernels: what XLA cannot express, or all when nothing is compiled."""

from __future__ import annotations

import numpy as np

from arrayx._base.memory import PHYSICAL_MEMORY
from arrayx._base.shapes import Spec
from arrayx._base.wording import deferred
from arrayx._core.lazy.buffers import host_value
from arrayx._core.lazy.graph import Node
from arrayx._host.buffers import roomy
from arrayx._ir.ops import Op
from arrayx._xla.faults import fresh

# Errors that come from the values, so that trying again would raise them again.
_OF_THE_VALUES = (IndexError, ValueError, ArithmeticError)


def check_fits(op: Op) -> None:
    if op.nbytes > PHYSICAL_MEMORY and not op.is_view:
        raise MemoryError(f"{op.prim.name}: a result of shape {op.spec.shape} does not fit in memory")


def run_node(node: Node) -> None:
    """Finish one node whose operands are finished."""
    op = node.op
    assert op is not None
    node.error = next((arg.error for arg in node.args if arg.error is not None), None)
    if node.error is None:
        check_fits(op)
        try:
            value = roomy().run(op.prim.numpy, *map(host_value, node.args), **node.params)
            node.value = np.asarray(value) if type(op.spec) is Spec else value
        except _OF_THE_VALUES as error:
            node.error = deferred(fresh(error), node.site)
    node.op, node.args, node.load = None, (), 0


def interpret(order: list[Node]) -> None:
    """Finish all of `order` and empty it, so that each intermediate is freed after its last use."""
    order.reverse()
    while order:
        run_node(order.pop())
