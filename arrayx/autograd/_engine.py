"""The backward pass.

It visits nodes from the newest to the oldest, without recursion. Beside a cotangent there may travel a mask of
the elements that contribute at all; an element outside it gets zero even where its own derivative is NaN.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from operator import is_not
from typing import Any, NamedTuple

import numpy as np

from arrayx._base import dtypes
from arrayx._base.primitive import Params, Record, Wants
from arrayx._base.shapes import Shape
from arrayx._core import escapes
from arrayx._core.array import Array, Step, bare
from arrayx._core.cotangents import AddInto, ClearFrom, Masked
from arrayx._core.modes import modes, setting
from arrayx._core.payloads import memory_of
from arrayx._core.tape import Edge, Leaf, Listeners, PrimitiveNode, TapeNode, reachable
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure.layout import broadcast, copy, uniform
from arrayx._prims.structure.slicing import put, select
from arrayx.autograd._anomaly import check_for_nan
from arrayx.autograd._slabs import Slabs
from arrayx.autograd._totals import Total, cleared

_ALL = Wants.ALL
_is_saved = partial(is_not, None)


class Seed(NamedTuple):
    """A cotangent that starts the pass."""

    edge: Edge
    cotangent: Array
    mask: Array | None = None
    kind: Wants = _ALL  # the least that a node has to want to get the mask


class Gradient(NamedTuple):
    """A cotangent that the pass hands out, and whether nothing else can reach its memory."""

    value: Array
    owned: bool
    mask: Array | None = None  # if its leaf wants one, and not every element contributes


class _Mask(NamedTuple):
    """A mask on its way to a node that wants at least its `kind`."""

    value: Any
    owned: bool
    kind: Wants


class _Slot(Total):
    """What has reached one result of a node. Without a mask, every element contributes."""

    mask: Total | None = None
    kind = _ALL
    slabs: Slabs | None = None  # not yet added


def apply_rules(
    prim: Record,
    rules: Sequence[Any],
    g: Any,
    active: Sequence[int],
    operands: Sequence[Any],
    out: Any,
    shapes: Sequence[Shape],
    params: Params,
) -> list[Any]:
    """What a primitive's reverse or mask rules give for the `active` operands."""
    if prim.joint:
        return list(map(rules[0].apply(g, 0, operands, out, shapes, params).__getitem__, active))
    terms = []
    for i in active:
        terms.append(rules[i if i < len(rules) else -1].apply(g, i, operands, out, shapes, params))
    return terms


def _leading_to(roots: Iterable[TapeNode], targets: Collection[Edge]) -> set[int]:
    """The numbers of the nodes on some path from a root to a target."""
    useful = {edge[0]._number for edge in targets}
    for node in sorted(reachable(roots, min(useful, default=0)), key=lambda node: node._number):
        if any(edge is not None and edge[0]._number in useful for edge in node._edges):
            useful.add(node._number)
    return useful


