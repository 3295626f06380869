from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

ANY_SIZE: float
FUSES: int
GROWS: int
VIEWS: int

def directly(
    function: Callable[..., Any],
    args: Any,
    kwargs: dict[str, Any],
    limit: float,
    targets: Sequence[Any] = (),
    is_method: bool = False,
) -> Any: ...
def in_front_of(general: _F, describe: Callable[[], tuple[Any, ...]], viewer: _F | None = None) -> _F: ...
