"""Errors that depend on values, from programs that nothing has waited for.

A program reports on its checks in one small array. Until that has arrived, a check is pending for each result
that depends on it, and for what later programs compute from that. A read settles those of its own value.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from arrayx._base.call_sites import CallSite
from arrayx._base.wording import deferred, undeferred
from arrayx._ir.function import Function
from arrayx._xla import faults
from arrayx._xla.transfers import on_host

MAX_PENDING_CHECKS = 64  # that a program passes on; beyond that, the device is far enough behind to wait for
GUARD = "unless_failed"  # the primitive whose result does not share the pending checks of its first operand
_next_number = itertools.count().__next__


class Check(NamedTuple):
    """An error that instruction `position` raises for some values."""

    position: int
    error: type[Exception]
    message: str  # `{}` stands for the offending value


class CheckResults:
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
            (1 << k, deferred(check.error(check.message.format(offender, failed)), *self._sites[k : k + 1]))
            for k, (check, (failed, offender)) in enumerate(zip(self._checks, on_host(report)))
            if failed
        ]
        return self._errors


class PendingCheck(NamedTuple):
    """Some checks of one run, as bits."""

    outcome: CheckResults
    checks: int

    def is_unfounded(self) -> bool:
        """Whether a report that has been read clears it."""
        return self.outcome.is_read and self.outcome.error(self.checks) is None


untold: list[
    PendingCheck
] = []  # those on which the device skips a write, so that no value may be left to raise them


def told(error: BaseException) -> BaseException:
    """A stored error, as the user gets it."""
    vars(error)["is_told"] = True
    return undeferred(faults.fresh(error))


def raise_untold() -> None:
    """Raise an error that has arrived and made a device skip a write, unless a read has raised it already."""
    while untold and (len(untold) > MAX_PENDING_CHECKS or untold[0].outcome.has_arrived()):
        if (error := first_error([untold.pop(0)])) is not None and "is_told" not in vars(error):
            raise told(error)


def first_error(pending_checks: Iterable[PendingCheck]) -> Exception | None:
    return next(
        (error for outcome, checks in pending_checks if (error := outcome.error(checks)) is not None), None
    )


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


def unsettled(of_inputs: Iterable[Sequence[PendingCheck]]) -> dict[PendingCheck, int]:
    """The pending checks that are not known to be unfounded, each with the inputs that have it, as bits."""
    held: dict[PendingCheck, int] = {}
    for k, pending_checks in enumerate(of_inputs):
        for pending_check in pending_checks:
            held[pending_check] = held.get(pending_check, 0) | 1 << k
    kept: dict[PendingCheck, int] = {}
    failed = 0  # an input needs only its first failure
    for k, (pending_check, inputs) in enumerate(held.items()):
        if k < len(held) - MAX_PENDING_CHECKS or pending_check.outcome.has_arrived():
            if first_error([pending_check]) is None:
                continue
            inputs, failed = inputs & ~failed, failed | inputs
        if inputs:
            kept[pending_check] = inputs
    return kept
