"""`Function`, the one form that a program has, and its builder."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from arrayx._base.dtypes import BY_NUMPY, NDArray
from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._base.shapes import Spec
from arrayx._base.spans import is_symbolic
from arrayx._ir.ops import LITERAL, PICK, Op, op_for

T = TypeVar("T")

# Values have numbers: instruction `k` makes value `k`, and input `k` is value `~k`.
Numbers: TypeAlias = tuple[int, ...]
# An operation, its operands, and the checkpoints that it lies in, outermost first.
Instruction: TypeAlias = tuple[Op, Numbers, tuple[int, ...]]

_living: weakref.WeakValueDictionary[Any, Function] = weakref.WeakValueDictionary()


class Function:
    """An immutable list of typed instructions. It has no data and no device.

    Equal functions are one object, so one can be a primitive's parameter or a cache's key at no cost.
    """

    inputs: tuple[Spec, ...]
    instructions: tuple[Instruction, ...]
    outputs: Numbers
    kept: Numbers  # values that are computed for the errors that they may raise, even if nothing uses them

    def __new__(
        cls,
        inputs: tuple[Spec, ...],
        instructions: tuple[Instruction, ...],
        outputs: Numbers,
        kept: Numbers = (),
    ) -> Function:
        key = inputs, instructions, outputs, kept
        function = _living.get(key)
        if function is None:
            function = object.__new__(cls)
            function.inputs, function.instructions, function.outputs, function.kept = key
            function = _living.setdefault(key, function)
        return function

    def spec(self, number: int) -> Any:
        return self.inputs[~number] if number < 0 else self.instructions[number][0].spec

    @functools.cached_property
    def results(self) -> tuple[Spec, ...]:
        return tuple(map(self.spec, self.outputs))

    @functools.cached_property
    def cost(self) -> float:
        """About how many nanoseconds NumPy's kernels take."""
        return sum([op.cost for op, _, _ in self.instructions])

    @functools.cached_property
    def is_symbolic(self) -> bool:
        """Whether any of its sizes is."""
        return is_symbolic(self.inputs) or any(op.is_symbolic for op, _, _ in self.instructions)

    def returning(self, outputs: Sequence[int]) -> Function:
        """The function with other outputs, and without what they do not need."""
        return _pruned(self.inputs, self.instructions, outputs, self.kept, range(-1, ~len(self.inputs), -1))

    def __repr__(self) -> str:
        steps = "; ".join(f"{op}{numbers}" for op, numbers, _ in self.instructions)
        return f"Function({self.inputs}: {steps} -> {self.outputs})"


def once_per_function(compute: Callable[[Function], T]) -> Callable[[Function], T]:
    """Keeps what `compute` finds for as long as the function lives."""

    @functools.wraps(compute)
    def known(function: Function) -> T:
        found: dict[Any, Any] = vars(function)
        if name not in found:
            found[name] = compute(function)
        return found[name]  # type: ignore[no-any-return]

    name = f"{compute.__module__}.{compute.__name__}"
    return known


def needed_by(instructions: Sequence[Instruction], numbers: Sequence[int]) -> set[int]:
    """`numbers`, and all the values that they are computed from."""
    needed = set(numbers)
    for k in range(len(instructions) - 1, -1, -1):
        if k in needed:
            needed.update(instructions[k][1])
    return needed


@once_per_function
def last_uses(function: Function) -> list[set[int]]:
    """For each instruction, the values that nothing needs after it."""
    later, found = {*function.outputs, *function.kept}, []
    for _, numbers, _ in reversed(function.instructions):
        found.append(set(numbers) - later)
        later |= found[-1]
    return found[::-1]


def _pruned(
    specs: Sequence[Spec],
    instructions: Sequence[Instruction],
    outputs: Sequence[int],
    kept: Sequence[int],
    inputs: Sequence[int],
) -> Function:
    needed = sorted(n for n in needed_by(instructions, [*outputs, *kept]) if n >= 0)
    if len(needed) == len(instructions) and list(inputs) == list(range(-1, ~len(specs), -1)):
        return Function(tuple(specs), tuple(instructions), tuple(outputs), tuple(kept))
    new = ({n: ~k for k, n in enumerate(inputs)} | {n: k for k, n in enumerate(needed)}).__getitem__
    return Function(
        tuple([specs[~n] for n in inputs]),
        tuple(
            [
                (op, tuple(map(new, numbers)), scopes)
                for op, numbers, scopes in map(instructions.__getitem__, needed)
            ]
        ),
        tuple(map(new, outputs)),
        tuple(map(new, kept)),
    )


class Builder:
    """A function in the making."""

    def __init__(self) -> None:
        self.inputs: list[Spec] = []
        self.instructions: list[Instruction] = []
        self.kept: list[int] = []
        self.scopes: tuple[int, ...] = ()  # of the instructions that are added now
        self.new_scope = itertools.count().__next__

    def spec(self, number: int) -> Any:
        return self.inputs[~number] if number < 0 else self.instructions[number][0].spec

    def input(self, spec: Spec) -> int:
        self.inputs.append(spec)
        return -len(self.inputs)

    def add(self, op: Op, operands: Sequence[int]) -> int:
        self.instructions.append((op, tuple(operands), self.scopes))
        return len(self.instructions) - 1

    def literal(self, value: NDArray) -> int:
        params = {"dtype": BY_NUMPY[value.dtype], "bits": value.tobytes(), "shape": value.shape}
        return self.add(op_for(LITERAL, (), params), ())

    def apply(self, prim: PrimitiveDef, operands: Sequence[int], params: Params) -> Any:
        """The number of the result; a list of them for a primitive with several."""
        op = op_for(prim, list(map(self.spec, operands)), params)
        number = self.add(op, operands)
        if not prim.multiple:
            return number
        return [self.apply(PICK, (number,), {"index": k}) for k in range(len(op.spec))]

    def inline(
        self,
        function: Function,
        operands: Sequence[int],
        replace: Callable[[int, Op, list[int]], Any] = lambda position, op, operands: None,
    ) -> list[int]:
        """Add a function's instructions. In the place of one, `replace` may give the numbers of its results."""
        outer, scopes = self.scopes, {}
        values: list[Any] = [None] * len(function.instructions) + list(operands)[::-1]
        for k, (op, numbers, path) in enumerate(function.instructions):
            scopes.update({scope: self.new_scope() for scope in path if scope not in scopes})
            self.scopes = (*outer, *map(scopes.__getitem__, path))
            given = [values[n] for n in numbers]
            if op.prim is PICK and not isinstance(given[0], int):
                values[k] = given[0][op.params["index"]]
            elif (found := replace(k, op, given)) is not None:
                values[k] = found
            else:
                values[k] = self.add(op, given)
        self.scopes = outer
        self.kept += [values[n] for n in function.kept]
        return [values[n] for n in function.outputs]

    def needs(self, outputs: Sequence[int]) -> list[int]:
        """The inputs that these outputs and the kept values are computed from, in order."""
        return sorted(
            (n for n in needed_by(self.instructions, [*outputs, *self.kept]) if n < 0), reverse=True
        )

    def finish(self, outputs: Sequence[int], inputs: Sequence[int] | None = None) -> Function:
        """The function of `inputs`, by default all, without the instructions that nothing needs."""
        order = range(-1, ~len(self.inputs), -1) if inputs is None else inputs
        return _pruned(self.inputs, self.instructions, outputs, self.kept, order)
