"""Looking into the lazy device."""

from __future__ import annotations

from arrayx._lazy import buffers as _buffers, evaluation as _evaluation, placement as _placement
from arrayx._lazy.counters import counters as _counters

__all__ = ["clear_cache", "stats"]


def stats() -> dict[str, int]:
    """What the lazy device has done in this process.

    `compiles` counts programs compiled, `compiled_runs` their runs, `interpreted_runs` graphs run on the
    NumPy kernels, `host_fallbacks` operations that XLA cannot express, and `transfers` arrays (but not
    scalars on their way in) copied to or from a device.
    """
    return dict(_counters)


def clear_cache() -> None:
    """Forget the compiled programs in memory, what each graph has cost so far, and the pooled buffers."""
    with _evaluation.lock:
        _placement.forget()
        _buffers.empty_pool()
