"""Keeping an error that comes late from destroying the array that its value is written to.

A node's `risks` name what may fail below it: pending operations by their serial numbers, and programs on an
accelerator by their pending checks. A write that would add a risk to an array resolves it first. On the host, that
raises. An accelerator is not waited for: it is told to keep the old value if a check has failed, and the error is
raised once, when it has arrived.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.dtypes import bool as boolean, int64
from arrayx._base.primitive import PrimitiveDef
from arrayx._base.shapes import Spec
from arrayx._core.lazy import known
from arrayx._core.lazy.buffers import Buffer, host_value, raise_error_of
from arrayx._core.lazy.evaluation import compute, lock
from arrayx._core.lazy.graph import NO_RISKS, Node, leaf, risks_of
from arrayx._core.lazy.recording import record
from arrayx._xla import checking
from arrayx._xla.checking import PendingCheck

_FLAG = Spec((), boolean)


def _rows(checks: int) -> list[int]:
    return [k for k in range(checks.bit_length()) if checks >> k & 1]


# Whether some of the checks in a program's report have failed.
_failed = PrimitiveDef(
    "failed",
    operands=("report",),
    spec=lambda report, checks: _FLAG,
    numpy=lambda report, checks: report[_rows(checks), 0].any(),
    xla=lambda j, report, checks: j.np.any(report[np.array(_rows(checks)), 0] != 0),
)
_unless_failed = PrimitiveDef(
    checking.GUARD,
    operands=("new", "old", "failed"),
    spec=lambda new, old, failed: new,
    numpy=lambda new, old, failed: np.where(failed, old, new),
    xla=lambda j, new, old, failed: j.np.where(failed, old, new),
)


def _below(top: Node) -> list[Node]:
    """The nodes at risk that `top` comes from, operands first. The search ends where risks are resolved."""
    found, stack = {top}, [top]
    while stack:
        node = stack.pop()
        for arg in node.args if any(type(risk) is int for risk in node.risks) else ():
            if arg not in found and risks_of(arg):
                found.add(arg)
                stack.append(arg)
    return sorted(found, key=lambda node: getattr(node, "serial", -1))


def _passes(node: Node) -> bool | None:
    """Whether a pending operation will accept its indices. None if only running it can tell."""
    op = node.op
    if op is None or op.prim.accepts is None:
        return None
    tests = [(node.args[k], test) for k, test in op.prim.accepts(*op.operand_specs, **node.params).items()]
    if tests and node.device._host:
        compute([index for index, _ in tests])
        return all(test(host_value(index)) for index, test in tests)
    values = [known.value_of(index) for index, _ in tests]
    return None if any(x is None for x in values) else all(test(x) for x, (_, test) in zip(values, tests))


def resolved(top: Node) -> frozenset[Any]:
    """The pending checks about a value, after raising any error that can be known without waiting for a device."""
    with lock:
        nodes = _below(top)
        sources = {node: _passes(node) for node in nodes if node.op and node.serial in node.risks}
        if unknown := [node for node, passes in sources.items() if not passes]:
            compute([pick for node in unknown for pick in _results(node)])
        for node in nodes:
            if node.error is not None or sources.get(node) is False or _is_due(node):
                for result in _results(node):
                    raise_error_of(result)
            if node.op is not None and any(type(risk) is int for risk in node.risks):
                node.risks = NO_RISKS.union(*map(risks_of, node.args))
        return risks_of(top)


def _is_due(node: Node) -> bool:
    """Whether a node's checks are settled now. Processes that share a mesh must not differ in what has arrived."""
    is_shared = node.device._mesh is not None and node.device._mesh.is_multi_process
    return node.op is None and (
        is_shared or any(pending_check.outcome.is_read for pending_check in risks_of(node))
    )


def _results(node: Node) -> list[Node]:
    return [node] if type(node.spec) is Spec else [y for pick in node.picks if (y := pick()) is not None]


def _flag(pending_check: PendingCheck, like: Node) -> Node:
    outcome = pending_check.outcome
    if (flag := outcome.flags.get(pending_check.checks)) is None:
        report = leaf(Spec(outcome.report.shape, int64), like.device)
        report.buffer = Buffer(outcome.report)
        report.buffer.exported = True
        flag = outcome.flags[pending_check.checks] = record(
            _failed, [report], {"checks": pending_check.checks}, like.device
        )
        checking.untold.append(pending_check)
    return flag  # type: ignore[no-any-return]


def guarded(new: Node, old: Node, pending_checks: frozenset[PendingCheck]) -> Node:
    """`new`, but `old` if one of the pending checks is founded."""
    had = resolved(old) if old.risks else NO_RISKS
    for pending_check in sorted(
        pending_checks - had, key=lambda pending_check: (pending_check.outcome.number, pending_check.checks)
    ):
        if not any(
            other.outcome is pending_check.outcome and not pending_check.checks & ~other.checks
            for other in had
        ):
            new = record(_unless_failed, [new, old, _flag(pending_check, new)], {}, new.device)
            new.risks = had
    return new


def screened(new: Node, old: Node) -> Node:
    """What to store for `new`, in the place of `old`."""
    if risks_of(new) <= risks_of(old) or not (pending_checks := resolved(new)):
        return new
    return guarded(new, old, pending_checks)
