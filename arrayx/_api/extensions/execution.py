"""Control over when and how pending work runs."""

from __future__ import annotations

from arrayx._base.settings import Options
from arrayx._base.shapes import as_int
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.lazy import syncing
from arrayx._core.payloads import memory_of, node_of
from arrayx._host import pending, thread_limits, threads  # noqa: F401

_PRECISIONS = {"highest": "highest", "high": "high", "medium": "default"}  # PyTorch's names, and JAX's


def sync(*arrays: Array, wait: bool = True) -> None:
    """Compute every live pending array, or only the given ones together, and wait until they are done.

    With `wait=False` an accelerator is only given the work. Deferred errors stay for the reads to raise, except
    one that has made an accelerator skip a write.
    """
    if not arrays:
        pending.finish_all()
    for x in arrays:
        memory_of(live(x))
    syncing.sync([node for x in arrays if (node := node_of(live(x))) is not None] if arrays else None, wait)


def set_num_threads(count: int, /) -> None:
    """Share large work on NumPy's kernels among so many threads. Their number changes no result.

    XLA and BLAS have threads of their own, which this leaves alone.
    """
    count = as_int(count, "set_num_threads", "the count")
    if not 1 <= count <= 1024:
        raise ValueError(f"set_num_threads: the count must be from 1 to 1024, not {count}")
    threads.set_thread_count(count)


def get_num_threads() -> int:
    """What `set_num_threads` has set; before that, the processors that the process may use, up to OMP_NUM_THREADS."""
    return threads.thread_count()


def set_float32_matmul_precision(precision: str, /) -> None:
    """Let accelerators multiply float32 matrices faster, with fewer digits: "high" allows TF32 on a GPU.

    The default is "highest", full float32. It holds for all threads, and for programs that run from now on.
    """
    if precision not in _PRECISIONS:
        raise ValueError(
            f"set_float32_matmul_precision: {precision!r} is not one of {', '.join(_PRECISIONS)}"
        )
    Options.matmul_precision = _PRECISIONS[precision]


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` has set."""
    return next(name for name, value in _PRECISIONS.items() if value == Options.matmul_precision)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Make a GPU give the same bits on every run, at a cost in speed. The host does so in any case.

    It holds for all threads, and for programs that run from now on. Every operation has a deterministic form, so
    PyTorch's `warn_only` changes nothing.
    """
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: expected True or False, not {mode!r}")
    Options.deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` has set."""
    return Options.deterministic
