"""An accelerator's memory that another library may write to.

Such a node belongs to one storage alone. What reads it runs at once, and what would keep it gets a copy.
"""

from __future__ import annotations

from typing import Any

from arrayx._base.devices import Device
from arrayx._core.lazy import evaluation
from arrayx._core.lazy.buffers import Buffer, device_value, is_shared
from arrayx._core.lazy.graph import Node, leaf
from arrayx._ir.ops import spec_for
from arrayx._xla.program import wait_for_programs
from arrayx._xla.transfers import duplicate


def node_for(array: Any, device: Device, *, exported: bool = False, may_change: bool = False) -> Node:
    node = leaf(spec_for(array.shape, array.dtype), device)
    node.buffer = Buffer(array)
    node.buffer.exported, node.buffer.is_shared = exported, may_change
    return node


def copy_of(node: Node) -> Node:
    """The present value in memory of its own, without padding."""
    evaluation.settle(node)
    array = device_value(node)
    return node_for(duplicate(array) if array is node.buffer.array else array, node.device)


def unshared(node: Node) -> Node:
    """A node with the present value, which never changes."""
    return copy_of(node) if is_shared(node) else node


def shared(node: Node, is_held_elsewhere: bool) -> Node:
    """The node itself, ready for another library's writes, or a copy if they would reach anything else."""
    if node.buffer is not None and not node.buffer.is_shared:
        wait_for_programs()  # some may still read it
    evaluation.settle(node)
    if (buffer := node.buffer) is None or not buffer.is_shared:
        is_own = not (buffer is None or buffer.exported or is_held_elsewhere) and node.value is None
        node = node if is_own and buffer.array.shape == node.shape else copy_of(node)
    node.formula, node.buffer.exported, node.buffer.is_shared = None, True, True
    return node
