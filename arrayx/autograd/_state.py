"""An array's place on the tape: `requires_grad`, `grad`, `grad_fn` and hooks."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as np

from arrayx._api.aliasing import rebinding, views
from arrayx._api.arguments.operands import as_array
from arrayx._base.dtypes import INEXACT
from arrayx._base.traits import DIALECT
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import switch
from arrayx._core.tape import Edge, Leaf, TapeNode, listeners_of
from arrayx._core.tracers import edge_of, level_of
from arrayx._core.tracing import grad_of

_next_key = itertools.count().__next__


class RemovableHandle:
    """Takes a hook off again: call `remove()`, or use it as a context."""

    def __init__(self, hooks: MutableMapping[int, Any], hook: Callable[..., Any]) -> None:
        if not callable(hook):
            raise TypeError(f"hook: expected a function, not {type(hook).__name__}")
        self._hooks, self._key = hooks, _next_key()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def requires_grad(x: Array, /) -> bool:
    """Whether gradients flow to this array."""
    return edge_of(live(x)) is not None


def requires_grad_(x: Array, /, requires_grad: bool = True) -> Array:
    """Start or stop collecting the gradient of this leaf. Returns this array."""
    current = live(x)
    if bool(requires_grad) == (edge_of(current) is not None):
        return x
    if not requires_grad and grad_fn(x) is not None:
        raise RuntimeError("requires_grad: only a leaf can stop requiring grad; use .detach()")
    if x.dtype not in INEXACT:
        raise TypeError(f"requires_grad: {x.dtype.name} has no gradients; convert to a floating dtype first")
    if (level := level_of(current)) is not None:
        raise RuntimeError(f"requires_grad: it cannot be changed inside {level.name}; nest arrayx.grad")
    if current is not x:
        raise RuntimeError(
            "requires_grad: it cannot be changed inside compile; set it before, or on x.detach()"
        )
    rebinding.set_history(x, leaf=bool(requires_grad))
    return x


def grad_fn(x: Array, /) -> TapeNode | None:
    """The step of the backward pass for the operation that made this array; None for a leaf."""
    edge = edge_of(live(x))
    return None if edge is None or type(edge[0]) is Leaf else edge[0]


def grad(x: Array, /) -> Array | None:
    """The gradient that `backward` has added up for this array, or None."""
    return grad_of(x)


def set_grad(x: Array, value: Array | None, /) -> None:
    if value is not None:
        if not isinstance(value, Array):
            raise TypeError(f"grad: expected an Array or None, not {type(value).__name__}")
        if (value.shape, value.dtype, value.device) != (x.shape, x.dtype, x.device):
            raise RuntimeError(
                f"grad: {value.dtype.name} of shape {value.shape} on {value.device} does not match the array, "
                f"which is {x.dtype.name} of shape {x.shape} on {x.device}"
            )
    (x if switch.fast else live(x))._grad = value


def set_data(x: Array, value: Array, /) -> None:
    if not isinstance(value, Array):
        raise TypeError(f"data: expected an Array, not {type(value).__name__}")
    current, value = live(x), live(value)
    if level_of(current) or level_of(value):
        raise RuntimeError("data: it cannot be replaced inside a transform; use copy_() under no_grad()")
    if current._alias and value._alias and current._alias.storage is value._alias.storage:
        if current._alias.steps == value._alias.steps:
            return  # as after `x.data -= step`, which has written already
    if current._edge is not None:
        if value.dtype not in INEXACT:
            raise TypeError(f"data: this array requires grad, so it cannot become {value.dtype.name}")
        if (value.shape, value.dtype, value.device) != (x.shape, x.dtype, x.device):
            # Graphs that were recorded before expect the old kind of array, so it starts a new history.
            rebinding.rebind(x, value)
            rebinding.set_history(x, leaf=True)
            x._grad = None
            return
    rebinding.rebind(x, value)


def detach_(x: Array, /) -> Array:
    """Cut this array off from its history, in place. Returns this array."""
    current = live(x)
    if level_of(current) or current is not x:
        raise RuntimeError("detach_: inside a transform or compile, use x = x.detach()")
    rebinding.set_history(x, leaf=False)
    return x


def _tracked_edge(x: Array, op: str) -> Edge:
    edge = edge_of(live(x))
    if edge is None:
        raise RuntimeError(
            f"{op}: this array does not require grad; call requires_grad_() on its inputs first"
        )
    return edge


def retain_grad(x: Array, /) -> None:
    """Have `backward` fill in `.grad` for this array even though it is not a leaf."""
    edge = _tracked_edge(x, "retain_grad")
    if type(edge[0]) is not Leaf:
        listeners_of(edge).retained = weakref.ref(live(x))


def register_hook(x: Array, hook: Callable[[Array], Array | None], /) -> RemovableHandle:
    """Call `hook(gradient)` whenever this array's gradient is computed. What it returns replaces the gradient."""
    hooks, dialect = listeners_of(_tracked_edge(x, "register_hook")).hooks, x._traits & DIALECT

    def in_its_dialect(gradient: Array) -> Array | None:
        returned = hook(views.in_dialect(gradient, dialect))
        return as_array(returned, "hook") if isinstance(returned, np.generic) else returned

    return RemovableHandle(hooks, in_its_dialect if callable(hook) else hook)


def version(x: Array, /) -> int:
    """How many times this array, or any alias of it, has been written to."""
    alias = live(x)._alias
    return 0 if alias is None else alias.storage.writes


def base(x: Array, /) -> Array | None:
    """The array that this is a view of, or None."""
    return None if x._alias is None else x._alias.base


def detach(x: Array, /) -> Array:
    """An array that shares this one's data, but not its history."""
    return views.detached(x)
