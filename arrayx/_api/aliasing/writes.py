"""Writing in place. A write gives the base a new value and a new history, and the views follow."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from arrayx._api.aliasing.strided_views import check_distinct, written_through_strides
from arrayx._api.aliasing.views import extended
from arrayx._base import keys
from arrayx._base.keys import Key
from arrayx._base.memory import is_imported, owner_of
from arrayx._base.primitive import Forward, Params
from arrayx._base.shapes import check_broadcasts_to
from arrayx._core import storages
from arrayx._core.array import Alias, Array, Steps, ViewStep, alias_of, is_in_memory
from arrayx._core.dispatch import Primitive, bind, live, mixed_devices, transfer, without_derivatives
from arrayx._core.eager import copy_memory
from arrayx._core.modes import modes, setting
from arrayx._core.payloads import shadow_of
from arrayx._core.storages import stored_memory, stored_value
from arrayx._core.tape import Leaf, move_edge
from arrayx._core.tracers import carries_derivative, check_alive, edge_of, level_of, set_committed
from arrayx._prims.elementwise.pointwise import ANY, as_ufunc, binary
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import put, select
from arrayx._prims.structure.striding import strided

# The value of `y` with the history of `x`: what a write is that autograd is told not to see.
_unseen_write = binary(
    "unseen_write",
    numpy=as_ufunc(lambda x, y: np.broadcast_arrays(x, y)[1].copy()),
    xla=lambda j, x, y: j.np.broadcast_arrays(x, y)[1],
    rounds=False,
    domain=ANY,
    vjp=(lambda g: g, None),
    forward=Forward.POINTWISE,
    singular=False,
)


def written(root: Array, steps: Steps, prim: Primitive, operands: Sequence[Array], params: Params) -> Array:
    """A new array: `root` with its view at `steps` replaced by `prim(view, *operands)`."""
    if steps and any(step.prim is strided for step in steps):
        return written_through_strides(written, root, steps, prim, operands, params)
    if prim is put and steps and steps[-1].prim is select:
        *outer, last = extended(steps, ViewStep(select, {"key": params["key"]}))
        steps, params = tuple(outer), {**params, **last.params}
    chain = [root]
    for step in steps:
        chain.append(bind(step.prim, (chain[-1],), step.params))
    new: Array = bind(prim, (chain.pop(), *operands), params)
    for step in reversed(steps):
        assert step.prim.view is not None and step.prim.view.write_back is not None
        new = step.prim.view.write_back(chain.pop(), new, **step.params)
    return new


def _owner(target: Array, alias: Alias) -> Array:
    """The array whose history a write to `target` changes."""
    return target if alias.base is None else live(alias.base)


def check_writable(target: Array, op: str) -> None:
    """Refuse a write to an up-to-date array that cannot take one."""
    alias = alias_of(target)
    for step in alias.steps:
        if step.prim is layout.broadcast:
            raise ValueError(
                f"{op}: this is read-only, or a broadcast view, whose elements share memory; write to a .clone()"
            )
        if step.prim is strided:
            check_distinct(_owner(target, alias), op)  # which a write replaces as a whole
    if (memory := stored_memory(target)) is None:
        check_alive(stored_value(target), op)
    elif not memory.flags.writeable:
        raise ValueError(f"{op}: this array's memory is read-only; write to a .clone()")
    if modes.grad:
        owner = _owner(target, alias)
        if owner._edge is not None and type(owner._edge[0]) is Leaf:
            what = "a leaf" if owner is target else "a view of a leaf"
            raise RuntimeError(
                f"{op}: this is {what} that requires grad; write under no_grad(), or to a .clone()"
            )
        if alias_of(owner).frozen:
            raise RuntimeError(
                f"{op}: this view was taken under no_grad() from an array that requires grad, so the write "
                "would not be recorded; take the view and write to it in the same mode"
            )


def brought_to(target: Array, operand: Array, op: str) -> Array:
    """An operand of a write, up to date and on the target's device."""
    device, source = target.device, operand.device
    if source is device:
        return live(operand)
    if target._committed and operand._committed:
        raise mixed_devices(op, device, source)
    return set_committed(transfer(operand, device=device, source=source), False)


