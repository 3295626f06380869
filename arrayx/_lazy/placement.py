"""Choosing between the NumPy kernels and XLA, from counts and sizes alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise, repeat

from arrayx._backends.xla.program import Program
from arrayx._backends.xla.signature import Blueprint
from arrayx._base.caches import Cache
from arrayx._base.devices import Device
from arrayx._base.settings import Options
from arrayx._ir.costs import size_of
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import PICK, Op
from arrayx._ir.passes import inner_functions
from arrayx._lazy.graph import Node
from arrayx._lazy.turns import between_turns
from arrayx._memory.host import share_of_mappings
from arrayx._memory.pool import POOL_BYTES

MAX_PROGRAM_NODES = 2000
MAX_SHARE_OF_MAPPINGS = 0.75

_MAX_CHOSEN_NODES = 256  # of a program that nobody has asked for: compiling takes more than linear time

# Estimates in nanoseconds, for two threads whatever their number, which must not change a result.
CALL, _CALL_PER_ARRAY, _PREPARING_A_NODE, _PER_BYTE = 100e3, 6e3, 10e3, 0.03
_COMPILE, _PER_SMALL_NODE, _PER_FUSED_NODE, _PER_LOOP = 40e6, 1.5e6, 3e6, 30e6
# What a program saves over the blocked executor, as a share of NumPy's time for an operation.
_IF_FUSED, _IF_LOOPED, _OTHERWISE, _IF_MIDDLING = 0.25, 0.75, -0.5, 0.8
_PER_FRESH_BYTE = 0.5
_PASS = 0.5  # the `cost` of an operation that only waits for memory

# A graph that has come again will probably come many more times, so one that saves much has to earn only a part of
# its price. That part grows with each run.
_SHARE_IF_REPEATED, _SHARE_PER_RUN = 0.2, 0.03
_MOST_RUNS = 300  # a graph that would need more to earn its price is not counted
# Compiling is paid for out of half of what NumPy would have taken so far. The blocked executor saves about that.
_FIRST_CREDIT, _MAX_CREDIT = 200e6, 5e9
_credit = _FIRST_CREDIT
_graphs = 0  # how many have run


def begin(work: float) -> None:
    """Note that a graph is about to run."""
    global _graphs
    _graphs += 1
    _earn(work)


def cool(ops: Sequence[Op]) -> None:
    """Let operations run at once again, after they have waited for a graph that gains nothing."""
    for op in ops:
        if op.heat > 0:
            op.heat -= 64 * op.nbytes


def _earn(work: float) -> None:
    global _credit
    _credit = min(_credit + work / 2, _MAX_CREDIT)


def _gain(op: Op) -> float:
    if op.prim.nested is not None:
        return op.cost * _IF_LOOPED
    if op.is_middling and (op.is_view or op.prim.elementwise or op.prim.window is not None):
        return 0 if op.is_view else op.cost * _IF_MIDDLING * min(_PASS / op.prim.cost, 1)
    if op.light or op.is_view:
        return -_PREPARING_A_NODE
    if op.prim.elementwise:  # fusing saves the passes over memory, and not the arithmetic
        return op.cost * _IF_FUSED * min(_PASS / op.prim.cost, 1) - _PREPARING_A_NODE
    return op.cost * (_IF_FUSED if op.prim.rewrite is not None else _OTHERWISE) - _PREPARING_A_NODE


def _price(op: Op) -> float:
    if op.prim.nested is not None:
        return sum(
            [_price(inner) for body in inner_functions(op.params) for inner, _, _ in body.instructions]
        )
    if op.is_view:
        return _PER_SMALL_NODE
    price = _PER_SMALL_NODE if op.light else _PER_FUSED_NODE if op.prim.elementwise else _PER_LOOP
    # A function that takes NumPy long has a long lowering too.
    return price * (4 * op.prim.cost if op.prim.elementwise and op.prim.cost > 1.5 else 1)


def worth_counting(ops: Sequence[Op]) -> bool:
    """Whether a program for these operations might ever earn its price."""
    counts = Counter(ops).items()
    gain = (sum([count * _gain(op) for op, count in counts]) - CALL) * _MOST_RUNS
    return gain > _COMPILE and gain > _COMPILE + sum([count * _price(op) for op, count in counts])


class Candidate:
    """A blueprint that has not been compiled, and the time that this has cost so far."""

    __slots__ = ("saving", "runs", "graphs", "last", "price")

    def __init__(self, blueprint: Blueprint) -> None:
        function = blueprint.function
        ops, arrays = [op for op, _, _ in function.instructions], (*function.inputs, *function.results)
        # Both executors wait for memory alike, and that time is in the gains.
        moving = _PER_BYTE * sum([spec.nbytes for spec in arrays])
        # XLA takes fresh pages, and small ones, for a result that the pool has no room for.
        moving += _PER_FRESH_BYTE * sum([y.nbytes for y in function.results if y.nbytes > POOL_BYTES // 4])
        self.saving = (
            sum(map(_gain, ops)) - moving - CALL - _CALL_PER_ARRAY * (len(arrays) - len(blueprint.scalars))
        )
        self.price = _COMPILE + sum(map(_price, ops))
        self.runs = self.graphs = self.last = 0  # the turns of a loop are many runs in one graph

    def pays(self, coming_work: float = 0.0) -> bool:
        """Whether the next run should be compiled."""
        due = self.price * (
            min(_SHARE_IF_REPEATED + _SHARE_PER_RUN * self.graphs, 1) if self.graphs > 1 else 1
        )
        return (self.runs + 1) * self.saving >= due and _credit + coming_work / 2 >= self.price


_Key = tuple[Blueprint, Device, tuple[object, ...]]
_programs: Cache[_Key, Program] = Cache(512)
_candidates: Cache[_Key, Candidate] = Cache(2048)
_uncounted = 0  # operations compiled since the memory mappings were counted


def program_for(blueprint: Blueprint, device: Device, must_compile: bool) -> Program | None:
    """The program to run this blueprint with, or None while compiling it has not paid off."""
    key = blueprint, device, Options.of_programs()
    program = _programs.get(key)
    if program is not None:
        return program
    if not must_compile:
        candidate = _candidates.get(key) or _candidates.put(key, Candidate(blueprint))
        if not candidate.pays():
            candidate.runs += 1
            candidate.graphs, candidate.last = candidate.graphs + (candidate.last != _graphs), _graphs
            return None
        candidate.runs = candidate.graphs = 0  # should the program be dropped, it has to earn its place again
        _earn(-2 * candidate.price)
    _spare_mappings(sum([size_of(op) for op, _, _ in blueprint.function.instructions]))
    return _programs.put(key, Program(blueprint, device))


def _spare_mappings(coming: int) -> None:
    """Each kernel on the host takes three memory mappings, and XLA ends the process when it gets no more."""
    global _uncounted
    _uncounted += coming
    if _uncounted >= MAX_PROGRAM_NODES // 4:
        _uncounted = 0
        while _programs and share_of_mappings() > MAX_SHARE_OF_MAPPINGS:
            _programs.shrink(1 / 4)


def compiled(blueprint: Blueprint, device: Device) -> Program:
    """The program for this blueprint, whatever it costs."""
    program = program_for(blueprint, device, must_compile=True)
    assert program is not None
    return program


# A function whose shapes keep changing, such as a decoder with a growing cache, would spend its time in the compiler.
_SHAPES_AT_ONCE, _MOST_CALLS_POSTPONED = 2, 4
_shapes_seen: Cache[int, int] = Cache(512)  # how many, for the same operations


@once_per_function
def _postponements(body: Function) -> Iterator[bool]:
    outline = hash(tuple([(op.prim, numbers) for op, numbers, _ in body.instructions]))
    if _shapes_seen.put(outline, (_shapes_seen.get(outline) or 0) + 1) <= _SHAPES_AT_ONCE:
        return iter(())
    price = _COMPILE + sum([_price(op) for op, _, _ in body.instructions])
    return repeat(True, min(int(price // max(body.cost, 1)), _MOST_CALLS_POSTPONED))


def is_postponed(body: Function) -> bool:
    """Whether this call of a function that the user wants compiled should still run on NumPy's kernels."""
    return next(_postponements(body), False)


