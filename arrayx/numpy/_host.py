"""The names of NumPy that have no counterpart here. Its functions run on the host, and give Arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import arrayx as ax
from arrayx.numpy._calls import host_function, public
from arrayx.numpy._ufunc import ufunc


class _HostModule(ModuleType):
    def __init__(self, home: ModuleType) -> None:
        super().__init__(f"arrayx.{home.__name__}", home.__doc__)
        self.__getattr__ = other_names(home)  # type: ignore[method-assign]
        self.__dir__ = home.__dir__  # type: ignore[method-assign]


def other_names(home: ModuleType) -> Callable[[str], Any]:
    """The `__getattr__` of the module that stands for `home`."""

    @functools.cache
    def look_up(name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(f"module 'arrayx.{home.__name__}' has no attribute {name!r}")
        try:
            value = getattr(home, name)
        except AttributeError as error:
            if home is not np or name not in vars(ax) or "\n" in str(error):  # NumPy has its own advice
                raise
            raise AttributeError(
                f"{error}; use arrayx.{name}, which works with the same arrays", name=name
            ) from None
        if isinstance(value, ModuleType):
            return _HostModule(value)
        if isinstance(value, np.ufunc):
            return ufunc(value, None)
        if inspect.isroutine(value) or isinstance(value, type(np.sum)):
            return public(host_function(value, f"{home.__name__}.{name}"))
        return value

    return look_up
