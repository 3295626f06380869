"""How an operation that has run becomes a node of the backward graph."""

from arrayx._core.array cimport ArrayState, dtype_of
from arrayx._core.modes cimport current
from arrayx._core.snapshots cimport snapshot

from arrayx._base.caches import memo
from arrayx._base.dtypes import INEXACT
from arrayx._base.primitive import Wants
from arrayx._core.tape import PrimitiveNode, next_number
from arrayx._core.tracers import Symbol

cdef frozenset inexact = INEXACT
cdef tuple wants = tuple(Wants)
cdef object node_type = PrimitiveNode, symbol_type = Symbol


@memo
def needs(prim, *tracked):
    """The tracked operands that have no rule, the operands that the others' rules name, and whether any names `out`."""
    rules = {i: prim.vjp_rule(i) for i, has_edge in enumerate(tracked) if has_edge}
    present = set(filter(None, rules.values()))
    named = {k for rule in present for k in rule.saved(len(tracked))}
    return [i for i in rules if rules[i] is None], list(named), any([rule.saves_out for rule in present])


cdef object reached(object prim, dict params, list edges):
    return prim.nested.reach([edge is not None for edge in edges], **params)


cdef inline object kept(object keep, ArrayState x):
    return snapshot(x) if keep is None else keep(x)


cpdef object record(object prim, dict params, list edges, object operands, object out, level=None, keep=None):
    """The node for an operation, or None if no tracked operand has a derivative. It takes over the list of edges."""
    cdef ArrayState x
    cdef int most = -1
    if prim.nested is not None and not any(reached(prim, params, edges)):
        return None
    cut, positions, saves_out = needs(prim, *[edge is not None for edge in edges])
    for i in <list>cut:
        edges[i] = None
    for edge in edges:
        if edge is not None:
            most = max(most, <int>(<tuple>edge)[0]._wants_mask)
    if most < 0:
        return None
    saved = [None] * len(edges)
    for k in <list>positions:
        saved[k] = kept(keep, operands[k])
    node = node_type()
    node._prim, node._params, node._edges, node._operands, node._level = prim, params, edges, saved, level
    node._shapes = [x.payload.shape if x.pending is None else x.shape for x in operands]
    node._out = None
    if saves_out:
        node._out = tuple([kept(keep, x) for x in out]) if type(out) is tuple else kept(keep, out)
    node._number = next_number()
    node._listeners = node._restore = node._origin = node._escape = None
    node._wants_mask = prim.uses or wants[0 if not prim.mask else -1 if prim.singular else most]
    for observer in current().observers:
        observer(node, operands, out)
    return node


cpdef list edges_of_results(object node, object out):
    """Each result of a new node, with its edge if derivatives reach it."""
    if type(out) is not tuple:
        return [(out, (node, 0) if dtype_of(<ArrayState?>out) in inexact else None)]
    prim, node._count = node._prim, len(out)
    found = [y.dtype in inexact for y in out] if prim.nested is None else reached(prim, node._params, node._edges)
    return [(y, (node, k) if found[k] else None) for k, y in enumerate(out)]


cdef int put_on_tape(object prim, object args, dict params, object out) except -1:
    cdef ArrayState x
    node = record(prim, params, [x._edge for x in args], args, out)
    for x, edge in () if node is None else edges_of_results(node, out):
        x._edge = edge
        if type(x.payload) is symbol_type:
            x.payload.trace.carry(x)
    return 0
