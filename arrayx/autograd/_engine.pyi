from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, final

from arrayx._base.primitive import Params, PrimitiveDef, Wants
from arrayx._base.shapes import Shape
from arrayx._core.array import Array
from arrayx._core.tape import Edge

class Seed(NamedTuple):
    """A cotangent that starts the pass."""

    edge: Edge
    cotangent: Array
    mask: Array | None = None
    kind: Wants = ...  # the least that a node has to want to get the mask

class Gradient(NamedTuple):
    """A cotangent that the pass hands out, and whether nothing else can reach its memory."""

    value: Array
    owned: bool
    mask: Array | None = None  # if its leaf wants one, and not every element contributes

def apply_rules(
    prim: PrimitiveDef,
    rules: Sequence[Any],
    g: Any,
    active: Sequence[int],
    operands: Sequence[Any],
    out: Any,
    shapes: Sequence[Shape],
    params: Params,
) -> list[Any]: ...

@final
class Pass:
    def __init__(
        self, targets: Collection[Edge] | None, retain_graph: bool, calls_hooks: bool = True
    ) -> None: ...
    def run(self, seeds: Sequence[Seed]) -> dict[Edge, Gradient]: ...