def outlook(blueprint: Blueprint, device: Device) -> Candidate | None:
    """How the blueprint with these operations stands, whatever its views and outputs; None if it is compiled."""

    def essence(blueprint: Blueprint, device: Device, *_: object) -> tuple[Device, list[Op]]:
        return device, [op for op, _, _ in blueprint.function.instructions if not op.is_view]

    wanted = essence(blueprint, device)
    if any(essence(*key) == wanted for key, _ in _programs.items()):
        return None
    return next(
        (known for key, known in _candidates.items() if essence(*key) == wanted), Candidate(blueprint)
    )


def forget() -> None:
    global _credit
    _credit = _FIRST_CREDIT
    _programs.clear()
    _candidates.clear()
    _shapes_seen.clear()


def stages(order: list[Node], mode: str, cuts: Sequence[int] = ()) -> list[tuple[bool, list[Node]]]:
    """Cut a graph into parts to run in turn, each marked with whether it stays on the NumPy kernels."""
    ops = [node.op for node in order if node.op]
    gaining = {op for op in set(ops) if _gain(op) > 0}
    if mode == "never" or (mode == "auto" and not worth_counting(list(filter(gaining.__contains__, ops)))):
        return [(True, order[:])]
    last = mode == "auto"

    def stays(op: Op) -> bool:
        nonlocal last
        if op.prim is not PICK and not (mode == "auto" and op.is_view):  # these go with what came before
            last = op.prim.xla is None or (mode == "auto" and op.prefers_numpy)
        return last

    def spans(piece: tuple[Op, ...]) -> Iterator[tuple[bool, int]]:
        for on_numpy, run in groupby(piece, stays):
            while found := list(islice(run, _MAX_CHOSEN_NODES if mode == "auto" else MAX_PROGRAM_NODES)):
                yield on_numpy or (mode == "auto" and not worth_counting(found)), len(found)

    parts: list[tuple[bool, list[Node]]] = []
    known: dict[tuple[Op, ...], list[tuple[bool, int]]] = {}  # the turns of a loop are cut alike
    nodes = iter(order)
    for start, end in pairwise(cuts or (between_turns(order) if mode == "auto" else (0, len(order)))):
        piece = tuple(ops[start:end])
        for here, count in known.get(piece) or known.setdefault(piece, list(spans(piece))):
            if not (here and parts and parts[-1][0]):
                parts.append((here, []))
            parts[-1][1].extend(islice(nodes, count))
    return parts
