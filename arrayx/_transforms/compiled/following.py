"""How a recording of a pure function learns which attributes of arrayx's own objects it has read."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from arrayx._base.forks import hold_across_forks


class Followed:
    """The base of modules, optimisers and the like. It has methods only while a recording runs, so that reading an
    attribute costs nothing extra at other times.

    Where all attributes or keys are taken together, those that a class lists as `_unread_in_compile` are left out.
    """

    __slots__ = ()


class Follower(Protocol):
    guards: dict[tuple[int, str], tuple[object, str, object]]
    is_repeatable: bool

    def read(self, owner: Followed, name: str) -> None: ...


class _Running(threading.local):
    follower: Follower | None = None


_running, _lock = _Running(), threading.RLock()
_followers: list[Follower] = []  # of all threads
hold_across_forks(_lock)


def _tell(owner: Followed, name: str) -> None:
    if (follower := _running.follower) is not None:
        try:
            _running.follower = None  # it reads attributes itself
            follower.read(owner, name)
        finally:
            _running.follower = follower


def _get(self: Followed, name: str) -> Any:
    _tell(self, name)
    return super(Followed, self).__getattribute__(name)


def _set(self: Followed, name: str, value: Any) -> None:
    _tell(self, "__dict__")
    super(Followed, self).__setattr__(name, value)


def _delete(self: Followed, name: str) -> None:
    _tell(self, "__dict__")
    super(Followed, self).__delattr__(name)


_METHODS = {"__getattribute__": _get, "__setattr__": _set, "__delattr__": _delete}


@contextmanager
def following(follower: Follower) -> Iterator[None]:
    """Within the block, tell `follower` of each attribute before this thread reads or writes it."""
    before = _running.follower
    try:
        with _lock:
            _followers.append(follower)
            for name, method in _METHODS.items():
                setattr(Followed, name, method)
        _running.follower = follower
        yield
    finally:
        _running.follower = before
        with _lock:
            _followers[:] = [other for other in _followers if other is not follower]
            for name in () if _followers else _METHODS.keys() & vars(Followed):
                delattr(Followed, name)


def compile_guard(owner: object, attribute: str, /) -> None:
    """Have `compile(pure=True)` record the running function again whenever an attribute has another value than now.

    It is for state that is no argument and no object of arrayx's. Outside such a recording, this does nothing.
    """
    follower, key = _running.follower, (id(owner), attribute)
    if follower is not None and key not in follower.guards:
        follower.guards[key] = owner, attribute, None  # the attribute may be a property that calls this
        follower.guards[key] = owner, attribute, getattr(owner, attribute)


def unrepeatable() -> None:
    """Say that a recording, if one is running, holds for this call alone."""
    if _running.follower is not None:
        _running.follower.is_repeatable = False
