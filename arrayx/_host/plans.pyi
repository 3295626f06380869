from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")

def noting_underflow(work: Callable[[], _T]) -> tuple[_T, bool]: ...
