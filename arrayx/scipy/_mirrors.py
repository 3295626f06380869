"""A module for each public module of SciPy's, whose members are made when they are first asked for."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from arrayx.scipy._rules import RULES, WITH_RULES, replacement


def member(module: str, name: str) -> Any:
    """What stands for a member of one of SciPy's modules."""
    if name.startswith("__") and name not in ("__all__", "__version__"):
        raise AttributeError(f"module 'arrayx.{module}' has no attribute {name!r}")
    value = getattr(importlib.import_module(module), name)
    if name.startswith("_"):
        return value
    if isinstance(value, ModuleType):
        is_below = value.__name__ == f"{module}.{name}"
        return importlib.import_module(f"arrayx.{value.__name__}") if is_below else value
    path = f"{module}.{name}".removeprefix("scipy.")
    if (package := path.partition(".")[0]) in WITH_RULES:
        importlib.import_module(f"arrayx.scipy._{package}")
    made = replacement(path, value, RULES.get(path))
    if made is not value:
        made.__module__ = f"arrayx.{module}"
    return vars(sys.modules[f"arrayx.{module}"]).setdefault(name, made)


class _Mirrors(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("arrayx.scipy.") or "._" in name:
            return None
        theirs = importlib.util.find_spec(name.removeprefix("arrayx."))
        return theirs and ModuleSpec(name, self, is_package=theirs.submodule_search_locations is not None)

    def exec_module(self, module: ModuleType) -> None:
        theirs = importlib.import_module(module.__name__.removeprefix("arrayx."))
        vars(module).update(
            __doc__=theirs.__doc__,
            __getattr__=functools.partial(member, theirs.__name__),
            __dir__=functools.partial(dir, theirs),
        )


def install() -> None:
    sys.meta_path.append(_Mirrors())
