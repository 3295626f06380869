"""The one place that imports JAX, on first use, and what a fork does to it."""

from __future__ import annotations

import contextlib
import glob
import os
import sys
from typing import Any

import numpy as np

_jax: Any = None
_forked = _running = False


def refuse_after_fork() -> None:
    if _forked:
        raise RuntimeError(
            "xla: this process was forked from one that had started XLA, whose threads do not survive a "
            "fork; use multiprocessing's 'spawn' or 'forkserver' start method, or the cpu device"
        )


def load_jax() -> Any:
    """The `jax` module."""
    global _jax
    refuse_after_fork()
    if _jax is None:
        state = np.random.get_state(legacy=False)  # importing JAX draws from NumPy's global generator
        try:
            import jax
            import jax.experimental.serialize_executable
            import jax.scipy.linalg
            import jax.scipy.special
        finally:
            np.random.set_state(state)
        _jax = jax
    return _jax


def load_jax_extensions() -> Any:
    """The `jax` module, with what it takes to define a primitive."""
    load_jax()
    import jax.extend.core
    import jax.interpreters.ad
    import jax.interpreters.batching
    import jax.interpreters.mlir

    return jax


def forked_after_start() -> bool:
    """Whether this is a forked child of a process that was running XLA."""
    return _forked


def _xla_has_threads() -> bool:
    """Whether the user's own JAX code has started XLA. JAX has no public way to ask, but Linux names threads."""
    for thread in glob.glob("/proc/self/task/*/comm"):
        with contextlib.suppress(OSError), open(thread, "rb") as name:
            if name.read().startswith(b"tf_XLA"):
                return True
    return False


def _before_fork() -> None:
    global _running
    _running = _running or _jax is not None or ("jax" in sys.modules and _xla_has_threads())


def _after_fork() -> None:
    global _forked
    _forked = _running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
