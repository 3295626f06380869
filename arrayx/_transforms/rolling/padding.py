"""Giving one length to slices whose length changes from iteration to iteration, so that the iterations become alike.

A padded value is longer than its operation says, and holds anything at all beyond its true length. A mask keeps that
out of sums, products and writes. An operation without a rule gets its operands cut back, so the pass is always right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from arrayx._base import keys
from arrayx._base.keys import Key
from arrayx._base.primitive import PrimitiveDef
from arrayx._base.shapes import Shape
from arrayx._ir.function import Builder, Function
from arrayx._ir.ops import Op
from arrayx._prims.along_axes.reductions import reduce_sum
from arrayx._prims.elementwise.arithmetic import add
from arrayx._prims.elementwise.logic import less, where
from arrayx._prims.linear_algebra.products import dot, matmul
from arrayx._prims.structure.layout import concat, fill, permute, reshape
from arrayx._prims.structure.slicing import put, select

_FEW_LENGTHS = 6  # as a stencil has


def _slices(op: Op) -> Iterator[tuple[int, Hashable, range]]:
    """For each slice in a key that leaves something out: its place, what it has in common with others, and itself."""
    key, spec = op.params["key"], op.operand_specs[0]
    pattern = tuple([item.step if type(item) is range else item is None for item in key])
    places = [place for place, item in enumerate(key) if item is not None]
    for place, size in zip(places, spec.shape):
        if type(item := key[place]) is range and abs(item.step) == 1 and len(item) < size:
            yield place, (spec, str(pattern), place), item


class _Padding:
    def __init__(self, function: Function) -> None:
        found = defaultdict(set)
        for op in {op for op, _, _ in function.instructions if op.prim in (select, put)}:
            for _, kind, item in _slices(op):
                found[kind].add(item)
        lengths = {kind: set(map(len, items)) for kind, items in found.items()}
        changing = [kind for kind in found if len(lengths[kind]) > _FEW_LENGTHS]
        self.length = max([max(lengths[kind]) for kind in changing], default=0)
        # For each kind of slice that changes, whether it always begins where its axis does.
        self._leads = {
            kind: all(not r or (r.start, r.step) == (0, 1) for r in found[kind]) for kind in changing
        }
        self.builder = Builder()

    def _apply(self, prim: PrimitiveDef, *operands: int, **params: Any) -> int:
        return self.builder.apply(prim, operands, params)  # type: ignore[no-any-return]

    def _shape(self, value: int) -> Shape:
        return self.builder.spec(value).shape  # type: ignore[no-any-return]

    def cut(self, value: int, shape: Shape) -> int:
        return value if self._shape(value) == shape else self._apply(select, value, key=keys.whole(shape))

    def _zero(self, like: int) -> int:
        return self.builder.literal(np.zeros((), self.builder.spec(like).dtype))

    def _masked(self, value: int, other: int, shape: Shape, padded: Shape, axes: Sequence[int]) -> int:
        """`value` within the true `shape` along these axes, and `other` beyond."""
        for axis in axes:
            if shape[axis] != padded[axis]:
                positions = np.arange(padded[axis], dtype=np.int32).reshape(
                    -1, *[1] * (len(shape) - axis - 1)
                )
                limit = np.array(shape[axis], np.int32)
                inside = self._apply(less, self.builder.literal(positions), self.builder.literal(limit))
                value = self._apply(where, inside, value, other)
        return value

    def _zeroed(self, value: int, shape: Shape, axes: Sequence[int]) -> int:
        return self._masked(value, self._zero(value), shape, self._shape(value), axes)

    def _widened(self, op: Op, x: int) -> tuple[Key, dict[int, int]]:
        """The key with longer slices; and for each that has become a whole axis, its start, by the result's axis."""
        key, shape, starts = list(op.params["key"]), self._shape(x), {}
        leads = {place: self._leads[kind] for place, kind, _ in _slices(op) if kind in self._leads}
        places = [place for place, item in enumerate(key) if item is not None]
        for place, true, size in zip(places, op.operand_specs[0].shape, shape):
            item = key[place]
            if type(item) is range and abs(item.step) == 1 and (place in leads or true != size):
                is_leading = leads.get(place, item.step == 1 and len(item) == true) and size >= self.length
                key[place] = range(self.length) if is_leading else range(size)[:: item.step]
                if not is_leading:
                    starts[len(keys.shape_of(tuple(key[:place])))] = key[place].index(item[0]) if item else 0
        return tuple(key), starts

    def _extended(self, strip: int, starts: dict[int, int]) -> tuple[int, Key]:
        """A strip with room for a window at any start, and the key of that window."""
        window: list[Any] = list(keys.whole(self._shape(strip)))
        for axis, start in starts.items():
            shape = self._shape(strip)
            room = self._apply(
                fill, self._zero(strip), shape=(*shape[:axis], self.length, *shape[axis + 1 :])
            )
            strip, window[axis] = (
                self._apply(concat, strip, room, axis=axis),
                range(start, start + self.length),
            )
        return strip, tuple(window)

    def _sliced(self, op: Op, x: int, *values: int) -> int | None:
        key, starts = self._widened(op, x)
        if key == op.params["key"] and not starts:
            given = [self.cut(n, spec.shape) for n, spec in zip(values, op.operand_specs[1:])]
            return self._apply(op.prim, x, *given, **op.params)
        strip = self._apply(select, x, key=key)
        room, window = self._extended(strip, starts)
        old = self._apply(select, room, key=window) if starts else strip
        if op.prim is select:
            return old
        shape, padded = keys.shape_of(op.params["key"]), self._shape(old)
        if len(self._shape(values[0])) > len(shape) or not self._fits(
            values[0], op.operand_specs[1].shape, shape, padded
        ):
            return None
        new = self._apply(add, old, values[0]) if op.params["add"] else values[0]
        new = self._masked(new, old, shape, padded, range(len(shape)))
        if starts:
            new = self.cut(self._apply(put, room, new, key=window, add=False), self._shape(strip))
        return self._apply(put, x, new, key=key, add=False)

    def _fits(self, value: int, own: Shape, shape: Shape, padded: Shape) -> bool:
        """Whether a value broadcasts to the `padded` shape just as its `own` true one does to `shape`."""
        axes = zip(own[::-1], self._shape(value)[::-1], shape[::-1], padded[::-1])
        return all(true == has == 1 or (true, has) == (due, wanted) for true, has, due, wanted in axes)

    def _ruled(self, op: Op, operands: list[int]) -> int | None:
        prim, true, shapes = op.prim, [x.shape for x in op.operand_specs], list(map(self._shape, operands))
        if prim.elementwise and not (prim.multiple or op.is_risky or "shape" in op.params):
            rank = len(op.spec.shape)
            full = [(0,) * (rank - len(shape)) + shape for shape in shapes]
            padded = reduce(lambda a, b: tuple(map(max, a, b)), full)
            if not all(self._fits(n, own, op.spec.shape, padded) for n, own in zip(operands, true)):
                return None
        elif prim is reduce_sum:
            operands = [self._zeroed(operands[0], true[0], op.params["axes"])]
        elif prim in (dot, matmul):
            rank = 2 if prim is matmul else 1
            if shapes[0][-1] != shapes[1][-rank] or any(a[:-rank] != b[:-rank] for a, b in zip(true, shapes)):
                return None
            operands = [self._zeroed(n, own, [len(own) - k]) for n, own, k in zip(operands, true, (1, rank))]
        elif prim is reshape:  # only one that adds or drops axes of size 1
            kept = [(n, has) for n, has in zip(true[0], shapes[0]) if n != 1 or has != 1]
            if [n for n, _ in kept] != [n for n in op.spec.shape if n != 1]:
                return None
            sizes = iter(kept)
            return self._apply(
                reshape, *operands, shape=tuple([n if n == 1 else next(sizes)[1] for n in op.spec.shape])
            )
        elif prim is fill and op.spec.shape == true[0]:  # a copy
            return self._apply(fill, *operands, shape=shapes[0])
        elif prim is not permute:
            return None
        return self._apply(prim, *operands, **op.params)

    def replaced(self, position: int, op: Op, operands: list[int]) -> int | None:
        specs = tuple(map(self.builder.spec, operands))
        if op.prim in (select, put):
            found = self._sliced(op, *operands)
        elif specs == op.operand_specs:
            return None
        else:
            found = self._ruled(op, operands)
        if found is None:
            found = self.builder.add(op, [self.cut(n, x.shape) for n, x in zip(operands, op.operand_specs)])
        return found


def padded(function: Function) -> Function:
    """A function with the same results, whose slices have few lengths."""
    padding = _Padding(function)
    if not padding.length:
        return function
    builder = padding.builder
    outputs = builder.inline(function, list(map(builder.input, function.inputs)), padding.replaced)
    return builder.finish([padding.cut(n, y.shape) for n, y in zip(outputs, function.results)])
