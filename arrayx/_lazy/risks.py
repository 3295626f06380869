"""Keeping an error that comes late from destroying the array that its value is written to.

A node's `risks` name what may fail below it: pending operations by their serial numbers, and programs on an
accelerator by their doubts. A write that would add a risk to an array resolves it first. On the host, that raises. An
accelerator is not waited for: it is told to keep the old value if a check has failed, and the error is raised once,
when it has arrived.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._backends.xla import verdicts
from arrayx._backends.xla.verdicts import Doubt
from arrayx._base.dtypes import bool as boolean, int64
from arrayx._base.primitive import Record
from arrayx._base.shapes import Spec
from arrayx._lazy.buffers import Buffer, host_value, raise_error_of
from arrayx._lazy.evaluation import compute, lock
from arrayx._lazy.graph import NO_RISKS, Node, leaf, risks_of
from arrayx._lazy.recording import record

_FLAG = Spec((), boolean)


def _rows(checks: int) -> list[int]:
    return [k for k in range(checks.bit_length()) if checks >> k & 1]


# Whether some of the checks in a program's report have failed.
_failed = Record(
    "failed",
    operands=("report",),
    spec=lambda report, checks: _FLAG,
    numpy=lambda report, checks: report[_rows(checks), 0].any(),
    xla=lambda j, report, checks: j.np.any(report[np.array(_rows(checks)), 0] != 0),
)
_unless_failed = Record(
    verdicts.GUARD,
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
    elif any(index.value is None for index, _ in tests):
        return None
    return all(test(host_value(index)) for index, test in tests)


def resolved(top: Node) -> frozenset[Any]:
    """The doubts about a value, after raising any error that can be known without waiting for a device."""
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
    """Whether a node's doubts are settled now. Processes that share a mesh must not differ in what has arrived."""
    is_shared = node.device._mesh is not None and node.device._mesh.is_multi_process
    return node.op is None and (is_shared or any(doubt.verdict.is_read for doubt in risks_of(node)))


def _results(node: Node) -> list[Node]:
    return [node] if type(node.spec) is Spec else [y for pick in node.picks if (y := pick()) is not None]


def _flag(doubt: Doubt, like: Node) -> Node:
    verdict = doubt.verdict
    if (flag := verdict.flags.get(doubt.checks)) is None:
        report = leaf(Spec(verdict.report.shape, int64), like.device)
        report.buffer = Buffer(verdict.report)
        report.buffer.exported = True
        flag = verdict.flags[doubt.checks] = record(_failed, [report], {"checks": doubt.checks}, like.device)
        verdicts.untold.append(doubt)
    return flag  # type: ignore[no-any-return]


def guarded(new: Node, old: Node, doubts: frozenset[Doubt]) -> Node:
    """`new`, but `old` if one of the doubts is founded."""
    had = resolved(old) if old.risks else NO_RISKS
    for doubt in sorted(doubts - had, key=lambda doubt: (doubt.verdict.number, doubt.checks)):
        if not any(other.verdict is doubt.verdict and not doubt.checks & ~other.checks for other in had):
            new = record(_unless_failed, [new, old, _flag(doubt, new)], {}, new.device)
            new.risks = had
    return new


def screened(new: Node, old: Node) -> Node:
    """What to store for `new`, in the place of `old`."""
    if risks_of(new) <= risks_of(old) or not (doubts := resolved(new)):
        return new
    return guarded(new, old, doubts)
