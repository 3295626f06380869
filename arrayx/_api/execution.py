"""Control over when pending work runs."""

from __future__ import annotations

from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._lazy import syncing
from arrayx._lazy.graph import Node


def sync(*arrays: Array, wait: bool = True) -> None:
    """Compute every live pending array, or only the given ones together, and wait until they are done.

    With `wait=False` an accelerator is only given the work. Deferred errors stay for the reads to raise.
    """
    payloads = [live(x)._data for x in arrays]
    syncing.sync([data for data in payloads if type(data) is Node] if arrays else None, wait)
