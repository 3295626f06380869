"""`arrayx.autograd.checkpoint` with PyTorch's arguments."""

from collections.abc import Callable as _Callable, Iterable as _Iterable
from typing import Any as _Any

import arrayx as _ax

__all__ = ["checkpoint", "checkpoint_sequential"]


def checkpoint(
    function: _Callable[..., _Any],
    *args: _Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: _Any,
) -> _Any:
    """Call a function, keeping none of its intermediates. Its random numbers are always the same the second time."""
    return _ax.autograd.checkpoint(function, *args, **kwargs)


def checkpoint_sequential(
    functions: _Iterable[_Callable[..., _Any]], segments: int, input: _Any, **switches: _Any
) -> _Any:
    """Apply functions one after the other, in so many segments, of which all but the last are checkpointed."""
    steps = list(functions)
    size = len(steps) // segments

    def run(part: list[_Callable[..., _Any]], x: _Any) -> _Any:
        for step in part:
            x = step(x)
        return x

    for k in range(segments - 1):
        input = checkpoint(run, steps[k * size : (k + 1) * size], input, **switches)
    return run(steps[(segments - 1) * size :], input)
