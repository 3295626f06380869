"""Launching, before a read waits, the programs of the reads that came next the last time.

A solver's objective reads its value, then computes its gradient and reads that. So it waits once for both. A result is
used only for the same program on the very same arrays, and a wrong guess costs one run.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from operator import is_
from typing import Any, NamedTuple

from numpy import ndarray

from arrayx._ir.function import Function
from arrayx._xla import faults
from arrayx._xla.program import Program

_MOST_FOLLOWERS = 8


class _Run(NamedTuple):
    program: Program
    arrays: list[Any]  # weak references to its arguments, and then to its results
    arity: int


class _Follower(NamedTuple):
    program: Program
    sources: list[
        Any
    ]  # for each argument, its place among the arrays of the runs before, or a weak reference


_since_read: list[_Run | None] = []  # the first launch since the last read, and the last one
_chain: list[_Run] = []  # the runs of the last reads, each of which has followed from those before
_ahead: list[tuple[Program, list[Any], list[Any]]] = []  # launched early, with arguments and results
undonated: weakref.WeakSet[Function] = (
    weakref.WeakSet()
)  # a run that may be in vain must not consume its inputs


def launch(program: Program, arguments: Sequence[Any], must_wait: bool, is_repeatable: bool) -> list[Any]:
    """The results of a run, which may have been started already."""
    if is_repeatable and _ahead and _ahead[0][0] is program and all(map(is_, _ahead[0][1], arguments)):
        results = _ahead.pop(0)[2]
    else:
        _ahead.clear()
        results = program.launch(arguments, must_wait)
    run = None
    if is_repeatable:
        arrays = [None if type(x) is ndarray else weakref.ref(x) for x in (*arguments, *results)]
        run = _Run(program, arrays, len(arguments))
    _since_read[1:] = [run]
    return results


def _as_follower(run: _Run) -> _Follower | None:
    """A run that could have been launched with the chain's first: it needs a result, and nothing new from the host."""
    program, arguments = run.program, run.arrays[: run.arity]
    if len(_chain) > _MOST_FOLLOWERS or any(other.program is program for other in _chain):
        return None
    # An array has one weak reference, which stands for it even when it is gone.
    places = {id(ref): k for k, ref in enumerate([ref for other in _chain for ref in other.arrays])}
    results = {id(ref) for other in _chain for ref in other.arrays[other.arity :]}
    if any(ref is None for ref in arguments) or results.isdisjoint(map(id, arguments)):
        return None
    function = program.program_key.function
    if program.signature.has_foreign_code or any(op.prim.nested for op, _, _ in function.instructions):
        return None  # on values that it was not meant for, a loop may not end
    if program.donated and sum([function.inputs[k].nbytes for k in program.donated]) < faults.HEAVY:
        undonated.add(function)
    return None if program.donated else _Follower(program, [places.get(id(ref), ref) for ref in arguments])


def before_read() -> None:
    """Learn from the launches that this read has caused, and start what is likely to come."""
    if not _since_read:
        return
    is_alone, run = len(_since_read) == 1, _since_read[-1]
    _since_read.clear()
    if run is not None and is_alone and _chain and (follower := _as_follower(run)):
        _chain[0].program.followers.append(follower)
        _chain.append(run)
        return
    _chain[:] = [] if run is None else [run]
    if run is not None:
        expected, run.program.followers = run.program.followers, []
        _start(expected, [ref and ref() for ref in run.arrays])


def _start(followers: list[_Follower], arrays: list[Any]) -> None:
    for program, sources in followers:
        arguments = [arrays[source] if type(source) is int else source() for source in sources]
        if any(x is None or x.is_deleted() for x in arguments) or faults.is_tight(
            program.device, program.needs
        ):
            return
        try:
            results = program.launch(arguments, False)
        except MemoryError:
            return
        _ahead.append((program, arguments, results))
        arrays += arguments + list(results)


def forget() -> None:
    for state in (_since_read, _chain, _ahead, undonated):
        state.clear()
