"""Getting data into payloads, out of them, and from one device to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.call_sites import user_line
from arrayx._base.counters import counters
from arrayx._base.devices import CPU, META, Device
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.array import Array, is_in_memory, wrap
from arrayx._core.lazy import evaluation, known, sharing
from arrayx._core.lazy.graph import Node, abstract, holding
from arrayx._core.lazy.risks import resolved
from arrayx._core.modes import is_recorded, modes, switch
from arrayx._core.tracers import Symbol, Tracer, bottom
from arrayx._host.exposure import coming_in
from arrayx._host.pending import Pending
from arrayx._host.values import copied
from arrayx._ir.ops import spec_for


def spec_of(data: Any) -> Spec:
    if type(data) is np.ndarray:
        return spec_for(data.shape, data.dtype)
    return Spec(data.shape, data.dtype)


def _payload_for(value: NDArray, device: Device, shared: bool) -> Any:
    if not switch.fast and modes.trace is not None:
        is_copied = shared and device is not META
        return modes.trace.constant(copied(value) if is_copied else value, spec_of(value), device)
    if device is CPU:
        return coming_in(value) if shared else value
    if device is META:
        return abstract(spec_of(value), META)
    counters["transfers"] += value.ndim > 0
    value = copied(value) if shared else value
    return holding(value, device) if is_recorded(device) else value


def from_host(value: NDArray, device: Device, traits: int = 0, shared: bool = False) -> Array:
    """An ndarray of a supported dtype as an array. Only on cpu does it stay linked to `shared` memory."""
    return wrap(_payload_for(value, device, shared), traits, device)


def linked_to(value: NDArray, device: Device, traits: int) -> Array:
    """The same for memory that others hold, to which it stays linked on any device of the host."""
    if modes.trace is not None or is_recorded(device):
        return from_host(value, device, traits, shared=True)
    return wrap(coming_in(value), traits, device)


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
    while isinstance(data := x._held, Tracer) and data.level.differentiates and data.level.alive:
        x = data.inner
    return is_in_memory(x) or type(data) is Node


def memory_of(x: Array) -> NDArray | None:
    """The ndarray of an up-to-date array that `is_in_memory`."""
    data = x._payload
    return data if type(data) is np.ndarray else None


def node_of(x: Array) -> Node | None:
    """The node of an up-to-date array on a lazy device, outside transforms and recordings."""
    data = x._held
    return data if type(data) is Node else None


def pending_steps(x: Array) -> list[str]:
    """What the host has put off for an up-to-date array, in words."""
    return data.steps_as_text() if type(data := x._held) is Pending else []


def at_hand(x: Array) -> NDArray | None:
    """The value of an up-to-date array, if reading it would neither run a program nor wait."""
    data = x._held
    return known.value_of(data) if type(data) is Node else data if type(data) is np.ndarray else None


def is_on_the_host(x: Array) -> bool:
    """Whether NumPy can stand in for an up-to-date array: nothing follows it, and reading it waits for no device."""
    is_here = is_in_memory(x) or (type(x._held) is Node and x.device._host)
    return is_here and (x._edge is None or not modes.grad)


def shadow_of(x: Array) -> Array:
    """An array with the shape, dtype, device and history of `x`, and no values."""
    shadow = wrap(abstract(Spec(x.shape, x.dtype), x.device), 0, x.device)
    shadow._edge = x._edge
    return shadow


def unreadable(data: Any, op: str) -> Exception:
    if type(data) is not Symbol:
        return TypeError(f"{op}: an array on the meta device has a shape and a dtype, but no values")
    if modes.trace is None or not data.trace.alive:
        return data.trace.escaped(op)
    return TypeError(
        f"{op}: a value is read at {user_line()}, but inside {data.trace.name} values are not known yet; use "
        "where(), cond() or while_loop() in place of a branch or a mask, or plain Python, without pure=True. "
        "To look at a value, return it"
    )


def raise_known(x: Array) -> None:
    """Raise any error that an up-to-date array defers, unless that has to wait for a device or a recording."""
    if type(data := x._held) is Node and data.risks:
        resolved(data)


def raise_now(x: Array) -> None:
    """Raise any error that an up-to-date array defers, unless that has to wait for a recording to run."""
    data = bottom(x)._held
    if type(data) is Node:
        evaluation.raise_due(data)
    elif type(data) is Symbol:
        data.trace.builder.kept.append(data.number)


def same_value(data: Any) -> Any:
    """A payload for another array with the same value."""
    return (
        copied(data) if type(data) is np.ndarray else sharing.unshared(data) if type(data) is Node else data
    )


def moved(data: Any, device: Device) -> Any:
    """A payload's value on another device."""
    if device is META:
        return abstract(spec_of(data), META)
    value = to_host(data, "to")
    if device is CPU:
        counters["transfers"] += 1
        return copied(value)
    return _payload_for(value, device, type(data) is np.ndarray or not is_recorded(device))
