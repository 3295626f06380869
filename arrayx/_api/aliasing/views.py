"""Making arrays that share a storage."""

from __future__ import annotations

from typing import Any

from arrayx._api.aliasing.strides import without_cycle
from arrayx._base import keys
from arrayx._base.primitive import Params
from arrayx._base.shapes import Shape
from arrayx._base.traits import DIALECT
from arrayx._core.array import Alias, Array, Steps, ViewStep, alias_of, bare, index_with, is_in_memory
from arrayx._core.dispatch import Primitive, live, without_derivatives
from arrayx._core.modes import modes
from arrayx._core.subscripts import linked_view
from arrayx._core.tracers import edge_of, set_dialect
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import select


def extended(steps: Steps, step: ViewStep) -> Steps:
    """A chain with one more step, merged into the last one where they make one."""
    if len(steps) > 1 and (steps[-2].prim, steps[-1].prim, step.prim) == (select, layout.permute, select):
        key, axes = keys.before_permuting(step.params["key"], steps[-1].params["axes"])
        return (
            *extended(steps[:-1], ViewStep(select, {"key": key})),
            ViewStep(layout.permute, {"axes": axes}),
        )
    if steps and steps[-1].prim is step.prim:
        merge = step.prim.view and step.prim.view.merge
        params = merge(steps[-1].params, step.params) if merge else None
        if params is not None:
            return (*steps[:-1], ViewStep(step.prim, params))
    return (*steps, step)


def _found_steps(key: Any, root: Any, before: Steps, path: Steps | None, shape: Shape) -> tuple[Steps, Steps]:
    step = (
        key
        if type(key) is ViewStep
        else ViewStep(select, {"key": keys.parse(key if type(key) is tuple else (key,), shape)})
    )
    steps = extended(before, step)
    if before and path is not before:
        return steps, extended(path or (), step)
    steps = without_cycle(steps, root) if len(steps) > _LONG_CHAIN else steps
    return steps, steps


_LONG_CHAIN = 8
index_with(_found_steps)


def view(x: Array, prim: Primitive, params: Params) -> Array:
    """Apply a view primitive, and keep the result linked to `x`."""
    out = linked_view(x, prim, params)
    if not modes.grad and edge_of(live(x)) is not None:
        alias = alias_of(out)
        alias.base, alias.path, alias.frozen, alias.detached = None, (), True, True
    return out


def in_dialect(x: Array, dialect: int) -> Array:
    """`x` itself if it has the dialect, else a view of all of it that has."""
    if x._traits & DIALECT == dialect:
        return x
    return set_dialect(view(x, select, {"key": keys.whole(x.shape)}), dialect)


def detached(x: Array) -> Array:
    """An alias of `x` with no history."""
    x = live(x)
    parent = alias_of(x)
    out = without_derivatives(x)
    out._alias = Alias(parent.storage, parent.steps, None, ())
    out._alias.detached, out._alias.epoch = True, parent.epoch
    return out


def unshared(x: Array) -> Array:
    """The value and history of `x` in an array that nothing else aliases. Only the host's memory has to be copied."""
    x = live(x)
    if is_in_memory(x):
        return layout.copy(x)
    out = bare(x)
    out._edge = x._edge if modes.grad else None
    return out
