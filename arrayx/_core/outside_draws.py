"""Random numbers from other generators than arrayx's, where a function's Python does not run for each use."""

from __future__ import annotations

from arrayx._core.modes import modes

# `compile` runs the plain function after such a draw, and the branches of a `switch` are recorded for each call.
_RUN_EACH_TIME = ("compile", "cond", "switch")


def refuse_if_reused(op: str) -> None:
    """Raise if numbers that are drawn now would serve for several iterations, rows or calls."""
    trace = modes.trace
    while trace is not None and trace.name in _RUN_EACH_TIME:
        trace = trace.parent
    if trace is not None or modes.row is not None or modes.draws_refused:
        where = "vmap, whose rows would all get" if trace is None else f"{trace.name}, which would always use"
        raise RuntimeError(
            f"{op}: this draws inside {where} the same random numbers; draw them outside and pass them in, or use "
            "arrayx.random"
        )
