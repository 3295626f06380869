"""Trading memory for time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from arrayx._base.call_sites import call_for_user
from arrayx._core.checkpoints import checkpointed

R = TypeVar("R")


def checkpoint(function: Callable[..., R], /, *args: Any, use_reentrant: bool = False, **kwargs: Any) -> R:
    """`function(*args, **kwargs)`, keeping none of its intermediates: the backward pass computes them again.

    The gradient is the same, with random numbers and writes inside, and the function's Python runs once. It saves
    memory on the tape, under every transform and inside another checkpoint. `use_reentrant` has no effect.
    """
    with checkpointed():
        return call_for_user(function, *args, **kwargs)  # type: ignore[no-any-return]
