"""The form that instructions have while loops are found: what repeats, apart from the numbers that change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from arrayx._base.shapes import Spec
from arrayx._ir.costs import size_of
from arrayx._ir.function import Function, Numbers
from arrayx._ir.ops import LITERAL, Op, op_for, starts_of


class Step(NamedTuple):
    """An instruction. The last three fields may differ between the iterations of a loop."""

    kind: Any  # a generalised `Op`, or a `Loop`
    kept: bool
    operands: Numbers
    data: Numbers  # the starts of a slice, or the place of a literal's bits; for a loop, those of all its iterations
    scopes: Numbers


@dataclass(eq=False)
class Loop:
    """A scan without its data. Equal ones are one object."""

    inputs: tuple[Spec, ...]  # of the body: the constants, the carries and the rows
    body: tuple[Step, ...]  # its `data` only say how many numbers each step takes
    outputs: Numbers  # the carries, then the values that only the last iteration lets out, then those that are stacked
    constants: int
    carries: int
    lasts: int
    iterations: int
    is_cut: bool = (
        False  # whether it stops early. Its data then begin with the number of iterations that it runs
    )

    def __post_init__(self) -> None:
        results, single = [self.body[n].kind.spec for n in self.outputs], self.carries + self.lasts
        self.spec: Any = (
            *results[:single],
            *[Spec((self.iterations, *y.shape), y.dtype) for y in results[single:]],
        )
        self.weight: int = 1 + sum([weight_of(step.kind) for step in self.body])


def weight_of(kind: Op | Loop) -> int:
    """How many instructions the compiler gets for it."""
    return kind.weight if isinstance(kind, Loop) else size_of(kind)


def is_of(step: Step, *prims: Any) -> bool:
    return type(step.kind) is Op and step.kind.prim in prims


def _split(op: Op, literals: dict[bytes, int]) -> tuple[Op, Numbers]:
    # Booleans stay as they are, as in `opened`.
    if op.prim is not LITERAL or op.spec.shape or op.spec.dtype.kind == "b":
        return starts_of(op)
    blank = op_for(LITERAL, (), {**op.params, "bits": b""})
    return blank, (literals.setdefault(op.params["bits"], len(literals)),)


def steps_of(function: Function) -> tuple[list[Step], list[bytes]]:
    """The steps, and the bits of the literals."""
    literals: dict[bytes, int] = {}
    split = {op: _split(op, literals) for op in dict.fromkeys([op for op, _, _ in function.instructions])}
    kept, new = set(function.kept), tuple.__new__
    steps = [
        new(Step, (split[op][0], k in kept, operands, split[op][1], scopes))
        for k, (op, operands, scopes) in enumerate(function.instructions)
    ]
    return steps, list(literals)
