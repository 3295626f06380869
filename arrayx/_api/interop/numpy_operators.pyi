from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from typing_extensions import disjoint_base

from arrayx._base.primitive import PrimitiveDef
from arrayx._core.operators import Operator

_F = TypeVar("_F", bound=Callable[..., Any])

NUMBERS: frozenset[type]

@disjoint_base
class NumPyOperator(Operator):
    def __init__(
        self, general: Any, prim: PrimitiveDef | None, form: str, theirs: Any, ufunc: Any
    ) -> None: ...

@disjoint_base
class Ufunc:
    @property
    def _original(self) -> np.ufunc: ...
    @property
    def _count(self) -> int: ...
    def __init__(self, original: np.ufunc, has_kernels: bool) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def dot_in_front_of(general: _F) -> _F: ...
def numpy_unary(general: _F, theirs: Any, ufunc: Any) -> _F: ...
def array_ufunc(general: _F, reflected: dict[Any, str]) -> _F: ...
