"""Running a function at once, as one program, whatever compiling it costs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.memory import HEAVY, LARGE, is_aligned
from arrayx._base.references import other_holders
from arrayx._base.settings import COMPILE
from arrayx._core.lazy import buffers, evaluation, policy, programs, running
from arrayx._core.lazy.graph import Node, holding, leaf
from arrayx._core.lazy.interrupts import uninterrupted
from arrayx._host import interpreter
from arrayx._host.buffers import roomy
from arrayx._host.plans import noting_underflow
from arrayx._host.values import copied
from arrayx._ir.costs import is_unrolled
from arrayx._ir.function import Builder, Function, once_per_function
from arrayx._ir.ops import Op, starts_of
from arrayx._ir.passes import executable, opened
from arrayx._xla.discovery import host_device
from arrayx._xla.options import can_keep_subnormals
from arrayx._xla.program import Program
from arrayx._xla.runtime import forked_after_start
from arrayx._xla.signature import ProgramKey
from arrayx._xla.transfers import on_device

Pairs = tuple[tuple[int, int], ...]  # of an input and an output


class _Prepared:
    """A function as a program takes it: with its numbers and the starts of its slices given at run time."""

    def __init__(self, function: Function) -> None:
        whole, self.numbers = opened(executable(function))
        split = [starts_of(op) for op, _, _ in whole.instructions]
        self.starts = [start for _, starts in split for start in starts]
        instructions = tuple([(op, old[1], ()) for (op, _), old in zip(split, whole.instructions)])
        computed = tuple(dict.fromkeys(n for n in (*whole.outputs, *whole.kept) if n >= 0))
        self.function = Function(whole.inputs, instructions, computed)
        self.scalars = tuple(
            [k for k, x in enumerate(whole.inputs) if k >= len(function.inputs) and not x.shape]
        )
        self.places = [n if n < 0 else computed.index(n) for n in whole.outputs]
        self.on_devices: dict[Device, tuple[list[Any], list[Any]]] = {}  # the numbers as nodes, and packed


@once_per_function
def _prepared(function: Function) -> _Prepared:
    return _Prepared(function)


def _settle(nodes: Sequence[Node]) -> None:
    evaluation.settle(*[node for node in nodes if node.op or not node.buffer or node.buffer.pending_checks])


def call(*payloads: Any, body: Function) -> list[Any]:
    """The results for ndarrays, or for nodes of one device. Any error is raised here."""
    if type(payloads[0]) is ndarray:
        return _interpreted(body, list(payloads)) if _is_replayed(body) else compiled_on_host(body, payloads)
    device = payloads[0].device
    _settle(payloads)
    if device._host and _is_replayed(body):
        return [holding(y, device) for y in _interpreted(body, list(map(buffers.host_value, payloads)))]
    return _compiled(body, list(payloads), device)


def compiled_on_host(function: Function, values: Sequence[NDArray]) -> list[NDArray]:
    """The results in memory of their own. Large ones stay where XLA has left them."""
    device, prepared = host_device(), _prepared(function)
    made: list[NDArray] = []
    if prepared.function.outputs:
        program, numbers, packs = _program(prepared, device, ())
        arguments = [x if x.nbytes < LARGE or is_aligned(x) else copied(x) for x in values]
        arguments += [buffers.argument(node) for node in numbers if node.shape]
        made = running.run_on_host(program, [*arguments, *packs])
    given, places = [*values, *prepared.numbers], prepared.places
    results = [made[n] if n >= 0 else copied(given[~n]) for n in places]
    if len(set(places)) < len(places):
        results = [y if places.index(n) == k else copied(y) for k, (n, y) in enumerate(zip(places, results))]
    return results


def run_nested(op: Op, values: Sequence[NDArray]) -> list[NDArray]:
    """A loop or a branch on the host's `xla`, compiled once that pays.

    An XLA that takes subnormal numbers for zero gets only one that has been seen to run without any.
    """
    standing = policy.standing_of(op)
    pays = standing.pays() and COMPILE.get() == "auto" and not forked_after_start()
    if pays and (standing.is_safe or can_keep_subnormals()):
        builder = Builder()
        outputs = builder.apply(op.prim, list(map(builder.input, op.operand_specs)), op.params)
        if not is_unrolled(function := builder.finish(outputs)):
            return compiled_on_host(function, values)
    if not pays or standing.is_safe is not None:
        return list(roomy().run(op.prim.numpy, *values, **op.params))
    results, has_underflowed = noting_underflow(lambda: roomy().run(op.prim.numpy, *values, **op.params))
    standing.is_safe = not (has_underflowed or any(map(_has_subnormals, (*values, *results))))
    return list(results)


def _has_subnormals(x: NDArray) -> bool:
    if x.dtype.kind not in "fc" or x.itemsize < 4:
        return False
    sizes = abs(x)
    return bool(((sizes > 0) & (sizes < np.finfo(sizes.dtype).tiny)).any())


def _is_replayed(body: Function) -> bool:
    if (mode := COMPILE.get()) != "auto":
        return mode != "always"
    return is_unrolled(body) or policy.is_faster_interpreted(body) or policy.is_postponed(body)


def _interpreted(function: Function, values: list[Any]) -> list[Any]:
    counters["interpreted_runs"] += 1
    return interpreter.owned(roomy().run(interpreter.run, function, values))


def _program(
    prepared: _Prepared, device: Device, layouts: tuple[Any, ...], donated: Pairs = ()
) -> tuple[Program, list[Node], list[Any]]:
    """The program, with the nodes of the function's numbers and their packs."""
    layouts = layouts and layouts + (None,) * len(prepared.numbers)
    key = ProgramKey(prepared.function, prepared.scalars, tuple(dict(donated)), layouts, restored=donated)
    with evaluation.lock:
        program = programs.compiled(key, device)
    if device not in prepared.on_devices:
        numbers = [holding(x, device) for x in prepared.numbers]
        inputs: list[Any] = [None] * (len(prepared.function.inputs) - len(numbers)) + numbers
        packs = [on_device(pack, device) for pack in running.packed(program, inputs, prepared.starts)]
        prepared.on_devices[device] = numbers, packs
    return program, *prepared.on_devices[device]


