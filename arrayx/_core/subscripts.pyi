from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from arrayx._base.primitive import Params
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._core.operators import Operator

@disjoint_base
class Reader(Operator):
    def __init__(
        self, general: Callable[..., Any], gives_views_only: bool = False, gives_scalars: bool = False
    ) -> None: ...

@disjoint_base
class Writer(Operator):
    def __init__(self, general: Callable[..., Any], may_exchange: Callable[[], bool]) -> None: ...

def linked_view(x: Array, prim: Primitive, params: Params) -> Array: ...
def length(x: Array, /) -> int: ...
