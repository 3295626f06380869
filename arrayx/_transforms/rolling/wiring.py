"""Telling whether steps that repeat are a loop: whether each turn takes its operands as the one before did."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from arrayx._base.shapes import Spec
from arrayx._ir.ops import PICK
from arrayx._ir.repeats import Run
from arrayx._transforms.rolling.steps import Step, is_of, weight_of

# Fewer instructions than this compile quickly as they are, and XLA then fuses across the turns.
MIN_WORK, MIN_TURNS = 256, 4
# An operand that is another one in each turn has to be copied into a stack. The layers of a network are not worth it.
_SMALL_ROW, _LARGEST_ROW, _MANY_TURNS = 1 << 10, 1 << 20, 32
_MOST_WASTED = 1 << 20  # bytes of a stack whose rows nothing reads


class Source(enum.Enum):
    LOCAL = enum.auto()  # the same turn
    CARRY = enum.auto()  # the turn before
    CONSTANT = enum.auto()
    ROW = enum.auto()  # before the loop, and another value for each turn


class Wiring(NamedTuple):
    start: int
    period: int
    turns: int
    sources: list[Source]  # of the operands of one turn's steps, in order

    @property
    def end(self) -> int:
        return self.start + self.period * self.turns


class Flow:
    """Steps, with where their values go."""

    def __init__(
        self, inputs: Sequence[Spec], steps: list[Step], outputs: Sequence[int], min_work: int
    ) -> None:
        self.inputs, self.steps, self.min_work = inputs, steps, min_work
        self.last_use = {n: k for k, step in enumerate(steps) for n in step.operands}
        self.last_use.update(dict.fromkeys(outputs, len(steps)))

    def spec(self, number: int) -> Any:
        return self.inputs[~number] if number < 0 else self.steps[number].kind.spec

    def operands(self, start: int, period: int) -> list[int]:
        return [n for step in self.steps[start : start + period] for n in step.operands]

    def escapes(self, loop: Wiring, offset: int) -> list[int]:
        """The turns in which the value of a step is used after the loop."""
        end, last_use = loop.end, self.last_use.get
        return [
            t for t, n in enumerate(range(loop.start + offset, end, loop.period)) if last_use(n, 0) >= end
        ]

    def _wired(self, start: int, period: int, end: int) -> Wiring:
        """As many turns from `start` as are wired like the first two."""
        most = (end - start) // period
        while (
            most
            and start + most * period < len(self.steps)
            and is_of(self.steps[start + most * period], PICK)
        ):
            most -= 1
        if most < 2:
            return Wiring(start, period, 0, [])
        sources, last = [], self.operands(start + period, period)
        for first, second in zip(self.operands(start, period), last):
            if first >= start or second >= start + period:
                source = Source.LOCAL if second - first == period and first >= start else None
            else:
                source = (
                    Source.CARRY if second >= start else Source.CONSTANT if first == second else Source.ROW
                )
            if source is None or (source is Source.ROW and not self._can_stack(first, most)):
                return Wiring(start, period, 0, [])
            sources.append(source)
        moves = [period * (source in (Source.LOCAL, Source.CARRY)) for source in sources]
        rows = [k for k, source in enumerate(sources) if source is Source.ROW]
        for turn in range(2, most):
            expected, last = list(map(int.__add__, last, moves)), self.operands(start + turn * period, period)
            for k in rows:
                expected[k] = min(last[k], start - 1)
            if expected != last:
                return Wiring(start, period, turn, sources)
        return Wiring(start, period, most, sources)

    def _can_stack(self, number: int, turns: int) -> bool:
        return bool(self.spec(number).nbytes <= (_LARGEST_ROW if turns >= _MANY_TURNS else _SMALL_ROW))

    def _is_worth(self, loop: Wiring) -> bool:
        body = self.steps[loop.start : loop.start + loop.period]
        return (
            loop.turns >= MIN_TURNS
            and loop.turns * sum([weight_of(step.kind) for step in body]) >= self.min_work
        )

    def loops(self, run: Run) -> Iterator[Wiring]:
        """The loops in a run. One turn of a loop may be several of the run, as when two arrays take turns."""
        start, end, period = run
        while is_of(self.steps[start], PICK) and start < end - 1:
            start += 1
        while end - start >= MIN_TURNS * period:
            loop = self._wired(start, period, end)
            for factor in dict.fromkeys(
                (2, 3, 4, max(loop.turns, 2), loop.turns + 2, max(loop.turns + 1, 2))
            ):
                if not self._is_worth(loop):
                    loop = self._wired(start, factor * period, end)
            if self._is_worth(loop):
                yield from self._without_waste(loop)
                start = loop.end
            else:
                start += period

    def _without_waste(self, loop: Wiring) -> Iterator[Wiring]:
        """The loop, cut after each turn that lets out a large value which most turns do not."""
        cuts = {0, loop.turns}
        for offset in range(loop.period):
            spec = self.spec(loop.start + offset)
            if type(spec) is Spec and spec.nbytes * loop.turns > _MOST_WASTED:
                if 2 * len(turns := self.escapes(loop, offset)) < loop.turns:
                    cuts.update([turn + 1 for turn in turns])
        if len(cuts) == 2:
            yield loop
            return
        for first, last in pairwise(sorted(cuts)):
            start, end = loop.start + first * loop.period, loop.start + last * loop.period
            yield from self.loops(Run(start, end, loop.period))
