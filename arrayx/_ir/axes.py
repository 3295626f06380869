"""Which axes of a function's values have one length by necessity, and which of those can be padded.

A rule labels the axes of an operation as `einsum` does, aligned from the end. An axis labelled None has to keep its
length, and so has every axis of a primitive without a rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrayx._base import keys
from arrayx._base.dtypes import INEXACT, DType
from arrayx._base.shapes import Shape
from arrayx._ir.function import Function
from arrayx._ir.ops import PICK, Op

Labels: TypeAlias = Sequence[Hashable]
SIZE_PARAMETERS = "shape", "n", "count", "key"  # those of the primitives with rules here


class Rule(NamedTuple):
    operands: Sequence[Labels]
    result: Labels
    across: Collection[Hashable] = ()  # the axes along which padding would reach the true elements
    fills: Sequence[Any] = ()  # for each operand, what has to stand there, or None
    others: Labels = ()  # of each result after the first
    window: Sequence[tuple[Hashable, int]] = ()  # axes that no value need have, with their lengths
    tied: Sequence[Labels] = ()  # axes whose lengths follow from one another
    merged: Sequence[Labels] = ()  # pairs of an inner axis and the one that it becomes a part of
    # Axes that are slower to work along when they are padded: by less than taking the padding off costs, or by more.
    awkward: Labels = ()
    costly: Labels = ()


def _extreme(dtype: DType, is_high: bool) -> Any:
    if dtype in INEXACT:
        limit = math.inf if is_high else -math.inf
        return complex(limit, limit) if dtype.kind == "c" else limit
    return is_high if dtype.kind == "b" else np.iinfo(dtype).max if is_high else np.iinfo(dtype).min


def _neutral(name: str, dtype: DType) -> Any:
    """What changes nothing at the end of the axes that a primitive works along. None if that is not known."""
    if name in ("max", "argmax", "logsumexp", "softmax", "log_softmax", "min", "argmin"):
        return _extreme(dtype, name.endswith("min"))
    if name in ("sort", "argsort"):
        return _extreme(dtype, True) * (math.nan if dtype in INEXACT else 1)
    if name in ("sum", "any", "norm", "cumulative_sum", "mean", "wide_mean", "squared_deviations"):
        return 0
    return 1 if name in ("all", "prod", "cumulative_prod") else None


def groups(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The axes of a reshape, in the smallest groups that hold equally many elements, without those of length 1."""
    olds, news = ([axis for axis, n in enumerate(shape) if n != 1][::-1] for shape in (old, new))
    while olds:
        before, after = [olds.pop()], [news.pop()]
        while (a := math.prod([old[k] for k in before])) != (b := math.prod([new[k] for k in after])):
            before.append(olds.pop()) if a < b else after.append(news.pop())
        yield before, after


def _reshaping(old: Shape, new: Shape) -> Rule:
    result: list[Hashable] = [~axis for axis in range(len(new))]
    tied, merged, inner = [], [], []
    for before, after in groups(old, new):
        if len(before) == len(after) == 1:
            result[after[0]] = before[0]
        else:
            tied.append((before[0], ~after[0]))
            merged += [(axis, ~after[0]) for axis in before[1:]]
            inner += [*before[1:], *[~axis for axis in after[1:]]]
    return Rule([range(len(old))], result, tied=tied, merged=merged, awkward=inner)


def sliced_axes(key: keys.Key, shape: Shape) -> Iterator[tuple[int, int, int, Any]]:
    """For each axis that a key does not take whole: its number, its place in the key and in the part, its entry."""
    places = [place for place, item in enumerate(key) if item is not None]
    for axis, place in enumerate(places):
        if key[place] != range(shape[axis]):
            yield axis, place, len(keys.shape_of(key[:place])), key[place]


def _slicing(op: Op, shape: Shape) -> Rule:
    key, own = op.params["key"], range(len(shape))
    axes = iter(own)
    labelled = [(None if item is None else next(axes), item) for item in key]
    part: list[Hashable] = [axis for axis, item in labelled if type(item) is not int]
    is_write, tied, awkward, costly = op.prim.name == "put", [], list[int](), []
    for axis, _, at, item in sliced_axes(key, shape):
        if type(item) is range:
            part[at] = None if is_write and item.step != 1 else ~axis
        if 2 * keys.extent(item) <= shape[axis]:  # an element, or a batch of rows
            costly += [~axis] * is_write
        else:
            (costly if is_write or len(shape) > 1 else awkward).extend([axis, ~axis])
            tied.append((axis, ~axis))
    if not is_write:
        return Rule([own], part, tied=tied, awkward=awkward, costly=costly)
    return Rule([own, part], own, window=list(zip(part, keys.shape_of(key))), tied=tied, costly=costly)


