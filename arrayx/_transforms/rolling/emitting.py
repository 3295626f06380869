"""From steps back to a `Function`. The numbers that change between iterations become rows that the scans take."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from arrayx._base import dtypes, keys
from arrayx._base.dtypes import DType, NDArray
from arrayx._base.shapes import Spec
from arrayx._ir.function import Builder, Function
from arrayx._ir.ops import LITERAL, PICK, Op, op_for
from arrayx._prims.elementwise.arithmetic import add
from arrayx._prims.elementwise.logic import less
from arrayx._prims.structure.layout import fill
from arrayx._prims.structure.shifting import put_at, select_at
from arrayx._prims.structure.slicing import select
from arrayx._transforms.control.closures import split
from arrayx._transforms.control.scans import scan_primitive
from arrayx._transforms.control.whiles import while_primitive
from arrayx._transforms.rolling.steps import Loop, Step


def _first_iterations(
    builder: Builder, count: int, operands: list[int], body: Function, constants: int, carries: int
) -> list[int]:
    """The carry of a scan after `count` of its iterations, which is at least one."""
    fixed, start, tables = split(operands, constants, carries)
    first, going = builder.literal(np.zeros((), np.int64)), builder.literal(np.ones((), bool))
    given, inner = [count, *fixed, *tables, *start, first, going], Builder()
    end, *inputs, iteration, _ = [inner.input(builder.spec(n)) for n in given]
    fixed, tables, carry = split(inputs, constants, len(tables))
    place = {"starts": (0,), "moving": (0,)}
    rows = [
        inner.apply(select_at, (n, iteration), {"key": (0, *keys.whole(inner.spec(n).shape[1:])), **place})
        for n in tables
    ]
    carry = inner.inline(body, [*fixed, *carry, *rows])
    iteration = inner.apply(add, (iteration, inner.literal(np.ones((), np.int64))), {})
    step = inner.finish([*carry, iteration, inner.apply(less, (iteration, end), {})])
    return builder.apply(while_primitive, given, {"body": step, "constants": len(given) - carries - 2})[:-2]  # type: ignore[no-any-return]


class _Scope:
    """The function, or the body of a loop in it. A table has an axis for each loop around it, outermost first."""

    def __init__(self, literals: Sequence[bytes], outer: _Scope | None = None) -> None:
        self.builder, self._literals, self._outer = Builder(), literals, outer
        self._depth: int = 0 if outer is None else outer._depth + 1
        self._tables: dict[Hashable, int] = {}
        self.constants: dict[int, int] = {}  # for each input that a table has added, its value outside
        self.rows: dict[int, int] = {}

    def _entry(self, table: NDArray, dtype: DType | None) -> int:
        """This iteration's part of a table of integers; with a `dtype`, of the literals in those places."""
        if self._outer is None:
            if dtype is None:
                return self.builder.literal(table)
            bits = b"".join(map(self._literals.__getitem__, table.ravel().tolist()))
            return self.builder.literal(np.frombuffer(bits, dtype).reshape(table.shape))
        first = table.take([0], self._depth - 1)
        is_constant = bool((table == first).all())
        outside = self._outer._entry(first.squeeze(self._depth - 1) if is_constant else table, dtype)
        return self._taken(outside, Spec(table.shape[self._depth :], dtype or dtypes.int64), is_constant)

    def _taken(self, outside: int, spec: Spec, is_constant: bool) -> int:
        assert self._outer is not None
        # Equal tables are one input, wherever they are used.
        key = self._outer.builder.instructions[outside][0] if self._depth == 1 else outside, is_constant
        if key not in self._tables:
            self._tables[key] = self.builder.input(spec)
            (self.constants if is_constant else self.rows)[self._tables[key]] = outside
        return self._tables[key]

    def _sliced(self, op: Op, operands: list[int], starts: NDArray) -> int:
        first = starts.reshape(-1, starts.shape[-1])[0]
        moving = tuple([k for k, start in enumerate(first) if (starts[..., k] != start).any()])
        if not moving:
            return self._placed(op, operands, first.tolist())
        shifts = [self._entry(starts[..., k] - first[k], None) for k in moving]
        params = {**op.params, "starts": tuple(first.tolist()), "moving": moving}
        return self.builder.apply(select_at if op.prim is select else put_at, [*operands, *shifts], params)  # type: ignore[no-any-return]

    def _placed(self, op: Op, operands: list[int], starts: Sequence[int]) -> int:
        key = keys.joined(op.params["key"], op.operand_specs[0].shape, starts)
        return self.builder.add(op_for(op.prim, op.operand_specs, {**op.params, "key": key}), operands)

    def _scan(self, loop: Loop, operands: list[int], data: NDArray) -> list[int]:
        inner, carried = _Scope(self._literals, self), loop.constants + loop.carries
        count, data = (self._entry(data[..., 0], None), data[..., 1:]) if loop.is_cut else (None, data)
        inputs = list(map(inner.builder.input, loop.inputs))
        lasts = loop.spec[loop.carries : loop.carries + loop.lasts]
        unread = list(map(inner.builder.input, lasts))
        iterations = data.reshape(*data.shape[:-1], loop.iterations, data.shape[-1] // loop.iterations)
        values = inner.emit(loop.body, inputs, iterations)
        body = inner.builder.finish(
            [values[n] for n in loop.outputs],
            [*inner.constants, *inputs[:carried], *unread, *inputs[carried:], *inner.rows],
        )
        zeros = [self.builder.literal(np.zeros((), spec.dtype)) for spec in lasts]
        zeros = [self.builder.apply(fill, (n,), {"shape": spec.shape}) for n, spec in zip(zeros, lasts)]
        given = [
            *inner.constants.values(),
            *operands[:carried],
            *zeros,
            *operands[carried:],
            *inner.rows.values(),
        ]
        sizes = {"constants": len(inner.constants) + loop.constants, "carries": loop.carries + loop.lasts}
        if count is not None:
            return _first_iterations(self.builder, count, given, body, **sizes)
        params = {"body": body, "length": loop.iterations, "reverse": False, **sizes}
        return self.builder.apply(scan_primitive, given, params)  # type: ignore[no-any-return]

    def emit(self, steps: Sequence[Step], inputs: Sequence[int], table: NDArray | None = None) -> list[Any]:
        """The number of each step's value, and from the end those of the inputs. A body's data are in the `table`."""
        builder, place = self.builder, 0
        values: list[Any] = [None] * len(steps) + list(inputs)[::-1]
        for k, (kind, kept, numbers, own, builder.scopes) in enumerate(steps):
            operands = [values[n] for n in numbers]
            if table is None and own and type(kind) is Op and numbers:
                values[k] = self._placed(kind, operands, own)
            elif own or type(kind) is Loop:
                data = np.array(own, np.int64) if table is None else table[..., place : place + len(own)]
                place += len(own)
                if type(kind) is Loop:
                    values[k] = self._scan(kind, operands, data)
                elif kind.prim is LITERAL:
                    values[k] = self._entry(data[..., 0], kind.spec.dtype)
                else:
                    values[k] = self._sliced(kind, operands, data)
            elif kind.prim is PICK and type(operands[0]) is list:
                values[k] = operands[0][kind.params["index"]]
            else:
                values[k] = builder.add(kind, operands)
            if kept:
                builder.kept.append(values[k])
        return values


def function_of(
    inputs: Sequence[Spec], steps: Sequence[Step], outputs: Sequence[int], literals: Sequence[bytes]
) -> Function:
    scope = _Scope(literals)
    values = scope.emit(steps, list(map(scope.builder.input, inputs)))
    return scope.builder.finish([values[n] for n in outputs])
