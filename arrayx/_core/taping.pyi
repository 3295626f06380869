from collections.abc import Callable, Sequence
from typing import Any

from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._core.array import Array
from arrayx._core.tape import Edge, PrimitiveNode

def record(
    prim: PrimitiveDef,
    params: Params,
    edges: list[Edge | None],
    operands: Sequence[Array],
    out: Any,
    level: Any = None,
    keep: Callable[[Array], Array] | None = None,
) -> PrimitiveNode | None: ...
def edges_of_results(node: PrimitiveNode, out: Any) -> list[tuple[Array, Edge | None]]: ...
