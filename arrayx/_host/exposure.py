"""Which host memory other code can reach, and so write to without telling.

NumPy makes every view hold the view that it came from, or that one's base. So a mark in the chain of bases stays with
all views made after it.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.memory import owner_of


class _Border(np.ndarray[Any, Any]):
    """The mark. Memory came in or went out here."""

    owner: _Lent


class _Lent:
    """Lives as long as any view of an owner's memory that went out."""

    is_kept = False


_outside: weakref.WeakValueDictionary[int, _Lent] = weakref.WeakValueDictionary()  # by the owner's id


lent: dict[int, Any] = _outside.data  # type: ignore[attr-defined]  # empty if nothing is, which is quick to see


def _border(array: NDArray) -> _Border:
    # NumPy skips a base whose own base has the type of the new view, so one mark alone would be dropped.
    return array.view(_Border).view(_Border)


def coming_in(array: NDArray) -> NDArray:
    """A view of an ndarray that belongs to other code."""
    return _border(array).view(np.ndarray)


def going_out(array: NDArray) -> NDArray:
    """A view for other code. The memory is exposed while this view, or any view of it, lives."""
    border = _border(array)
    border.owner = _outside.setdefault(id(owner_of(array)), _Lent())
    return border.view(np.ndarray)


def address_going_out(array: NDArray) -> None:
    """Nothing tells how long other code keeps an address, so the memory is exposed for as long as it lives."""
    if isinstance(owner := owner_of(array), np.ndarray):
        mark = _outside.setdefault(id(owner), _Lent())
        if not mark.is_kept:
            mark.is_kept = True
            weakref.finalize(owner, id, mark).atexit = False  # which holds it until then


def is_exposed(array: NDArray) -> bool:
    link: Any = array
    is_foreign = False
    while isinstance(link.base, np.ndarray):
        if is_foreign and sys.getrefcount(link.base) > 2:
            return True
        link = link.base
        is_foreign = is_foreign or type(link) is _Border
    owner = link if link.base is None else owner_of(link)
    # The other users of a buffer, a mapped file or a capsule cannot be counted.
    return (is_foreign and owner is not link and type(owner) is not bytes) or id(owner) in _outside
