"""Running a compiled program on nodes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from arrayx._base.call_sites import CallSite
from arrayx._base.counters import counters
from arrayx._base.dtypes import NDArray
from arrayx._base.memory import LARGE, Writable
from arrayx._core.lazy import anticipation, buffers, programs
from arrayx._core.lazy.graph import Node, leaf
from arrayx._core.lazy.interrupts import uninterrupted
from arrayx._xla import checking, faults
from arrayx._xla.options import for_running
from arrayx._xla.program import Program
from arrayx._xla.signature import joined
from arrayx._xla.transfers import on_device


def packed(program: Program, inputs: Sequence[Node], starts: Sequence[int]) -> list[Any]:
    """The run-time integers and the scalars among `inputs`, as the program takes them."""
    packs = [np.array([0, *starts], np.int64)]
    for dtype, members in program.signature.packs.items():
        values = [buffers.host_value(inputs[k]) for k in members]
        if program.program_key.is_joined:
            specs = [program.program_key.function.inputs[k] for k in members]
            packs.append(np.concatenate([buffers.fitted(x, y.shape) for x, y in zip(values, specs)], None))
        else:
            packs.append(np.array(values, dtype))
    return [_reused(program, joined(packs))] if program.program_key.is_joined else packs


def _reused(program: Program, pack: NDArray) -> Any:
    """A pack that comes again stays on the device."""
    bits, (last, kept) = pack.tobytes(), program.last_pack
    kept = None if bits != last else on_device(pack, program.device) if kept is None else kept
    program.last_pack = bits, kept
    return pack if kept is None else kept


def run(
    program: Program,
    inputs: Sequence[Node],
    packs: Sequence[Any],
    outputs: Sequence[Node],
    sites: Sequence[CallSite | None] = (),
) -> None:
    """Compute from finished `inputs`, and finish `outputs` with their data or their error.

    If the run itself fails, they stay pending.
    """
    device = program.device
    specs = program.program_key.function.inputs
    arguments = [buffers.argument(inputs[k], specs[k].shape) for k in program.signature.arrays]
    arguments += packs
    for spec in program.scratch:
        arguments.append(buffers.scratch(spec, device))
    pending_checks = (
        {}
        if device._host
        else checking.unsettled([x.buffer.pending_checks if x.buffer else () for x in inputs])
    )
    # Another library may write to shared memory as soon as this returns.
    is_shared = not device._host and any(map(buffers.is_shared, inputs))
    must_wait = program.check_room() or is_shared
    is_repeatable = program.program_key.is_joined and not is_shared
    for k in program.donated:
        if inputs[k].buffer is not None:
            inputs[k].value = None  # our own view of the buffer would block its donation

    def work() -> None:
        try:
            if device._host:
                results = program.launch(arguments, must_wait)
            else:
                results = anticipation.launch(program, arguments, must_wait, is_repeatable)
            _finish(program, results, outputs, pending_checks, sites)
        finally:
            for k in program.donated:
                _retire(inputs[k])

    with nullcontext() if device._host else programs.lock:
        if program.donated:
            uninterrupted(work)
        else:
            work()


def run_on_host(program: Program, arguments: list[Any]) -> list[NDArray]:
    """The results in writable memory of their own, or the first error. Large ones stay where XLA has left them."""
    device, checks = program.device, program.signature.checks
    arguments += [buffers.scratch(spec, device) for spec in program.scratch]
    with for_running():  # once for all, which for small results is most of their cost
        arrays = program.launch(arguments, program.check_room())
        faults.awaited(arrays[-1])
        if checks and (error := checking.CheckResults(arrays[-1], checks, ()).error(-1)) is not None:
            raise checking.told(error)
        values = list(map(np.asarray, arrays[: len(program.results)]))
    return [
        y.copy()
        if y.nbytes < 2 * LARGE
        else np.asarray(Writable(y, buffers.Recyclable(array, spec, device))).view(y.dtype)
        for y, array, spec in zip(values, arrays, program.results)
    ]


def _finish(
    program: Program,
    results: list[Any],
    outputs: Sequence[Node],
    earlier: dict[checking.PendingCheck, int],
    sites: Sequence[CallSite | None],
) -> None:
    device, checks = program.device, program.signature.checks
    if len(outputs) < len(program.results):
        outputs = [*outputs, *[leaf(spec, device) for spec in program.results[len(outputs) :]]]
    outcome = checking.CheckResults(results[-1], checks, sites) if checks else None
    if outcome is not None and not device._host:
        results[-1].copy_to_host_async()
        counters["bytes_to_host"] += results[-1].nbytes
    made = list(map(buffers.buffer_for, outputs, results))  # while the program runs
    # On the host, NumPy's kernels may come next, and they need to know.
    if outcome is not None and device._host and outcome.error(-1) is None:
        outcome = None
    for k, (node, buffer) in enumerate(zip(outputs, made)):
        if earlier or outcome is not None:
            inputs, own = program.dependencies[k]
            pending_checks = [pending_check for pending_check, holders in earlier.items() if holders & inputs]
            pending_checks += [checking.PendingCheck(outcome, own)] if outcome is not None and own else []
            if device._host:
                node.error = checking.first_error(pending_checks)
            else:
                buffer.pending_checks = pending_checks
        node.buffer = buffer if node.error is None else None
        node.op, node.args, node.load = None, (), 0


def _retire(node: Node) -> None:
    """Mark an input whose memory went to a program. Only a failed run leaves anything that needs it."""
    if node.buffer is not None and node.buffer.array.is_deleted():
        node.buffer.array = None
        node.buffer = node.value = None
        node.error = RuntimeError("xla: this array's memory was being reused by a computation that failed")
