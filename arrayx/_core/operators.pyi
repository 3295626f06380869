from collections.abc import Callable
from typing import Any, TypeVar

from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._core.array import Array
from arrayx._core.eager import Shortcut

_F = TypeVar("_F", bound=Callable[..., Any])

NUMBERS: frozenset[type]

def operator(general: _F, shortcut: Shortcut, form: str = "") -> _F: ...
def place_with(function: Callable[[NDArray, Device, int], Array]) -> None:
    """Say how an ndarray that is not in C order becomes a lazy array that keeps its order."""

def numpy_operator(general: _F, theirs: Any, ufunc: Any, shortcut: Shortcut | None, form: str = "") -> _F: ...
def numpy_unary(general: _F, theirs: Any, ufunc: Any) -> _F: ...
def numpy_ufunc(general: _F) -> _F: ...
def array_ufunc(general: _F, reflected: dict[Any, str]) -> _F: ...
