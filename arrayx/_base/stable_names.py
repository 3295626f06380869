"""Gives functions and classes the paths by which pickle names them, so that no pickle depends on the layout."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any


def publish(package: str, *helpers: Any, below: bool = True) -> None:
    """Name the members of a public package, and of the public modules `below` it, by their public paths.

    `helpers` are private classes and functions that its objects' pickles hold. They join it, after an underscore.
    """
    own = vars(sys.modules[package])
    hidden = {f"_{helper.__name__.lstrip('_')}": helper for helper in helpers}
    own.update(hidden)
    name_in(package, hidden)
    paths = [path for path in sys.modules.copy() if f"{path}.".startswith(f"{package}.") and "._" not in path]
    classes = []
    for path in sorted(paths) if below else [package]:
        members = {name: value for name, value in vars(sys.modules[path]).copy().items() if name[0] != "_"}
        name_in(path, members)
        classes += [value for value in members.values() if isinstance(value, type)]
    for cls in classes:
        if cls.__module__ in paths:
            _name_methods(cls)


def name_in(module: str, members: Mapping[str, Any], owner: str = "") -> None:
    """Name functions and classes as members of a module, or of the class `owner` in it, unless they have a path."""
    for name, value in members.items():
        if callable(value) and _lacks_path(value):
            is_alias = members.get(value.__name__) is value
            value.__module__, value.__qualname__ = module, owner + (value.__name__ if is_alias else name)


def _lacks_path(value: Any) -> bool:
    """Whether a function or class of ours is named in a private module, or by a name that leads to something else."""
    module = str(getattr(value, "__module__", None))
    if not module.startswith("arrayx") or not hasattr(value, "__qualname__") or hasattr(value, "__self__"):
        return False
    if "._" in module and module != "arrayx._stored":
        return True
    first, *rest = value.__qualname__.split(".")
    found = vars(sys.modules[module]).get(first) if module in sys.modules else value
    for name in rest:
        found = getattr(found, name, None)
    return found is not value


def _name_methods(cls: type) -> None:
    """Its private bases join its module, so that the methods which it inherits have a path too."""
    home = vars(sys.modules[cls.__module__])
    for base in cls.__mro__[1:]:
        if base.__name__[0] == "_" and _lacks_path(base) and home.setdefault(base.__name__, base) is base:
            base.__module__ = cls.__module__
            _name_methods(base)
    members = {name: value for name, value in vars(cls).items() if name[0] != "_" or name[-1] == "_"}
    methods = {name: getattr(value, "__func__", value) for name, value in members.items()}
    name_in(cls.__module__, methods, f"{cls.__qualname__}.")
