"""The primitive that runs one of several functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from arrayx._base import dtypes, trees
from arrayx._base.dtypes import NDArray
from arrayx._base.flags import placed
from arrayx._base.primitive import Nested, Wants
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.cotangents import Cotangent
from arrayx._core.dispatch import Primitive, live
from arrayx._host import interpreter
from arrayx._ir.flow import reach
from arrayx._ir.function import Function
from arrayx._prims.batching import marked, on_rows, spread
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.structure.layout import batch_size, fill
from arrayx._transforms.calls import replayed
from arrayx._transforms.control.agreement import Flags, until_settled
from arrayx._transforms.control.closures import Body, Closure, split
from arrayx._transforms.control.rows import borrowed, per_row, present, shaped
from arrayx._transforms.forward import pushed_forward
from arrayx._transforms.reverse import pulled_back, with_masks


def switched(
    index: Array, branches: Sequence[Body], arguments: Sequence[Array], op: str = "switch"
) -> list[Array]:
    """The results of the branch at an `index` that is in range."""
    closure = Closure(op, branches, arguments)
    operands = [cast(index, dtypes.int32), *closure.operands(arguments)]
    return closure.run(_switch.results_of, operands, branches=tuple(closure.functions))


def _kernel(index: NDArray, *values: NDArray, branches: Sequence[Function]) -> list[NDArray]:
    return interpreter.owned(interpreter.run(branches[int(index)], list(values)))


def _lower(j: Any, index: Any, *values: Any, branches: Sequence[Function]) -> Any:
    checks: list[Any] = []
    lowered = [partial(j.inside, branch, values, j.no_failure(), checks) for branch in branches]
    outputs, failure = j.lax.switch(index, lowered)
    j.pass_on(failure, checks)
    return outputs


def _reach(given: Sequence[int], branches: Sequence[Function]) -> list[int]:
    return [max(found) for found in zip(*[reach(branch, given[1:]) for branch in branches])]


def _alike(
    index: Array, branches: Sequence[Function], flags: Flags, rule: Callable[[Body], Any]
) -> list[Array]:
    """A switch over `rule` of each branch, which adds to the `flags` what its results need."""
    bodies: list[Any] = [lambda _, branch=branch: rule(replayed(branch)) for branch in branches]
    return until_settled(flags, lambda: switched(index, bodies, []))


def _forward(operands: Sequence[Array], tangents: Sequence[Any], branches: Sequence[Function]) -> Any:
    moving = Flags()

    def rule(branch: Body) -> list[Array]:
        results, pushed = pushed_forward(branch, operands[1:], tangents[1:])
        moving.cover([t is not None for t in pushed])
        return [*results, *present(pushed, results, moving)]

    results, pushed = split(_alike(operands[0], branches, moving, rule), len(branches[0].outputs))
    return results, placed(pushed, moving)


def _vjp(
    g: Any, operands: Sequence[Array], used: Any, wants: Sequence[Wants | None], branches: Sequence[Function]
) -> list[Cotangent]:
    index, cotangents = live(operands[0]), with_masks(g, used)
    flowing, structures = Flags(), []

    def rule(branch: Body) -> list[Array]:
        found = pulled_back(branch, operands[1:], wants[1:], cotangents)
        flowing.cover([part is not None for part in found])
        parts = zip(found, operands[1:], wants[1:], flowing)
        leaves, structure = trees.flatten(
            [shaped(part, x, bool(want)) if flows else None for part, x, want, flows in parts]
        )
        structures.append(structure)
        return leaves

    results = _alike(index, branches, flowing, rule)
    return [None, *trees.unflatten(structures[-1], results)]


def _batch(args: Sequence[Array], batched: Sequence[bool], branches: Sequence[Function]) -> Any:
    (index, *operands), size, varying = args, batch_size(args, batched), Flags()

    def rule(branch: Body) -> list[Array]:
        results, found = on_rows(branch, operands, batched[1:])
        varying.cover(found)
        return spread(results, found, varying, size)

    if not batched[0]:
        return marked(_alike(index, branches, varying, rule), varying)

    def own_rows(taking: Array, branch: Function, results: list[Array]) -> list[Array]:
        found, _ = on_rows(replayed(branch), borrowed(taking, operands, batched[1:]), batched[1:])
        return [per_row(taking, new, old) for new, old in zip(found, results)]

    results = [fill(scalar(0, y.dtype, index), shape=(size, *y.shape)) for y in branches[0].results]
    for k, branch in enumerate(branches if size else ()):
        taking = index == k
        results = switched(taking.any(), [list, partial(own_rows, taking, branch)], results)
    return results


# Its operands are an int32 and those of the branches.
_switch: Primitive = Primitive(
    "switch",
    operands=("*operands",),
    multiple=True,
    spec=lambda *specs, branches: branches[0].results,
    numpy=_kernel,
    xla=_lower,
    nested=Nested(reach=_reach, work=lambda branches: max(branch.cost for branch in branches)),
    vjp=(_vjp,),
    joint=True,
    uses=Wants.ALL,
    forward=_forward,
    batch=_batch,
)
