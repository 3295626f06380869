"""Making arrays that share a storage, and finding their memory layout."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter, index
from typing import Any

import numpy as np

from arrayx._base import keys
from arrayx._base.caches import OnDemand
from arrayx._base.dtypes import NDArray
from arrayx._base.estimates import as_a_rule
from arrayx._base.primitive import Params
from arrayx._base.shapes import Shape, Spec
from arrayx._base.sizes import handled
from arrayx._base.spans import is_symbolic, numbers_in, substituted
from arrayx._core.array import Alias, Array, Step, Steps, alias_of
from arrayx._core.dispatch import Primitive, bind, live, without_derivatives
from arrayx._core.modes import modes
from arrayx._core.payloads import memory_of
from arrayx._core.shortcuts import viewed
from arrayx._core.storages import bare, stored_value
from arrayx._core.tracers import edge_of
from arrayx._prims.elementwise import casts
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import select


def extended(steps: Steps, step: Step) -> Steps:
    """A chain with one more step, merged into the last one where they make one."""
    if len(steps) > 1 and (steps[-2].prim, steps[-1].prim, step.prim) == (select, layout.permute, select):
        key, axes = keys.before_permuting(step.params["key"], steps[-1].params["axes"])
        return (*extended(steps[:-1], Step(select, {"key": key})), Step(layout.permute, {"axes": axes}))
    if steps and steps[-1].prim is step.prim:
        merge = step.prim.view and step.prim.view.merge
        params = merge(steps[-1].params, step.params) if merge else None
        if params is not None:
            return (*steps[:-1], Step(step.prim, params))
    return (*steps, step)


class Indexed(Alias):
    """The alias of a view from the short path. Most die before anything asks for their steps."""

    __init__ = object.__init__

    @OnDemand
    def steps(self) -> Steps:
        return (Step(select, {"key": keys.parse(self.index, self.storage.data.shape)}),)

    path: Any = OnDemand(attrgetter("steps"))


def view(x: Array, prim: Primitive, params: Params) -> Array:
    """Apply a view primitive, and keep the result linked to `x`."""
    out = viewed(x, prim, params)
    if out is None:
        x = live(x)
        out = bind(prim, (x,), params)
    parent = x._alias or alias_of(x)
    step = _new_step(Step, (prim, params))
    steps = extended(parent.steps, step) if parent.steps else (step,)
    if not modes.grad and edge_of(x) is not None:
        alias = out._alias = Alias(parent.storage, steps, None, ())
        alias.frozen = alias.detached = True
    elif parent.base is None:
        out._alias = Alias(parent.storage, steps, x, (step,) if parent.steps else steps)
    else:
        path = steps if parent.path is parent.steps else extended(parent.path, step)
        if len(steps) > _LONG_CHAIN and path is steps:
            path = steps = _without_cycle(steps, parent.base)
        out._alias = Alias(parent.storage, steps, parent.base, path)
    return out


_LONG_CHAIN = 8


def _without_cycle(steps: Steps, base: Array) -> Steps:
    """A chain, or the start of it that gives the same elements in the same places."""
    if is_symbolic((base.shape, *[tuple(params.values()) for _, params in steps])):
        return steps
    seen, result = [], _phantom(base)
    for prim, params in steps:
        if prim not in (select, layout.permute) and not (
            prim is layout.reshape and _reshapes(result, params["shape"])
        ):
            return steps
        result = prim.numpy(result, **params)
        seen.append((result.shape, result.strides, result.ctypes.data))
    return steps[: seen.index(seen[-1]) + 1]


_new_step = tuple.__new__  # a named tuple's own constructor is written in Python


def detached(x: Array) -> Array:
    """An alias of `x` with no history."""
    x = live(x)
    parent = alias_of(x)
    out = without_derivatives(x)
    out._alias = Alias(parent.storage, parent.steps, None, ())
    out._alias.detached = True
    return out


def unshared(x: Array) -> Array:
    """The value and history of `x` in an array that nothing else aliases. Only cpu memory has to be copied."""
    x = live(x)
    if memory_of(x) is not None:
        return layout.copy(x)
    out = bare(x)
    out._edge = x._edge if modes.grad else None
    return out


class _Phantom(np.ndarray[Any, Any]):
    """Shape and strides over memory that does not exist. Its elements must never be touched."""

    def __repr__(self) -> str:
        return f"<layout {self.shape} {self.strides}>"

    __str__ = __repr__


PHANTOM_ORIGIN = np.empty(16, np.uint8)


def _phantom(x: Any) -> NDArray:
    dtype = np.dtype(x.dtype)
    strides, stride = [], dtype.itemsize
    for size in reversed(x.shape):
        strides.append(stride)
        stride *= max(index(size), 1)
    bits = PHANTOM_ORIGIN[: dtype.itemsize].view(f"V{dtype.itemsize}")
    return np.lib.stride_tricks.as_strided(bits, x.shape, strides[::-1]).view(dtype, _Phantom)


def memory_layout(x: Array) -> NDArray:
    """An ndarray laid out as `x` is, or as it would be on cpu. Use its shape, strides and flags only."""
    if (memory := memory_of(x)) is not None:
        return memory
    return _phantom(x) if x._alias is None else _laid_out(stored_value(x), x._alias.steps)


def _laid_out(source: Any, steps: Steps) -> NDArray:
    result = _phantom(source)
    for prim, params in steps:
        # These two kernels copy where they cannot alias. A storage that came from NumPy in another
        # order can lead there, and then counts as C-ordered from this step on.
        if (prim is layout.reshape and not _reshapes(result, params["shape"])) or (
            prim is casts.bitcast and not reinterprets(result, params["dtype"].itemsize)
        ):
            result = _phantom(result)
        result = prim.numpy(result, **params)
    return result


def layout_is(x: Array, test: Callable[..., bool], *shapes: Shape) -> bool:
    """`test(memory_layout(x), *shapes)`. With symbolic sizes, the answer for those that are not special."""
    try:
        return test(memory_layout(x), *shapes)
    except TypeError as error:
        handled(error)
        source, steps = stored_value(x), alias_of(x).steps
        spec = Spec(source.shape, source.dtype)
        numbers = numbers_in((spec, shapes, *[tuple(params.values()) for _, params in steps]))
        if not numbers:
            raise

    def question(values: Mapping[str, int]) -> bool:
        fixed = partial(substituted, convert=lambda number: number.at(values))
        chain = tuple([Step(prim, {k: fixed(v) for k, v in params.items()}) for prim, params in steps])
        return test(_laid_out(fixed(spec), chain), *fixed(shapes))

    return as_a_rule(question, numbers)


def _reshapes(memory: NDArray, shape: Shape) -> bool:
    try:
        memory.reshape(shape, copy=False)
    except ValueError:
        return False
    return True


def reinterprets(memory: NDArray, itemsize: int) -> bool:
    """Whether memory laid out like this can be read as elements of another size."""
    if itemsize == memory.itemsize or not memory.ndim or memory.shape[-1] < 2:
        return True
    return memory.strides[-1] == memory.itemsize


def can_view_as(x: Array, shape: Shape) -> bool:
    """Whether `x` can take a shape of the same size without a copy. The answer is the same on every device."""
    if (memory := memory_of(x)) is not None:
        return memory.flags.c_contiguous or _reshapes(memory, shape)
    steps = x._alias and x._alias.steps
    return not steps or all(step.prim is layout.reshape for step in steps) or layout_is(x, _reshapes, shape)
