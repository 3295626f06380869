"""The one place that imports JAX, on first use."""

from __future__ import annotations

import os
from typing import Any

_jax: Any = None
_forked = False


def load_jax() -> Any:
    """The `jax` module."""
    global _jax
    if _forked:
        raise RuntimeError(
            "xla: this process was forked from one that had started XLA, whose threads do not survive a "
            "fork; use multiprocessing's 'spawn' or 'forkserver' start method, or the cpu device"
        )
    if _jax is None:
        import jax
        import jax.experimental.serialize_executable
        import jax.scipy.linalg
        import jax.scipy.special

        _jax = jax
    return _jax


def forked_after_start() -> bool:
    """Whether this is a forked child of a process that was running XLA."""
    return _forked


def _after_fork() -> None:
    global _forked
    _forked = _jax is not None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