def _compiled(function: Function, inputs: list[Any], device: Device) -> list[Any]:
    prepared = _prepared(function)
    outputs = [leaf(spec, device) for spec in prepared.function.results]
    if not outputs:
        inputs += [holding(x, device) for x in prepared.numbers]
    else:
        program, numbers, packs = _program(prepared, device, buffers.layouts(inputs, device))
        inputs += numbers
        running.run(program, inputs, packs, outputs)
        _raise_errors(program, outputs)
    return [outputs[n] if n >= 0 else inputs[~n] for n in prepared.places]


def _raise_errors(program: Program, outputs: Sequence[Node]) -> None:
    for node in outputs if program.signature.checks else ():
        if node.error is not None or node.buffer.pending_checks:
            buffers.raise_error_of(node)


def call_in_place(body: Function, inputs: list[Node], overwritten: Pairs, holders: int) -> list[Node] | None:
    """`call` on an accelerator, where large inputs become the outputs that are to replace them. None if none can.

    Such an input has no more than its array's `holders`. After a failed check, it has its old value.
    """
    device, prepared = inputs[0].device, _prepared(body)
    _settle(inputs)
    places = {k: prepared.places[n] for k, n in overwritten if ~k not in prepared.places}

    def donatable() -> Pairs:
        counts = other_holders(inputs)
        return tuple(
            [
                (k, place)
                for k, place in places.items()
                if counts[k] == holders
                and inputs[k].spec.nbytes >= HEAVY
                and prepared.places.count(place) == 1
                if place >= 0 and not getattr(inputs[k].buffer, "exported", False)
            ]
        )

    if not (donated := donatable()):
        return None
    program, numbers, packs = _program(prepared, device, buffers.layouts(inputs, device), donated)
    outputs = [leaf(spec, device) for spec in prepared.function.results]

    def work() -> None:
        with evaluation.lock:
            try:
                for k, place in donated:  # another thread that finds it from now on waits for the lock
                    inputs[k].op = prepared.function.instructions[prepared.function.outputs[place]][0]
                if donatable() == donated:
                    running.run(program, inputs + numbers, packs, outputs)
            finally:
                for k, place in donated:
                    if (made := outputs[place].buffer) is not None:
                        node = inputs[k]
                        node.buffer, node.value, node.formula, node.error = (
                            buffers.Buffer(made.array),
                            None,
                            None,
                            None,
                        )
                    inputs[k].op = None

    uninterrupted(work)
    if outputs[0].buffer is None:
        return None
    _raise_errors(program, outputs)
    for k, place in donated:
        outputs[place] = inputs[k]
    return [outputs[n] if n >= 0 else (inputs + numbers)[~n] for n in prepared.places]
