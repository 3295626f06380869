"""Running a function on symbols, to find what it computes, writes and returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from arrayx._base import dtypes, trees
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Spec
from arrayx._core.array import Array, wrap
from arrayx._core.dispatch import live
from arrayx._core.modes import setting, switch
from arrayx._core.tape import Edge, PrimitiveNode, reachable
from arrayx._core.tracing import External, Trace
from arrayx._lazy.graph import Node, abstract
from arrayx._prims import layout
from arrayx.autograd._engine import Pass, Seed


def _identity(x: Array) -> Array:
    with setting("grad", True), setting("hooks", ()):
        return layout.copy(x)


def _is_differentiable(edge: Edge | None) -> bool:
    """Whether there is a history, and no backward pass has freed it."""
    return edge is not None and not any(
        isinstance(node, PrimitiveNode) and node._operands is None for node in reachable([edge[0]])
    )


class Pullback(NamedTuple):
    """A backward pass through the function, in terms of symbols."""

    # Each differentiable result's cotangent, followed by its mask if there are masks.
    placeholders: list[Node]
    gradients: list[list[Node]]  # for each tracked array: nothing, its gradient, or that and its mask


class Recording:
    """What one run of a function did, in terms of symbols."""

    def __init__(self, fun: Callable[..., Any], leaves: Sequence[Any], structure: trees.Structure) -> None:
        self.trace = trace = Trace(_identity)
        with switch.diverted(), setting("trace", trace):
            self.arguments = [trace.by_value(leaf) for leaf in leaves if isinstance(leaf, Array)]
            twins = iter(self.arguments)
            args, kwargs = trees.unflatten(
                structure, [next(twins).twin if isinstance(leaf, Array) else leaf for leaf in leaves]
            )
            results, self.structure = trees.flatten(fun(*args, **kwargs))
            self.results = [live(y) if isinstance(y, Array) else y for y in results]

            owners = [*self.arguments, *trace.captured.values()]
            twin_ids = {id(external.twin) for external in owners}
            self.differentiable = list(
                {
                    id(y): y
                    for y in self.results
                    if isinstance(y, Array) and id(y) not in twin_ids and _is_differentiable(y._edge)
                }.values()
            )
            self.tracked = [external for external in owners if external.root is not None]
            # For when all of the results is used, and for when a part is; or what finding them raised.
            self.pullbacks = [self._pulled_back(masked) for masked in (False, True) if self.differentiable]

            # What is assigned to `.grad`, and what a backward pass inside has sent toward an outside history.
            self.new_grads: list[tuple[External, Array | None]] = []
            self.sent: list[tuple[External, Array]] = []
            for external in owners:
                entry = None if external.grad is None else external.grad.twin
                final = getattr(external.twin, "_grad", entry)
                if final is not entry or (hasattr(external.twin, "_grad") and not external.read_grad):
                    self.new_grads.append((external, None if final is None else live(final)))
                if external.root is not external.twin and hasattr(external.root, "_grad"):
                    self.sent.append((external, live(external.root._grad)))  # type: ignore[union-attr, arg-type]

            self.captured = list(trace.captured.values())
            owners = [*self.arguments, *self.captured]
            self.externals = [*owners, *(e.grad for e in owners if e.grad is not None)]
            self.moves_history = any(map(self._moves_history, self.externals)) or any(
                _is_differentiable(g._edge) for _, g in self.new_grads if g is not None
            )

    def _pulled_back(self, masked: bool) -> Pullback | Exception:
        roots = [external.root for external in self.tracked if external.root is not None]
        edges = [root._edge for root in roots if root._edge]
        for edge in edges:
            edge[0]._listeners = None  # the outside pass calls the hooks
        placeholders, seeds = [], []
        for y in self.differentiable:
            assert y._edge is not None
            specs = [Spec(y.shape, dtype) for dtype in (y.dtype, dtypes.bool)[: 1 + masked]]
            symbols = [self.trace.placeholder(abstract(spec, y.device)) for spec in specs]
            placeholders += symbols
            mask = wrap(symbols[1], False) if masked else None
            seeds.append(Seed(y._edge, wrap(symbols[0], False), mask, Wants.CHOSEN))
        try:
            with setting("grad", False):
                results = Pass(set(edges), retain_graph=True).run(seeds)
        except Exception as error:  # it matters only if someone asks for this gradient
            return error.with_traceback(None)
        found = [results.get(edge) for edge in edges]
        parts = [[] if g is None else [g.value] if g.mask is None else [g.value, g.mask] for g in found]
        return Pullback(placeholders, [[live(x)._payload for x in part] for part in parts])

    @staticmethod
    def _moves_history(external: External) -> bool:
        """Whether the function gave an outside array a history, which only running it can repeat."""
        twin = external.twin
        if not external.storage.writes or twin._alias is None or twin._alias.base is not None:
            return False
        return twin._edge != external.edge and (external.edge is not None or _is_differentiable(twin._edge))
