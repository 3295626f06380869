"""Adding operations to the pending graph, and keeping that graph bounded."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from arrayx._base.call_sites import call_site
from arrayx._base.devices import Device
from arrayx._base.errors import quiet
from arrayx._base.primitive import Params, Record
from arrayx._base.shapes import Spec
from arrayx._ir.ops import PICK, Op, generalised, op_for
from arrayx._ir.passes import for_running
from arrayx._lazy.buffers import host_value
from arrayx._lazy.evaluation import compute, compute_whole_turns, lock, mode_for, shrinking
from arrayx._lazy.graph import Node, holding, next_serial, risks_of, topological
from arrayx._lazy.interpreter import OF_THE_VALUES
from arrayx._lazy.programs import MAX_PROGRAM_NODES
from arrayx._memory.host import HEAVY
from arrayx._memory.references import other_holders

# A node's `load` is the heaviest path below it, where a step weighs the bytes of the other operands that it
# keeps alive, and at least `_STEP`. One number so caps both the depth and the bytes held, and it does not
# depend on which arrays are still alive, which the cycle collector decides.
MAX_BYTES_HELD = 1 << 29
_STEP = MAX_BYTES_HELD // (MAX_PROGRAM_NODES // 2)

# A fused intermediate may exceed the machine's memory. One of this size would only run for hours.
_BEYOND_ANY_MEMORY = 1 << 44

# On the host: how many bytes of inputs may be alive only because pending nodes have yet to read them.
MAX_BYTES_ORPHANED = 16 * HEAVY

# An operation of middling size that has made so many bytes is in a loop. It then waits, for a program to be made of it.
_HOT = 16 * HEAVY

_recorded: list[weakref.ref[Node]] = []
_prune_at = 1024
_taken_in = 0  # bytes of the inputs that pending nodes have begun to hold since the last look


def _make_node(op: Op, starts: tuple[int, ...], args: Sequence[Node], params: Params, device: Device) -> Any:
    """The pending node of one operation; a list of them for a primitive with several results."""
    node = Node()
    node.op, node.starts, node.params, node.args, node.device = op, starts, params, tuple(args), device
    node.spec = spec = op.spec
    node.serial = next_serial()
    for arg in args:
        if arg.risks and not (risks := risks_of(arg)) <= node.risks:
            node.risks = node.risks | risks if node.risks else risks
    if op.is_risky:
        node.site, node.risks = call_site(), node.risks | {node.serial}
    if type(spec) is Spec:
        node.shape, node.dtype = spec
        return node
    indices = [{"index": k} for k in range(len(spec))]
    picks = [_make_node(op_for(PICK, (spec,), index), (), (node,), index, device) for index in indices]
    node.picks = list(map(weakref.ref, picks))
    return picks


def _at_once(op: Op, args: Sequence[Node], params: Params, device: Device) -> Any:
    """The finished result of small work, if its operands are at hand and it raises nothing."""
    values = []
    for arg in args:
        if (value := arg.value) is None:
            if arg.op is not None or arg.error is not None:
                return None
            value = host_value(arg)
        values.append(value)
    try:
        value = quiet().run(op.prim.numpy, *values, **params)
    except OF_THE_VALUES:  # they are raised by the read, as from large work
        return None
    if op.prim.multiple:
        return [holding(np.asarray(part), device) for part in value]
    return holding(value.copy() if op.shrinks and op.is_view else np.asarray(value), device)


def record(prim: Record, args: Sequence[Node], params: Params, device: Device) -> Any:
    """Add one operation to the pending graph, unless it is small enough to run at once."""
    starts: tuple[int, ...]
    if prim.nested is not None:
        op, starts = op_for(prim, [arg.spec for arg in args], for_running(params)), ()
    else:
        op, starts = generalised(prim, tuple(params.items()) if params else (), *map(_spec, args))
    mode = mode_for(device)
    if op.brief and mode == "auto" and op.heat < _HOT:
        if op.shrinks and (source := args[0].op) is not None and source.prim.in_place is not None:
            if (
                not source.is_middling
            ):  # the next write would have to keep all of the array, for this part of it
                compute(args)
        if (finished := _at_once(op, args, params, device)) is not None:
            if op.is_middling and prim.elementwise:
                op.heat += op.nbytes
            return finished
    if op.nbytes > _BEYOND_ANY_MEMORY and not op.is_view:
        shape = (op.spec[0] if prim.multiple else op.spec).shape
        raise MemoryError(f"{prim.name}: a result of shape {shape} does not fit in any memory")
    heaviest, held, may_rewrite = args[0], 0, not prim.ufunc
    for arg in args:
        if arg.load > heaviest.load:
            heaviest = arg
        if (source := arg.op) is not None:
            held += source.holds
            may_rewrite = may_rewrite or "axes" in source.params  # a ufunc's is for transposed operands
        elif arg.shape:
            held += arg.spec.nbytes
            if not arg.load and mode != "always" and not op.light:
                _take_in(arg)
    if may_rewrite and op.rewrite is not None:
        with lock:  # it reaches for the source of a view, which another thread may take for dead
            if (better := op.rewrite(prim, args, params)) is not None:
                return better
    if _taken_in > MAX_BYTES_ORPHANED:
        _free_orphans()
    result = _make_node(op, starts, args, params, device)
    nodes = result if type(result) is list else (result,)
    step = 0 if op.light or len(args) == 1 else held - _bytes_held(heaviest)
    load = heaviest.load + (step if step > _STEP else _STEP)
    for node in nodes:
        node.load = load
        _recorded.append(weakref.ref(node))
    if op.shrinks and mode != "always" and not op.stays_pending:
        shrinking.append(_recorded[-1])
    if load > MAX_BYTES_HELD:
        _relieve(nodes)
    if len(_recorded) > _prune_at:
        _prune()
    return result


_spec = attrgetter("spec")


def _take_in(arg: Node) -> None:
    global _taken_in
    arg.load = 1  # so that it counts once
    _taken_in += arg.spec.nbytes


def _free_orphans() -> None:
    global _taken_in
    _taken_in = 0
    with lock:
        if targets := _keeping_orphans():
            compute(targets)


def _keeping_orphans() -> list[Node]:
    """The held results whose computing would free many inputs that NumPy would have freed already."""
    nodes = [node for node in live_nodes() if node.device._host]
    uses = Counter([id(arg) for node in nodes for arg in node.args])
    inputs = list(
        {arg for node in nodes if node.op and not node.op.is_view for arg in node.args if arg.op is None}
    )
    reached = {inputs[k] for k, count in enumerate(other_holders(inputs)) if count == uses[id(inputs[k])]}
    nbytes = sum([node.spec.nbytes for node in reached if type(node.spec) is Spec])
    if nbytes < MAX_BYTES_ORPHANED // 2:
        return []
    held = [count > uses[id(nodes[k])] for k, count in enumerate(other_holders(nodes))]
    for node in nodes:
        if not reached.isdisjoint(node.args):
            reached.add(node)
    found = [
        x for x, is_held in zip(nodes, held) if is_held and x in reached and x.op and x.op.nbytes <= nbytes
    ]
    return [node for node in found if node.device is found[0].device]


def _bytes_held(node: Node) -> int:
    op = node.op
    return node.spec.nbytes if op is None else op.holds


def _relieve(nodes: Sequence[Node]) -> None:
    """Run a graph that the estimate says is too large, if a count agrees."""
    with lock:
        order = topological(nodes)
        inputs = {id(arg): arg.spec.nbytes for node in order for arg in node.args if arg.op is None}
        count = len(order)
        del order
    # A few inputs are never too many, however large: running early would only cost the fusion.
    holds_much = sum(inputs.values()) > max(MAX_BYTES_HELD, 8 * max(inputs.values(), default=0))
    is_chosen = mode_for(nodes[0].device) == "auto"  # then it takes several turns of a loop to find it
    if not holds_much and count < (MAX_PROGRAM_NODES if is_chosen else MAX_PROGRAM_NODES // 4):
        for node in nodes:
            node.load = count * _STEP // (3 if is_chosen else 1)
    elif holds_much or not is_chosen or not compute_whole_turns(nodes):
        compute(nodes)


def _prune() -> None:
    global _prune_at
    with lock:
        count = len(_recorded)  # other threads may append meanwhile
        _recorded[:count] = [ref for ref in _recorded[:count] if (node := ref()) and node.op is not None]
        shrinking[:] = [ref for ref in shrinking if (node := ref()) and node.op is not None]
        _prune_at = 2 * len(_recorded) + 1024


def live_nodes() -> list[Node]:
    """Every live node that is pending, oldest first."""
    with lock:
        _prune()
        return [node for ref in _recorded if (node := ref()) is not None]
