"""The backward pass.

It visits nodes from the newest to the oldest, without recursion. Beside a cotangent there may travel a mask of
the elements that contribute at all; an element outside it gets zero even where its own derivative is NaN.
"""

from collections import namedtuple
from heapq import heappop, heappush

import numpy as np

cimport cython

from arrayx._core.modes cimport current
from arrayx.autograd._totals cimport Total

from arrayx._base import dtypes
from arrayx._base.primitive import Wants
from arrayx._core import escapes
from arrayx._core.array import Array, ViewStep, bare
from arrayx._core.cotangents import AddInto, ClearFrom, Masked
from arrayx._core.modes import setting
from arrayx._core.payloads import memory_of
from arrayx._core.tape import Leaf, PrimitiveNode, reachable
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure.layout import broadcast, copy, uniform
from arrayx._prims.structure.slicing import put, select
from arrayx.autograd._anomaly import check_for_nan
from arrayx.autograd._slice_gradients import SliceGradients
from arrayx.autograd._totals import cleared

Seed = namedtuple("Seed", "edge cotangent mask kind", defaults=(None, Wants.ALL), module=__name__)
Gradient = namedtuple("Gradient", "value owned mask", defaults=(None,), module=__name__)
_Mask = namedtuple("_Mask", "value owned kind")  # on its way to a node that wants at least its `kind`

cdef object every_kind = Wants.ALL


@cython.final
cdef class _Slot(Total):
    """What has reached one result of a node. Without a mask, every element contributes."""

    cdef Total mask
    cdef object kind, slices  # the slices have not yet been added


cdef object applied(object rule, object g, Py_ssize_t i, object operands, object out, object shapes, object params):
    """Call a `Rule` with what its parameters name."""
    cdef list values = []
    for source in <tuple?>rule.sources:
        if type(source) is not str:
            values.append(operands[source])
        elif source == "g":
            values.append(g)
        elif source == "out":
            values.append(out)
        elif source == "operand_shape":
            values.append(shapes[i])
        elif source == "shapes":
            values.append(shapes)
        elif source == "used":
            values.append(params.get("used"))
        else:
            values.append(i if source == "i" else params[source])
    return rule.function(*values)


cpdef list apply_rules(prim, rules, g, active, operands, out, shapes, params):
    """What a primitive's reverse or mask rules give for the `active` operands."""
    cdef Py_ssize_t i
    if prim.joint:
        terms = applied(rules[0], g, 0, operands, out, shapes, params)
        return [terms[i] for i in active]
    return [applied(rules[min(i, len(rules) - 1)], g, i, operands, out, shapes, params) for i in active]


def _leading_to(roots, targets):
    """The numbers of the nodes on some path from a root to a target."""
    useful = {edge[0]._number for edge in targets}
    for node in sorted(reachable(roots, min(useful, default=0)), key=lambda node: node._number):
        if any(edge is not None and edge[0]._number in useful for edge in node._edges):
            useful.add(node._number)
    return useful


