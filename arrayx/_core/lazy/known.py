"""Small integer work whose operands the host has. It can tell the result without waiting for the device.

The device still computes what its programs need, and integers come out the same on both.
"""

from __future__ import annotations

import numpy as np

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.errors import quiet
from arrayx._base.primitive import Params, Routine
from arrayx._base.settings import COMPILE
from arrayx._base.shapes import Spec
from arrayx._core.lazy.graph import Node

_MOST_ELEMENTS = 1 << 17
# In nanoseconds: what a formula may take, and the least that a step counts for, which bounds the depth.
_MOST_WORK, _LEAST_STEP = 5e6, 5e4


class Formula:
    """How to compute a node on the host, if anybody asks. It holds no node, and so no memory of the device."""

    __slots__ = ("parts", "work")

    def __init__(
        self, kernel: Routine, params: Params, operands: list[Formula | NDArray], work: float
    ) -> None:
        self.parts: tuple[Routine, Params, list[Formula | NDArray]] | NDArray = kernel, params, operands
        self.work = work

    def value(self) -> NDArray:
        if isinstance(parts := self.parts, np.ndarray):
            return parts
        kernel, params, operands = parts
        values = [x.value() if isinstance(x, Formula) else x for x in operands]
        self.parts = value = np.asarray(quiet().run(kernel, *values, **params))
        self.work = 0
        return value


def host_may_help(device: Device) -> bool:
    """Whether an accelerator's small work may run on the host. The processes of a mesh must all do the same."""
    return not (device._host or device._is_split) and COMPILE.get() == "auto"


def is_small_and_exact(spec: Spec) -> bool:
    return spec.dtype.kind in "ib" and spec.size <= _MOST_ELEMENTS


def follow(node: Node) -> None:
    """Give a new node, which `is_small_and_exact`, a formula if its operands allow."""
    op = node.op
    assert op is not None
    operands, work = [], max(op.cost, _LEAST_STEP)
    for arg in node.args:
        operand = arg.formula if arg.value is None else arg.value
        if operand is None or type(arg.spec) is not Spec or not is_small_and_exact(arg.spec):
            return
        operands.append(operand)
        work += operand.work if isinstance(operand, Formula) else 0
    if work <= _MOST_WORK and host_may_help(node.device):
        if op.prim.name == "argsort":  # the device's is always stable, and NumPy's only if asked
            node.params = {**node.params, "stable": True}
        node.formula = Formula(op.prim.numpy, node.params, operands, work)


def value_of(node: Node) -> NDArray | None:
    """The value of a node, if the host can tell it."""
    if node.value is not None or (formula := node.formula) is None:
        return node.value  # type: ignore[no-any-return]
    counters["interpreted_runs"] += formula.work > 0
    try:
        return formula.value()  # type: ignore[no-any-return]
    except (IndexError, ValueError, ArithmeticError):  # the device's check raises it, with its line
        node.formula = None
        return None
