"""Modules that hold others by name, and that hold parameters by name or by position."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from arrayx import Array
from arrayx.nn._module import Module, Parameter


def _as_parameter(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Array) and not isinstance(value, Parameter) else value


def _listing(parameters: Mapping[str, Array | None]) -> str:
    return "\n".join(
        f"({name}): {None if x is None else f'{x.dtype.name} of shape {x.shape} on {x.device}'}"
        for name, x in parameters.items()
    )


class _Named(Module):
    """Members that are reached by name."""

    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def _check_key(self, key: str) -> None:
        if not isinstance(key, str):
            raise TypeError(f"{type(self).__name__}: a key must be a string, not {type(key).__name__}")
        if key not in self and hasattr(self, key):
            raise KeyError(f"{type(self).__name__}: {key!r} cannot be a key, since it names an attribute")

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: object) -> bool:
        return key in self._entries()

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return self._entries().keys()

    def values(self) -> ValuesView[Any]:
        """The members, in order."""
        return self._entries().values()

    def items(self) -> ItemsView[str, Any]:
        """The names with their members."""
        return self._entries().items()

    def pop(self, key: str) -> Any:
        """Remove a member, and return it."""
        value = self[key]
        delattr(self, key)
        return value

    def clear(self) -> None:
        """Remove every member."""
        for key in list(self):
            delattr(self, key)

    def _add(self, members: Any) -> None:
        if not isinstance(members, Iterable):
            raise TypeError(
                f"{type(self).__name__}: expected a mapping or pairs, not {type(members).__name__}"
            )
        for key, value in dict(members).items():
            self[key] = value


class ModuleDict(_Named):
    """A dict whose modules count as children of the module that holds it."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def _entries(self) -> dict[str, Any]:
        return self._modules

    def __setitem__(self, key: str, module: Module | None) -> None:
        self._check_key(key)
        self.add_module(key, module)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | ModuleDict) -> None:
        """Add or replace modules, in the order given."""
        self._add(modules)


class ParameterDict(_Named):
    """A dict whose arrays count as parameters of the module that holds it. A plain array becomes a `Parameter`."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def _entries(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, value: Array | None) -> None:
        self._check_key(key)
        self.register_parameter(key, _as_parameter(value))

    def update(self, parameters: Any) -> None:
        """Add or replace parameters. As in PyTorch, a plain mapping is taken in the order of its sorted keys."""
        plain = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict)
        self._add(sorted(parameters.items(), key=operator.itemgetter(0)) if plain else parameters)

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of this name, or `default`."""
        return self._parameters.get(key, default)

    def setdefault(self, key: str, default: Array | None = None) -> Any:
        """The parameter of this name, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove the last parameter, and return it with its name."""
        if not len(self):
            raise KeyError("ParameterDict: popitem() of an empty dict")
        key = next(reversed(self))
        return key, self.pop(key)

    def copy(self) -> ParameterDict:
        """Another dict of these very parameters."""
        return ParameterDict(self)

    def fromkeys(self, keys: Iterable[str], default: Array | None = None) -> ParameterDict:
        """A new dict with `default` under each of these names."""
        return ParameterDict((key, default) for key in keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._parameters)

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def extra_repr(self) -> str:
        return _listing(self._parameters)


class ParameterList(Module):
    """A list whose arrays count as parameters of the module that holds it. A plain array becomes a `Parameter`."""

    def __init__(self, values: Iterable[Array] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _name(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"ParameterList: index {index} is out of range for {len(self)} parameters")
        return list(self._parameters)[index]

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return self._parameters[self._name(index)]

    def __setitem__(self, index: int, value: Array | None) -> None:
        self.register_parameter(self._name(index), _as_parameter(value))

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def append(self, value: Array | None) -> Self:
        """Add a parameter at the end. Returns this container."""
        self.register_parameter(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[Array]) -> Self:
        """Add parameters at the end. Returns this container."""
        if isinstance(values, Array):
            raise TypeError(
                "ParameterList: expected several arrays, not one; put it in a list, or use append()"
            )
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def extra_repr(self) -> str:
        return _listing(self._parameters)
