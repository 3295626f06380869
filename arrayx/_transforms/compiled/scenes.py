"""The Python state that a pure function has met: the objects among its arguments, and the attributes that it read."""

from __future__ import annotations

import argparse
import collections
import enum
import struct
import sys
from collections.abc import Container, Sequence
from functools import partial
from itertools import chain, repeat
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from arrayx._base.devices import Device
from arrayx._core.array import Array
from arrayx._transforms.compiled import places
from arrayx._transforms.compiled.following import Followed
from arrayx._transforms.compiled.places import MISSING, Place

VALUES = (str, int, float, complex, bytes, type(None), np.generic, np.dtype, range, slice, enum.Enum, Device)
_CONTAINERS = (dict, list, set, collections.deque)
_NAMESPACES = (SimpleNamespace, argparse.Namespace, collections.UserDict, collections.UserList)
_CLOSED_PACKAGES = {"arrayx", "numpy", "jax", *sys.stdlib_module_names}
_OPEN_PACKAGES = ("arrayx.nn", "arrayx.random", "arrayx.sparse", "arrayx.torch")
_DEPTH = 6  # plain objects, one inside the other


class Identity:
    """An object as a part of a key, whatever it says about equality."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other._value is self._value


def token(value: Any) -> object:
    """One of `VALUES` by its type and bits, since 1 == 1.0 == True, 0.0 == -0.0 and nan != nan."""
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    if isinstance(value, float | complex):
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, slice):
        return slice, token(value.start), token(value.stop), token(value.step)
    return (type(value), value) if isinstance(value, VALUES) else Identity(value)


def _is_open(value: Any) -> bool:
    """Whether an object is no more than its attributes."""
    module = str(type(value).__module__)
    is_closed = module.partition(".")[0] in _CLOSED_PACKAGES and not module.startswith(_OPEN_PACKAGES)
    make: Any = type(value).__new__  # a class with state in C has its own
    is_python = make is object.__new__ or isinstance(value, _CONTAINERS)
    return isinstance(value, _NAMESPACES) or (is_python and not is_closed)


class Scene:
    """A walk through data. Where two have equal `tokens`, their `objects` and `places` correspond.

    Containers and plain objects are taken whole. A `Followed` object counts by identity, and by the attributes that
    are `read`.
    """

    def __init__(self, roots: Sequence[Any], known: Container[int] = (), made: Container[int] = ()) -> None:
        """The walk stops at the ids that are `known`, and takes for plain the objects that a recording has `made`."""
        self.roots, self._known, self._made = roots, known, made
        self.tokens: list[object] = []
        self.paths: list[str] = []  # of each token, as Python spells it
        self.objects: list[Any] = []
        self.opaque: list[Any] = []  # those that it has not looked into
        self.places: list[Place] = []
        self.contents: list[list[Any]] = []  # of each place, when it was met
        self.reads: dict[tuple[int, str], tuple[Followed, str]] = {}
        self._positions: dict[int, int] = {}
        # What `is_current` looks at and expects, ready for `map`, so that no Python runs for each item.
        self._views: list[Any] = []
        self._entries: tuple[list[Any], list[str], list[Any]] = [], [], []
        self._inherited: tuple[list[Any], list[str], list[Any]] = [], [], []
        self._items: list[Any] = []
        for root in roots:
            self._visit(root, type(root).__name__, 0)

    def is_current(self, roots: Sequence[Any]) -> bool:
        """Whether these are its roots, and every place and attribute still has the very objects that it had."""
        (dicts, keys, values), (kinds, names, defaults) = self._entries, self._inherited
        return (
            places.same(roots, self.roots)
            and places.same(list(map(dict.get, dicts, keys, repeat(MISSING))), values)
            and places.same(list(map(getattr, kinds, names, repeat(MISSING))), defaults)
            and places.same(list(chain.from_iterable(self._views)), self._items)
        )

    def again(self, roots: Sequence[Any]) -> Scene:
        """The same reads, of things as they are now."""
        scene = Scene(roots)
        for owner, name in self.reads.values():
            scene.read(owner, name)
        return scene

    def difference(self, other: Scene) -> str:
        return next((p for p, a, b in zip(other.paths, other.tokens, self.tokens) if a != b), "an attribute")

    def read(self, owner: Followed, name: str) -> None:
        """Take in one attribute, or all of them for `__dict__`."""
        own, kind = vars(owner), type(owner)
        if (id(owner), name) in self.reads:
            return
        self.reads[id(owner), name] = owner, name
        if id(owner) not in self._positions:
            self._visit(owner, kind.__name__, 0)
        path = f"{kind.__name__}.{name}"
        if name == "__dict__":
            if id(own) not in self._positions:  # a compiled module shares it with the original
                self._position(own)
                self._container(own, kind, kind.__name__ + ".{}", 0)
            return
        if id(own) not in self._positions:
            self._attribute(self._entries, own, name, own.get(name, MISSING), path)
        # A class may make a new object at each lookup, as for a classmethod.
        if name not in own and (value := getattr(kind, name, MISSING)) is getattr(kind, name, MISSING):
            self._attribute(self._inherited, kind, name, value, path)

    def _attribute(self, table: Sequence[list[Any]], holder: Any, name: str, value: Any, path: str) -> None:
        for column, item in zip(table, (holder, name, value)):
            column.append(item)
        self._visit(value, path, 0)

    def _note(self, found: object, path: str) -> None:
        self.tokens.append(found)
        self.paths.append(path)

    def _position(self, value: Any) -> None:
        self._positions[id(value)] = len(self.objects)
        self.objects.append(value)

    def _visit(self, value: Any, path: str, depth: int) -> None:
        if isinstance(value, VALUES) or value is MISSING:
            return self._note(token(value), path)
        if id(value) in self._positions:
            return self._note(self._positions[id(value)], path)
        self._position(value)
        self._note(kind := type(value), path)
        if id(value) in self._known:
            return None
        if isinstance(value, Array):
            return self._note((value.shape, value.dtype, value.device), path)
        if isinstance(value, tuple | frozenset):
            return self._sequence(list(value), path, depth)
        if isinstance(value, _CONTAINERS):
            self._container(value, kind, path + "[{!r}]", depth)
        if id(value) in self._made or (
            depth < _DEPTH and _is_open(value) and not isinstance(value, Followed)
        ):
            return self._instance(value, path, depth + 1)
        if isinstance(value, _CONTAINERS) and not isinstance(value, Followed):
            return None
        self.opaque.append(value)
        if isinstance(value, MethodType):
            return self._sequence([value.__func__, value.__self__], path, depth)
        if isinstance(value, partial):
            return self._sequence([value.func, value.args, value.keywords], path, depth)
        self._note(Identity(value), path)

    def _sequence(self, items: Sequence[Any], path: str, depth: int) -> None:
        self._note(len(items), path)
        for k, item in enumerate(items):
            self._visit(item, f"{path}[{k}]", depth)

    def _watched(self, place: Place) -> list[Any]:
        self.places.append(place)
        self.contents.append(items := place.read())
        # The mark between two places shows it when an item moves from one to the next.
        self._views += [*place.views, (MISSING,)]
        self._items += [*items, MISSING]
        return items

    def _container(self, container: Any, kind: type, spelling: str, depth: int) -> None:
        items = self._watched(places.contents(container, getattr(kind, "_unread_in_compile", ())))
        path = spelling.rpartition("{")[0][:-1]
        if not isinstance(container, dict):
            return self._sequence(items, path, depth)
        count = len(items) // 2
        self._sequence(items[:count], f"the keys of {path}", depth)
        for key, item in zip(items, items[count:]):
            shown = key if isinstance(key, VALUES) else ...
            self._visit(item, path + spelling[len(path) :].format(shown), depth)

    def _instance(self, value: Any, path: str, depth: int) -> None:
        kind = type(value)
        ignored = getattr(kind, "_unread_in_compile", ())
        if type(getattr(value, "__dict__", None)) is dict:
            self._container(vars(value), kind, path + ".{}", depth)
        for base in kind.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, MemberDescriptorType) and name not in ignored:
                    self._visit(self._watched(places.slot(value, name))[0], f"{path}.{name}", depth)


class Stage(Scene):
    """The scene of a recording that is running."""

    def __init__(self, roots: Sequence[Any]) -> None:
        super().__init__(roots)
        self.guards: dict[tuple[int, str], tuple[object, str, object]] = {}
        self.is_repeatable = True
        self.made: dict[int, Followed] = {}

    def read(self, owner: Followed, name: str) -> None:
        if not vars(owner):  # it is being constructed
            self.made[id(owner)] = owner
        if id(owner) not in self.made and (name == "__dict__" or not name.startswith("__")):
            super().read(owner, name)
