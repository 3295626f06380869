from collections.abc import Callable
from typing import Any, TypeVar

from arrayx._base.primitive import Record
from arrayx._core.array import Array

_F = TypeVar("_F", bound=Callable[..., Any])

def unpromoted(prim: Record, x: Any, y: Any = None) -> Array | None: ...
def operator(general: _F, prim: Record, form: str = "") -> _F: ...
