"""Looking into the lazy device, and functions across the border with JAX."""

from arrayx._base.counters import counters as _counters
from arrayx._base.stable_names import publish as _publish
from arrayx._core.array import Array as _Array
from arrayx._core.dispatch import live as _live
from arrayx._core.lazy import (
    anticipation as _anticipation,
    buckets as _buckets,
    evaluation as _evaluation,
    policy as _policy,
    programs as _programs,
)
from arrayx._core.lazy.explaining import explained as _explained
from arrayx._core.payloads import node_of as _node_of, pending_steps as _pending_steps
from arrayx._host.buffers import free_kept_blocks as _free_kept_blocks
from arrayx._transforms.bridge import from_jax, to_jax
from arrayx._xla.pool import empty_pool as _empty_pool

__all__ = ["clear_cache", "explain", "from_jax", "stats", "to_jax"]


def stats() -> dict[str, int]:
    """What the lazy device has done in this process.

    - `compiles`: programs compiled, without those found on disk.
    - `compiled_runs`: their launches. `interpreted_runs`: graphs that ran on the NumPy kernels.
    - `waits`: times that the host waited for a program. Reads with no launch between them are one.
    - `uploads`, `bytes_to_device`, `bytes_to_host`: what was copied to and from an accelerator, with scalars.
    - `transfers`: arrays, but not scalars on their way in, that were moved to or from any XLA device.
    - `host_fallbacks`: operations that XLA cannot express, and calls that took an accelerator's data to NumPy.
    """
    return dict(_counters)


def explain(x: _Array, /, *, optimized: bool = False) -> str:
    """What reading `x` would run: the pending operations, where they would run, and for XLA their StableHLO.

    Nothing is computed. With `optimized`, the program is compiled, and shown as XLA has rewritten it.
    """
    if not isinstance(x, _Array):
        raise TypeError(f"explain: expected an Array, not {type(x).__name__}")
    if steps := _pending_steps(_live(x)):
        head = (
            f"{len(steps)} pending operations on {x.device}.\n\nThese run in one pass of the host's executor:"
        )
        return "\n  ".join([head, *steps])
    node = _node_of(_live(x))
    if node is None or node.op is None:
        return f"Nothing is pending for this array on {x.device}."
    return _explained(node, optimized)


def clear_cache() -> None:
    """Forget the compiled programs in memory, what each loop has cost so far, and the pooled buffers."""
    with _evaluation.lock:
        _programs.forget()
        _policy.forget()
        _buckets.forget()
        _anticipation.forget()
        _empty_pool()
        _free_kept_blocks()


_publish(__name__)
