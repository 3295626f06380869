"""Tracked values that have left as Python numbers or new leaves, and the gradients that would lack their part.

Such a value may come back into the computation as a constant. So all that it depends on is marked, and a gradient that
reaches a mark raises, unless its result was complete before the value left.
"""

from __future__ import annotations

import threading
import weakref
from types import FrameType
from typing import Any

from arrayx._base.call_sites import user_frame, user_line
from arrayx._base.number_uses import Use, use_at
from arrayx._core.array import Array
from arrayx._core.modes import modes
from arrayx._core.tape import Leaf, TapeNode, next_number
from arrayx._core.tracers import Dual, Tracer

LOST = "gradient would be lost"  # in every error about a tracked array that would leave arrayx
PASSED: Any = object()  # the mark of a node that a finished backward pass has been through
_GO_BETWEENS = frozenset({"copy", "copyreg", "pickle"})  # between `deepcopy(model)` and an array

# Leaves that only a formula in Python leads to would get no gradient at all, and so meet no mark.
_in_formulas: weakref.WeakSet[TapeNode] = weakref.WeakSet()


class Escape:
    """One conversion."""

    def __init__(self, message: str, use: Use, loss: int | None) -> None:
        """`loss` is the number of the node that was converted, if that may have been a loss on its way to a log."""
        self.message, self.use, self.loss = message, use, loss
        self.number, self.thread = next_number(), threading.get_ident()
        self.until: int | None = None  # once it has raised, it spares what is computed later

    def concerns(self, root: TapeNode) -> bool:
        if root._number < self.number or (self.until is not None and root._number > self.until):
            return False
        # A function of the loss alone, such as `loss / 4`, is the loss too.
        while (
            self.loss is not None
            and root._number > self.loss
            and len(edges := list(filter(None, root._edges))) == 1
        ):
            root = edges[0][0]
        return root._number != self.loss

    def refusal(self) -> RuntimeError:
        self.until = self.until or next_number()
        return RuntimeError(self.message)


def note_escape(
    x: Array, op: str, result: str, advice: str, on_the_tape: bool = True, caller: FrameType | None = None
) -> None:
    """`op` has made `result` of an up-to-date array. A number goes to the frame `caller`."""
    if not modes.grad or (x._edge is None and not isinstance(x._held, Tracer)):
        return
    frame = user_frame(_GO_BETWEENS)
    use = use_at(frame.f_code, frame.f_lasti) if frame is caller else Use.KEPT
    if use is Use.SHOWN:
        return
    message = (
        f"{op} at {user_line(frame)} made {result} of a tracked array, so a part of the {LOST}; {advice}"
    )
    may_be_loss = op == "float" and use is Use.KEPT
    while isinstance(tracer := x._held, Tracer):
        if isinstance(tracer, Dual):
            tracer.level.escapes.append((tracer.tangent, message))
        elif tracer.edge is not None:
            _mark(tracer.edge[0], message, use, may_be_loss, caller is not None)
        x = tracer.inner
    if x._edge is not None and on_the_tape:
        _mark(x._edge[0], message, use, may_be_loss, caller is not None)


def _mark(source: TapeNode, message: str, use: Use, may_be_loss: bool, is_number: bool) -> None:
    loss = source._number if may_be_loss and type(source) is not Leaf else None
    escape, waiting = Escape(message, use, loss), [source]
    while waiting:
        node = waiting.pop()
        mark = node._escape
        if mark is PASSED:
            # Between the steps of a training loop, a number is taken to be for the log.
            if type(node) is not Leaf or (use is Use.KEPT and is_number):
                continue
        elif mark is not None and mark.until is None and mark.use >= use and mark.thread == escape.thread:
            continue
        node._escape = escape
        if type(node) is Leaf and use is Use.COMPUTED:
            _in_formulas.add(node)
        waiting += [edge[0] for edge in node._edges if edge is not None]


def check(node: TapeNode, roots: list[TapeNode]) -> None:
    """Raise if the gradient of `roots` by `node` would lack a part. No roots are a result that seems constant."""
    mark = node._escape
    if mark is not None and mark is not PASSED and mark.thread == threading.get_ident():
        if not roots or any(mark.concerns(root) for root in roots):
            raise mark.refusal()


def check_leaves_in_formulas(roots: list[TapeNode]) -> None:
    for leaf in list(_in_formulas) if _in_formulas else ():
        if leaf.variable is not None:  # type: ignore[attr-defined]
            check(leaf, roots)
            _in_formulas.discard(leaf)