@cython.final
cdef class Pass:
    """One backward pass. It runs in the caller's grad mode, which decides whether it is itself recorded."""

    cdef object targets
    cdef bint retain_graph, calls_hooks
    cdef dict results, _waiting  # a `_Slot` for each result of each node
    cdef set _useful
    cdef list _heap, _roots

    def __init__(self, targets, retain_graph, calls_hooks=True):
        """Without `targets`, the pass goes to every leaf and to every array that retains its gradient."""
        self.targets, self.retain_graph, self.calls_hooks = targets, retain_graph, calls_hooks
        self.results, self._waiting, self._heap = {}, {}, []

    def run(self, seeds):
        self._roots = [seed.edge[0] for seed in seeds]
        if self.targets is not None:
            self._useful = _leading_to(self._roots, self.targets)
        for edge, cotangent, mask, kind in seeds:
            given = None if mask is None else _Mask(mask, False, kind)
            self._send(edge, cotangent.shape, cotangent, False, given)
        with setting("autocast", ()):  # a rule computes in the dtypes that it has saved
            self._drain()
        return self.results

    cdef _drain(self):
        cdef _Slot slot
        while self._heap:
            node = heappop(self._heap)[1]
            for index, slot in (<dict>self._waiting[node]).items():
                if slot.slices is not None:
                    self._add_slices((node, index), slot.slices)
            self._visit(node, self._waiting.pop(node))

    cdef _Slot _slot(self, tuple edge, shape):
        node, index = edge
        cdef dict slots = self._waiting.get(node)
        if slots is None:
            slots = self._waiting[node] = {}
            heappush(self._heap, (-node._number, node))
        cdef _Slot slot = slots.get(index)
        if slot is None:
            slot = slots[index] = _Slot.__new__(_Slot, tuple(shape))
            slot.kind = every_kind
        return slot

    cdef _send(self, tuple edge, shape, term, bint owned, mask):
        if mask is not None and mask.kind > edge[0]._wants_mask:
            mask = None
        cdef _Slot slot = self._slot(edge, shape)
        if mask is not None and slot.dense is None and slot.sparse is None:
            slot.mask = Total(slot.shape)
        slot.add(term, owned)
        if slot.mask is None:
            return
        if mask is None:
            slot.mask = None
        else:
            slot.mask.add(mask.value, mask.owned)
            slot.kind = min(slot.kind, mask.kind)

    cdef _visit(self, node, dict slots):
        cdef bint is_leaf = type(node) is Leaf
        if node._escape is not None and (self._useful is None or node._number in self._useful):
            escapes.check(node, self._roots)
        if not self.retain_graph:
            node._escape = escapes.PASSED
        if is_leaf or node._listeners or self.targets is not None:
            for index, slot in slots.items():
                self._observe(node, index, slot, is_leaf)
        if not isinstance(node, PrimitiveNode):
            return
        useful, active = self._useful, []
        for i, edge in enumerate(node._edges):
            if edge is not None and (useful is None or edge[0]._number in useful):
                active.append(i)
        if active and node._prim.view is not None:
            if self._pass_through_view(node, slots[0]) or self._pass_as_slice(node, slots[0]):
                return
        if active:
            self._differentiate(node, slots, active)

    cdef _observe(self, node, index, _Slot slot, bint is_leaf):
        listeners = node._listeners.get(index) if node._listeners else None
        if listeners is not None and listeners.hooks and self.calls_hooks:
            _call_hooks(listeners, slot)
        if self.targets is not None:
            wanted = (node, index) in self.targets
        else:
            wanted = is_leaf or (listeners is not None and listeners.retained is not None)
        if wanted:
            mask = slot.mask.value() if is_leaf and slot.mask is not None else None
            self.results[node, index] = Gradient(slot.value(), is_leaf and slot.owned, mask)
            slot.owned = False

    cdef _pass_through_view(self, node, _Slot slot):
        """Hand a sparse cotangent on to the view's source as it is, instead of making it dense."""
        prim, term, edge = node._prim, slot.sparse, node._edges[0]
        if term is None or prim.mask is not prim.vjp or prim.view is None or prim.view.write_back is None:
            return False
        mask = None if slot.mask is None else slot.mask.sparse
        if mask is None and node._wants_mask:
            return False
        step = ViewStep(prim, node._params)
        moved = None if mask is None else _Mask(mask._replace(steps=(step, *mask.steps)), False, slot.kind)
        self._send(edge, node._shapes[0], term._replace(steps=(step, *term.steps)), False, moved)
        return True

    cdef _pass_as_slice(self, node, _Slot slot):
        edge, shape = node._edges[0], node._shapes[0]
        if node._prim is not select or slot.mask is not None or edge is None:
            return False
        cdef _Slot target = self._slot(edge, shape)
        target.slices = target.slices or SliceGradients(shape)
        return target.slices.take(node._params["key"], slot.value())

    cdef _add_slices(self, edge, slices):
        if (whole := slices.joined()) is not None:
            self._send(edge, slices.shape, whole, True, None)
            return
        for key, g in slices.parts.values():
            term = AddInto(put, (g,), {"key": key, "add": True})
            mask = (
                _Mask(term._replace(operands=(_all_of(g),)), False, select.starts)
                if edge[0]._wants_mask
                else None
            )
            self._send(edge, slices.shape, term, False, mask)

    cdef _differentiate(self, node, dict slots, list active):
        cdef _Slot first = next(iter(slots.values()))
        cdef bint owned = False, keeps, term_owned
        prim, shapes = node._prim, node._shapes
        if prim.multiple:
            g = tuple([(<_Slot>slots[k]).value() if k in slots else None for k in range(node._count)])
        else:
            g = first.value()
            owned = first.owned
        if node._restore is not None:
            node._restore(node, first.value())
        operands, out, params = self._saved(node)
        if prim.takes_wants:
            wants = {i: node._edges[i][0]._wants_mask for i in active}
            params = {**params, "wants": list(map(wants.get, range(len(shapes))))}
        used = (
            _used(node, slots, g)
            if node._wants_mask and (prim.multiple or prim.selects or first.mask is not None)
            else None
        )
        masks = {}
        if used is not None:
            edges = node._edges
            wanting = active if prim.singular else [i for i in active if edges[i][0]._wants_mask]
            if prim.mask and wanting:
                found = apply_rules(prim, prim.mask_rules, used.value, wanting, operands, out, shapes, params)
                masks = dict(zip(wanting, found))
            params = {**params, "used": used.value}
        terms = apply_rules(prim, prim.vjp_rules, g, active, operands, out, shapes, params)
        # A view that is one to one keeps the memory of its cotangent, and so does clearing a part of it.
        keeps = prim.view is not None and prim.view.bijective
        for i, term in zip(active, terms):
            if term is None:
                continue
            edge = node._edges[i]
            term_owned, mask = keeps and owned, None
            if type(term) is Masked:
                mask, term = _Mask(term.mask, False, Wants.CHOSEN), term.cotangent
            elif used is not None and (selected := masks.get(i)) is not None:
                mask_owned = keeps and used.owned
                if type(selected) is ClearFrom:
                    selected, mask_owned = cleared(used.value, used.owned, selected), True
                elif prim.singular:
                    term = _masked(term, selected)
                    if selected.shape != term.shape:
                        selected = broadcast(selected, shape=term.shape)
                mask = _Mask(selected, mask_owned, used.kind)
            if type(term) is ClearFrom:
                term, term_owned = cleared(g, owned, term), True
            if current().anomaly and isinstance(term, Array):
                check_for_nan(node, term)
            self._send(edge, shapes[i], term, term_owned, mask)

    cdef tuple _saved(self, node):
        """The saved values, which the node gives up unless the graph is retained."""
        operands, out = node._operands, node._out
        if operands is None:
            raise RuntimeError(
                f"backward: the values that {node.name()} saved were freed by an earlier backward pass; "
                "pass retain_graph=True to that one"
            )
        if not self.retain_graph and (out is not None or any([saved is not None for saved in operands])):
            node._operands = node._out = None
        if current().grad and node._level is None:
            operands = [
                None if saved is None else _rejoined(saved, edge)
                for saved, edge in zip(operands, node._edges)
            ]
            if type(out) is tuple:
                out = tuple([_rejoined(saved, (node, k)) for k, saved in enumerate(out)])
            elif out is not None:
                out = _rejoined(out, (node, 0))
        return operands, out, node._params


