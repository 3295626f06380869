"""Building PyTorch's namespaces: its names for what arrayx has, its second paths to them, and what arrayx lacks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from arrayx._kinds.tensor.table import as_function


def publish(module: str, members: Mapping[str, Any]) -> None:
    """Give a module public names."""
    own = vars(sys.modules[module])
    own.update(members)
    own["__all__"] = sorted(
        {*own.get("__all__", ()), *[name for name in members if not name.startswith("_")]}
    )


def functions(module: str, table: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Functions as a module of the facade has them. Pickle finds them there."""
    made = {name: as_function(function, name) for name, function in table.items()}
    for function in made.values():
        function.__module__ = module
    return made


def taken(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def defined_in(module: ModuleType) -> dict[str, Any]:
    """The functions and classes of a private module, other than its own private ones."""
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, FunctionType | type) and value.__module__ == module.__name__ and name[0] != "_"
    }


def submodule(parent: str, name: str, doc: str, /, **members: Any) -> str:
    """Make a module that is too small for a file, and can be imported like any other. Returns its full name."""
    path = f"{parent}.{name}"
    module = sys.modules[path] = module_from_spec(ModuleSpec(path, None, is_package=True))
    module.__doc__ = doc
    publish(path, members)
    publish(parent, {name: module})
    return path


def second_paths(parent: str, names: str, source: str | None = None, /, **more: Any) -> None:
    """The modules in which PyTorch defines the names of a package, which programs often import them from."""
    own = vars(sys.modules[source or parent])
    members = {name: own[name] for name in own["__all__"] if not isinstance(own[name], ModuleType)}
    for name in names.split():
        submodule(parent, name, f"Another path to the names of `{source or parent}`.", **members, **more)


def lacking(module: str, names: str, way: str) -> dict[str, Any]:
    """Stand-ins that can be imported, and even derived from, but raise when they are called."""

    def stand_in(name: str) -> type:
        def refuse(cls: type, /, *args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(
                f"{module.removeprefix('arrayx.')}.{name}: arrayx does not have this; {way}"
            )

        return type(name, (), {"__new__": refuse, "__module__": module, "__doc__": f"Not available: {way}."})

    return {name: stand_in(name) for name in names.split()}


def constant(value: Any, doc: str) -> Callable[..., Any]:
    """A question with one answer here, or with None a switch that has nothing to act on."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return value

    function.__doc__ = doc
    return function
