"""Giving a script's own files `arrayx.numpy` for `numpy`, or `arrayx.torch` for `torch`.

A child process runs this file as it starts, under the name `sitecustomize`, whatever has started it. So the file
imports nothing of arrayx before the script does.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_VARIABLE = "ARRAYX_REDIRECT"
_HERE = Path(__file__).resolve().parent
_ARRAYX = _HERE.parents[1]


class _Redirection:
    """The `packages` to replace for the script in `folder`. `installed` are the libraries' entries of `sys.path`."""

    def __init__(self, packages: Sequence[str], folder: str, installed: Sequence[str]) -> None:
        self.packages, self.folder = packages, Path(folder)
        self.installed = {_ARRAYX, *map(Path, installed)}

    def applies(self, name: str, importer: Mapping[str, Any]) -> bool:
        """Whether to redirect an import by the module with these globals. The nearest root above its file decides."""
        if str(name).partition(".")[0] not in self.packages or not importer.get("__file__"):
            return False
        roots = {self.folder, *self.installed, *(Path(entry).resolve() for entry in sys.path)}
        file = Path(importer["__file__"]).resolve()
        root = next((above for above in file.parents if above in roots), None)
        if root is None or root in self.installed:
            return False
        return file.parent == self.folder or not any(root.glob("*.dist-info"))

    def install(self) -> None:
        plain = builtins.__import__

        def statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            # Compiled code imports with its caller's globals and an empty list, as `pickle` does for an ndarray.
            is_compiled = fromlist == [] and globals is not None and globals is locals
            if level or is_compiled or not self.applies(name, globals or sys._getframe(1).f_globals):
                return plain(name, globals, locals, fromlist, level)
            module = plain(f"arrayx.{name}", None, None, fromlist)
            return module if fromlist else sys.modules[f"arrayx.{name.partition('.')[0]}"]

        builtins.__import__ = statement
        importlib.import_module = self._by_name(importlib.import_module)
        importlib.util.find_spec = self._by_name(importlib.util.find_spec)

    def _by_name(self, plain: Callable[..., Any]) -> Callable[..., Any]:
        def call(name: str, package: str | None = None) -> Any:
            return plain(
                f"arrayx.{name}" if self.applies(name, sys._getframe(1).f_globals) else name, package
            )

        return call


def redirect(packages: Sequence[str], folder: str) -> None:
    """From now on, here and in child processes. What `sys.path` has now is installed, but `folder` and `PYTHONPATH`."""
    given = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    installed = sorted({*map(os.path.realpath, sys.path)} - {folder, *map(os.path.realpath, given)})
    os.environ[_VARIABLE] = json.dumps([sys.prefix, packages, folder, installed])
    os.environ["PYTHONPATH"] = os.pathsep.join([str(_HERE), *given])
    _Redirection(packages, folder, installed).install()


def _start_child() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    prefix, *settings = json.loads(os.environ.get(_VARIABLE, "[null]"))
    if prefix == sys.prefix:  # another environment may have no arrayx
        _Redirection(*settings).install()
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden is not None and hidden.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(module)


if __name__ == "sitecustomize":
    _start_child()
