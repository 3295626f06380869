"""The path of one primitive call: transforms, then the tape, the user's hooks, and the device."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy import ndarray

from arrayx._backends.numpy import blocks
from arrayx._base.devices import CPU, META, Device
from arrayx._base.errors import quiet
from arrayx._base.primitive import Forward, Params, Record
from arrayx._base.traits import DIALECT
from arrayx._base.wording import MISTAKES, named
from arrayx._core.array import Array, Steps, alias_of, wrap
from arrayx._core.loans import recall
from arrayx._core.modes import modes, setting, switch
from arrayx._core.payloads import moved, spec_of
from arrayx._core.tape import edges_of_results, move_edge, record
from arrayx._core.tracers import Level, Symbol, Tracer, set_dialect
from arrayx._ir.ops import op_for
from arrayx._lazy import recording
from arrayx._lazy.graph import Abstract, Node, abstract
from arrayx._memory.host import LARGE


class Primitive(Record):
    """A primitive that can be called on arrays. It does no promotion and takes parameters by keyword."""

    def __call__(self, *args: Array, **params: Any) -> Array:
        return bind(self, args, params)  # type: ignore[no-any-return]

    def results_of(self, *args: Array, **params: Any) -> tuple[Array, ...]:
        """Call a primitive that has several results."""
        return bind(self, args, params)  # type: ignore[no-any-return]


def bind(prim: Primitive, args: Sequence[Array], params: Params) -> Any:
    """Apply a primitive. Returns an array, or a tuple of them if it has several results."""
    plain = switch.fast
    if not plain:
        args = [live(arg) for arg in args]
    tracked = False
    eager = lazy = recorded = traits = 0
    payloads = []
    for arg in args:
        alias = arg._alias
        if alias is not None and alias.epoch != alias.storage.epoch:
            refresh(arg)
        data = arg._payload
        payloads.append(data)
        if type(data) is ndarray:
            eager += 1
        elif type(data) is Node and (not lazy or data.device is payloads[0].device):
            lazy += 1
        elif type(data) is Symbol and (not recorded or data.device is payloads[0].device):
            recorded += 1
        if arg._edge is not None:
            tracked = True
        traits |= arg._traits

    if recorded == len(args) and modes.trace is not None and modes.region is None and not modes.hooks:
        result = modes.trace.process(prim, args, params)
    elif not plain or (eager != len(args) != lazy):
        device = common_device(prim.name, args)
        args = [on_device(arg, device) for arg in args]
        level = _top_level(args, prim.name)
        if level is not None:
            return _at_level(level, prim, args, params, traits & DIALECT)
        result = _at_bottom(prim, args, params, device)
    elif prim.at_once is not None:
        result = prim.at_once(*payloads, **params)
    elif eager:
        result = _on_cpu(prim, payloads, params)
    else:
        result = recording.record(prim, payloads, params, payloads[0].device)

    out: Any
    if type(result) is list:
        out = tuple([wrap(data, traits) for data in result])
    else:
        out = wrap(result, traits)
    if tracked and modes.grad:
        _put_on_tape(prim, args, params, out)
    return out


def _at_level(level: Level, prim: Primitive, args: Sequence[Array], params: Params, dialect: int) -> Any:
    out = level.process(prim, args, params)
    for y in () if not dialect else out if type(out) is tuple else (out,):
        set_dialect(y, dialect)
    return out


_edge = attrgetter("_edge")


def _put_on_tape(prim: Primitive, args: Sequence[Array], params: Params, out: Any) -> None:
    node = record(prim, params, list(map(_edge, args)), args, out)
    for result, edge in () if node is None else edges_of_results(node, out):
        result._edge = edge
        if type(result._payload) is Symbol:
            result._payload.trace.carry(result)


def on_device(x: Array, device: Device) -> Array:
    source = x.device
    return x if source is device else transfer(x, device=device, source=source)


def common_device(op: str, args: Sequence[Array]) -> Device:
    """The device of the committed operands; without any, the least ordinary device among the others."""
    chosen, fixed = args[0].device, args[0]._committed
    for arg in args[1:]:
        device = arg.device
        if arg._committed:
            if fixed and device is not chosen:
                raise mixed_devices(op, chosen, device)
            chosen, fixed = device, True
        elif not fixed and (chosen is CPU or device is META):
            chosen = device
    return chosen


def mixed_devices(op: str, first: Device, second: Device) -> ValueError:
    return named(
        ValueError(f"{op}: operands are on different devices, {first} and {second}; move one with .to()")
    )


def _top_level(args: Sequence[Array], op: str) -> Level | None:
    top = None
    for arg in args:
        if isinstance(arg._payload, Tracer):
            level = arg._payload.level
            level.check_alive(op)
            if top is None or level.rank > top.rank:
                top = level
    return top


_size = attrgetter("size")
MANY = LARGE // 16  # elements; two operands with fewer seldom broadcast to much work


def _in_blocks(prim: Record, values: list[Any], params: Params) -> Any:
    if not (prim.elementwise or prim.cuts):
        return None
    op = op_for(prim, list(map(spec_of, values)), params)
    return (
        quiet().run(blocks.run_alone, op, params, values) if op.cost >= 2 * blocks.WORK_PER_THREAD else None
    )


def _on_cpu(prim: Record, values: list[Any], params: Params) -> Any:
    try:
        if prim.view is not None:
            return prim.numpy(*values, **params)
        if max(map(_size, values)) >= MANY and (result := _in_blocks(prim, values, params)) is not None:
            return result
        if prim.ufunc:
            result = quiet().run(prim.numpy, *values, order="C", **params)
        else:
            result = quiet().run(prim.numpy, *values, **params)
    except MISTAKES as error:
        # NumPy has done the checking. The shape rule only words the error as other devices do.
        try:
            op_for(prim, list(map(spec_of, values)), params)
        except MISTAKES as worded:
            raise worded from None
        named(error)
        raise
    if prim.multiple:
        return [np.asarray(part, order="C") for part in result]
    return np.asarray(result, None, "C")


def _at_bottom(prim: Primitive, args: Sequence[Array], params: Params, device: Device) -> Any:
    """The payloads of the results, for operands on one device that no transform follows."""
    if modes.hooks:
        return _through_hook(prim, args, params)
    payloads = [arg._payload for arg in args]
    kinds = set(map(type, payloads))
    if modes.trace is not None:
        result = modes.trace.process(prim, args, params)
    elif Symbol in kinds:
        raise next(data for data in payloads if type(data) is Symbol).trace.escaped(prim.name)
    elif Abstract in kinds and prim is not transfer:
        spec = op_for(prim, list(map(spec_of, payloads)), params).spec
        return [abstract(part, device) for part in spec] if prim.multiple else abstract(spec, device)
    elif prim.at_once is not None:
        result = prim.at_once(*payloads, **params)
    elif device is CPU:
        result = _on_cpu(prim, payloads, params)
    else:
        result = recording.record(prim, payloads, params, device)
    if modes.region is not None and device is not META:
        modes.region.note(prim, payloads, params, result)
    return result


def _through_hook(prim: Primitive, args: Sequence[Array], params: Params) -> Any:
    *outer, hook = modes.hooks
    with setting("hooks", tuple(outer)):
        result = hook(prim, [wrap(arg._payload, arg._traits) for arg in args], params)
        return [live(part)._payload for part in result] if prim.multiple else live(result)._payload


transfer: Primitive = Primitive(
    "transfer",
    spec=lambda x, device, source: x,
    numpy=lambda x, device, source: x.copy(),
    xla=lambda j, x, device, source: x,
    at_once=lambda data, device, source: moved(data, device),
    vjp=(lambda g, device, source: transfer(g, device=source, source=device),),
    forward=Forward.LINEAR,
    mask=(lambda g, device, source: transfer(g, device=source, source=device),),
    batch=lambda args, batched, **params: transfer(*args, **params),
    cost=0.0,
)


def live(x: Array) -> Array:
    """`x` brought up to date with writes to its storage. Inside a recording, its twin."""
    if not switch.fast and (trace := modes.trace) is not None:
        if type(data := x._payload) is not Symbol or data.trace is not trace:
            x = trace.stand_in(x)
    alias = x._alias
    if alias is not None and alias.epoch != alias.storage.epoch:
        refresh(x)
    return x


def refresh(x: Array) -> None:
    """Derive an alias again from its storage, and its history from its base."""
    alias = x._alias
    assert alias is not None
    storage, base = alias.storage, alias.base
    epoch = storage.epoch
    if storage.loan is not None:
        recall(storage)
    while base is not None and (former := base._alias and base._alias.former) and alias.epoch < former[0]:
        base = alias.base = former[1]
    if base is not None and alias_of(base).storage is not storage:  # the base was pointed at other data
        base = alias.base = None
        alias.path, alias.detached = (), True
    if base is not None and (live(base)._edge is not None or storage.replaced):
        with setting("grad", True), setting("hooks", ()), setting("observers", ()):
            fresh = follow(base, alias.path)
        x._payload = fresh._payload
        move_edge(x, fresh._edge)
    elif base is not None:
        x._edge = None
    elif storage.replaced and not alias.steps and not isinstance(storage.data, Tracer | Symbol):
        x._payload = storage.data
    elif storage.replaced:
        root = wrap(storage.data, x._traits)
        with setting("grad", True), setting("hooks", ()), setting("observers", ()):
            x._payload = follow(without_derivatives(root) if alias.detached else root, alias.steps)._payload
    alias.epoch = epoch


def follow(x: Array, steps: Steps) -> Array:
    """The value of a chain of views of `x`, not linked to its storage."""
    for prim, params in steps:
        x = bind(prim, (x,), params)
    return x


def without_derivatives(x: Array) -> Array:
    """The payload of an up-to-date array, off every tape and without tangents, not linked to its storage."""
    data = x._payload
    if isinstance(data, Tracer):
        data.level.check_alive("detach")
        data = data.around(without_derivatives(data.inner))
    elif type(data) is Symbol:
        data.trace.check_alive("detach")
        data = data.trace.detached(data)
    return wrap(data, x._traits)
