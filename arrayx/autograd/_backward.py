"""`backward` and `grad`: starting a pass over the imperative tape, and delivering its results."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from arrayx._api.aliasing.views import unshared
from arrayx._api.arguments.operands import as_array, converted
from arrayx._api.interop.conversion import placed
from arrayx._api.standard.creation import zeros_like
from arrayx._base.forks import hold_across_forks
from arrayx._core import escapes
from arrayx._core.array import Array, bare
from arrayx._core.dispatch import live
from arrayx._core.modes import setting
from arrayx._core.payloads import memory_of, raise_known
from arrayx._core.tape import Edge, Leaf, listeners_of
from arrayx._core.tracers import level_of, set_traits
from arrayx._prims.structure.layout import uniform
from arrayx.autograd._engine import Gradient, Pass, Seed

Arrays = Array | Sequence[Array]
Cotangents = Array | Sequence[Array | None] | None

# Held from reading a `.grad` or a generator's count until its new value is stored, by a recorded program too.
updating = threading.RLock()
hold_across_forks(updating)


def _edge(x: object, op: str, role: str) -> Edge:
    if not isinstance(x, Array):
        raise TypeError(f"{op}: {role} must be an Array, not {type(x).__name__}")
    x = live(x)
    if (level := level_of(x)) is not None:
        level.check_alive(op)
        raise RuntimeError(f"{op}: it cannot run inside {level.name}; use arrayx.grad or arrayx.vjp there")
    if x._edge is None:
        raise RuntimeError(
            f"{op}: {role} does not require grad; it must come from an array with requires_grad=True, "
            "outside no_grad()"
        )
    return x._edge


def _listed(arrays: Arrays) -> list[Array]:
    return [arrays] if isinstance(arrays, Array) else list(arrays)


def _seeds(outputs: Arrays, cotangents: Cotangents, op: str) -> list[Seed]:
    results = _listed(outputs)
    given = (
        [None] * len(results)
        if cotangents is None
        else cotangents
        if isinstance(cotangents, Sequence)
        else [cotangents]
    )
    if len(given) != len(results):
        raise ValueError(f"{op}: there are {len(results)} outputs, but {len(given)} gradients for them")
    seeds = []
    for y, cotangent in zip(results, given):
        edge = _edge(y, op, "the output")
        if cotangent is not None:
            g = placed(converted(as_array(cotangent, op), y.dtype, op), y.device)
            if g.shape != y.shape:
                raise RuntimeError(f"{op}: the gradient has shape {g.shape}, and its output {y.shape}")
        elif y.size == 1 and y.dtype.kind != "c":
            g = uniform(1, y.shape, y.dtype, y)
        else:
            raise RuntimeError(
                f"{op}: the output is {y.dtype.name} of shape {y.shape}, not a real scalar; reduce it, "
                "with .sum() for instance, or pass a gradient of its shape"
            )
        seeds.append(Seed(edge, live(g)))
    return seeds


def handed_out(gradient: Gradient, like: Array) -> Array:
    """A gradient as an array of its own, in C order."""
    value = gradient.value
    if gradient.owned and (memory := memory_of(value)) is not None and memory.flags.c_contiguous:
        out = bare(value)
        out._edge = value._edge
    else:
        out = unshared(value)
    return set_traits(out, like._traits)


def to_leaves(seeds: Sequence[Seed], retain_graph: bool) -> dict[Edge, Gradient]:
    """A pass for a transform. By this frame, an error's call site is known to be in one."""
    return Pass(None, retain_graph).run(seeds)


def backward(
    tensors: Arrays,
    grad_tensors: Cotangents = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Arrays | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of each leaf that they depend on, or only of `inputs`.

    `grad_tensors` weighs each output, and may be left out for a real scalar. The saved values are freed
    unless `retain_graph`. With `create_graph`, the gradients can be differentiated in turn.
    """
    chosen = None if inputs is None else {_edge(x, "backward", "an input"): x for x in _listed(inputs)}
    with setting("grad", create_graph):
        seeds = _seeds(tensors, grad_tensors, "backward")
        if chosen is None:
            escapes.check_leaves_in_formulas([seed.edge[0] for seed in seeds])
        for edge in chosen or ():
            escapes.check(edge[0], [seed.edge[0] for seed in seeds])
        results = Pass(chosen, create_graph if retain_graph is None else retain_graph).run(seeds)
        for gradient in results.values():
            raise_known(gradient.value)
        while results:
            edge, gradient = results.popitem()
            x = _receiver(edge) if chosen is None else chosen[edge]
            if x is not None:
                _accumulate(x, gradient, create_graph)


def _receiver(edge: Edge) -> Array | None:
    node = edge[0]
    if isinstance(node, Leaf):
        x = node.variable
        return x if x is not None and x._edge is not None and x._edge[0] is node else None
    retained = listeners_of(edge).retained
    return None if retained is None else retained()


def _accumulate(x: Array, gradient: Gradient, create_graph: bool) -> None:
    with updating:
        before = x.grad
        if before is None:
            x.grad = handed_out(gradient, x)
        elif create_graph or before.requires_grad:
            x.grad = before + gradient.value
        else:
            before += gradient.value


def grad(
    outputs: Arrays,
    inputs: Arrays,
    grad_outputs: Cotangents = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Array, ...]:
    """The gradient of `outputs` with respect to each of `inputs`, without touching any `.grad`.

    An input that the outputs do not depend on is an error; it gives None with `allow_unused`, and zeros
    with `materialize_grads`. The other arguments are those of `backward`.
    """
    wrt = _listed(inputs)
    edges = [_edge(x, "grad", "an input") for x in wrt]
    with setting("grad", create_graph):
        seeds = _seeds(outputs, grad_outputs, "grad")
        for edge in edges:
            escapes.check(edge[0], [seed.edge[0] for seed in seeds])
        results = Pass(set(edges), create_graph if retain_graph is None else retain_graph).run(seeds)
        gradients: list[Any] = []
        for position, (x, edge) in enumerate(zip(wrt, edges)):
            if edge in results:
                gradients.append(handed_out(results[edge], x))
                results[edge] = results[edge]._replace(owned=False)
            elif materialize_grads or allow_unused:
                gradients.append(zeros_like(x) if materialize_grads else None)
            else:
                raise RuntimeError(
                    f"grad: the outputs do not depend on input {position}; pass allow_unused=True"
                )
    return tuple(gradients)


def array_backward(
    x: Array,
    /,
    gradient: Array | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Arrays | None = None,
) -> None:
    """Add this array's gradient to the `.grad` of every leaf that it depends on.

    An array that is not a real scalar needs `gradient`, the weight of each of its elements. The saved values
    are freed unless `retain_graph`. With `create_graph`, the gradients can be differentiated in turn.
    """
    backward(x, [gradient], retain_graph, create_graph, inputs)
