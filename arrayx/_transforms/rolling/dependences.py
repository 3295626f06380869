"""Telling whether steps that repeat are a loop: whether each iteration takes its operands as the one before did."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from arrayx._base.shapes import Spec
from arrayx._ir.ops import PICK
from arrayx._ir.repeats import Run
from arrayx._transforms.rolling.steps import Step, is_of, weight_of

# Fewer instructions than this compile quickly as they are, and XLA then fuses across the iterations.
MIN_WORK, MIN_ITERATIONS = 256, 4
# An operand that differs in each iteration has to be copied into a stack. The layers of a network are not worth it.
_SMALL_ROW, _LARGEST_ROW, _MANY_ITERATIONS = 1 << 10, 1 << 20, 32
_MOST_WASTED = 1 << 20  # bytes of a stack whose rows nothing reads


class Source(enum.Enum):
    LOCAL = enum.auto()  # the same iteration
    CARRY = enum.auto()  # the iteration before
    CONSTANT = enum.auto()
    ROW = enum.auto()  # before the loop, and another value for each iteration


class Dependences(NamedTuple):
    start: int
    period: int
    iterations: int
    sources: list[Source]  # of the operands of one iteration's steps, in order

    @property
    def end(self) -> int:
        return self.start + self.period * self.iterations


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

    def escapes(self, loop: Dependences, offset: int) -> list[int]:
        """The iterations in which the value of a step is used after the loop."""
        end, last_use = loop.end, self.last_use.get
        return [
            t for t, n in enumerate(range(loop.start + offset, end, loop.period)) if last_use(n, 0) >= end
        ]

    def _wired(self, start: int, period: int, end: int) -> Dependences:
        """As many iterations from `start` as are wired like the first two."""
        most = (end - start) // period
        while (
            most
            and start + most * period < len(self.steps)
            and is_of(self.steps[start + most * period], PICK)
        ):
            most -= 1
        if most < 2:
            return Dependences(start, period, 0, [])
        sources, last = [], self.operands(start + period, period)
        firsts: dict[int, int] = {}
        for first, second in zip(self.operands(start, period), last):
            if first >= start or second >= start + period:
                source = Source.LOCAL if second - first == period and first >= start else None
            else:
                source = (
                    Source.CARRY if second >= start else Source.CONSTANT if first == second else Source.ROW
                )
            # With two first values, one array would be carried twice, and so copied in each iteration.
            if source is Source.CARRY and firsts.setdefault(second, first) != first:
                source = source if self.spec(first).nbytes <= _SMALL_ROW else None
            if source is None or (source is Source.ROW and not self._can_stack(first, most)):
                return Dependences(start, period, 0, [])
            sources.append(source)
        moves = [period * (source in (Source.LOCAL, Source.CARRY)) for source in sources]
        rows = [k for k, source in enumerate(sources) if source is Source.ROW]
        for iteration in range(2, most):
            expected, last = (
                list(map(int.__add__, last, moves)),
                self.operands(start + iteration * period, period),
            )
            for k in rows:
                expected[k] = min(last[k], start - 1)
            if expected != last:
                return Dependences(start, period, iteration, sources)
        return Dependences(start, period, most, sources)

    def _can_stack(self, number: int, iterations: int) -> bool:
        return bool(
            self.spec(number).nbytes <= (_LARGEST_ROW if iterations >= _MANY_ITERATIONS else _SMALL_ROW)
        )

    def _is_worth(self, loop: Dependences) -> bool:
        body = self.steps[loop.start : loop.start + loop.period]
        return (
            loop.iterations >= MIN_ITERATIONS
            and loop.iterations * sum([weight_of(step.kind) for step in body]) >= self.min_work
        )

    def loops(self, run: Run) -> Iterator[Dependences]:
        """The loops in a run. One iteration of a loop may be several of the run, as when two arrays take turns."""
        start, end, period = run
        while is_of(self.steps[start], PICK) and start < end - 1:
            start += 1
        while end - start >= MIN_ITERATIONS * period:
            loop = self._wired(start, period, end)
            for factor in dict.fromkeys(
                (2, 3, 4, max(loop.iterations, 2), loop.iterations + 2, max(loop.iterations + 1, 2))
            ):
                if not self._is_worth(loop):
                    loop = self._wired(start, factor * period, end)
            if self._is_worth(loop):
                yield from self._without_waste(loop)
                start = loop.end
            else:
                start += period

    def _without_waste(self, loop: Dependences) -> Iterator[Dependences]:
        """The loop, cut after each iteration that lets out a large value which most iterations do not."""
        cuts = {0, loop.iterations}
        for offset in range(loop.period):
            spec = self.spec(loop.start + offset)
            if type(spec) is Spec and spec.nbytes * loop.iterations > _MOST_WASTED:
                if 2 * len(iterations := self.escapes(loop, offset)) < loop.iterations:
                    cuts.update([iteration + 1 for iteration in iterations])
        if len(cuts) == 2:
            yield loop
            return
        for first, last in pairwise(sorted(cuts)):
            start, end = loop.start + first * loop.period, loop.start + last * loop.period
            yield from self.loops(Run(start, end, loop.period))
