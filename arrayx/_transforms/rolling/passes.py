"""Rolling a function's loops, from the innermost outward."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate

from arrayx._ir.costs import MAX_COMPILED, has_many_slices, is_unrolled
from arrayx._ir.function import Function
from arrayx._ir.ops import OVERHEAD, Op
from arrayx._ir.repeats import runs
from arrayx._prims.structure.slicing import put
from arrayx._transforms.rolling.dependences import MIN_ITERATIONS, MIN_WORK, Dependences, Flow, Source
from arrayx._transforms.rolling.emitting import function_of
from arrayx._transforms.rolling.padding import padded
from arrayx._transforms.rolling.rewriting import Rewriter
from arrayx._transforms.rolling.steps import Loop, Step, steps_of, weight_of

_MAX_PASSES = 12  # each finds one more level of loops, or the loops that read what others have stacked
_MANY_VIEWS = 16
_FEW_LENGTHS = 3  # of one inner loop
# On the host, padding pays while an operation's time goes to calling it: so many times `OVERHEAD`, on average.
_MOST_PADDED_COST = 1.5


def _tokens(steps: Sequence[Step]) -> list[Hashable]:
    """What has to repeat: the operations, and where checkpoints begin and end."""
    if not any(step.scopes or step.kept for step in steps):
        return [step.kind for step in steps]
    before = [steps[0], *steps]
    return [(s.kind, s.kept, len(s.scopes), s.scopes == other.scopes) for s, other in zip(steps, before)]


def _plan(flow: Flow) -> tuple[dict[int, Dependences], set[int]]:
    """The loops with none inside, by their starts; and the steps of those that only take views."""
    steps, loops, views = flow.steps, {}, set[int]()
    weights = {kind: weight_of(kind) for kind in {step.kind for step in steps}}
    work, taken = [0, *accumulate([weights[step.kind] for step in steps])], bytearray(len(steps))
    for run in runs(_tokens(steps), MIN_ITERATIONS, MAX_COMPILED):
        start, end, period = run
        if taken.find(1, start, end) >= 0:
            continue
        if all(type(step.kind) is Op and step.kind.is_view for step in steps[start : start + period]):
            if end - start >= _MANY_VIEWS * period:
                views.update(range(start, end))
                taken[start:end] = b"\1" * (end - start)
        elif work[end] - work[start] >= flow.min_work:
            for loop in flow.loops(run):
                loops[loop.start] = loop
                taken[loop.start : loop.end] = b"\1" * (loop.end - loop.start)

    def has_to_wait(loop: Dependences) -> bool:
        """Whether its rows come from another loop. The next pass finds them as slices in its body."""
        middle = flow.operands(loop.start + loop.iterations // 2 * loop.period, loop.period)
        return any(source is Source.ROW and n >= 0 and taken[n] for source, n in zip(loop.sources, middle))

    return {start: loop for start, loop in loops.items() if not has_to_wait(loop)}, views


def _rewritten(
    flow: Flow,
    outputs: Sequence[int],
    loops: dict[int, Dependences],
    views: set[int],
    known: dict[Hashable, Loop],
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


def _evened(steps: list[Step]) -> list[Step]:
    """Loops that differ only in their number of iterations, as in a triangular nest, become one that is cut short."""
    alike = defaultdict(list)
    for loop in {step.kind for step in steps if type(step.kind) is Loop and not step.kind.is_cut}:
        has_rows = len(loop.inputs) > loop.constants + loop.carries
        if not has_rows and len(loop.outputs) == loop.carries + loop.lasts:
            alike[loop.inputs, loop.body, loop.outputs, loop.constants, loop.carries].append(loop)
    longest: dict[Loop, Loop] = {}
    for loops in alike.values():
        if len(loops) > _FEW_LENGTHS:
            longest |= dict.fromkeys(
                loops, replace(loops[0], iterations=max([x.iterations for x in loops]), is_cut=True)
            )

    def cut(step: Step) -> Step:
        iterations, data = step.kind.iterations, step.data
        unused = data[len(data) - len(data) // iterations :] * (longest[step.kind].iterations - iterations)
        return step._replace(kind=longest[step.kind], data=(iterations, *data, *unused))

    return [cut(step) if step.kind in longest else step for step in steps]


def _rolled(function: Function, is_uneven: bool, can_replay: bool) -> Function:
    (steps, literals), outputs = steps_of(function), list(function.outputs)
    known: dict[Hashable, Loop] = {}
    for _ in range(_MAX_PASSES):
        flow = Flow(function.inputs, steps, outputs, 0 if is_uneven else MIN_WORK)
        loops, views = _plan(flow)
        if not (loops or views):
            break
        steps, outputs = _rewritten(flow, outputs, loops, views, known)
        if steps == flow.steps:
            break
        steps = _evened(steps) if is_uneven else steps
    if not known or (can_replay and sum([weight_of(step.kind) for step in steps]) > 2 * MAX_COMPILED):
        return function
    return function_of(function.inputs, steps, outputs, literals)


def _is_light(function: Function) -> bool:
    costs = [op.cost for op, _, _ in function.instructions if op.prim is not put]  # a write stays in place
    return sum(costs) < _MOST_PADDED_COST * OVERHEAD * len(costs)


def rolled(function: Function, can_replay: bool) -> Function:
    """The same function with a loop for each long run of instructions that repeats.

    One that will be replayed on NumPy's kernels in any case stays as it is, which is faster there.
    """
    # Symbolic slices have no starts that a loop could count through.
    if len(function.instructions) < MIN_WORK // 4 or function.is_symbolic:
        return function
    found = function if can_replay and has_many_slices(function) else _rolled(function, False, can_replay)
    if not is_unrolled(found):
        return found
    even = padded(function)
    if even is function or not can_replay or _is_light(even):
        if not is_unrolled(even := _rolled(even, True, can_replay)):
            return even
    return function if can_replay else found
