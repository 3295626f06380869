"""Rolling a function's loops, from the innermost outward."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import accumulate

from arrayx._ir.costs import MAX_COMPILED, has_many_slices, is_unrolled
from arrayx._ir.function import Function
from arrayx._ir.ops import Op
from arrayx._ir.repeats import runs
from arrayx._transforms.rolling.emitting import function_of
from arrayx._transforms.rolling.rewriting import Rewriter
from arrayx._transforms.rolling.steps import Loop, Step, steps_of, weight_of
from arrayx._transforms.rolling.wiring import MIN_TURNS, MIN_WORK, Flow, Source, Wiring

_MAX_PASSES = 12  # each finds one more level of loops, or the loops that read what others have stacked
_MANY_VIEWS = 16


def _tokens(steps: Sequence[Step]) -> list[Hashable]:
    """What has to repeat: the operations, and where checkpoints begin and end."""
    if not any(step.regions or step.kept for step in steps):
        return [step.kind for step in steps]
    before = [steps[0], *steps]
    return [(s.kind, s.kept, len(s.regions), s.regions == other.regions) for s, other in zip(steps, before)]


def _plan(flow: Flow) -> tuple[dict[int, Wiring], set[int]]:
    """The loops with none inside, by their starts; and the steps of those that only take views."""
    steps, loops, views = flow.steps, {}, set[int]()
    weights = {kind: weight_of(kind) for kind in {step.kind for step in steps}}
    work, taken = [0, *accumulate([weights[step.kind] for step in steps])], bytearray(len(steps))
    for run in runs(_tokens(steps), MIN_TURNS, MAX_COMPILED):
        start, end, period = run
        if taken.find(1, start, end) >= 0:
            continue
        if all(type(step.kind) is Op and step.kind.is_view for step in steps[start : start + period]):
            if end - start >= _MANY_VIEWS * period:
                views.update(range(start, end))
                taken[start:end] = b"\1" * (end - start)
        elif work[end] - work[start] >= MIN_WORK:
            for loop in flow.loops(run):
                loops[loop.start] = loop
                taken[loop.start : loop.end] = b"\1" * (loop.end - loop.start)

    def has_to_wait(loop: Wiring) -> bool:
        """Whether its rows come from another loop. The next pass finds them as slices in its body."""
        middle = flow.operands(loop.start + loop.turns // 2 * loop.period, loop.period)
        return any(source is Source.ROW and n >= 0 and taken[n] for source, n in zip(loop.sources, middle))

    return {start: loop for start, loop in loops.items() if not has_to_wait(loop)}, views


def _rewritten(
    flow: Flow, outputs: Sequence[int], loops: dict[int, Wiring], views: set[int], known: dict[Hashable, Loop]
) -> tuple[list[Step], list[int]]:
    rewriter, k = Rewriter(flow, known), 0
    while k < len(flow.steps):
        if k in loops:
            rewriter.roll(loops[k])
            k = loops[k].end
        else:
            rewriter.copy(k, defer=k in views)
            k += 1
    return rewriter.steps, list(map(rewriter.value, outputs))


def rolled(function: Function, can_replay: bool) -> Function:
    """The same function with a scan for each long run of instructions that repeats.

    One that will be replayed on NumPy's kernels in any case stays as it is, which is faster there.
    """
    if len(function.instructions) < MIN_WORK // 4 or (can_replay and has_many_slices(function)):
        return function
    if function.is_symbolic:  # its slices have no starts that a scan could count through
        return function
    (steps, literals), outputs = steps_of(function), list(function.outputs)
    known: dict[Hashable, Loop] = {}
    flow = Flow(function.inputs, steps, outputs)
    for _ in range(_MAX_PASSES):
        loops, views = _plan(flow)
        if not (loops or views):
            break
        steps, outputs = _rewritten(flow, outputs, loops, views, known)
        if steps == flow.steps:
            break
        flow = Flow(function.inputs, steps, outputs)
    if not known or (can_replay and sum([weight_of(step.kind) for step in steps]) > 2 * MAX_COMPILED):
        return function
    found = function_of(function.inputs, steps, outputs, literals)
    return function if can_replay and is_unrolled(found) else found
