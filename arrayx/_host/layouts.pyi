from typing import Any

from typing_extensions import disjoint_base

@disjoint_base
class Value: ...

def broadcast_to(x: Any, shape: tuple[int, ...]) -> Any: ...
