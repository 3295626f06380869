from collections.abc import Iterable
from typing import Any

from typing_extensions import disjoint_base

@disjoint_base
class Kernels:
    @property
    def ufunc(self) -> Any: ...
    def __init__(self, ufunc: Any, dtypes: Iterable[Any] = ...) -> None: ...
