"""The names and modules of NumPy that have no counterpart here. Their functions run on the host, and give Arrays."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

import arrayx as ax
from arrayx._api.interop.host_calls import host_function
from arrayx.numpy._holders import counterpart_of
from arrayx.numpy._ufunc import ufunc

_PREFIX = "arrayx."
_ON_THE_TOP_LEVEL = ("numpy", "numpy.linalg", "numpy.fft")


def _ours(home: ModuleType, name: str, value: Any) -> Any:
    """What stands here for one of the values of a module of NumPy's."""
    if isinstance(value, ModuleType):
        return (
            importlib.import_module(_PREFIX + value.__name__) if value.__name__.startswith("numpy") else value
        )
    for top in () if home.__name__ in _ON_THE_TOP_LEVEL else _ON_THE_TOP_LEVEL:
        if vars(importlib.import_module(top)).get(name, ...) is value:
            return getattr(sys.modules[_PREFIX + top], name)
    if isinstance(value, np.ufunc):
        return ufunc(value, None)
    if inspect.isroutine(value) or isinstance(value, type(np.sum)):
        return host_function(value, f"{home.__name__}.{name}")
    return counterpart_of(value) if isinstance(value, type) else value


def other_names(
    home: ModuleType, names: dict[str, Any], convert: Callable[[ModuleType, str, Any], Any] = _ours
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module that stands for `home`, whose globals are `names`."""
    own = sorted(names)
    names.setdefault("__path__", [])  # so that NumPy's modules below it can be imported

    def look_up(name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(f"module '{_PREFIX}{home.__name__}' has no attribute {name!r}")
        try:
            value = getattr(home, name)
        except AttributeError as error:
            if home is not np or name not in vars(ax) or "\n" in str(error):  # NumPy has its own advice
                raise
            raise AttributeError(
                f"{error}; use arrayx.{name}, which works with the same arrays", name=name
            ) from None
        return names.setdefault(name, convert(home, name, value))

    return look_up, own.copy


class _Mirror:
    """Imports each module of NumPy's that has no file here."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(f"{_PREFIX}numpy."):
            return None
        try:
            importlib.import_module(name.removeprefix(_PREFIX))
        except ModuleNotFoundError:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home, names = sys.modules[module.__name__.removeprefix(_PREFIX)], vars(module)
        names["__all__"] = getattr(home, "__all__", None) or [name for name in vars(home) if name[0] != "_"]
        names.update(__doc__=home.__doc__, __getattr__=other_names(home, names)[0], __dir__=home.__dir__)


sys.meta_path.append(_Mirror())
