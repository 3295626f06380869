"""Adding operations to the pending graph, and keeping that graph bounded."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from arrayx._base.call_sites import call_site
from arrayx._base.devices import Device
from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._base.shapes import Spec
from arrayx._core.lazy import known
from arrayx._core.lazy.buffers import is_shared
from arrayx._core.lazy.evaluation import compute, compute_whole_iterations, lock
from arrayx._core.lazy.graph import Node, next_serial, risks_of, topological
from arrayx._core.lazy.programs import MAX_PROGRAM_NODES
from arrayx._ir.ops import PICK, Op, generalised, op_for
from arrayx._ir.passes import for_running

# A node's `load` is the heaviest path below it, where a step weighs the bytes of the other operands that it
# keeps alive, and at least `_STEP`. One number so caps both the depth and the bytes held, and it does not
# depend on which arrays are still alive, which the cycle collector decides.
MAX_BYTES_HELD = 1 << 29
_STEP = MAX_BYTES_HELD // (MAX_PROGRAM_NODES // 2)

# A fused intermediate may exceed the machine's memory. One of this size would only run for hours.
_BEYOND_ANY_MEMORY = 1 << 44

_recorded: list[weakref.ref[Node]] = []
_prune_at = 1024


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
        if known.is_small_and_exact(spec):
            known.follow(node)
        return node
    indices = [{"index": k} for k in range(len(spec))]
    picks = [_make_node(op_for(PICK, (spec,), index), (), (node,), index, device) for index in indices]
    node.picks = list(map(weakref.ref, picks))
    return picks


def record(prim: PrimitiveDef, args: Sequence[Node], params: Params, device: Device) -> Any:
    """Add one operation to the pending graph."""
    starts: tuple[int, ...]
    if prim.nested is not None:
        op, starts = op_for(prim, [arg.spec for arg in args], for_running(params)), ()
    else:
        op, starts = generalised(prim, tuple(params.items()) if params else (), *map(_spec, args))
    if op.nbytes > _BEYOND_ANY_MEMORY and not op.is_view:
        shape = (op.spec[0] if prim.multiple else op.spec).shape
        raise MemoryError(f"{prim.name}: a result of shape {shape} does not fit in any memory")
    heaviest, held = max(args, key=_load), sum([_bytes_held(arg) for arg in args if arg.op or arg.shape])
    reads_shared = any(map(is_shared, args))
    if op.rewrite is not None and not reads_shared:
        with lock:  # it reaches for the source of a view, which another thread may take for dead
            if (better := op.rewrite(prim, args, params)) is not None:
                return better
    result = _make_node(op, starts, args, params, device)
    nodes = result if type(result) is list else (result,)
    step = 0 if op.light or len(args) == 1 else held - _bytes_held(heaviest)
    load = heaviest.load + (step if step > _STEP else _STEP)
    for node in nodes:
        node.load = load
        _recorded.append(weakref.ref(node))
    if reads_shared:  # before another library changes it
        compute(nodes)
    elif load > MAX_BYTES_HELD:
        _relieve(nodes)
    if len(_recorded) > _prune_at:
        _prune()
    return result


_spec, _load = attrgetter("spec"), attrgetter("load")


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
    if not holds_much and count < MAX_PROGRAM_NODES // 2:  # it takes several iterations of a loop to find it
        for node in nodes:
            node.load = count * _STEP // 2
    elif holds_much or not compute_whole_iterations(nodes):
        compute(nodes)


def _prune() -> None:
    global _prune_at
    with lock:
        count = len(_recorded)  # other threads may append meanwhile
        _recorded[:count] = [ref for ref in _recorded[:count] if (node := ref()) and node.op is not None]
        _prune_at = 2 * len(_recorded) + 1024


def live_nodes() -> list[Node]:
    """Every live node that is pending, oldest first."""
    with lock:
        _prune()
        return [node for ref in _recorded if (node := ref()) is not None]
