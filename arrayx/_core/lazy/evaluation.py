"""Running the pending graph that a value needs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, islice, pairwise

import numpy as np

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.settings import COMPILE, Options
from arrayx._core.lazy import anticipation, buckets, known, programs, running
from arrayx._core.lazy.buffers import host_value, raise_error_of
from arrayx._core.lazy.graph import Node, holding, topological
from arrayx._core.lazy.interpreter import check_fits, interpret, run_node
from arrayx._core.lazy.iterations import between_iterations
from arrayx._core.lazy.numbering import Numbering
from arrayx._ir.ops import PICK
from arrayx._ir.padding import Padded
from arrayx._xla.runtime import refuse_after_fork
from arrayx._xla.signature import ProgramKey

lock = programs.lock

# LAPACK factorises a matrix of 128 rows in about the time of a launch and a wait, and so long takes a copy of 4 MB.
_FEW_NODES, _SMALL, _MOST_FETCHED = 32, 1 << 17, 1 << 22


def compiles(device: Device) -> bool:
    """Whether graphs on this device go to XLA."""
    return not device._host or COMPILE.get() == "always"


def compute(targets: Sequence[Node]) -> None:
    """Finish `targets`, which are on one device. Errors that depend on values are stored, not raised."""
    with lock:
        _finish(topological(targets), set(map(id, targets)))


def compute_whole_iterations(targets: Sequence[Node]) -> bool:
    """If `targets` are in the middle of a loop, finish its iterations so far: the next graph then begins with one."""
    with lock:
        order = topological(targets)
        cuts = between_iterations(order)
        if len(cuts) < 4 or 2 * cuts[-2] < len(order):
            return False
        for k in range(cuts[-2], len(order)):
            order[k].load = 0
        del order[cuts[-2] :]
        _finish(order, set(), cuts[:-1])
        return True


def stages(order: list[Node], cuts: Sequence[int] = ()) -> list[tuple[bool, list[Node]]]:
    """Cut a graph into parts to run in turn, each marked with whether it stays on the NumPy kernels."""
    if not compiles(order[0].device):
        return [(True, order[:])]
    last = False

    def stays(node: Node) -> bool:
        nonlocal last
        if node.op is not None and node.op.prim is not PICK:  # which goes with what came before
            last = node.op.prim.xla is None
        return last

    parts = []
    for start, end in pairwise(cuts or between_iterations(order)):
        for on_numpy, run in groupby(order[start:end], stays):
            while nodes := list(islice(run, programs.MAX_PROGRAM_NODES)):
                parts.append((on_numpy, nodes))
    return parts


def _finish(order: list[Node], wanted: set[int], cuts: Sequence[int] = ()) -> None:
    if not order:
        return
    device = order[0].device
    if compiles(device):
        refuse_after_fork()
    parts = stages(order, cuts)[::-1]
    order.clear()
    while parts:
        on_numpy = parts[-1][0]
        # Earlier parts leave views pending, and this takes up those that are needed now.
        order = topological(parts.pop()[1])
        if on_numpy:
            counters["host_fallbacks"] += sum([node.op.prim.xla is None for node in order if node.op])
            counters["interpreted_runs"] += 1
            interpret(order)
        elif order:
            _run(order, wanted, device)


def _run(order: list[Node], wanted: set[int], device: Device) -> None:
    """Run nodes that XLA can express, as one program."""
    graph = Numbering(order)
    if any(node.error is not None for node in graph.inputs):
        del graph
        _pass_errors_on(order)
        if order:
            _run(order, wanted, device)
        return
    outputs = graph.visible(wanted)
    if device._mesh is not None:
        outputs = device._agreed(graph.fingerprint, outputs)
    if not outputs:
        return
    program_key = graph.program_key(outputs, graph.dead_inputs())
    for position in outputs if device._host else ():
        check_fits(graph.instructions[position][0])
    launch(program_key, graph, order)
    order.clear()


def launch(program_key: ProgramKey, graph: Numbering, order: list[Node]) -> None:
    device, inputs, starts = order[0].device, graph.inputs, graph.starts
    origins: Sequence[int] = range(len(order))
    outputs = [order[k] for k in program_key.function.outputs]
    if padded := _padded(program_key, inputs):
        numbers = [holding(np.array(number.value(starts), np.int64), device) for number in padded.numbers]
        scalars = (*program_key.scalars, *range(len(inputs), len(inputs) + len(numbers)))
        program_key = program_key._replace(function=padded.function, scalars=scalars)
        inputs, starts, origins = inputs + numbers, [x.value(starts) for x in padded.starts], padded.origins
    if program_key.dead and program_key.function in anticipation.undonated:
        program_key = program_key._replace(dead=())
    program = programs.compiled(program_key, device)
    sites = [order[origins[check.position]].site for check in program.signature.checks]
    running.run(program, inputs, running.packed(program, inputs, starts), outputs, sites)


def _padded(program_key: ProgramKey, inputs: Sequence[Node]) -> Padded | None:
    """Not where the bits have to repeat: the order of a sum's terms depends on its capacity."""
    if not program_key.is_joined or Options.deterministic:
        return None
    return buckets.plan(program_key.function, tuple([x.buffer and x.buffer.array.shape for x in inputs]))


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


def raise_due(node: Node) -> None:
    """`settle`, for an error that the caller expects now. Each is a wait, so small work on small data runs here."""
    if known.value_of(node) is not None:
        return
    if node.op is not None and known.host_may_help(node.device) and not Options.deterministic:
        with lock:
            order = topological([node])
            if len(order) <= _FEW_NODES and all(map(_is_small, order)):
                counters["interpreted_runs"] += 1
                interpret(order)
    settle(node)


def _is_small(node: Node) -> bool:
    op = node.op
    assert op is not None
    if op.prim.nested is not None or op.prim is PICK or op.is_view:
        return op.prim.nested is None and all(x.op or x.spec.nbytes <= _MOST_FETCHED for x in node.args)
    return max(op.nbytes, *[x.nbytes for x in op.operand_specs]) <= _SMALL


def read(node: Node) -> NDArray:
    """The value of a node, as an ndarray that must not be written to."""
    if node.value is None and (value := known.value_of(node)) is not None:
        return value
    if node.op is not None:
        with lock:
            compute((node,))
            anticipation.before_read()
    return host_value(node)
