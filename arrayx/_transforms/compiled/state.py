"""The Python state that a function can reach: its variables and globals, and the objects that they lead to."""

from __future__ import annotations

import argparse
import builtins
import collections
import enum
import inspect
import io
import pickle
import random
import struct
import sys
import sysconfig
from collections.abc import Container, Iterator, Sequence
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from arrayx._base.devices import Device
from arrayx._core.array import Array
from arrayx._transforms.compiled import places
from arrayx._transforms.compiled.places import MISSING, Place, Watch
from arrayx._transforms.compiled.uses import COUNTED, Chain, makes_tables, uses

VALUES = (
    str,
    int,
    float,
    complex,
    bytes,
    type(None),
    np.generic,
    np.dtype,
    range,
    slice,
    enum.Enum,
    Device,
)
_CONTAINERS = (dict, list, set, collections.deque)
_NAMESPACES = (SimpleNamespace, argparse.Namespace, collections.UserDict, collections.UserList)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_OPEN_PACKAGES = (
    "arrayx.nn",
    "arrayx.optim",
    "arrayx.random",
    "arrayx.sparse",
    "arrayx.torch",
    "arrayx._transforms.compiled",
)
_DEPTH_IN_LIBRARIES = 2  # objects of other libraries, one inside the other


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


def _package(thing: Any) -> str:
    return str(thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")).split(
        "."
    )[0]


