"""The data of finished nodes, on the host and on their devices."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.memory import LARGE, is_aligned
from arrayx._base.shapes import Shape, Spec
from arrayx._core.lazy import known, programs
from arrayx._core.lazy.graph import Node
from arrayx._host.buffers import roomy
from arrayx._host.values import copied
from arrayx._ir.function import Builder
from arrayx._ir.ops import spec_for
from arrayx._ir.padding import resized
from arrayx._xla import checking, faults, pool
from arrayx._xla.signature import ProgramKey
from arrayx._xla.transfers import duplicate, on_device, on_host, replicated

_MOST_MISFITS = 3  # before a buffer takes the padding that programs ask for


class Buffer:
    """A JAX array that one node owns. On an accelerator, it may have zeros after the node's elements."""

    __slots__ = ("array", "exported", "is_shared", "misfits", "pending_checks")

    def __init__(self, array: Any) -> None:
        self.array = array
        self.exported = False  # whether another library has been given its memory
        self.is_shared = False  # whether that library may write to it
        self.misfits = 0  # how often it has been needed with other padding
        self.pending_checks: Sequence[checking.PendingCheck] = ()


class Recyclable(Buffer):
    """A large host buffer, which joins the pool when its node dies.

    A NumPy view of it may outlive the node. That is safe: XLA does not write into a donated host buffer
    while such a view exists, and allocates instead.
    """

    __slots__ = ("spec", "device")

    def __init__(self, array: Any, spec: Spec, device: Device) -> None:
        super().__init__(array)
        self.spec, self.device = spec, device

    def __del__(self, keep: Any = pool.keep, finalizing: Any = sys.is_finalizing) -> None:
        # Without a device, its construction was interrupted.
        if hasattr(self, "device") and self.array is not None and not self.exported and not finalizing():
            array, self.array = self.array, None
            keep(array, (self.spec, self.device), self.spec.nbytes)


def is_shared(node: Node) -> bool:
    return node.buffer is not None and node.buffer.is_shared


def buffer_for(node: Node, array: Any) -> Buffer:
    """A program's output, as its node holds it."""
    if node.device._host and node.spec.nbytes >= LARGE:
        return Recyclable(array, node.spec, node.device)
    return Buffer(array)


def scratch(spec: Spec, device: Device) -> Any:
    """Memory to donate for an output: from the pool if it has any that fits."""
    try:
        if (array := pool.take((spec, device))) is not None:
            return faults.awaited(array)
    except (MemoryError, *faults.XLA_ERRORS):  # the buffer's program failed
        pass
    return roomy().run(np.empty, spec.shape, spec.dtype)


def raise_error_of(node: Node) -> None:
    """Raise the error of a finished node, if it has one. This waits for the checks that it depends on."""
    error = node.error
    if error is None and node.buffer is not None and node.buffer.pending_checks:
        error = checking.first_error(node.buffer.pending_checks)
        if error is None:
            node.buffer.pending_checks = ()
    if error is not None:
        raise checking.told(error)


def host_value(node: Node) -> NDArray:
    """The data of a finished node, as an ndarray that must not be written to."""
    if node.value is not None:
        return node.value  # type: ignore[no-any-return]
    raise_error_of(node)
    array = duplicate(node.buffer.array) if is_shared(node) else node.buffer.array
    if node.device._mesh is not None and not (array.is_fully_addressable or array.is_fully_replicated):
        array = replicated(array, node.device)
    value = on_host(faults.awaited(array))  # without the wait, a failed program aborts here
    if node.device._host:
        node.value = value
        return value
    counters["transfers"] += 1
    counters["bytes_to_host"] += value.nbytes
    value = fitted(value, node.shape)
    node.value = None if is_shared(node) else value  # JAX keeps its copy in any case
    checking.raise_untold()
    return value


def fitted(value: NDArray, shape: Shape) -> NDArray:
    """The leading part of an array that has this shape, or the array with zeros after it."""
    if value.shape == shape:
        return value
    common = tuple([slice(min(sizes)) for sizes in zip(value.shape, shape)])
    if value[common].shape == shape:
        return np.ascontiguousarray(value[common])
    out = np.zeros(shape, value.dtype)
    out[common] = value[common]
    return out


def argument(node: Node, shape: Shape | None = None) -> Any:
    """The data of a finished node, as a compiled program takes it."""
    if node.buffer is not None or not node.device._host:
        return device_value(node, shape)
    value = node.value
    if value.nbytes >= LARGE and not is_aligned(value):
        value = copied(value)
        if 0 not in node.value.strides:  # a broadcast is better kept small
            node.value = value
    return value


def layouts(nodes: Sequence[Node], device: Device) -> tuple[Any, ...]:
    """How each finished node is split over a mesh."""
    if device._mesh is None:
        return ()
    unsplit = [node.buffer is None or node.buffer.array.is_fully_replicated for node in nodes]
    return tuple([None if whole else node.buffer.array.sharding for node, whole in zip(nodes, unsplit)])


def wait_for(node: Node) -> None:
    """Return when the program that computes a finished node is done."""
    if node.buffer is not None:
        faults.awaited(node.buffer.array)


def device_value(node: Node, shape: Shape | None = None) -> Any:
    """The data of a finished node, as a JAX array. It has the node's shape, or is padded to the one given."""
    device, shape = node.device, shape or node.shape
    if (buffer := node.buffer) is None:
        array = on_device(fitted(host_value(node), shape), device)
        if not device._host and faults.is_tight(device, node.spec.nbytes):
            faults.awaited(array)  # the host's copy is dropped only when the device has one
        node.buffer = Buffer(array)
        if node.shape and not (device._host or known.is_small_and_exact(node.spec)):
            node.value = None
        return array
    if buffer.array.shape == shape:
        return buffer.array
    if node.value is not None and node.spec.nbytes < LARGE:  # which saves a program
        array = on_device(fitted(node.value, shape), device)
    else:
        array = resized_copy(buffer.array, shape, device)
    buffer.misfits += 1
    if buffer.misfits >= _MOST_MISFITS and not buffer.exported:
        buffer.array, buffer.misfits = array, 0
    return array


def resized_copy(array: Any, shape: Shape, device: Device) -> Any:
    builder = Builder()
    output = builder.apply(resized, [builder.input(spec_for(array.shape, array.dtype))], {"shape": shape})
    with programs.lock:
        program = programs.compiled(ProgramKey(builder.finish([output])), device)
    return program.launch([array, np.zeros(1, np.int64)], program.check_room())[0]
