"""Modules that only hold others."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from arrayx.nn._module import Module


class _Ordered(Module):
    """Children that are reached by position."""

    def _name(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{type(self).__name__}: index {index} is out of range for {len(self)} modules")
        return list(self._modules)[index]

    def _renumber(self, modules: list[Module]) -> None:
        for name in list(self._modules):
            delattr(self, name)
        self.extend(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end. Returns this container."""
        number = len(self)
        while str(number) in self._modules:  # a slice keeps its old names
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end. Returns this container."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`. Returns this container."""
        modules = list(self.append(module))
        modules.insert(index, modules.pop())
        self._renumber(modules)
        return self


class Sequential(_Ordered):
    """Modules that are applied one after another. They are given one by one, or as a dict with their names."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._modules.items())[index]))
        return self._modules[self._name(index)]

    def __add__(self, other: Sequential) -> Sequential:
        return self[:0].extend([*self, *other])  # type: ignore[no-any-return]

    def forward(self, input: Any) -> Any:
        """Apply the layer. Call the module itself to run its hooks too."""
        for module in self:
            input = module(input)
        return input


class ModuleList(_Ordered):
    """A list whose modules count as children of the module that holds it."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else self._modules[self._name(index)]

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return self[:0].extend([*self, *other])  # type: ignore[no-any-return]
