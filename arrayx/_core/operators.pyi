from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from arrayx._base.primitive import PrimitiveDef
from arrayx._core.array import Array

def unpromoted(prim: PrimitiveDef, x: Any, y: Any = None) -> Array | None: ...

@disjoint_base
class Operator:
    def __init__(
        self, general: Callable[..., Any], prim: PrimitiveDef | None = None, form: str = ""
    ) -> None: ...
    def __call__(
        self, x: Array, other: Any = None, value: Any = None, *, is_for_user: bool = False
    ) -> Any: ...