def _all_of(g):
    return uniform(True, g.shape, dtypes.bool, g)


cdef _used(node, dict slots, g):
    """The mask for the rules of a node that wants one: a tuple of them, if it has several results."""
    cdef _Slot slot
    prim = node._prim
    if prim.multiple:
        masks = {k: slot.mask.value() for k, slot in slots.items() if slot.mask is not None}
        if not masks:
            return None
        values = [
            None if part is None else masks[k] if k in masks else _all_of(part) for k, part in enumerate(g)
        ]
        return _Mask(tuple(values), False, min([(<_Slot>slots[k]).kind for k in masks]))
    slot = slots[0]
    starts = prim.selects and node._wants_mask >= prim.starts
    if slot.mask is None:
        return _Mask(_all_of(g), False, prim.starts) if starts else None
    value = slot.mask.value()
    if prim.uses and (memory := memory_of(value)) is not None and memory.all():
        return None
    return _Mask(value, slot.mask.owned, min(slot.kind, prim.starts) if starts else slot.kind)


def _rejoined(saved, edge):
    """A saved value back on the tape, for a derivative of the derivative."""
    value = bare(saved)
    value._edge = edge if value.dtype in dtypes.INEXACT else None
    return value


def _masked(term, mask):
    if (memory := memory_of(term)) is not None and term._edge is None and np.isfinite(memory).all():
        return term  # the cotangent was zero outside the mask, and so is this
    return choose(mask, term, 0)


cdef _call_hooks(listeners, _Slot slot):
    g = copy(slot.value())  # a hook may keep its argument, or write to it
    for hook in list(listeners.hooks.values()):
        new = hook(g)
        if new is None:
            continue
        if not isinstance(new, Array):
            raise TypeError(f"hook: it must return an Array or None, not {type(new).__name__}")
        if (new.shape, new.dtype, new.device) != (g.shape, g.dtype, g.device):
            raise RuntimeError(
                f"hook: it returned {new.dtype.name} of shape {new.shape} on {new.device} for a gradient that "
                f"is {g.dtype.name} of shape {g.shape} on {g.device}; they must match"
            )
        g = new
    slot.dense, slot.owned = copy(g), True
    if slot.mask is not None:
        mask = slot.mask.value() | (slot.dense != 0)
        slot.mask.dense, slot.mask.owned = mask, True
