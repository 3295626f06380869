"""Reverse mode as a transform. Each call has a tape of its own, so nested calls cannot be confused."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from arrayx._api.aliasing.views import unshared
from arrayx._api.standard.creation import zeros_like
from arrayx._base import trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.dtypes import FLOATING, INEXACT
from arrayx._base.primitive import Params, Wants
from arrayx._core import escapes
from arrayx._core.array import Array
from arrayx._core.cotangents import Cotangent, Masked
from arrayx._core.dispatch import Primitive, bind, live
from arrayx._core.modes import modes, setting
from arrayx._core.snapshots import tracked_snapshot
from arrayx._core.tape import Edge, Leaf
from arrayx._core.taping import edges_of_results, record
from arrayx._core.tracers import Level, Tracer, edge_at
from arrayx._prims.structure.layout import uniform
from arrayx._transforms import arguments
from arrayx._transforms.arguments import Argnums
from arrayx.autograd._backward import handed_out, to_leaves
from arrayx.autograd._engine import Seed


class _Taping(Level):
    differentiates = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._outer_grad = modes.grad  # a no_grad around the transform holds for the levels below only

    def taped(self, inner: Array, edge: Edge | None) -> Array:
        if edge is None:
            return inner
        tracer = Tracer(self, inner)
        tracer.edge = edge
        return tracer.boxed()

    def process(self, prim: Primitive, args: Sequence[Array], params: Params) -> Any:
        inner = [self.lowered(x) for x in args]
        with setting("grad", modes.grad and self._outer_grad):
            out = bind(prim, inner, params)
        if not modes.grad:
            return out
        node = record(prim, params, [edge_at(self, x) for x in args], inner, out, self, tracked_snapshot)
        if node is None:
            return out
        results = [self.taped(y, edge) for y, edge in edges_of_results(node, out)]
        return tuple(results) if prim.multiple else results[0]


def with_masks(cotangents: Sequence[Array | None], masks: Sequence[Array | None] | None) -> list[Cotangent]:
    """What a rule is given as `g` and `used`, result by result."""
    pairs = zip(cotangents, masks or [None] * len(cotangents))
    return [g if g is None or mask is None else Masked(g, mask) for g, mask in pairs]


def pulled_back(
    function: Callable[[list[Array]], Sequence[Array]],
    operands: Sequence[Array],
    wants: Sequence[Wants | None],
    cotangents: Sequence[Cotangent],
) -> list[Cotangent]:
    """The reverse rule of a function of arrays, for the operands that say which masks they want."""
    edges: list[Any] = [None if want is None else (Leaf(None, want), 0) for want in wants]
    level = _Taping("the backward pass")
    with level, setting("grad", True):
        results = function([level.taped(live(x), edge) for x, edge in zip(operands, edges)])
    seeds = [
        Seed(edge, live(g[0]), live(g[1]), Wants.CHOSEN) if isinstance(g, Masked) else Seed(edge, live(g))
        for y, g in zip(results, cotangents)
        if g is not None and (edge := edge_at(level, y)) is not None
    ]
    del results
    found = map(to_leaves(seeds, retain_graph=False).get, edges)
    return [g and (g.value if g.mask is None else Masked(g.value, g.mask)) for g in found]


class Linearization:
    """A function that has run on a tape, and can pull cotangents back through it."""

    def __init__(self, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool, op: str) -> None:
        leaves, self.in_structure = trees.flatten(tuple(primals))
        self.inputs = [arguments.differentiable(leaf, op) for leaf in leaves]
        self._input_edges: list[Edge] = [(Leaf(None), 0) for _ in leaves]
        level = _Taping(op)
        with level:
            with setting("grad", True), setting("inference", False):
                taped = map(level.taped, self.inputs, self._input_edges)
                result, aux = arguments.split_aux(
                    call_for_user(function, *trees.unflatten(self.in_structure, taped)), has_aux, op
                )
            leaves, self.out_structure = trees.flatten(result)
            outputs = [arguments.entering(leaf, op) for leaf in leaves]
            self.aux = arguments.leaving(level, aux)
        self._output_edges = [edge_at(level, y) for y in outputs]
        self.outputs = [level.lowered(y) for y in outputs]

    def value(self) -> Any:
        return trees.unflatten(self.out_structure, map(unshared, self.outputs))

    def pull_back(
        self, cotangents: dict[int, Array], retain: bool, masks: dict[int, Array] | None = None
    ) -> list[Array]:
        """The gradient for each input leaf, from cotangents for some of the output leaves."""
        seeds = [
            Seed(edge, g, masks[k] if masks else None)
            for k, g in cotangents.items()
            if (edge := self._output_edges[k]) is not None
        ]
        roots = [seed.edge[0] for seed in seeds]
        for edge in self._input_edges:  # the pass does not reach one that only a number depends on
            escapes.check(edge[0], roots if len(roots) == len(cotangents) else [])
        results = to_leaves(seeds, retain)
        return [
            handed_out(results[edge], x) if edge in results else zeros_like(x)
            for x, edge in zip(self.inputs, self._input_edges)
        ]


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from a cotangent of that to the cotangents of `primals`.

    With `has_aux`, `fun` returns `(output, aux)`, and `aux` comes third.
    """
    linear = Linearization(fun, primals, has_aux, "vjp")

    def pull_back(cotangent: Any) -> Any:
        given = trees.matching(linear.out_structure, cotangent, "vjp: the cotangents")
        seeds = {
            k: arguments.like(g, y, "vjp", "cotangent")
            for k, (g, y) in enumerate(zip(given, linear.outputs))
            if y.dtype in INEXACT
        }
        return trees.unflatten(linear.in_structure, linear.pull_back(seeds, retain=True))

    return (linear.value(), pull_back, linear.aux) if has_aux else (linear.value(), pull_back)


def _differentiated(
    fun: Callable[..., Any], argnums: Argnums, has_aux: bool, op: str, args: Any, kwargs: Any
) -> tuple[Linearization, Any]:
    linear = Linearization(*arguments.of_some(fun, argnums, args, kwargs, op), has_aux, op)
    if linear.out_structure is not ...:
        raise TypeError(
            f"{op}: the function must return one real scalar; for more results, pass has_aux=True"
        )
    (y,) = linear.outputs
    if y.shape or y.dtype not in FLOATING:
        raise TypeError(
            f"{op}: the function must return a real scalar, not {y.dtype.name} of shape {y.shape}; "
            "reduce it, or use jacobian or vjp"
        )
    gradients = trees.unflatten(
        linear.in_structure, linear.pull_back({0: uniform(1, (), y.dtype, y)}, retain=False)
    )
    return linear, gradients[0] if isinstance(argnums, int) else gradients


def value_and_grad(
    fun: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns what `fun` does, and then its gradient as `grad` gives it."""

    @functools.wraps(fun, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        linear, gradients = _differentiated(fun, argnums, has_aux, "value_and_grad", args, kwargs)
        return (linear.value(), linear.aux) if has_aux else linear.value(), gradients

    return transformed


def grad(fun: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The gradient of a function that returns a real scalar, with respect to the arguments at `argnums`.

    Those may be nested tuples, lists and dicts of arrays. `fun` may branch on values and write in place; a
    write to an argument stays inside. With `has_aux`, it returns `(scalar, aux)`, and this `(gradient, aux)`.
    """

    @functools.wraps(fun, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        linear, gradients = _differentiated(fun, argnums, has_aux, "grad", args, kwargs)
        return (gradients, linear.aux) if has_aux else gradients

    return transformed
