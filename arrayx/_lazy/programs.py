"""The cache of compiled programs, and how a graph earns its place in it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat

from arrayx._backends.xla.options import can_keep_subnormals
from arrayx._backends.xla.program import Program
from arrayx._backends.xla.signature import Blueprint
from arrayx._base.caches import Cache
from arrayx._base.devices import Device
from arrayx._base.settings import Options
from arrayx._ir.costs import size_of
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import Op
from arrayx._lazy.prices import compiling_price, saving_of
from arrayx._memory.host import share_of_mappings

MAX_PROGRAM_NODES = 2000
MAX_SHARE_OF_MAPPINGS = 0.75

# A graph that has come again will probably come many more times, so one that saves much has to earn only a part of
# its price. That part grows with each run.
_SHARE_IF_REPEATED, _SHARE_PER_RUN = 0.2, 0.03
# Compiling is paid for out of half of what NumPy would have taken so far. The blocked executor saves about that.
_FIRST_CREDIT, _MAX_CREDIT = 200e6, 5e9
_credit = _FIRST_CREDIT
_graphs = 0  # how many have run


def begin(work: float) -> None:
    """Note that a graph is about to run."""
    global _graphs
    _graphs += 1
    _earn(work)


def _earn(work: float) -> None:
    global _credit
    _credit = min(_credit + work / 2, _MAX_CREDIT)


class Candidate:
    """A blueprint that has not been compiled, and the time that this has cost so far."""

    __slots__ = ("saving", "runs", "graphs", "last", "price", "is_safe")

    def __init__(self, blueprint: Blueprint) -> None:
        self.saving, self.price = saving_of(blueprint), compiling_price(blueprint.function)
        self.runs = self.graphs = self.last = 0  # the turns of a loop are many runs in one graph
        self.is_safe: bool | None = None  # whether its runs so far have met no subnormal number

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


def program_for(blueprint: Blueprint, device: Device, must_compile: bool) -> Program | Candidate:
    """The program to run this blueprint with, or its standing while compiling it has not paid off."""
    key = blueprint, device, Options.of_programs()
    program = _programs.get(key)
    if program is not None:
        return program
    if not must_compile:
        candidate = _candidates.get(key) or _candidates.put(key, Candidate(blueprint))
        if not (candidate.pays() and (candidate.is_safe or can_keep_subnormals())):
            candidate.runs += 1
            candidate.graphs, candidate.last = candidate.graphs + (candidate.last != _graphs), _graphs
            return candidate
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
    assert isinstance(program, Program)
    return program


# A function whose shapes keep changing, such as a decoder with a growing cache, would spend its time in the compiler.
_SHAPES_AT_ONCE, _MOST_CALLS_POSTPONED = 2, 4
_shapes_seen: Cache[int, int] = Cache(512)  # how many, for the same operations


@once_per_function
def _postponements(body: Function) -> Iterator[bool]:
    outline = hash(tuple([(op.prim, numbers) for op, numbers, _ in body.instructions]))
    if _shapes_seen.put(outline, (_shapes_seen.get(outline) or 0) + 1) <= _SHAPES_AT_ONCE:
        return iter(())
    return repeat(True, min(int(compiling_price(body) // max(body.cost, 1)), _MOST_CALLS_POSTPONED))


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