def update(target: Array, prim: Primitive, operands: Sequence[Array], params: Params, op: str) -> None:
    """`target = prim(target, *operands)`, for a primitive with an in-place kernel. A failure changes nothing."""
    target = live(target)
    check_writable(target, op)
    operands = [brought_to(target, operand, op) for operand in operands]
    alias = alias_of(target)
    owner = _owner(target, alias)
    if modes.grad and any(step.prim.vjp_rule(0) is None for step in alias.path):
        _refuse_lost_gradient([owner, *operands], op)
    if modes.hooks or stored_memory(target) is None or not all(map(is_in_memory, operands)):
        with storages.writing:
            owner = live(owner)
            _install(owner, written(owner, alias.path, prim, operands, params))
        return

    edge = owner._edge
    tracked = modes.grad and (edge is not None or any(operand._edge is not None for operand in operands))
    if tracked:
        # The tape gets the same nodes as on other devices, from running the write on shapes alone.
        edge = written(shadow_of(owner), alias.path, prim, operands, params)._edge
    storages.run_in_place(target, prim, operands, params)
    alias.storage.writes += 1
    if tracked:
        move_edge(owner, edge)
        announce(owner)


def _refuse_lost_gradient(arrays: Sequence[Array], op: str) -> None:
    if any(map(carries_derivative, arrays)):
        raise RuntimeError(f"{op}: the gradient would be lost in a write through a view of another dtype")


def assign(target: Array, value: Array, op: str, key: Key | None = None) -> None:
    """Store `value`, which has the target's dtype, in all of `target` or at a basic key."""
    shape = target.shape if key is None else keys.shape_of(key)
    check_broadcasts_to(value.shape, shape, op)
    whole = keys.whole(target.shape)
    if key is None or key == whole:
        target = live(target)
        if _is_replaced_whole(target) and not (modes.grad and carries_derivative(target)):
            check_writable(target, op)
            value = brought_to(target, value, op)
            if value.shape != shape or value._edge is not None:
                value = layout.fill(value, shape=shape)
            _install(target, value)
            return
    update(target, put, (value,), {"key": whole if key is None else key, "add": False}, op)


def _is_replaced_whole(target: Array) -> bool:
    return not alias_of(target).path and stored_memory(target) is None


def take_over(target: Array, result: Array, op: str) -> None:
    """Store a fresh `result` that was computed from `target`, and so has its history already."""
    target = live(target)
    if alias_of(target).path:
        assign(target, result, op)
    else:
        check_writable(target, op)
        _install(target, brought_to(target, result, op))


def _install(owner: Array, new: Array) -> None:
    """Make `new` the value of an array that has no base and, in grad mode, its history too."""
    alias = alias_of(owner)
    storage = alias.storage
    seen = modes.grad
    if not seen and edge_of(owner) is not None and (level_of(new) is not None or owner._edge is None):
        new, seen = _with_history_of(owner, new), True
    is_current = True
    if stored_memory(owner) is not None and is_in_memory(new):
        copy_memory(owner, new)
    else:
        whole = new
        if alias.steps or alias.detached:
            root = stored_value(owner)
            whole = without_derivatives(new)
            if alias.steps:
                params = {"key": keys.whole(new.shape), "add": False}
                whole = written(without_derivatives(root), alias.steps, put, (whole,), params)
            if carries_derivative(root):
                whole = _with_history_of(root, whole)
        is_current = storages.replace_stored(owner, new, whole)
    if seen:
        move_edge(owner, new._edge)
    storage.writes += 1
    announce(owner)
    if not is_current or (storage.replaced and stored_memory(owner) is not None):
        alias.epoch = -1  # it has to be derived again from what the storage holds now


def _with_history_of(old: Array, new: Array) -> Array:
    with setting("grad", True):
        return _unseen_write(old, without_derivatives(new))


def announce(owner: Array) -> None:
    """Tell every alias but the up-to-date `owner` to look again."""
    alias = alias_of(owner)
    alias.storage.epoch += 1
    alias.epoch = alias.storage.epoch


def are_independent(arrays: dict[int, Array], changed: Collection[int], written: Collection[int]) -> bool:
    """Whether each of the `changed` arrays shares no memory with any other, and each `written` one is writable."""
    memories, hosts, imports = {}, {}, False
    for k, x in arrays.items():
        if (data := stored_memory(x)) is None:
            memories[k] = id((x._alias or alias_of(x)).storage)
        elif data.flags.writeable or k not in written:
            owner = data if data.base is None else owner_of(data)
            memories[k], hosts[k] = id(owner), data
            imports = imports or (owner is not data and is_imported(owner))
        else:
            return False
    for k in hosts.keys() & changed if imports else ():
        if any(np.may_share_memory(hosts[k], other) for j, other in hosts.items() if j != k):
            return False
    found = list(memories.values())
    return len(set(found)) == len(found) or all(
        found.count(memories[k]) == 1 for k in changed if k in memories
    )


def overwrite(x: Array, value: Array, seen: bool, op: str) -> None:
    """Store a fresh `value` like `x` in all of it. Unless the write is `seen`, no history changes."""
    has_history = seen and (x._edge is not None or value._edge is not None)
    if has_history or not storages.swapped_in(x, value):
        with setting("grad", seen):
            assign(x, value, op)
