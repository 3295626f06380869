"""Getting data into payloads, out of them, and from one device to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._backends.numpy import blocks
from arrayx._base.call_sites import user_line
from arrayx._base.counters import counters
from arrayx._base.devices import CPU, META, Device
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.array import Array, wrap
from arrayx._core.modes import modes, switch
from arrayx._core.tracers import Symbol, Tracer, bottom
from arrayx._ir.ops import spec_for
from arrayx._lazy import evaluation
from arrayx._lazy.graph import Node, abstract, holding
from arrayx._lazy.risks import resolved
from arrayx._memory.exposure import coming_in
from arrayx._memory.host import aligned_copy


def spec_of(data: Any) -> Spec:
    if type(data) is np.ndarray:
        return spec_for(data.shape, data.dtype)
    return Spec(data.shape, data.dtype)


def from_host(value: NDArray, device: Device, shared: bool = False) -> Any:
    """The payload for an ndarray of a supported dtype. Only on cpu does it stay linked to `shared` memory."""
    if not switch.fast and modes.trace is not None:
        copied = shared and device is not META
        return modes.trace.constant(aligned_copy(value) if copied else value, spec_of(value), device)
    if device is CPU:
        return coming_in(value) if shared else value
    if device is META:
        return abstract(spec_of(value), META)
    if value.ndim:
        counters["transfers"] += 1
    return holding(blocks.copied(value) if shared else value, device)


def to_host(data: Any, op: str) -> NDArray:
    """The value of a payload. It may be the array's own memory, so callers do not write to it."""
    while True:
        if type(data) is np.ndarray:
            return data
        if type(data) is Node:
            return evaluation.read(data)
        if not isinstance(data, Tracer):
            raise unreadable(data, op)
        data.level.check_alive(op)
        if not data.level.differentiates:
            raise TypeError(
                f"{op}: a value is read at {user_line()}, but inside vmap it differs from row to row; "
                "use where(), cond() or while_loop() in place of a branch or a mask, or loop in Python"
            )
        data = data.inner._payload


def read(x: Array, op: str) -> NDArray:
    """`to_host`, for an up-to-date array."""
    data = x._payload
    return data if type(data) is np.ndarray else to_host(data, op)


def has_values(x: Array) -> bool:
    """Whether an up-to-date array can be `read`."""
    data = x._payload
    while isinstance(data, Tracer) and data.level.differentiates and data.level.alive:
        data = data.inner._payload
    return type(data) in (np.ndarray, Node)


def memory_of(x: Array) -> NDArray | None:
    """The ndarray of an up-to-date cpu array that is inside no transform or recording."""
    data = x._payload
    return data if type(data) is np.ndarray else None


def node_of(x: Array) -> Node | None:
    """Likewise, the node of an array on a lazy device."""
    data = x._payload
    return data if type(data) is Node else None


def at_hand(x: Array) -> NDArray | None:
    """The value of an up-to-date lazy array, if reading it would neither compute nor wait."""
    data = x._payload
    return data.value if type(data) is Node else None


def is_on_the_host(x: Array) -> bool:
    """Whether NumPy can stand in for an up-to-date array: nothing follows it, and reading it waits for no device."""
    data = x._payload
    is_here = type(data) is np.ndarray or (type(data) is Node and data.device._host)
    return is_here and (x._edge is None or not modes.grad)


def shadow_of(x: Array) -> Array:
    """An array with the shape, dtype, device and history of `x`, and no values."""
    shadow = wrap(abstract(spec_of(x._payload), x.device), False)
    shadow._edge = x._edge
    return shadow


def unreadable(data: Any, op: str) -> Exception:
    if type(data) is not Symbol:
        return TypeError(f"{op}: an array on the meta device has a shape and a dtype, but no values")
    if modes.trace is None or not data.trace.alive:
        return data.trace.escaped(op)
    return TypeError(
        f"{op}: a value is read at {user_line()}, but inside {data.trace.name} values are not known yet; use "
        "where(), cond() or while_loop() in place of a branch or a mask, or plain Python: on xla that is fused too. "
        "To look at a value, return it"
    )


def raise_known(x: Array) -> None:
    """Raise any error that an up-to-date array defers, unless that has to wait for a device or a recording."""
    if type(data := x._payload) is Node and data.risks:
        resolved(data)


def raise_now(x: Array) -> None:
    """Raise any error that an up-to-date array defers, unless that has to wait for a recording to run."""
    data = bottom(x)._payload
    if type(data) is Node:
        evaluation.settle(data)
    elif type(data) is Symbol:
        data.trace.builder.kept.append(data.number)


def same_value(data: Any) -> Any:
    """A payload for another array with the same value."""
    return data.copy() if type(data) is np.ndarray else data


def moved(data: Any, device: Device) -> Any:
    """A payload's value on another device."""
    if device is META:
        return abstract(spec_of(data), META)
    value = to_host(data, "to")
    if device is CPU:
        counters["transfers"] += 1
        return blocks.copied(value)
    return from_host(value, device, shared=type(data) is np.ndarray)
