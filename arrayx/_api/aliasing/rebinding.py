"""Changing what an array stands for, without a write: its history, its storage, or its view of that."""

from __future__ import annotations

from collections.abc import Callable

from arrayx._api.aliasing.strides import memory_layout
from arrayx._api.aliasing.views import view
from arrayx._api.aliasing.writes import announce
from arrayx._base import keys
from arrayx._core import storages
from arrayx._core.array import Alias, Array, alias_of, bare
from arrayx._core.dispatch import live, without_derivatives
from arrayx._core.modes import modes, setting
from arrayx._core.tape import Leaf
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import select


def set_history(x: Array, leaf: bool) -> None:
    """Cut an up-to-date array off from its history, and make it a leaf that requires grad or not."""
    x._edge = (Leaf(x), 0) if leaf else None
    alias = x._alias
    if alias is not None:
        alias.detached = alias.detached or alias.base is not None
        alias.base, alias.path, alias.frozen = None, (), False
        announce(x)


def rebind(x: Array, value: Array) -> None:
    """Point `x` at the storage of `value`, keeping its place on the tape. Its old aliases keep the old data."""
    if modes.trace is not None and not modes.trace.is_inside(x):
        raise RuntimeError(
            f"{modes.trace.name}: an outside array cannot be pointed at other data here; use copy_()"
        )
    value = live(value)
    source = alias_of(value)
    edge = live(x)._edge
    previous = x._alias
    if previous is not None and previous.base is None:
        previous.storage.epoch += 1  # views that still name `x` as their base find out when they refresh
    storages.take_value(x, without_derivatives(value))
    x._committed, x._edge = value._committed, edge
    x._alias = Alias(source.storage, source.steps, None, ())
    x._alias.detached = True


def become_view(x: Array, change: Callable[[Array], Array], op: str) -> Array:
    """Turn `x` itself into the view `change(x)`. Its aliases keep their shapes, and go on sharing its data."""
    instead = f"{op[:-1]}()" if op.endswith("_") else "a view"
    if live(x) is not x:
        raise RuntimeError(f"{op}: an outside array cannot change its shape here; use {instead}")
    leaf = x._edge is not None and type(x._edge[0]) is Leaf
    if leaf and modes.grad:
        raise RuntimeError(
            f"{op}: this is a leaf that requires grad; call it under no_grad(), or use {instead}"
        )
    old = bare(x)
    old._edge, old._alias = None if leaf else x._edge, alias_of(x)
    with setting("grad", True):
        new = change(old)
    announce(old)
    storages.take_value(x, new)
    x._edge, x._alias = new._edge, alias_of(new)
    x._alias.former = x._alias.storage.epoch, old
    if leaf:
        set_history(live(x), leaf=True)
        x._grad = None
    return x


def forbid_writes(x: Array) -> None:
    """Make `x` a read-only view of what it was."""
    become_view(x, lambda old: view(old, layout.broadcast, {"shape": old.shape}), "flags.writeable")


def allow_writes(x: Array) -> None:
    """Undo `forbid_writes`."""
    former = getattr(live(x)._alias, "former", None)
    if former is None or former[1].shape != x.shape or not memory_layout(live(former[1])).flags.writeable:
        raise ValueError(
            "flags.writeable: this is a view of read-only or repeated elements; write to a .clone()"
        )
    become_view(x, lambda _: view(former[1], select, {"key": keys.whole(x.shape)}), "flags.writeable")
