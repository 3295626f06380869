"""Lending the memory of a host xla array to NumPy, so that `output=` arguments and Cython code can write to it.

Nodes never change, so a storage on loan holds a node that nothing else has, and all its aliases are stale. The
first one to be used ends the loan: if the borrower still has the memory, the storage goes on with a copy.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np

from arrayx._base.memory import NDArray, aligned_copy, holds_alone
from arrayx._core.array import Array, Storage, alias_of
from arrayx._lazy import evaluation
from arrayx._lazy.graph import Node, holding
from arrayx._lazy.program import wait_for_programs


class Writable:
    """Presents memory without its read-only flag. Every NumPy view of it keeps this object alive."""

    def __init__(self, array: NDArray) -> None:
        self.base = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def _references(holder: Any, name: str) -> int:
    return sys.getrefcount(getattr(holder, name))


_SOLE = _references(Storage(object()), "data")


def _is_private(x: Array) -> bool:
    """Whether only `x` and its storage can reach the memory of its finished node."""
    if _references(x, "_data") != _SOLE + 1:
        return False
    node = x._data
    if node.buffer is None:
        return holds_alone(node)
    return (
        not node.buffer.exported
        and _references(node, "value") == _SOLE
        and node.value.ctypes.data == node.buffer.array.unsafe_buffer_pointer()
    )


def can_lend(x: Array) -> bool:
    """Whether `x` is the whole of a host xla storage, with no history that a loan would disturb."""
    alias = x._alias
    if type(x._data) is not Node or not x._data.device._host or x._edge is not None:
        return False
    whole = alias is None or (not alias.steps and not alias.detached and type(alias.storage.data) is Node)
    return whole and x.size > 0 and x._data.dtype._numpy.kind != "V"


def outstanding(x: Array) -> NDArray | None:
    """The ndarray that `x` has lent, if the loan is still running."""
    loan = None if x._alias is None else x._alias.storage.loan
    return None if loan is None else loan()


def lend(x: Array) -> NDArray:
    """A writable ndarray over the elements of an up-to-date array that `can_lend`."""
    with evaluation.lock:
        storage = alias_of(x).storage
        if (lent := outstanding(x)) is not None:  # another thread was first
            return lent
        evaluation.read(x._data)
        if storage.data is x._data and _is_private(x):
            wait_for_programs()  # one of them may still be reading it
        else:
            x._data = storage.data = holding(aligned_copy(x._data.value), x.device)
        lent = np.asarray(Writable(storage.data.value))
        storage.loan, storage.replaced = weakref.ref(lent), True
        storage.epoch += 1
        return lent


def recall(storage: Storage) -> None:
    """End a loan. What the borrower holds becomes a read-only snapshot."""
    with evaluation.lock:
        if storage.loan is not None and (lent := storage.loan()) is not None:
            lent.flags.writeable = False
            storage.data = holding(aligned_copy(storage.data.value), storage.data.device)
        storage.loan = None
