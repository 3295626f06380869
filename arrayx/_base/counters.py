"""Counts of what has run where, for `arrayx.xla.stats` and `dispatch_report`."""

import threading
from collections.abc import Iterable

from arrayx._base.forks import hold_across_forks

counters: dict[str, int] = {
    **dict.fromkeys(("compiles", "compiled_runs", "interpreted_runs", "host_fallbacks", "transfers"), 0),
    **dict.fromkeys(("waits", "uploads", "bytes_to_device", "bytes_to_host"), 0),
}

routes: dict[tuple[str, str, str], list[int]] = {}  # calls and bytes each way, by name, route and reason
routes_lock = threading.RLock()
hold_across_forks(routes_lock)


def count_routes(rows: Iterable[tuple[str, str, str, int, int, int]]) -> None:
    with routes_lock:
        for name, route, reason, *more in rows:
            counts = routes.setdefault((name, route, reason), [0, 0, 0])
            counts[:] = map(sum, zip(counts, more))