def _indexing(op: Op, shapes: list[Shape]) -> Rule:
    first, axis, own = 1 + (op.prim.name == "scatter"), op.params["axis"], range(len(shapes[0]))
    count, index = len(shapes) - first, range(-max(map(len, shapes[first:])), 0)
    part, indices = [*own[:axis], *index, *own[axis + count :]], [index] * count
    if first == 1:
        return Rule([own, *indices], part, index, [None, *[0] * count])
    nothing = -np.zeros((), op.spec.dtype) if op.spec.dtype in INEXACT else 0
    return Rule([own, part, *indices], own, index, [None, nothing, *[0] * count] if op.params["add"] else ())


def _rule(op: Op) -> Rule:
    name, params, shapes = op.prim.name, op.params, [spec.shape for spec in op.operand_specs]
    shape = (op.spec[0] if op.prim.multiple else op.spec).shape
    rank, own = len(shape), range(len(shapes[0]))
    back, batch = range(-rank, 0), range(-rank, -2)
    if any(0 in each for each in (shape, *shapes)):
        return Rule([()] * len(shapes), ())
    if op.prim.elementwise or name in ("unless_failed", "below"):
        fill = 0 if name == "below" else 1
        return Rule([back] * len(shapes), back, back, [fill] * len(shapes) * op.is_risky)
    if (fill := _neutral(name, op.operand_specs[0].dtype)) is not None:
        axes = params["axes"] if "axes" in params else (params["axis"],)
        return Rule([own], own if rank == len(own) else [k for k in own if k not in axes], axes, [fill])
    match name:
        case "permute":
            return Rule([own], params["axes"])
        case "reshape":
            return _reshaping(shapes[0], shape)
        case "select" | "put":
            return _slicing(op, shapes[0])
        case "gather" | "scatter":
            return _indexing(op, shapes)
        case "concat":
            axis, parts = params["axis"], [~k for k in range(len(shapes))]
            operands = [[*own[:axis], part, *own[axis + 1 :]] for part in parts]
            return Rule(operands, own, tied=[[axis, *parts]], awkward=[axis])
        case "matmul":
            return Rule([[*batch, "i", "k"], [*batch, "k", "j"]], [*batch, "i", "j"], ["k"], [0, 0])
        case "masked_matmul":
            g, x = ("ik", "jk") if params["left"] else ("kj", "ki")
            return Rule([[*batch, *g], [*batch, *x], [*batch, *g]], [*batch, "i", "j"], ["k"], [0, 0, 0])
        case "dot":
            return Rule(["k", "k"], (), ["k"], [0, 0])
        case "linear":
            return Rule([[*back[:-1], "k"], [-1, "k"], [-1]], back, ["k"], [0, 0, None])
        case "conv" | "conv_image":
            images = [0, *[None] * (rank - 1)]
            return Rule([images, ()], images)
        case "conv_filter":
            return Rule([[0, *[None] * (len(own) - 1)]] * 2, (), [0], [0, 0])
        case "masked_softmax" | "covering_softmax":
            return Rule([back] * 3, back, [-1], [None, 0, None])
        case "cross_entropy" | "cross_entropy_slope":
            rows = own[:-1]
            result = [*rows, None] if rank == len(own) else rows[:-1]
            return Rule([[*rows, None], rows], result, rows, [None, params["ignore"]])
        case "standardize" | "standardize_slope":
            axes = params["axes"]  # in double precision, the lowering guards against overflow in its own way
            kept = [None if axis in axes and op.operand_specs[0].dtype.itemsize > 4 else axis for axis in own]
            return Rule([kept] * len(shapes), kept, axes, [0] * (len(shapes) - 1), others=kept)
        case "require":
            holds = range(-len(shapes[1]), 0)
            return Rule([own, holds], own, holds, [None, 1])
        case "svd" | "svdvals" | "qr" if (
            len(own) == 2 and shapes[0][0] >= shapes[0][1] and not any(params.values())
        ):
            return Rule([[0, None]], [0, None] if rank == 2 else (), [0], [0])
        case "lstsq" | "pinv" if len(own) == 2 and shapes[0][0] >= shapes[0][1]:
            matrices = len(shapes) - 1
            return Rule([*[[0, None]] * matrices, ()], [None, 0] * (name == "pinv"), [0], [0] * matrices)
        case "iota" | "random_bits":
            return Rule([()] * len(shapes), [0])
        case "nonzero" if len(own) == 1:
            return Rule([[0]], [1], [0], [0])
    # What runs in tiles along an axis treats the places on it apart.
    tilings = [] if op.is_risky or op.prim.multiple else [t for t in op.tilings if t.axis is not None]
    found = [{t.operands[k]: t.axis for t in tilings} for k in range(len(shapes))]
    labels = [list(map(axes.get, range(len(each)))) for axes, each in zip(found, shapes)]
    return Rule(labels, [axis if any(t.axis == axis for t in tilings) else None for axis in range(rank)])


