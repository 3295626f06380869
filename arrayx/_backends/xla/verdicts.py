"""Errors that depend on values, from programs that nothing has waited for.

A program reports on its checks in one small array. Until that has arrived, each result that depends on a check is
in doubt, and so is what later programs compute from it. A read settles the doubts of its own value.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from arrayx._backends.xla import faults
from arrayx._backends.xla.transfers import on_host
from arrayx._base.call_sites import CallSite
from arrayx._base.wording import deferred, undeferred
from arrayx._ir.function import Function

MAX_DOUBTS = 64  # that a program passes on; beyond that, the device is far enough behind to wait for
GUARD = "unless_failed"  # the primitive whose result does not share the doubts of its first operand
_next_number = itertools.count().__next__


class Check(NamedTuple):
    """An error that instruction `position` raises for some values."""

    position: int
    error: type[Exception]
    message: str  # `{}` stands for the offending value


class Verdict:
    """What the checks of one run found."""

    __slots__ = ("report", "number", "flags", "_checks", "_sites", "_errors")

    def __init__(self, report: Any, checks: Sequence[Check], sites: Sequence[CallSite | None]) -> None:
        """`sites` has the call behind each check, or is empty."""
        self.report, self._checks, self._sites = report, checks, sites
        self.number = _next_number()
        self.flags: dict[
            int, Any
        ] = {}  # for sets of checks: the node that tells the device whether one failed
        self._errors: list[tuple[int, Exception]] | None = None

    @property
    def is_read(self) -> bool:
        return self._errors is not None

    def has_arrived(self) -> bool:
        """Whether `error` would not wait. A run that failed is left for a read to raise."""
        if self._errors is None and self.report.is_ready():
            with contextlib.suppress(*faults.XLA_ERRORS):
                self._read(self.report.block_until_ready())
        return self._errors is not None

    def error(self, among: int) -> Exception | None:
        """The first failure among a set of checks, given as bits."""
        errors = self._read(faults.awaited(self.report)) if self._errors is None else self._errors
        return next((error for bit, error in errors if bit & among), None)

    def _read(self, report: Any) -> list[tuple[int, Exception]]:
        self._errors = [
            (1 << k, deferred(check.error(check.message.format(offender)), *self._sites[k : k + 1]))
            for k, (check, (failed, offender)) in enumerate(zip(self._checks, on_host(report)))
            if failed
        ]
        return self._errors


class Doubt(NamedTuple):
    """Some checks of one run, as bits."""

    verdict: Verdict
    checks: int

    def is_unfounded(self) -> bool:
        """Whether a report that has been read clears it."""
        return self.verdict.is_read and self.verdict.error(self.checks) is None


untold: list[
    Doubt
] = []  # those on which the device skips a write, so that no value may be left to raise them


def told(error: BaseException) -> BaseException:
    """A stored error, as the user gets it."""
    vars(error)["is_told"] = True
    return undeferred(faults.fresh(error))


def raise_untold() -> None:
    """Raise an error that has arrived and made a device skip a write, unless a read has raised it already."""
    while untold and (len(untold) > MAX_DOUBTS or untold[0].verdict.has_arrived()):
        if (error := first_error([untold.pop(0)])) is not None and "is_told" not in vars(error):
            raise told(error)


def first_error(doubts: Iterable[Doubt]) -> Exception | None:
    return next((error for verdict, checks in doubts if (error := verdict.error(checks)) is not None), None)


def dependencies(function: Function, checks: Sequence[Check]) -> list[tuple[int, int]]:
    """For each output, the inputs and the checks that it depends on, as bits."""
    own = [0] * len(function.instructions)
    for k, check in enumerate(checks):
        own[check.position] |= 1 << k
    found: list[tuple[int, int]] = []
    for (op, operands, _), checked in zip(function.instructions, own):
        inputs = 0
        for n in operands[op.prim.name == GUARD :]:
            inputs |= 1 << ~n if n < 0 else found[n][0]
            checked |= 0 if n < 0 else found[n][1]
        found.append((inputs, checked))
    return [found[n] for n in function.outputs]


def unsettled(doubts_of_inputs: Iterable[Sequence[Doubt]]) -> dict[Doubt, int]:
    """The doubts that are not known to be unfounded, each with the inputs that have it, as bits."""
    held: dict[Doubt, int] = {}
    for k, doubts in enumerate(doubts_of_inputs):
        for doubt in doubts:
            held[doubt] = held.get(doubt, 0) | 1 << k
    kept: dict[Doubt, int] = {}
    failed = 0  # an input needs only its first failure
    for k, (doubt, inputs) in enumerate(held.items()):
        if k < len(held) - MAX_DOUBTS or doubt.verdict.has_arrived():
            if first_error([doubt]) is None:
                continue
            inputs, failed = inputs & ~failed, failed | inputs
        if inputs:
            kept[doubt] = inputs
    return kept
