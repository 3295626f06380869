"""What ran where."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import NamedTuple

from arrayx._base.forks import hold_across_forks


class DispatchRow(NamedTuple):
    """The calls of one function or method that took one route."""

    name: str
    route: str
    """A device's name, `"NumPy"`, or `"steps"` for a call that leaves the choice to each of its steps."""
    reason: str
    calls: int
    bytes_to_numpy: int
    bytes_to_device: int


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}" if count else ""
        count /= 1000
    return f"{count:,.1f} GB"


class DispatchReport(tuple[DispatchRow, ...]):
    """Rows in the order of their first call. It prints as a table."""

    def __str__(self) -> str:
        table = [("Call", "Ran on", "Calls", "To NumPy", "To device", "Why")]
        table += [(r.name, r.route, str(r.calls), *map(_size, r[4:]), r.reason) for r in self]  # type: ignore[misc]
        widths = [max(map(len, column)) for column in zip(*table)]
        return "\n".join(
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>>><", widths)).rstrip()
            for row in table
        )

    __repr__ = __str__


_counts: dict[tuple[str, str, str], list[int]] = {}
_lock = threading.RLock()
hold_across_forks(_lock)


def add(rows: Iterable[tuple[str, str, str, int, int, int]]) -> None:
    with _lock:
        for name, route, reason, *more in rows:
            counts = _counts.setdefault((name, route, reason), [0, 0, 0])
            counts[:] = map(sum, zip(counts, more))


def dispatch_report(*, clear: bool = False) -> DispatchReport:
    """Where scikit-learn's and SciPy's calls with arrayx arrays have run since `enable_dispatch`, and why.

    The bytes are those that dispatch handed over, whether or not that took a copy. `clear=True` starts the count again.
    """
    with _lock:
        report = DispatchReport(DispatchRow(*key, *counts) for key, counts in _counts.items())
        if clear:
            _counts.clear()
    return report
