"""Telling from reference counts whether anything else holds an object."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def _counts(items: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, items))


_SOLE = _counts([object()])[0]  # what the interpreter itself adds to a count is measured, not assumed


def other_holders(items: list[Any]) -> list[int]:
    """How many references there are to each item, besides the one in `items`."""
    return [count - _SOLE for count in _counts(items)]


def others(fetch: Callable[[Any, Any], Any], holder: Any, key: Any) -> int:
    """How many references there are to `fetch(holder, key)`, besides the holder's. `fetch` is a built-in."""
    return sys.getrefcount(fetch(holder, key)) - _SOLE
