"""Choosing between the NumPy kernels and XLA, from counts and sizes alone."""

from __future__ import annotations

from collections import OrderedDict

from arrayx._base.devices import Device
from arrayx._lazy.graph import PICK, Node
from arrayx._lazy.program import Program
from arrayx._lazy.structure import Structure

MAX_PROGRAM_NODES = 2000
MAX_PROGRAMS = 512
MAX_CANDIDATES = 2048

# Estimates in nanoseconds.
_COMPILE, _COMPILE_PER_NODE = 30e6, 0.5e6
CALL, _CALL_PER_ARRAY = 40e3, 6e3


class _Candidate:
    """A structure that has not been compiled, and the time that this has cost so far."""

    __slots__ = ("saving", "saved", "price")

    def __init__(self, structure: Structure) -> None:
        arrays = len(structure.inputs) - len(structure.scalars) + len(structure.outputs)
        work = sum(op.cost for op, _ in structure.instructions)
        self.saving = 0.75 * work - CALL - _CALL_PER_ARRAY * arrays
        self.price = _COMPILE + _COMPILE_PER_NODE * len(structure.instructions)
        self.saved = 0.0


_programs: OrderedDict[tuple[Structure, Device], Program] = OrderedDict()
_candidates: OrderedDict[tuple[Structure, Device], _Candidate] = OrderedDict()


def program_for(structure: Structure, device: Device, must_compile: bool) -> Program | None:
    """The program to run this structure with, or None while compiling it has not paid off."""
    key = structure, device
    program = _programs.get(key)
    if program is not None:
        _programs.move_to_end(key)
        return program
    if not must_compile:
        candidate = _candidates.pop(key, None) or _Candidate(structure)
        candidate.saved += candidate.saving
        if candidate.saved < candidate.price:
            _candidates[key] = candidate
            if len(_candidates) > MAX_CANDIDATES:
                _candidates.popitem(last=False)
            return None
    program = _programs[key] = Program(structure, device)
    if len(_programs) > MAX_PROGRAMS:
        _programs.popitem(last=False)
    return program


def compiled(structure: Structure, device: Device) -> Program:
    """The program for this structure, whatever it costs."""
    program = program_for(structure, device, must_compile=True)
    assert program is not None
    return program


def outlook(structure: Structure, device: Device) -> tuple[bool, float, float]:
    """Whether a structure is compiled; else the saving it has earned with one more run, and the price."""
    candidate = _candidates.get((structure, device)) or _Candidate(structure)
    return (structure, device) in _programs, candidate.saved + candidate.saving, candidate.price


def forget() -> None:
    _programs.clear()
    _candidates.clear()


def stages(order: list[Node], use_numpy: bool) -> list[tuple[bool, list[Node]]]:
    """Cut a graph into parts to run in turn, each marked with whether it stays on the NumPy kernels."""
    levels: dict[int, int] = {}  # even for XLA, odd for NumPy
    parts: dict[int, list[Node]] = {}
    for node in order:
        op = node.op
        assert op is not None
        level = max([levels.get(id(arg), -1) for arg in node.args])
        if op.prim is not PICK and not (use_numpy and op.is_view):
            on_numpy = op.prim.xla is None or (use_numpy and op.prefers_numpy)
            level += level % 2 != on_numpy
        levels[id(node)] = level
        parts.setdefault(level, []).append(node)
    result = []
    for level in sorted(parts):
        nodes = parts[level]
        for start in range(0, len(nodes), MAX_PROGRAM_NODES):
            result.append((level % 2 == 1, nodes[start : start + MAX_PROGRAM_NODES]))
    return result
