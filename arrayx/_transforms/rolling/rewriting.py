"""One pass over the steps, which puts a `Loop` in the place of each innermost loop."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple

from arrayx._base import keys
from arrayx._base.primitive import PrimitiveDef
from arrayx._base.shapes import Spec
from arrayx._ir.function import Numbers
from arrayx._ir.ops import LITERAL, PICK, Op, op_for, starts_of
from arrayx._prims.structure.layout import concat, permute, reshape
from arrayx._prims.structure.slicing import select
from arrayx._transforms.rolling.dependences import Dependences, Flow, Source
from arrayx._transforms.rolling.steps import Loop, Step, is_of


class _Deferred(NamedTuple):
    """A literal or a view, taken again before each step that uses it. In a loop of those, it is a part of the body."""

    root: Numbers  # what it is a view of
    views: tuple[tuple[Op, Numbers], ...]


class Rewriter:
    def __init__(self, flow: Flow, known: dict[Hashable, Loop]) -> None:
        self.steps: list[Step] = []
        self._flow, self._known = flow, known
        self._values: dict[int, int | _Deferred] = {}  # what each of the old steps has become
        self._scopes: Numbers = ()

    def _add(self, kind: Any, operands: Sequence[int], data: Numbers = (), kept: bool = False) -> int:
        self.steps.append(tuple.__new__(Step, (kind, kept, tuple(operands), data, self._scopes)))
        return len(self.steps) - 1

    def _spec(self, number: int) -> Any:
        return self._flow.inputs[~number] if number < 0 else self.steps[number].kind.spec

    def _apply(self, prim: PrimitiveDef, *operands: int, **params: Any) -> int:
        kind, data = starts_of(op_for(prim, list(map(self._spec, operands)), params))
        return self._add(kind, operands, data)

    def value(self, old: int) -> int:
        """The number that an old value has now."""
        found = self._values.get(old, old)
        if isinstance(found, int):
            return found
        operands = found.root
        for kind, data in found.views:
            operands = (self._add(kind, operands, data),)
        return operands[0]

    def copy(self, k: int, defer: bool = False) -> None:
        """Take over one step."""
        kind, kept, operands, data, self._scopes = self._flow.steps[k]
        prim = getattr(kind, "prim", None)
        if prim is LITERAL and not kept:
            self._values[k] = _Deferred((), ((kind, data),))
        elif prim is concat and not kept and len(operands) > 2:
            self._values[k] = self._joined(operands, kind.params["axis"])
        elif (defer or prim is reshape) and not kept:
            source = self._values.get(operands[0], operands[0])
            if isinstance(source, _Deferred):
                self._values[k] = _Deferred(source.root, (*source.views, (kind, data)))
            else:
                self._values[k] = (
                    _Deferred((source,), ((kind, data),)) if defer else self._add(kind, (source,))
                )
        else:
            self._values[k] = self._add(kind, list(map(self.value, operands)), data, kept)

    def _row(self, old: int) -> tuple[int, int] | None:
        """The array that a value is a row of, in whatever shape, and which row."""
        found = self._values.get(old, old)
        if (
            isinstance(found, int)
            or not found.root
            or any(op.prim is not reshape for op, _ in found.views[1:])
        ):
            return None
        (op, starts), shape = found.views[0], self._spec(found.root[0]).shape
        is_row = op.prim is select and starts and op.params["key"] == (0, *keys.whole(shape[1:]))
        return (found.root[0], starts[0]) if is_row else None

    def _joined(self, parts: Sequence[int], axis: int) -> int:
        """A concatenation, which takes rows that follow each other as one slice."""

        def run_of(item: tuple[int, int]) -> Hashable:
            row = self._row(item[1])
            return (
                item[0] if row is None else (row[0], row[1] - direction * item[0], self._flow.spec(item[1]))
            )

        middle = [self._row(n) for n in parts[len(parts) // 2 - 1 :][:2]]
        direction = -1 if middle[0] and middle[1] and middle[0] > middle[1] else 1
        pieces = []
        for _, group in groupby(enumerate(parts), run_of):
            first, *rest = [n for _, n in group]
            if not rest or (row := self._row(first)) is None:
                pieces.append(self.value(first))
                continue
            (stack, start), shape, count = row, self._flow.spec(first).shape, 1 + len(rest)
            key = (
                range(start, start + direction * count, direction),
                *keys.whole(self._spec(stack).shape[1:]),
            )
            piece = self._apply(reshape, self._apply(select, stack, key=key), shape=(count, *shape))
            piece = self._apply(
                permute, piece, axes=(*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1))
            )
            pieces.append(
                self._apply(reshape, piece, shape=(*shape[:axis], count * shape[axis], *shape[axis + 1 :]))
            )
        return self._apply(concat, *pieces, axis=axis)

    def _stacked(self, rows: Sequence[int]) -> int:
        shape, parts = self._flow.spec(rows[0]).shape, list(map(self.value, rows))
        parts = parts if shape else [self._apply(reshape, n, shape=(1,)) for n in parts]
        return self._apply(reshape, self._apply(concat, *parts, axis=0), shape=(len(rows), *shape))

    def _inputs(self, loop: Dependences) -> tuple[list[tuple[Source, Any]], list[Step]]:
        """What the body takes, by kind, and its steps."""
        flow, (start, period, _, sources) = self._flow, loop
        end = loop.end if Source.ROW in sources else start + 2 * period

        def identity(source: Source, column: Sequence[int]) -> tuple[Source, Any]:
            """An operand by its first value; a carry also by the step that makes the next, and rows by all."""
            if source is Source.CARRY:
                return source, (column[0], column[1] - start)
            return source, column if source is Source.ROW else column[0]

        taken = list(
            map(identity, sources, zip(*[flow.operands(at, period) for at in range(start, end, period)]))
        )
        inputs = [given for kind in _ORDER for given in dict.fromkeys(taken) if given[0] is kind]
        numbers = {given: ~k for k, given in enumerate(inputs)}
        operands = iter([numbers.get(given) or given[1] - start for given in taken])
        return inputs, [
            Step(kind, kept, tuple([next(operands) for _ in old]), (0,) * len(data), ())
            for kind, kept, old, data, _ in flow.steps[start : start + period]
        ]

    def _invariant(self, loop: Dependences, body: Sequence[Step], constants: int) -> list[bool]:
        """Which steps have the same value in each iteration."""
        found: list[bool] = []
        for k, step in enumerate(body):
            same = all(found[n] if n >= 0 else ~n < constants for n in step.operands)
            iterations = (
                self._flow.steps[loop.start + k : loop.end : loop.period] if same and step.data else []
            )
            found.append(same and all(other.data == iterations[0].data for other in iterations))
        return found

    def _hoist(self, loop: Dependences, body: Sequence[Step], offsets: Sequence[int]) -> None:
        """Compute before the loop what later steps would otherwise get a stack of equal rows of."""
        needed = set(offsets)
        for k in reversed(range(len(body))):
            needed.update(body[k].operands if k in needed else ())
        for k, step in enumerate(body):
            if k in needed or (is_of(step, PICK) and step.operands[0] in needed):
                self.copy(loop.start + k)
        for k in offsets:
            iterations = range(loop.start + k, loop.end, loop.period)
            self._values.update(dict.fromkeys(iterations, self._values[loop.start + k]))

    def roll(self, loop: Dependences) -> None:
        flow, (start, period, iterations, _) = self._flow, loop
        inputs, body = self._inputs(loop)
        constants, carries, rows = ([given for source, given in inputs if source is kind] for kind in _ORDER)
        invariant, carried = self._invariant(loop, body, len(constants)), [offset for _, offset in carries]
        escapes = {k: found for k in range(period) if (found := flow.escapes(loop, k))}
        for k in [k for k in escapes if is_of(body[k], LITERAL) and not body[k].kept]:
            for iteration in escapes.pop(k):
                self.copy(start + k + iteration * period)
        self._hoist(loop, body, [k for k in escapes if invariant[k]])
        stacked = [k for k, found in escapes.items() if found != [iterations - 1] and not invariant[k]]
        lasts = [k for k in escapes if k not in stacked and k not in carried and not invariant[k]]
        if not (carried or lasts or stacked):
            lasts = [period - 1]  # what it checks needs a result to go with

        paths = zip(flow.steps[start].scopes, flow.steps[loop.end - 1].scopes)
        self._scopes = tuple([first for first, _ in takewhile(lambda pair: pair[0] == pair[1], paths)])
        given = [*constants, *[first for first, _ in carries]]
        specs = tuple(map(flow.spec, [*given, *[row[0] for row in rows]]))
        fields = (
            specs,
            tuple(body),
            (*carried, *lasts, *stacked),
            len(constants),
            len(carries),
            len(lasts),
            iterations,
        )
        kind = self._known.get(fields) or self._known.setdefault(fields, Loop(*fields))
        operands = [*map(self.value, given), *map(self._stacked, rows)]
        number = self._add(
            kind, operands, tuple(chain.from_iterable([s.data for s in flow.steps[start : loop.end]]))
        )
        for index, k in enumerate(kind.outputs):
            kept = not index and any(step.kept for step in body)
            result = self._add(op_for(PICK, (kind.spec,), {"index": index}), (number,), kept=kept)
            if index >= len(carried) + len(lasts):
                self._defer_rows(result, kind.spec[index], {start + k + t * period: t for t in escapes[k]})
            elif not invariant[k]:
                self._values[loop.end - period + k] = result

    def _defer_rows(self, stack: int, spec: Spec, iterations: dict[int, int]) -> None:
        row = op_for(select, (spec,), {"key": (0, *keys.whole(spec.shape[1:]))})
        for old, iteration in iterations.items():
            self._values[old] = _Deferred((stack,), ((row, (iteration,)),))


_ORDER = (Source.CONSTANT, Source.CARRY, Source.ROW)