class _Partition:
    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def first(self, item: int) -> int:
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item], item = self._parents.get(parent, parent), parent
        return item

    def join(self, a: int, b: int) -> None:
        low, high = sorted((self.first(a), self.first(b)))
        self._parents[high] = low


class Axes:
    """The dimensions of a function. Each is a number, which stands for some axes that are longer than 1."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.lengths: list[int] = []
        self.rules: list[Rule] = []
        same, fixed = _Partition(), []
        found: list[dict[Hashable, int]] = []
        values: dict[int, Any] = {~k: list(map(self._new, x.shape)) for k, x in enumerate(function.inputs)}

        def labelled(labels: Labels, shape: Shape, dimensions: Sequence[int | None] = ()) -> list[int | None]:
            made = list(dimensions or map(self._new, shape))
            for k, dimension in enumerate(made[::-1]):
                label = labels[~k] if k < len(labels) else None
                if dimension is not None and label is None:
                    fixed.append(dimension)
                elif dimension is not None:
                    same.join(dimension, found[-1].setdefault(label, dimension))
            return made

        for k, (op, numbers, _) in enumerate(function.instructions):
            found.append({})
            self.rules.append(rule := _rule(op) if numbers and op.prim is not PICK else Rule((), ()))
            for labels, n in zip(rule.operands, numbers):
                labelled(labels, (), values[n])
            for label, length in rule.window:
                labelled([label], (length,))
            if op.prim is PICK:
                values[k] = values[numbers[0]][op.params["index"]]
            elif op.prim.multiple:
                values[k] = [
                    labelled(rule.others if n else rule.result, y.shape) for n, y in enumerate(op.spec)
                ]
            else:
                values[k] = labelled(rule.result, op.spec.shape)

        self.of_labels = [{label: same.first(d) for label, d in labels.items()} for labels in found]
        self.of_values = {
            n: tuple([None if d is None else same.first(d) for d in dimensions])
            for n, dimensions in values.items()
            if n < 0 or not function.instructions[n][0].prim.multiple
        }
        self.fixed = set(map(same.first, fixed))
        dimensions = sorted(set(map(same.first, range(len(self.lengths)))))
        self.free = [d for d in dimensions if d not in self.fixed]
        for first, *others in filter(None, self.named(lambda rule: rule.tied)):
            for other in others:
                same.join(first, other)
        self.families = {d: same.first(d) for d in dimensions}

    def _new(self, length: int) -> int | None:
        if length <= 1:
            return None
        self.lengths.append(length)
        return len(self.lengths) - 1

    def shape(self, value: int, capacities: dict[int, int]) -> Shape:
        sizes = zip(self.of_values[value], self.function.spec(value).shape)
        return tuple([n if d is None else capacities.get(d, n) for d, n in sizes])

    def named(self, choose: Callable[[Rule], Iterable[Labels]]) -> list[list[int]]:
        """The dimensions for each group of labels that `choose` takes from a rule."""
        return [
            [found[label] for label in labels if label in found]
            for rule, found in zip(self.rules, self.of_labels)
            for labels in choose(rule)
        ]

    def outline(self) -> int:
        """A hash that functions have in common which differ only in the lengths of their free dimensions."""
        function = self.function
        steps = [
            (op.prim, numbers, *[value for name, value in op.params.items() if name not in SIZE_PARAMETERS])
            for op, numbers, _ in function.instructions
        ]
        lengths = [len(self.lengths), tuple(self.free), *[self.lengths[d] for d in sorted(self.fixed)]]
        dtypes = [spec.dtype for spec in function.inputs]
        return hash((*steps, *self.of_values.values(), *lengths, *dtypes, function.outputs))
