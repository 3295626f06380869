"""Diverting another library's functions, also those that it has yet to import, and putting them back.

A function stays the same object and gets other code. So names that a program imported earlier, bound methods,
the library's own tables and pickles all keep working, and nothing has to be found again to undo it.
"""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, FunctionType, ModuleType
from typing import Any

from arrayx._base.call_sites import UNCOUNTED, uncounted

_TARGET = "_arrayx_target"

# What each diverted function had: its code, its keyword defaults, and the attributes that it has gained.
_before: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, Any, list[str]]] = (
    weakref.WeakKeyDictionary()
)


@functools.cache
def _trampoline(cells: int, is_generator: bool) -> CodeType:
    """Code that calls its target. A function takes only code of its kind, with a free variable for each cell."""
    names = "".join(f"cell{k}, " for k in range(cells))
    call = f"({'yield from ' * is_generator}{_TARGET}(*args, **kwargs))"
    source = f"lambda {names}: lambda *args, {_TARGET}, **kwargs: {call} if True else ({names})"
    return eval(compile(source, UNCOUNTED, "eval"))(*[None] * cells).__code__  # type: ignore[no-any-return]


def divert(function: FunctionType, target_for: Callable[[FunctionType], Callable[..., Any]]) -> None:
    """Send the calls of a function to `target_for(original)`, unless it is diverted already."""
    if function in _before:
        return
    code, defaults = function.__code__, function.__kwdefaults__
    original = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__, original.__qualname__ = defaults, function.__qualname__
    original.__name__, original.__module__ = function.__name__, function.__module__
    original.__dict__.update(vars(function))
    gained: dict[str, Any] = {}
    if "__wrapped__" not in vars(function):
        gained = {"__wrapped__": original, "__signature__": inspect.signature(function)}
        gained = {name: value for name, value in gained.items() if name not in vars(function)}
    _before[function] = code, defaults, list(gained)
    function.__dict__.update(gained)
    function.__kwdefaults__ = {**(defaults or {}), _TARGET: target_for(original)}
    trampoline = _trampoline(len(code.co_freevars), inspect.isgeneratorfunction(function))
    function.__code__ = trampoline.replace(co_name=code.co_name)


def restore_all() -> None:
    for function, (code, defaults, gained) in list(_before.items()):
        function.__code__, function.__kwdefaults__ = code, defaults
        for name in gained:
            del function.__dict__[name]
    _before.clear()


def methods_of(cls: type) -> Iterator[tuple[str, FunctionType, bool]]:
    """The Python functions that a class itself defines, by name, and whether each takes an instance."""
    for name, member in list(vars(cls).items()):
        # scikit-learn's `available_if` keeps the function as `fn`.
        function = member if type(member) is FunctionType else getattr(member, "__func__", None)
        function = function or getattr(member, "fn", None)
        if type(function) is FunctionType:
            yield name, function, not isinstance(member, staticmethod | classmethod)


class ImportWatch(MetaPathFinder):
    """Tells of each module of some packages, once it is loaded."""

    def __init__(self, listeners: dict[str, Callable[[ModuleType], None]]) -> None:
        self._listeners = listeners

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name, module in list(sys.modules.items()):
            if self._is_watched(name):
                self.loaded(module)

    def stop(self) -> None:
        sys.meta_path.remove(self)

    def _is_watched(self, name: str) -> bool:
        return name.partition(".")[0] in self._listeners

    def loaded(self, module: ModuleType) -> None:
        if self._is_watched(name := getattr(module, "__name__", "")):
            self._listeners[name.partition(".")[0]](module)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if self._is_watched(name) else None
        if spec is None or spec.loader is None or not (spec.origin or "").endswith(".py"):
            return None
        spec.loader = _Telling(spec.loader, self)
        return spec


class _Telling(Loader):
    def __init__(self, loader: Loader, watch: ImportWatch) -> None:
        self._loader, self._watch = loader, watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    @uncounted
    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._watch.loaded(module)
