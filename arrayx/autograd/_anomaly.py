"""Finding the line of user code behind a NaN gradient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from arrayx._base.call_sites import user_line
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import modes, setting
from arrayx._core.payloads import has_values, read
from arrayx._core.tape import PrimitiveNode, reachable
from arrayx._core.tracers import bottom


def _has_nan(x: Array) -> bool:
    x = bottom(live(x))
    return has_values(x) and bool(np.isnan(read(x, "detect_anomaly")).any())


def _note_origin(node: PrimitiveNode, operands: Sequence[Array], out: Any) -> None:
    node._origin = user_line()
    node._made_nan = any(map(_has_nan, out if type(out) is tuple else (out,))) and not any(
        map(_has_nan, operands)
    )


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Make a backward pass that meets a NaN raise an error that names the line of code that made it.

    Put the forward and the backward computation inside the block. It reads every result, so it is slow.
    """
    with setting("anomaly", True), setting("observers", (*modes.observers, _note_origin)):
        yield


def _first_forward_nan(start: PrimitiveNode) -> PrimitiveNode | None:
    makers = [n for n in reachable([start]) if isinstance(n, PrimitiveNode) and n._origin and n._made_nan]
    return min(makers, key=lambda node: node._number, default=None)


def check_for_nan(node: PrimitiveNode, cotangent: Array) -> None:
    """Raise if a cotangent that `node` has just computed holds a NaN."""
    if not _has_nan(cotangent):
        return
    maker = _first_forward_nan(node)
    if maker is not None:
        raise RuntimeError(
            f"detect_anomaly: {maker._prim.name} made a NaN at {maker._origin}, and {node.name()} "
            "passed it into a gradient"
        )
    where = f"at {node._origin}" if node._origin else "that ran outside detect_anomaly"
    raise RuntimeError(f"detect_anomaly: {node.name()} made a NaN gradient, for the operation {where}")
