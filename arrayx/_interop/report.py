"""What ran where."""

from __future__ import annotations

from typing import NamedTuple

from arrayx._base.counters import routes, routes_lock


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


def dispatch_report(*, clear: bool = False) -> DispatchReport:
    """Where scikit-learn's and SciPy's calls with arrayx arrays have run since `enable_dispatch`, and why.

    With dispatch or without, a call that itself takes an accelerator's data to NumPy is counted for each array.
    The bytes are those that dispatch handed over, whether or not that took a copy. `clear=True` starts the count again.
    """
    with routes_lock:
        report = DispatchReport(DispatchRow(*key, *counts) for key, counts in routes.items())
        if clear:
            routes.clear()
    return report
