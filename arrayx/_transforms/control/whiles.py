"""The loop that goes on while its last carry, a boolean, is true."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from arrayx._base import dtypes
from arrayx._base.devices import META
from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Nested, Wants
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.cotangents import Cotangent
from arrayx._core.dispatch import Primitive, live, without_derivatives
from arrayx._core.modes import modes
from arrayx._core.tracers import is_batched
from arrayx._host import interpreter
from arrayx._ir.flow import reach_in_loop
from arrayx._ir.function import Function
from arrayx._prims.batching import on_rows, spread
from arrayx._prims.elementwise.logic import where
from arrayx._prims.random import highest
from arrayx._prims.structure.layout import batch_size, fill
from arrayx._transforms.calls import replayed
from arrayx._transforms.control.agreement import Flags
from arrayx._transforms.control.branches import switched
from arrayx._transforms.control.closures import Closure, split
from arrayx._transforms.control.rows import borrowed, per_row
from arrayx._transforms.control.scans import Step, batch_through, pull_through, push_through, scanned
from arrayx._transforms.reverse import pulled_back, with_masks

_SAVED = 16  # carries that a recorded backward pass keeps
_ITERATIONS = 20_000  # what estimates take an unknown number of iterations to be


def close(step: Step, carry: list[Array], op: str = "while_loop") -> Closure:
    return Closure(op, [step], carry, len(carry))


def repeat(closure: Closure, carry: list[Array]) -> list[Array]:
    """The last carry."""
    return closure.run(
        while_primitive.results_of,
        closure.operands(carry),
        body=closure.functions[0],
        constants=len(closure.constants),
    )


def _loop(step: Step, carry: list[Array], xs: Sequence[Array] = ()) -> list[Array]:
    return repeat(close(step, carry), carry)


def _kernel(*values: NDArray, body: Function, constants: int) -> list[NDArray]:
    fixed, carry = split(values, constants)
    while carry[-1]:
        carry = fixed + carry
        carry = interpreter.run(body, carry)
    return interpreter.owned(carry)


def _lower(j: Any, *values: Any, body: Function, constants: int) -> Any:
    fixed, start = split(values, constants)
    checks: list[Any] = []

    def step(state: Any) -> Any:
        checks.clear()
        (*carry, going), failure = j.inside(body, [*fixed, *state[0]], state[1], checks)
        return [*carry, going & (failure[0] == 0) if checks else going], failure

    carry, failure = j.lax.while_loop(lambda state: state[0][-1], step, (start, j.no_failure()))
    j.pass_on(failure, checks)
    return carry


class _RowsPart(Exception):
    """The rows do not all take the same number of iterations."""


def _batch(args: Sequence[Array], batched: Sequence[bool], body: Function, constants: int) -> Any:
    varying = Flags()

    def together(step: Step, carry: list[Array], xs: list[Array]) -> list[Array]:
        if varying[-1]:
            raise _RowsPart
        return _loop(step, carry)

    try:
        return batch_through(together, args, batched, body, constants, len(body.outputs), varying)
    except _RowsPart:
        pass
    size, flags = batch_size(args, batched), [*batched[:constants], *varying]
    flags[constants:] = [True] * len(varying)
    fixed, start = split(spread(args, batched, flags, size), constants)

    def step(inputs: list[Array]) -> list[Array]:
        rows = inputs[:-1]
        results, _ = on_rows(replayed(body), borrowed(rows[-1], [*fixed, *rows], flags), flags)
        rows = [per_row(rows[-1], new, old) for new, old in zip(results, rows)]
        return [*rows, rows[-1].any()]

    return _loop(step, [*start, start[-1].any()])[:-1] if size else start


def _backward(
    body: Function,
    fixed: Sequence[Array],
    iterations: Array,
    step: Step,
    first: list[Array],
    start: list[Array],
) -> list[Array]:
    """Run `step` on the carry before each iteration, from the last, in memory that does not depend on the `iterations`.

    A stack holds some carries with the numbers of their iterations. The way to the one that is due is halved again and
    again, and each halt is pushed, so n iterations take about n log2(n) / 2 more runs of the body.
    """

    def advance(inputs: list[Array]) -> list[Array]:
        return [inputs[0] - 1, *replayed(body)([*fixed, *inputs[1:-1]]), inputs[0] > 1]

    def halve(due: Array, inputs: list[Array]) -> list[Array]:
        top, places, *stacks, _ = inputs
        place = places[top]
        steps = where(top < _SAVED - 2, (due - place + 1) // 2, due - place)
        carry = _loop(advance, [steps, *[stack[top] for stack in stacks], steps > 0])[1:-1]
        for stack, x in zip((places, *stacks), (place + steps, *carry)):
            stack[top + 1] = x
        return [top + 1, places, *stacks, place + steps < due]

    def iteration(inputs: list[Array]) -> list[Array]:
        (due, top, places), stacks, cotangents = split(inputs[:-1], 3, len(start))
        top, places, *stacks, _ = _loop(partial(halve, due), [top, places, *stacks, places[top] < due])
        cotangents = list(step([*cotangents, *[stack[top] for stack in stacks]]))
        return [due - 1, top - 1, places, *stacks, *cotangents, due > 0]

    top = scalar(0, dtypes.int64, iterations)
    stacks = [fill(x, shape=(_SAVED, *x.shape)) for x in (top, *start)]
    return _loop(iteration, [iterations - 1, top, *stacks, *first, iterations > 0])[3 + len(start) : -1]


def _vjp(
    g: Any,
    operands: Sequence[Array],
    used: Any,
    wants: Sequence[Wants | None],
    body: Function,
    constants: int,
) -> list[Cotangent]:
    """Count the iterations, and pull back through a scan of that length. A recording cannot read the count."""
    fixed, start = split([without_derivatives(live(x)) for x in operands], constants)
    first = scalar(0, dtypes.int64, start[-1])
    iterations = _loop(lambda carry: [carry[0] + 1, *replayed(body)([*fixed, *carry[1:]])], [first, *start])[
        0
    ]
    if modes.trace is not None:
        backward = partial(_backward, body, operands[:constants], iterations)
        history = dict(enumerate(operands[constants:]))
        return pull_through(backward, history, g, operands, used, wants, body, constants, len(start))
    length = 1 if iterations.device is META else int(highest(iterations))

    def counted(inputs: list[Array]) -> list[Array]:
        def step(carry: list[Array]) -> list[Array]:
            return replayed(body)([*inputs[:constants], *carry])

        def step_if_going(carry: list[Array]) -> list[Array]:
            return switched(carry[-1], [list, step], carry)

        return scanned(step_if_going if is_batched(iterations) else step, inputs[constants:], [], length)

    return pulled_back(counted, operands, wants, with_masks(g, used))


# Its operands are the constants and the first carry; its body takes the same, and gives the next carry.
while_primitive: Primitive = Primitive(
    "while",
    operands=("*operands",),
    multiple=True,
    spec=lambda *specs, body, constants: body.results,
    numpy=_kernel,
    xla=_lower,
    nested=Nested(
        reach=lambda given, body, constants: reach_in_loop(given, body, constants, len(body.outputs)),
        work=lambda body, constants: body.cost * _ITERATIONS,
    ),
    vjp=(_vjp,),
    joint=True,
    uses=Wants.ALL,
    forward=lambda operands, tangents, body, constants: push_through(
        _loop, operands, tangents, body, constants, len(body.outputs)
    ),
    batch=_batch,
)
