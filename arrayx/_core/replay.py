"""Running a `Function` through `bind`, which gives it every transform and every device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from arrayx._base.devices import Device
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import bind, live
from arrayx._core.payloads import from_host, raise_now
from arrayx._ir.function import Function, last_uses
from arrayx._ir.ops import LITERAL, PICK, SIZE


def replay(
    function: Function,
    operands: Sequence[Array],
    scope: Callable[[], AbstractContextManager[None]] = nullcontext,
    device: Device | None = None,
) -> list[Array]:
    """The outputs, which may share memory with the operands. Checkpointed parts run inside a `scope`."""
    values: list[Any] = [None] * len(function.instructions) + [live(x) for x in reversed(operands)]
    device = device or operands[0].device
    entered: list[tuple[int, ExitStack]] = []
    try:
        for k, ((op, numbers, path), dying) in enumerate(zip(function.instructions, last_uses(function))):
            while entered and path[len(entered) - 1 : len(entered)] != (entered[-1][0],):
                entered.pop()[1].close()
            for name in path[len(entered) :]:
                entered.append((name, ExitStack()))
                entered[-1][1].enter_context(scope())
            if op.prim is LITERAL:
                values[k] = from_host(LITERAL.numpy(**op.params), device)
            elif op.prim is SIZE:
                values[k] = scalar(op.params["number"], op.params["dtype"], device)
            elif op.prim is PICK:
                values[k] = values[numbers[0]][op.params["index"]]
            else:
                values[k] = bind(op.prim, [values[n] for n in numbers], op.params)  # type: ignore[arg-type]
            for number in dying:
                values[number] = None
    finally:
        while entered:
            entered.pop()[1].close()
    for number in function.kept:
        raise_now(values[number])
    return [values[n] for n in function.outputs]