class Pass:
    """One backward pass. It runs in the caller's grad mode, which decides whether it is itself recorded."""

    def __init__(self, targets: Collection[Edge] | None, retain_graph: bool) -> None:
        """Without `targets`, the pass goes to every leaf and to every array that retains its gradient."""
        self.targets, self.retain_graph = targets, retain_graph
        self.results: dict[Edge, Gradient] = {}
        self._useful: set[int] | None = None
        self._waiting: dict[TapeNode, dict[int, _Slot]] = {}
        self._heap: list[tuple[int, TapeNode]] = []
        self._roots: list[TapeNode] = []

    def run(self, seeds: Sequence[Seed]) -> dict[Edge, Gradient]:
        self._roots = [seed.edge[0] for seed in seeds]
        if self.targets is not None:
            self._useful = _leading_to(self._roots, self.targets)
        for edge, cotangent, mask, kind in seeds:
            given = None if mask is None else _Mask(mask, False, kind)
            self._send(edge, cotangent.shape, cotangent, False, given)
        with setting("autocast", ()):  # a rule computes in the dtypes that it has saved
            self._drain()
        return self.results

    def _drain(self) -> None:
        while self._heap:
            node = heapq.heappop(self._heap)[1]
            for index, slot in self._waiting[node].items():
                if slot.slabs is not None:
                    self._add_slabs((node, index), slot.slabs)
            self._visit(node, self._waiting.pop(node))

    def _slot(self, edge: Edge, shape: Shape) -> _Slot:
        node, index = edge
        slots = self._waiting.get(node)
        if slots is None:
            slots = self._waiting[node] = {}
            heapq.heappush(self._heap, (-node._number, node))
        return slots.get(index) or slots.setdefault(index, _Slot(shape))

    def _send(self, edge: Edge, shape: Shape, term: Any, owned: bool, mask: _Mask | None) -> None:
        if mask is not None and mask.kind > edge[0]._wants_mask:
            mask = None
        slot = self._slot(edge, shape)
        if mask is not None and slot.dense is None and slot.sparse is None:
            slot.mask = Total(shape)
        slot.add(term, owned)
        if slot.mask is None:
            return
        if mask is None:
            slot.mask = None
        else:
            slot.mask.add(mask.value, mask.owned)
            slot.kind = min(slot.kind, mask.kind)

    def _visit(self, node: TapeNode, slots: dict[int, _Slot]) -> None:
        is_leaf = type(node) is Leaf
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
            if self._pass_through_view(node, slots[0]) or self._pass_as_slab(node, slots[0]):
                return
        if active:
            self._differentiate(node, slots, active)

    def _observe(self, node: TapeNode, index: int, slot: _Slot, is_leaf: bool) -> None:
        listeners = node._listeners.get(index) if node._listeners else None
        if listeners is not None and listeners.hooks:
            _call_hooks(listeners, slot)
        if self.targets is not None:
            wanted = (node, index) in self.targets
        else:
            wanted = is_leaf or (listeners is not None and listeners.retained is not None)
        if wanted:
            mask = slot.mask.value() if is_leaf and slot.mask is not None else None
            self.results[node, index] = Gradient(slot.value(), is_leaf and slot.owned, mask)
            slot.owned = False

    def _pass_through_view(self, node: PrimitiveNode, slot: _Slot) -> bool:
        """Hand a sparse cotangent on to the view's source as it is, instead of making it dense."""
        prim, term, edge = node._prim, slot.sparse, node._edges[0]
        if term is None or prim.mask is not prim.vjp or prim.view is None or prim.view.write_back is None:
            return False
        assert edge is not None
        mask = None if slot.mask is None else slot.mask.sparse
        if mask is None and node._wants_mask:
            return False
        step = Step(prim, node._params)  # type: ignore[arg-type]
        moved = None if mask is None else _Mask(mask._replace(steps=(step, *mask.steps)), False, slot.kind)
        self._send(edge, node._shapes[0], term._replace(steps=(step, *term.steps)), False, moved)
        return True

    def _pass_as_slab(self, node: PrimitiveNode, slot: _Slot) -> bool:
        edge, shape = node._edges[0], node._shapes[0]
        if node._prim is not select or slot.mask is not None or edge is None:
            return False
        target = self._slot(edge, shape)
        target.slabs = target.slabs or Slabs(shape)
        return target.slabs.take(node._params["key"], slot.value())

    def _add_slabs(self, edge: Edge, slabs: Slabs) -> None:
        if (whole := slabs.joined()) is not None:
            self._send(edge, slabs.shape, whole, True, None)
            return
        for key, g in slabs.parts.values():
            term = AddInto(put, (g,), {"key": key, "add": True})
            mask = (
                _Mask(term._replace(operands=(_all_of(g),)), False, select.starts)
                if edge[0]._wants_mask
                else None
            )
            self._send(edge, slabs.shape, term, False, mask)

    def _differentiate(self, node: PrimitiveNode, slots: dict[int, _Slot], active: list[int]) -> None:
        prim, shapes = node._prim, node._shapes
        g: Any
        if prim.multiple:
            g, owned = (
                tuple(slots[k].value() if k in slots else None for k in range(node._count)),
                False,
            )
        else:
            g, owned = slots[0].value(), slots[0].owned
        if node._restore is not None:
            node._restore(node, next(iter(slots.values())).value())
        operands, out, params = self._saved(node)
        if prim.takes_wants:
            wants = {i: node._edges[i][0]._wants_mask for i in active}  # type: ignore[index]
            params = {**params, "wants": list(map(wants.get, range(len(shapes))))}
        used = (
            _used(node, slots, g)
            if node._wants_mask and (prim.multiple or prim.selects or slots[0].mask)
            else None
        )
        masks: dict[int, Any] = {}
        if used is not None:
            edges: Any = node._edges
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
            assert edge is not None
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
            if modes.anomaly and isinstance(term, Array):
                check_for_nan(node, term)
            self._send(edge, shapes[i], term, term_owned, mask)

    def _saved(self, node: PrimitiveNode) -> tuple[Any, Any, Params]:
        """The saved values, which the node gives up unless the graph is retained."""
        operands, out = node._operands, node._out
        if operands is None:
            raise RuntimeError(
                f"backward: the values that {node.name()} saved were freed by an earlier backward pass; "
                "pass retain_graph=True to that one"
            )
        if not self.retain_graph and (out is not None or any(map(_is_saved, operands))):
            node._operands = node._out = None
        if modes.grad and node._level is None:
            operands = [
                None if saved is None else _rejoined(saved, edge)
                for saved, edge in zip(operands, node._edges)
            ]
            if type(out) is tuple:
                out = tuple(_rejoined(saved, (node, k)) for k, saved in enumerate(out))
            elif out is not None:
                out = _rejoined(out, (node, 0))
        return operands, out, node._params


def _all_of(g: Array) -> Array:
    return uniform(True, g.shape, dtypes.bool, g)


def _used(node: PrimitiveNode, slots: dict[int, _Slot], g: Any) -> _Mask | None:
    """The mask for the rules of a node that wants one: a tuple of them, if it has several results."""
    prim = node._prim
    if prim.multiple:
        masks = {k: slot.mask.value() for k, slot in slots.items() if slot.mask is not None}
        if not masks:
            return None
        values = [
            None if part is None else masks[k] if k in masks else _all_of(part) for k, part in enumerate(g)
        ]
        return _Mask(tuple(values), False, min(slots[k].kind for k in masks))
    slot = slots[0]
    starts = prim.selects and node._wants_mask >= prim.starts
    if slot.mask is None:
        return _Mask(_all_of(g), False, prim.starts) if starts else None
    value = slot.mask.value()
    if prim.uses and (memory := memory_of(value)) is not None and memory.all():
        return None
    return _Mask(value, slot.mask.owned, min(slot.kind, prim.starts) if starts else slot.kind)


def _rejoined(saved: Array, edge: Edge | None) -> Array:
    """A saved value back on the tape, for a derivative of the derivative."""
    value = bare(saved)
    value._edge = edge if value.dtype in dtypes.INEXACT else None
    return value


def _masked(term: Array, mask: Array) -> Array:
    if (memory := memory_of(term)) is not None and term._edge is None and np.isfinite(memory).all():
        return term  # the cotangent was zero outside the mask, and so is this
    return choose(mask, term, 0)


def _call_hooks(listeners: Listeners, slot: _Slot) -> None:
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
