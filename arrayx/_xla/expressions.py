"""Values of a program being lowered that can be computed again on a part of their elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._ir.ops import Op
from arrayx._xla.runtime import load_jax


class Expression:
    """A JAX value and, if it is a function of others element by element, that function.

    XLA stores a whole value in memory when a loop or several slices read it. Slicing its inputs instead, and
    applying the function to those, keeps everything in one pass.
    """

    __slots__ = ("value", "size", "origin", "is_input", "_function", "_operands")

    def __init__(
        self, value: Any, function: Callable[..., Any] | None = None, operands: Sequence[Expression] = ()
    ) -> None:
        self.value, self._function, self._operands = value, function, operands
        # The operation that made it and its operands, for lowerings that do better on a pair of operations.
        self.origin: tuple[Op, Sequence[Expression]] | None = None
        self.is_input = False
        self.size: int = 0 if function is None else 1 + sum(operand.size for operand in operands)

    def made_by(self, prim: PrimitiveDef) -> tuple[Params, Sequence[Expression]] | None:
        """The parameters and operands of `prim`, if that made the value."""
        if self.origin is None or self.origin[0].prim is not prim:
            return None
        return self.origin[0].params, self.origin[1]

    @staticmethod
    def input(value: Any) -> Expression:
        """An argument of the program."""
        expression = Expression(value)
        expression.is_input = True
        return expression

    @staticmethod
    def of(function: Callable[..., Any], *operands: Expression) -> Expression:
        return Expression(function(*[operand.value for operand in operands]), function, operands)

    def part(self, axis: int, start: Any, size: int) -> Expression:
        """`size` places along an axis, from a `start` that may be known only at run time."""
        shape = list(self.value.shape)
        shape[axis] = size
        part = self._part(axis - len(shape), start, size, {})
        if part.value.shape == tuple(shape):
            return part
        return Expression(load_jax().numpy.broadcast_to(part.value, shape), _same, (part,))

    def _part(self, axis: int, start: Any, size: int, done: dict[int, Expression]) -> Expression:
        value, lax = self.value, load_jax().lax
        if value.ndim < -axis or value.shape[axis] == 1:
            return self
        if id(self) not in done:
            if self._function is not None:
                parts = [operand._part(axis, start, size, done) for operand in self._operands]
                done[id(self)] = Expression.of(self._function, *parts)
            elif isinstance(start, int):
                done[id(self)] = Expression(
                    lax.slice_in_dim(value, start, start + size, 1, value.ndim + axis)
                )
            else:
                sliced = lax.dynamic_slice_in_dim(
                    value, start, size, value.ndim + axis, allow_negative_indices=False
                )
                done[id(self)] = Expression(sliced)
        return done[id(self)]

    @staticmethod
    def spread(value: Any, source: Expression) -> Expression:
        """`value`, which is `source` broadcast."""
        return Expression(value, _same, (source,))


def _same(value: Any) -> Any:
    return value
