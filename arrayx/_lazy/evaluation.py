"""Running the pending graph that a value needs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence

import numpy as np

from arrayx._backends.xla.options import can_keep_subnormals
from arrayx._backends.xla.runtime import forked_after_start, refuse_after_fork
from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.errors import Underflows, quiet
from arrayx._base.forks import hold_across_forks
from arrayx._base.settings import COMPILE
from arrayx._lazy import placement, programs, running
from arrayx._lazy.buffers import host_value, layouts, raise_error_of
from arrayx._lazy.graph import Node, topological
from arrayx._lazy.groups import run_in_blocks
from arrayx._lazy.interpreter import check_fits, run_node
from arrayx._lazy.numbering import Numbering
from arrayx._lazy.turns import between_turns

# Guards the finishing of nodes, and the caches. Recording needs no lock: it only adds references.
lock = threading.RLock()
hold_across_forks(lock)


def mode_for(device: Device) -> str:
    """`auto`, `always` or `never`: when graphs on this device are compiled."""
    return COMPILE.get() if device._host else "always"


# Pending nodes of the host that are much smaller than their operands. They run with the next graph, since they may
# share a pass with it, and would otherwise keep it from freeing or overwriting those operands.
shrinking: list[weakref.ref[Node]] = []


def planned(targets: Sequence[Node]) -> list[Node]:
    """The pending nodes that run when `targets` are asked for."""
    device = targets[0].device
    others = [node for reference in shrinking if (node := reference()) is not None and node.device is device]
    return topological([*targets, *others])


def compute(targets: Sequence[Node]) -> None:
    """Finish `targets`, which are on one device. Errors that depend on values are stored, not raised."""
    device = targets[0].device
    mode = mode_for(device)
    if mode == "always":
        refuse_after_fork()
    elif forked_after_start():
        mode = "never"
    with lock:
        order, has_others = planned(targets), bool(shrinking)
        shrinking.clear()
        try:
            _finish(order, targets, mode)
        except MemoryError:
            if not has_others:
                raise
            _finish(topological(targets), targets, mode)  # it may have come from work that nobody asked for


def compute_whole_turns(targets: Sequence[Node]) -> bool:
    """If `targets` are in the middle of a loop, finish its turns so far, so that the next graph begins with a turn."""
    with lock:
        order = planned(targets)
        cuts = between_turns(order)
        if len(cuts) < 4 or 2 * cuts[-2] < len(order) or forked_after_start():
            return False
        for k in range(cuts[-2], len(order)):
            order[k].load = 0
        del order[cuts[-2] :]
        try:
            _finish(order, (), "auto", cuts[:-1])
        except MemoryError:  # it may have come from work that nobody asked for
            return False
        return True


def _finish(order: list[Node], targets: Sequence[Node], mode: str, cuts: Sequence[int] = ()) -> None:
    if not order:
        return
    device = order[0].device
    programs.begin(sum([node.op.cost for node in order if node.op]))
    wanted = _sources(targets) if mode == "auto" else set(map(id, targets))
    parts = placement.stages(order, mode, cuts)[::-1]
    if len(parts) == 1 and parts[0][0]:
        placement.cool([node.op for node in order if node.op])
    order.clear()
    while parts:
        on_numpy = parts[-1][0]
        # Earlier parts leave views pending, and this takes up those that are needed now.
        order = topological(parts.pop()[1])
        if on_numpy:
            counters["host_fallbacks"] += sum([node.op.prim.xla is None for node in order if node.op])
            _interpret(order)
        elif order:
            _run(order, wanted, device, mode)
    if order := topological([node for node in targets if node.value is None]):
        _interpret(order)


def _sources(targets: Sequence[Node]) -> set[int]:
    """The ids of what `targets` are views of. NumPy takes a view for free, where a program would copy."""
    sources = set()
    for node in targets:
        while node.op is not None and node.op.is_view:
            node = node.args[0]
        sources.add(id(node))
    return sources


def _interpret(order: list[Node]) -> None:
    counters["interpreted_runs"] += 1
    quiet().run(run_in_blocks, order)


def _run(order: list[Node], wanted: set[int], device: Device, mode: str) -> None:
    """Run nodes that XLA can express: as one program, if that pays."""
    graph = Numbering(order)
    if any(node.error is not None for node in graph.inputs):
        del graph
        _pass_errors_on(order)
        if order:
            _run(order, wanted, device, mode)
        return
    outputs = graph.visible(wanted)
    if device._mesh is not None:
        outputs = device._agreed(graph.fingerprint, outputs)
    if not outputs:
        return
    blueprint = graph.blueprint(outputs, _donatable(graph), layouts(graph.inputs, device))
    for position in outputs if device._host else ():
        check_fits(graph.instructions[position][0])
    program = programs.program_for(blueprint, device, mode == "always")
    if isinstance(program, programs.Candidate):
        # An XLA that takes subnormal numbers for zero gets only a graph that has been seen to run without any.
        is_on_trial = program.is_safe is not False and program.pays() and not can_keep_subnormals()
        has_subnormals, before = is_on_trial and any(map(_holds_subnormals, graph.inputs)), Underflows.count
        del graph
        _interpret(order)
        if is_on_trial or Underflows.count != before:
            program.is_safe = not has_subnormals and Underflows.count == before
    else:
        packs = running.packed(program, graph.inputs, graph.starts)
        sites = [order[check.position].site for check in program.signature.checks]
        running.run(program, graph.inputs, packs, [order[position] for position in outputs], sites)
        order.clear()


def _holds_subnormals(node: Node) -> bool:
    if node.spec.dtype.kind not in "fc" or node.spec.dtype.itemsize < 4:
        return False
    sizes = abs(host_value(node))
    return bool(((sizes > 0) & (sizes < np.finfo(sizes.dtype).tiny)).any())


def _donatable(graph: Numbering) -> tuple[int, ...]:
    dead = graph.dead_inputs()
    return tuple([k for k in dead if not getattr(graph.inputs[k].buffer, "exported", False)])


def _pass_errors_on(order: list[Node]) -> None:
    """Finish the nodes that depend on a failed one, and take them out of `order`."""
    for node in order:
        if any(arg.error is not None for arg in node.args):
            run_node(node)
    order[:] = [node for node in order if node.op is not None]


def settle(*nodes: Node) -> None:
    """Finish nodes that are on one device, and raise the first error among them."""
    if pending := [node for node in nodes if node.op is not None]:
        compute(pending)
    for node in nodes:
        raise_error_of(node)


def read(node: Node) -> NDArray:
    """The value of a node, as an ndarray that must not be written to."""
    if node.op is not None and node.value is None:
        compute((node,))
    return host_value(node)
