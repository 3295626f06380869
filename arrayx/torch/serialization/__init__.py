"""PyTorch's files. `load` reads what PyTorch's `save` wrote, and PyTorch reads the arrays that `save` writes."""

from arrayx.torch.serialization._reading import load
from arrayx.torch.serialization._unpickling import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from arrayx.torch.serialization._writing import save

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]
