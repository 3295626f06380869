"""Running a function at once, as one program, whatever compiling it costs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy import asarray, ndarray

from arrayx._backends.numpy import interpreter
from arrayx._backends.xla.discovery import host_device
from arrayx._backends.xla.signature import Blueprint
from arrayx._backends.xla.transfers import on_device
from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.errors import quiet
from arrayx._base.settings import COMPILE
from arrayx._ir.costs import is_unrolled
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import starts_of
from arrayx._ir.passes import executable, opened
from arrayx._lazy import buffers, evaluation, programs, running
from arrayx._lazy.graph import holding, leaf
from arrayx._memory.host import Writable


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


def call(*payloads: Any, body: Function) -> list[Any]:
    """The results for ndarrays, or for nodes of one device. Any error is raised here."""
    if type(payloads[0]) is ndarray:
        if _is_replayed(body, COMPILE.get()):
            return _interpreted(body, list(payloads))
        device = host_device()
        results = _compiled(body, [holding(data, device) for data in payloads], device)
        return [buffers.host_value(node).copy() for node in results]
    device = payloads[0].device
    evaluation.settle(*[node for node in payloads if node.buffer is None or node.buffer.doubts])
    if _is_replayed(body, evaluation.mode_for(device)):
        return [
            holding(value, device) for value in _interpreted(body, list(map(buffers.host_value, payloads)))
        ]
    return _compiled(body, list(payloads), device)


def compiled_on_host(function: Function, values: Sequence[ndarray[Any, Any]]) -> list[Any]:
    """The results of a function that computes each anew, in the memory that XLA has left them in."""
    device = host_device()
    results = _compiled(function, [holding(data, device) for data in values], device)
    for node in results:
        node.buffer.exported = True
    return [asarray(Writable(y)).view(y.dtype) for y in map(buffers.host_value, results)]


def _is_replayed(body: Function, mode: str) -> bool:
    return mode == "never" or (mode == "auto" and (is_unrolled(body) or programs.is_postponed(body)))


def _interpreted(function: Function, values: list[Any]) -> list[Any]:
    counters["interpreted_runs"] += 1
    return interpreter.owned(quiet().run(interpreter.run, function, values))


def _compiled(function: Function, inputs: list[Any], device: Device) -> list[Any]:
    prepared = _prepared(function)
    numbers, packs = prepared.on_devices.get(device) or ([holding(x, device) for x in prepared.numbers], [])
    inputs += numbers
    outputs = [leaf(spec, device) for spec in prepared.function.results]
    if outputs:
        blueprint = Blueprint(prepared.function, prepared.scalars, (), buffers.layouts(inputs, device))
        with evaluation.lock:
            program = programs.compiled(blueprint, device)
        if not packs:
            packs = [on_device(pack, device) for pack in running.packed(program, inputs, prepared.starts)]
            prepared.on_devices[device] = numbers, packs
        running.run(program, inputs, packs, outputs)
        for node in outputs if program.signature.checks else ():
            if node.error is not None or node.buffer.doubts:
                buffers.raise_error_of(node)
    return [outputs[n] if n >= 0 else inputs[~n] for n in prepared.places]
