from collections.abc import Callable
from typing import Any, TypeVar

from arrayx._core.array import Array

_F = TypeVar("_F", bound=Callable[..., Any])

def reader(general: _F, gives_views_only: bool = False, gives_scalars: bool = False) -> _F: ...
def writer(general: _F, may_exchange: Callable[[], bool]) -> _F: ...
def length(x: Array, /) -> int: ...