def _bits(value: Any) -> object:
    """What can change in an object that has no places."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
        return pickle.dumps(value)
    return object()  # an iterator does not show where it stands


class State:
    """A walk through all that some objects lead to. Where two walks have equal `tokens`, a function acts alike.

    Of the user's functions it follows the names and attributes that their code has. It takes any other object as
    a whole, leaving out the attributes and keys that its class lists as `_unread_in_compile`.
    """

    def __init__(
        self, fun: Any, args: Sequence[Any], others: Sequence[Any], known: Container[int] = ()
    ) -> None:
        """`fun` is called with `args` and somehow with `others`. The walk stops at the ids that are `known`."""
        self.tokens: list[object] = []
        self.paths: list[str] = []  # of each token, as Python spells it
        self.objects: list[Any] = []
        self.opaque: list[Any] = []  # those that it has not looked into
        self.places: list[Place] = []
        self.logs: list[list[Any]] = []  # lists that are only appended to
        self._bits: list[tuple[Any, object]] = []
        self._positions: dict[int, int] = {}
        self._done: set[tuple[int, Chain]] = set()
        self._roots = args, others  # so that their ids stay theirs
        self._known, self._home = known, _package(fun)
        self._waiting: collections.deque[tuple[Any, Chain, str, int]] = collections.deque()
        self._call(fun, args, getattr(fun, "__name__", "self"), 0)
        self._waiting += [(other, (), "an argument", 0) for other in others]
        while self._waiting:
            self._visit(*self._waiting.popleft())
        self.key = Key(self.tokens)
        self._watch = Watch(self.places)

    def is_current(self) -> bool:
        return self._watch.holds() and self.bits_hold()

    def bits_hold(self) -> bool:
        return all(_bits(value) == bits for value, bits in self._bits)

    def may_look_up_numbers(self) -> bool:
        """Whether the function can reach or make a set or a dict with numbers in its keys."""
        return any(
            any(isinstance(key, int | float | np.number | tuple) for key in value)
            if isinstance(value, dict | set | frozenset)
            else isinstance(value, FunctionType)
            and self._has_users_code(value)
            and makes_tables(value.__code__)
            for value in self.objects
        )

    def _note(self, found: object, path: str) -> None:
        self.tokens.append(found)
        self.paths.append(path)

    def _is_users(self, thing: Any) -> bool:
        package = _package(thing)
        if package == "arrayx" or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == self._home or not file.startswith(_INSTALLED)

    def _watched(self, place: Place, chains: Sequence[Chain], path: str, depth: int) -> None:
        self.places.append(place)
        (value,) = place.read()
        self._waiting += [(value, chain, path, depth) for chain in chains]

    def _call(self, fun: Any, args: Sequence[Any], path: str, depth: int) -> None:
        """A callable, and its first arguments as far as it uses them."""
        if isinstance(fun, MethodType):
            return self._call(fun.__func__, [fun.__self__, *args], path, depth)
        self._waiting.append((fun, (), path, depth))
        code = fun.__code__ if isinstance(fun, FunctionType) and self._has_users_code(fun) else None
        names = code.co_varnames[: code.co_argcount] if code else ()
        for k, value in enumerate(args):
            name, chains = (
                (names[k], uses(code)[0].get(names[k], [])) if k < len(names) else ("an argument", [()])
            )
            self._waiting += [(value, chain, name, depth) for chain in chains]

    def _has_users_code(self, fun: FunctionType) -> bool:
        return self._is_users(
            SimpleNamespace(__module__=fun.__globals__.get("__name__"))
        )  # a wrapper renames itself

    def _visit(self, value: Any, chain: Chain, path: str, depth: int) -> None:
        if isinstance(value, VALUES) or value is MISSING:
            return self._note(token(value), path)
        position = self._positions.setdefault(id(value), len(self.objects))
        if position == len(self.objects):
            self.objects.append(value)
        self._note((position, type(value)), path)
        if (id(value), chain) in self._done or id(value) in self._known:
            return
        self._done.add((id(value), chain))
        if not (chain and self._follow(value, chain, path, depth)):
            if not chain or (id(value), ()) not in self._done:
                self._done.add((id(value), ()))
                self._whole(value, path, depth)

    def _follow(self, value: Any, chain: Chain, path: str, depth: int) -> bool:
        """Take one attribute, if it is plain where that comes from."""
        name, rest, own = chain[0], chain[1:], getattr(value, "__dict__", None)
        path = f"{path}.{name}"
        if type(value) is list and chain == ("append",):
            self.logs.append(value)
            return True
        if isinstance(value, ModuleType) and not self._is_users(value):
            found = vars(value).get(name)
            if isinstance(found, ModuleType) or isinstance(getattr(found, "__self__", None), _GENERATORS):
                self._waiting.append((found, rest, path, depth))
            return True
        if (
            type(own) is not dict
            or isinstance(value, (Array, FunctionType, *_CONTAINERS))
            or chain == COUNTED
        ):
            return False
        holder = next((kind for kind in type(value).__mro__ if name in vars(kind)), None)
        found = MISSING if holder is None else vars(holder)[name]
        if name in own and not inspect.isdatadescriptor(found):
            self._watched(places.entry(own, name), [rest], path, depth)
            return True
        is_method = isinstance(found, FunctionType) and self._has_users_code(found)
        if not is_method and (
            hasattr(found, "__get__") or (holder is None and hasattr(value, "__getattr__"))
        ):
            return False
        self._watched(places.entry(own, name), [()], path, depth)
        if holder is not None:
            self._watched(places.attribute(holder, name), [] if is_method else [rest], path, depth)
        if is_method:
            self._call(found, [value], path, depth)
        return True

    def _whole(self, value: Any, path: str, depth: int) -> None:
        kind = type(value)
        if isinstance(value, Array):
            return self._note((value.shape, value.dtype, value.device), path)
        if isinstance(value, tuple | frozenset):
            return self._items(list(value), path, depth)
        if isinstance(value, MethodType):
            return self._call(value, (), path, depth)
        if isinstance(value, _CONTAINERS):
            self._container(value, getattr(kind, "_unread_in_compile", ()), path + "[{!r}]", depth)
        if (
            str(kind.__module__).startswith(_OPEN_PACKAGES)
            or isinstance(value, _NAMESPACES)
            or self._is_users(kind)
        ):
            if not isinstance(value, type | ModuleType):
                return self._instance(value, path, depth)
        if isinstance(value, _CONTAINERS):
            return None
        self.opaque.append(value)
        if isinstance(value, FunctionType):
            return self._function(value, path, depth)
        if isinstance(value, (np.ndarray, *_GENERATORS, Iterator)) and not isinstance(value, io.IOBase):
            self._bits.append((value, _bits(value)))
            return self._note(self._bits[-1][1], path)
        parts = _parts(value)
        if parts is not None:
            return self._items(parts, path, depth)
        self._note(Identity(value), path)
        if isinstance(value, type):
            for base in filter(self._is_users, value.__mro__):
                for name in vars(base):
                    if name == "__call__" or not name.startswith(("__", "_abc")):
                        self._watched(places.attribute(base, name), [()], f"{base.__name__}.{name}", depth)
        elif _package(kind) not in {"arrayx", *sys.stdlib_module_names} and depth < _DEPTH_IN_LIBRARIES:
            self._instance(value, path, depth + 1)

    def _items(self, items: Sequence[Any], path: str, depth: int) -> None:
        self._note(len(items), path)
        self._waiting += [(item, (), f"{path}[{k}]", depth) for k, item in enumerate(items)]

    def _container(self, container: Any, ignored: Container[Any], spelling: str, depth: int) -> None:
        self.places.append(places.contents(container, ignored))
        items, path = self.places[-1].read(), spelling.rpartition("{")[0][:-1]
        if not isinstance(container, dict):
            return self._items(items, path, depth)
        count = len(items) // 2
        self._items(items[:count], f"the keys of {path}", depth)
        for key, item in zip(items, items[count:]):
            shown = key if isinstance(key, VALUES) else ...
            self._waiting.append((item, (), path + spelling[len(path) :].format(shown), depth))

    def _instance(self, value: Any, path: str, depth: int) -> None:
        kind = type(value)
        self._waiting.append((kind, (), kind.__name__, depth))
        ignored = getattr(kind, "_unread_in_compile", ())
        if type(getattr(value, "__dict__", None)) is dict:
            self._container(vars(value), ignored, path + ".{}", depth)
        for base in kind.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, MemberDescriptorType) and name not in ignored:
                    self._watched(places.attribute(value, name), [()], f"{path}.{name}", depth)

    def _function(self, fun: FunctionType, path: str, depth: int) -> None:
        code, is_users = fun.__code__, self._has_users_code(fun)
        self._note(Identity(code), path)
        variables, names = uses(code) if is_users else ({key: [()] for key in code.co_freevars}, {})
        found = [
            (n, places.variable(c), variables.get(n)) for n, c in zip(code.co_freevars, fun.__closure__ or ())
        ]
        found += [(name, places.entry(fun.__globals__, name), chains) for name, chains in names.items()]
        for name, place, chains in found:
            (value,) = place.read()
            is_builtin = value is MISSING and hasattr(builtins, name)
            if chains and not is_builtin and not (chains == [COUNTED] and _is_count(value)):
                self._watched(place, chains, name, depth)
        if is_users:
            self._items(
                [*(fun.__defaults__ or ()), *(fun.__kwdefaults__ or {}).values()],
                f"the defaults of {path}",
                depth,
            )


def _is_count(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return all(type(item) is int for item in items)


def _parts(value: Any) -> list[Any] | None:
    """What one of Python's own wrappers stands for."""
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    return None if owner is None or isinstance(owner, ModuleType) else [value.__name__, owner]


class Key:
    """Tokens, hashed once."""

    __slots__ = ("_tokens", "_hash")

    def __init__(self, tokens: Sequence[object]) -> None:
        self._tokens = tuple(tokens)
        self._hash = hash(self._tokens)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._tokens == other._tokens

    def first_difference(self, other: Key) -> int:
        pairs = enumerate(zip(self._tokens, other._tokens))
        return next((k for k, (own, theirs) in pairs if own != theirs), len(self._tokens) - 1)
