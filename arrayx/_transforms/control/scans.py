"""The loop whose number of iterations is known beforehand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayx._base import trees
from arrayx._base.dtypes import NDArray
from arrayx._base.estimates import nominal
from arrayx._base.flags import placed
from arrayx._base.primitive import Nested, Wants
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.cotangents import Cotangent, Masked
from arrayx._core.dispatch import Primitive, bind, live
from arrayx._core.modes import modes
from arrayx._core.tracers import edge_of
from arrayx._host import interpreter
from arrayx._ir.costs import all_ops
from arrayx._ir.flow import reach_in_loop, read_by_rules
from arrayx._ir.function import Function, needed_by
from arrayx._prims.batching import marked, on_rows, spread
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.structure.layout import batch_size, move_axis
from arrayx._transforms.calls import replayed, staged
from arrayx._transforms.control.agreement import Flags, until_settled
from arrayx._transforms.control.closures import Closure, split
from arrayx._transforms.control.rows import present, shaped
from arrayx._transforms.control.totals import with_products_after
from arrayx._transforms.forward import pushed_forward
from arrayx._transforms.reverse import pulled_back, with_masks

# From the carry and one row of each of `xs`, to the next carry and one row of each further result.
Step = Callable[[list[Array]], Sequence[Array]]
Loop = Callable[[Step, list[Array], list[Array]], list[Array]]


def scanned(
    step: Step,
    carry: list[Array],
    xs: list[Array],
    length: int,
    reverse: bool = False,
    op: str = "scan",
    is_backward: bool = False,
) -> list[Array]:
    """The last carry, and then the stacked rows."""
    closure = Closure(op, [step], [*carry, *xs], len(carry))
    (body,), operands = closure.functions, closure.operands([*carry, *xs])
    sizes = {"constants": len(closure.constants), "carries": len(closure.state) + len(carry)}
    tracked = [modes.grad and edge_of(live(x)) is not None for x in operands]
    if any(tracked) and any(reach_in_loop(tracked, body, **sizes)):
        body = _saving(body, _needed_carries(body, tracked, **sizes), sizes["carries"])
    apply = partial(with_products_after, scan_primitive) if is_backward else scan_primitive.results_of
    return closure.run(apply, operands, body=body, length=length, reverse=reverse, **sizes)


def _needed_carries(body: Function, tracked: Sequence[int], constants: int, carries: int) -> list[int]:
    """The inputs that a backward pass needs from each iteration, among those that are carried."""
    inputs = list(tracked)
    inputs[constants : constants + carries] = reach_in_loop(tracked, body, constants, carries)[:carries]
    read = read_by_rules(body, inputs)
    return [~k for k in range(constants, constants + carries) if read[k]]


def _saving(body: Function, numbers: Sequence[int], carries: int) -> Function:
    """The body with these values among its rows."""
    return body.returning([*body.outputs, *[n for n in numbers if n not in body.outputs[carries:]]])


def _spec(*specs: Spec, body: Function, carries: int, length: int, **params: Any) -> tuple[Spec, ...]:
    return *body.results[:carries], *[Spec((length, *y.shape), y.dtype) for y in body.results[carries:]]


def _kernel(
    *values: NDArray, body: Function, constants: int, carries: int, length: int, reverse: bool
) -> Any:
    fixed, carry, xs = split(values, constants, carries)
    ys = [np.empty((length, *y.shape), y.dtype) for y in body.results[carries:]]
    for k in range(length)[:: -1 if reverse else 1]:
        carry = [*fixed, *carry, *[x[k, ...] for x in xs]]
        carry = interpreter.run(body, carry)
        for y in reversed(ys):
            y[k] = carry.pop()
    return interpreter.owned(carry) + ys


def _lower(
    j: Any, *values: Any, body: Function, constants: int, carries: int, length: int, reverse: bool
) -> Any:
    fixed, start, xs = split(values, constants, carries)
    checks: list[Any] = []

    def step(state: Any, row: list[Any]) -> Any:
        checks.clear()
        outputs, failure = j.inside(body, [*fixed, *state[0], *row], state[1], checks)
        return (outputs[:carries], failure), outputs[carries:]

    (carry, failure), ys = j.lax.scan(step, (start, j.no_failure()), xs, None if xs else length, reverse)
    j.pass_on(failure, checks)
    return *carry, *ys


def _narrow(used: set[int], body: Function, carries: int, **params: Any) -> tuple[dict[str, Any], list[int]]:
    left = [k for k in range(len(body.outputs)) if k < carries or k in used] or [0]
    return {"body": body.returning([body.outputs[k] for k in left]), "carries": carries, **params}, left


def push_through(
    loop: Loop,
    operands: Sequence[Array],
    tangents: Sequence[Any],
    body: Function,
    constants: int,
    carries: int,
) -> tuple[list[Array], list[Array | None]]:
    """The forward rule of a loop. The tangents come first, so that the last carry stays the last."""
    (fixed, start, xs), (d_fixed, d_start, d_xs) = (
        split(v, constants, carries) for v in (operands, tangents)
    )
    moving, in_xs = Flags(t is not None for t in d_start), [t is not None for t in d_xs]
    in_ys: list[bool] = []

    def step(inputs: list[Array]) -> list[Array]:
        d_carry, carry, d_row, row = split(inputs, sum(moving), carries, sum(in_xs))
        given = [*d_fixed, *placed(d_carry, moving), *placed(d_row, in_xs)]
        results, pushed = pushed_forward(replayed(body), [*fixed, *carry, *row], given)
        moving.cover([t is not None for t in pushed[:carries]])
        in_ys[:] = [t is not None for t in pushed[carries:]]
        d_ys = [t for t in pushed[carries:] if t is not None]
        return [*present(pushed, results, moving), *results[:carries], *d_ys, *results[carries:]]

    results = until_settled(
        moving,
        lambda: loop(step, [*present(d_start, start, moving), *start], [*present(d_xs, xs, in_xs), *xs]),
    )
    d_carry, carry, d_ys, ys = split(results, sum(moving), carries, sum(in_ys))
    return [*carry, *ys], [*placed(d_carry, moving), *placed(d_ys, in_ys)]


def batch_through(
    loop: Loop,
    args: Sequence[Array],
    batched: Sequence[bool],
    body: Function,
    constants: int,
    carries: int,
    varying: Flags | None = None,
) -> Any:
    """The batching rule of a loop that all rows go through together. `varying` gets the carries that differ."""
    (fixed, start, xs), (in_fixed, in_start, in_xs) = (split(v, constants, carries) for v in (args, batched))
    size, flags = batch_size(args, batched), Flags() if varying is None else varying
    flags[:] = in_start
    in_ys: list[bool] = []

    def step(inputs: list[Array]) -> list[Array]:
        results, found = on_rows(replayed(body), [*fixed, *inputs], [*in_fixed, *flags, *in_xs])
        flags.cover(found[:carries])
        in_ys[:] = found[carries:]
        return [*spread(results, found, flags, size), *results[carries:]]

    xs = [move_axis(x, 0, 1) if has else x for x, has in zip(xs, in_xs)]
    results = until_settled(flags, lambda: loop(step, spread(start, in_start, flags, size), xs))
    ys = [move_axis(y, 0, 1) if has else y for y, has in zip(results[carries:], in_ys)]
    return marked([*results[:carries], *ys], [*flags, *in_ys])


def _flowing(
    body: Function, g: Sequence[Any], reached: Sequence[int], constants: int, carries: int
) -> list[bool]:
    """Which inputs of the body a cotangent comes to, in some iteration."""
    given = [k for k, part in enumerate(g) if part is not None]
    while True:
        needed = needed_by(body.instructions, [body.outputs[k] for k in given])
        flows = [~k in needed and bool(reached[k]) for k in range(len(body.inputs))]
        more = [k for k in range(carries) if flows[constants + k] and k not in given]
        if not more:
            return [
                flow or (k - constants in given and k - constants < carries) for k, flow in enumerate(flows)
            ]
        given += more


def pull_through(
    loop: Loop,
    history: dict[int, Array],
    g: Any,
    operands: Sequence[Array],
    used: Any,
    wants: Sequence[Wants | None],
    body: Function,
    constants: int,
    carries: int,
) -> list[Cotangent]:
    """The reverse rule of a loop, which computes each iteration again from its carry and pulls back through it.

    `loop` runs the iterations from the last. Its first rows are the carries before each, for those in `history`.
    """
    sizes, tracked = (constants, carries), [want is not None for want in wants]
    reached: list[int] = list(tracked)
    reached[constants : sum(sizes)] = reach_in_loop(tracked, body, *sizes)[:carries]
    fixed, start, xs = split(operands, *sizes)
    flows = _flowing(body, g, reached, *sizes)
    in_fixed, in_carry, _in_xs = split(flows, *sizes)
    of_fixed, _, of_xs = split([want if flow else None for want, flow in zip(wants, flows)], *sizes)
    of_carry = [(Wants.ALL if used else Wants.NONE) if flow else None for flow in in_carry]

    # The totals for the constants are added up in float32 at least, and only where an iteration has used them.
    wide = [at_least_single(x) if flow else x for x, flow in zip(fixed, in_fixed)]
    g_carry, g_ys = split(with_masks(g, used), carries)

    def with_totals(inputs: list[Array]) -> list[Array]:
        narrow = [cast(x, like.dtype) for x, like in zip(inputs, fixed)]
        return [*inputs[:constants], *replayed(body)([*narrow, *inputs[constants:]])]

    def whole(cotangents: Sequence[Cotangent], like: Sequence[Array]) -> list[Cotangent]:
        pairs = zip(cotangents, like, [*of_fixed, *of_carry])
        return [None if want is None else shaped(g, x, bool(want)) for g, x, want in pairs]

    first, carry_structure = trees.flatten(whole([*[None] * constants, *g_carry], [*wide, *start]))
    rows, row_structure = trees.flatten((history, xs, g_ys))
    structures = []

    def step(inputs: list[Array]) -> list[Array]:
        cotangents = trees.unflatten(carry_structure, inputs)
        before, row, g_row = trees.unflatten(row_structure, inputs[len(first) :])
        given = [*wide, *[before.get(k, x) for k, x in enumerate(start)], *row]
        found = pulled_back(with_totals, given, [*of_fixed, *of_carry, *of_xs], [*cotangents, *g_row])
        leaves, structure = trees.flatten([*whole(found, given), *found[sum(sizes) :]])
        structures.append(structure)
        return leaves

    results = loop(step, first, rows)
    cotangents = trees.unflatten(structures[-1], results)
    return [
        g._replace(cotangent=cast(g.cotangent, x.dtype))
        if isinstance(g, Masked)
        else None
        if g is None
        else cast(g, x.dtype)
        for g, x in zip(cotangents, operands)
    ]


def _pull_back(
    g: Any,
    operands: Sequence[Array],
    out: Sequence[Array],
    used: Any,
    wants: Sequence[Wants | None],
    body: Function,
    constants: int,
    carries: int,
    length: int,
    reverse: bool,
) -> list[Cotangent]:
    saved = _needed_carries(body, [want is not None for want in wants], constants, carries)
    if (saving := _saving(body, saved, carries)) is not body:
        params = {"constants": constants, "carries": carries, "length": length, "reverse": reverse}
        out = bind(scan_primitive, operands, {"body": saving, **params})
    history = {~n - constants: out[saving.outputs.index(n, carries)] for n in saved}
    return pull_through(
        partial(
            scanned, length=length, reverse=not reverse, op="the backward pass of scan", is_backward=True
        ),
        history,
        g,
        operands,
        used,
        wants,
        body,
        constants,
        carries,
    )


def _vjp(
    g: Any,
    operands: Any,
    out: Any,
    used: Any,
    wants: Any,
    body: Function,
    constants: int,
    carries: int,
    length: int,
    reverse: bool,
) -> Any:
    """Recording the backward loop can take longer than running it. But a user's rules have to run each time."""
    arguments = g, operands, out, used, wants, body, constants, carries, length, reverse
    if modes.trace is not None or any(callable(x) for op in all_ops(body) for x in op.params.values()):
        return _pull_back(*arguments)
    return staged(_pull_back, *arguments, as_one=False)


def _like(length: int, reverse: bool) -> Loop:
    return lambda step, carry, xs: scanned(step, carry, xs, length, reverse)


# Its operands are the constants, the first carry and `xs`; its body is a `Step` that takes the constants first.
scan_primitive: Primitive = Primitive(
    "scan",
    operands=("*operands",),
    multiple=True,
    spec=_spec,
    numpy=_kernel,
    xla=_lower,
    nested=Nested(
        reach=lambda given, body, constants, carries, **params: reach_in_loop(
            given, body, constants, carries
        ),
        work=lambda body, length, **params: body.cost * nominal(length),
        narrow=_narrow,
    ),
    vjp=(_vjp,),
    joint=True,
    uses=Wants.ALL,
    forward=lambda *given, length, reverse, **params: push_through(_like(length, reverse), *given, **params),
    batch=lambda *given, length, reverse, **params: batch_through(_like(length, reverse), *given, **params),
)
