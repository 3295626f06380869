"""Narrow a collected test list, for the library plugins."""

from collections.abc import Callable

import pytest


def keep_only(config: pytest.Config, items: list[pytest.Item], wanted: Callable[[pytest.Item], bool]) -> None:
    """Deselect, in place, the items that are not `wanted`."""
    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
