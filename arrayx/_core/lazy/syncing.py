"""Running everything that is pending."""

from __future__ import annotations

import gc
from collections import Counter

from arrayx._base.devices import Device
from arrayx._base.references import other_holders
from arrayx._core.lazy.buffers import wait_for
from arrayx._core.lazy.evaluation import compute, lock
from arrayx._core.lazy.graph import Node
from arrayx._core.lazy.recording import live_nodes
from arrayx._xla.checking import raise_untold
from arrayx._xla.program import wait_for_programs


def _held_from_outside() -> list[Node]:
    """The pending nodes that an array or the tape holds, as opposed to those that only feed other nodes."""
    if any(node.device._mesh is not None and node.device._mesh.is_multi_process for node in live_nodes()):
        gc.collect()  # every process has to find the same nodes
    nodes = live_nodes()
    uses = Counter([id(arg) for node in nodes for arg in node.args])
    return [nodes[k] for k, count in enumerate(other_holders(nodes)) if count > uses[id(nodes[k])]]


def sync(nodes: list[Node] | None, wait: bool) -> None:
    """Compute `nodes`, or every live pending node, with one graph for each device."""
    with lock:
        if nodes is None:
            nodes = _held_from_outside()
        by_device: dict[Device, list[Node]] = {}
        for node in nodes:
            by_device.setdefault(node.device, []).append(node)
        for group in by_device.values():
            compute(group)
    if wait:
        for node in nodes:
            wait_for(node)
        wait_for_programs()
    raise_untold()


def launch_since(serial: int) -> None:
    """Start the work for the results that have been recorded since `serial` and are still held."""
    with lock:
        sync([node for node in _held_from_outside() if node.serial > serial], wait=False)
