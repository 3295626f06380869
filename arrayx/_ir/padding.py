"""Giving some dimensions of a function a capacity, so that one program serves every length up to it.

The true lengths become inputs. Inputs and outputs have zeros in their padding. Other values may have anything there,
and get a mask where it would matter.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayx._base import dtypes, keys
from arrayx._base.primitive import DEFINITIONS, PrimitiveDef, Routine
from arrayx._base.shapes import Shape, Spec, with_size
from arrayx._ir.axes import Axes, Rule, groups, sliced_axes
from arrayx._ir.function import Builder, Function
from arrayx._ir.ops import Op, op_for, starts_of


def _only_lowered(name: str, spec: Routine, xla: Routine, multiple: bool = False) -> PrimitiveDef:
    return PrimitiveDef(name, spec=spec, numpy=NotImplemented, xla=xla, multiple=multiple)


def _places(j: Any, size: int, axis: int) -> Any:
    """The positions along an axis that is counted from the end."""
    return j.lax.iota(np.int32 if size < 2**31 else np.int64, size).reshape(size, *(1,) * ~axis)


def _below(j: Any, length: Any, size: int, axis: int) -> Any:
    return (places := _places(j, size, axis)) < length.astype(places.dtype)


# `x` before the position `length` along an axis, and `other` from there on.
_masked = _only_lowered(
    "masked",
    lambda x, other, length, axis, size: Spec(
        np.broadcast_shapes(x.shape, other.shape, (size, *(1,) * ~axis)), x.dtype
    ),
    lambda j, x, other, length, axis, size: j.np.where(_below(j, length, size, axis), x, other),
)
# The elements from `first` on along an axis. Those outside `range(length)` are the nearest inside.
_shifted = _only_lowered(
    "shifted",
    lambda x, first, length, axis, size, step: Spec(with_size(x.shape, len(x.shape) + axis, size), x.dtype),
    lambda j, x, first, length, axis, size, step: j.np.take(
        x, j.np.clip(first + step * j.lax.iota(np.int64, size), 0, length - 1), axis, mode="clip"
    ),
)
resized = _only_lowered(
    "resized",
    lambda x, shape: Spec(shape, x.dtype),
    lambda j, x, shape: j.lax.pad(x, np.zeros((), x.dtype), [(0, b - a, 0) for a, b in zip(x.shape, shape)]),
)


def _lower_regrouped(j: Any, x: Any, *lengths: Any, axis: int, old: Shape, new: Shape) -> Any:
    flat = j.np.zeros((), np.int64)
    for size, length in zip(new, lengths[len(old) :]):
        flat = flat[..., None] * length + j.lax.iota(np.int64, size)
    source, stride = 0, 1
    for size, length in zip(old[::-1], lengths[len(old) - 1 :: -1]):
        source, stride, flat = (
            source + j.lax.rem(flat, length) * stride,
            stride * size,
            j.lax.div(flat, length),
        )
    return j.np.take(x, j.np.ravel(source), axis, mode="clip")


# An axis that is several padded ones in a row, reshaped into others. The operands have the true lengths of both.
_regrouped = _only_lowered(
    "regrouped",
    lambda x, *lengths, axis, old, new: Spec(with_size(x.shape, axis, math.prod(new)), x.dtype),
    _lower_regrouped,
)


def _lower_wrapped(j: Any, index: Any, length: Any, axis: int) -> Any:
    message = keys.out_of_bounds("{0}", axis, "{1}")
    j.check((index < -length) | (index >= length), IndexError, message, index, length)
    return j.np.clip(j.np.where(index < 0, index + length, index), 0, length - 1)


_wrapped = _only_lowered("wrapped", lambda index, length, axis: index, _lower_wrapped)


def _lower_moment(j: Any, x: Any, *lengths: Any, axes: Shape, name: str) -> Any:
    wide = np.float32 if name == "mean" else np.float64
    values = x.astype(j.np.promote_types(x.dtype, wide))
    mean = j.divide(j.np.sum(values, axes, keepdims=True), math.prod(lengths))
    if name != "squared_deviations":
        return mean.squeeze(axes).astype(x.dtype)
    squares = j.np.square(values - mean)
    for axis, length in zip(axes, lengths):
        squares = j.np.where(_below(j, length, x.shape[axis], axis - x.ndim), squares, 0)
    return j.np.sum(squares, axes)


def _lower_standardized(j: Any, x: Any, eps: Any, *lengths: Any, axes: Shape) -> Any:
    mean, squares = (
        j.np.expand_dims(_lower_moment(j, x.astype(np.float64), *lengths, axes=axes, name=name), axes)
        for name in ("wide_mean", "squared_deviations")
    )
    variance = j.divide(squares, math.prod(lengths))
    scale = 1 / j.sqrt(variance + eps)
    y = j.hidden(j.hidden(x / 8 - (mean / 8).astype(x.dtype)) * (scale * 8).astype(x.dtype))
    return [part.astype(x.dtype) for part in (y, scale, mean, variance)]


def _lower_slope(j: Any, g: Any, y: Any, scale: Any, *lengths: Any, axes: Shape) -> Any:
    shift, tilt = (
        _lower_moment(j, x, *lengths, axes=axes, name="mean").reshape(scale.shape) for x in (g, g * y)
    )
    return j.hidden((g - shift - y * tilt) * scale)


def _like(name: str, xla: Routine, multiple: bool = False) -> PrimitiveDef:
    """A primitive with the results of another, which takes the true lengths of its `axes` last."""

    def spec(*specs: Spec, **params: Any) -> Any:
        return DEFINITIONS[name].spec(*specs[: len(specs) - len(params.get("axes", ()))], **params)

    return _only_lowered(f"padded_{name}", spec, xla, multiple)


def _lower_tall_svd(j: Any, x: Any, full: bool) -> Any:
    """Reflections leave rows of zeros alone. Another method may put the vectors of zero singular values there."""
    wide = x if j.platform == "tpu" else x.astype(j.np.promote_types(x.dtype, np.float64))
    unit = j.np.where(j.np.abs(wide).max() > 2.0**100, 2.0**-64, 1.0).astype(
        wide.real.dtype
    )  # or R may overflow
    q, r = j.np.linalg.qr(wide * unit)
    u, values, vh = DEFINITIONS["svd"].xla(j, r, full=full)  # type: ignore[misc]
    u = j.np.matmul(q, u, precision="highest")
    return u.astype(x.dtype), (values / unit).astype(x.real.dtype), vh.astype(x.dtype)


_tall_svd = _like("svd", _lower_tall_svd, True)
# For the primitives that count their terms.
_COUNTING = {
    **{
        name: _like(name, partial(_lower_moment, name=name))
        for name in ("mean", "wide_mean", "squared_deviations")
    },
    "standardize": _like("standardize", _lower_standardized, True),
    "standardize_slope": _like("standardize_slope", _lower_slope),
}


class Number(NamedTuple):
    """An integer for one run: a constant, plus or minus the start of one of the original function's slices."""

    constant: int
    sign: int = 0
    start: int = 0

    def value(self, starts: Sequence[int]) -> int:
        return self.constant + self.sign * starts[self.start] if self.sign else self.constant


class Padded(NamedTuple):
    function: Function
    numbers: list[Number]  # its inputs after those of the original
    starts: list[Number]
    origins: list[int]  # for each instruction, the original's that it comes from


class _Padder:
    def __init__(self, axes: Axes, capacities: dict[int, int]) -> None:
        self.axes, self.capacities, self.builder = axes, capacities, Builder()
        self.numbers: list[Number] = []
        self.starts: list[Number] = []
        self.dimensions: dict[Hashable, int] = {}  # the padded ones of the operation at hand, by label
        self.taken = 0  # the original's starts so far
        self.made: dict[Hashable, int] = {}
        self.values = {}
        for k, spec in enumerate(axes.function.inputs):
            self.values[~k] = self.builder.input(Spec(axes.shape(~k, capacities), spec.dtype))
        self.clean = set(self.values)  # the values with zeros in all their padding

    def _shape(self, value: int) -> Shape:
        return self.builder.spec(value).shape  # type: ignore[no-any-return]

    def _apply(self, prim: PrimitiveDef | str, *operands: int, **params: Any) -> int:
        return self.builder.apply(DEFINITIONS[prim] if isinstance(prim, str) else prim, operands, params)  # type: ignore[no-any-return]

    def _number(self, constant: int, sign: int = 0, start: int = 0) -> int:
        self.numbers.append(Number(constant, sign, start))
        return self.builder.input(Spec((), dtypes.int64))

    def _length(self, dimension: int) -> int:
        if dimension not in self.made:
            self.made[dimension] = self._number(self.axes.lengths[dimension])
        return self.made[dimension]

    def _literal(self, value: Any, dtype: dtypes.DType = dtypes.int64) -> int:
        if (key := (dtype, (number := np.array(value, dtype)).tobytes())) not in self.made:
            self.made[key] = self.builder.literal(number)
        return self.made[key]

    def _true(self, label: Hashable, length: int) -> int:
        return self._length(self.dimensions[label]) if label in self.dimensions else self._literal(length)

    def filled(self, x: int, dimensions: Sequence[int | None], fill: Any) -> int:
        """`x` with `fill` in the padding of these dimensions, to which it is broadcast."""
        dtype = self.builder.spec(x).dtype
        zeroed = self._shape(x) if x in self.clean and not any(np.array(fill, dtype).tobytes()) else ()
        for axis, dimension in enumerate(dimensions, -len(dimensions)):
            if dimension is None or dimension not in self.capacities:
                continue
            if ~axis >= len(zeroed) or zeroed[axis] == 1:
                if (key := (x, other := self._literal(fill, dtype), axis, dimension)) not in self.made:
                    size = self.capacities[dimension]
                    self.made[key] = self._apply(
                        _masked, x, other, self._length(dimension), axis=axis, size=size
                    )
                x = self.made[key]
        return x

    def _slice(self, op: Op, operands: list[int], position: int) -> int:
        """Where the length of a slice is padded, the whole axis is taken, and its elements are shifted."""
        (x, *values), true, rule = operands, op.operand_specs[0].shape, self.axes.rules[position]
        shape, part = self._shape(x), rule.operands[1] if values else rule.result
        sizes, start, starts, moving = iter(shape), self.taken, dict[int, Number](), []
        key: list[Any] = [None if item is None else range(next(sizes)) for item in op.params["key"]]
        for axis, place, at, item in sliced_axes(op.params["key"], true):
            has_start = keys.extent(item) != true[axis]
            if type(item) is range and part[at] in self.dimensions:
                moving.append((axis, at - len(part), item, int(has_start), start))
            else:
                key[place] = item
                starts |= {axis: Number(0, has_start, start)} if keys.extent(item) != shape[axis] else {}
            start += has_start
        if not values:
            self.starts += starts.values()
            out = self._apply(op.prim, x, key=tuple(key))
            for axis, at, item, sign, start in moving:
                first, size = self._number(item.start, sign, start), self.capacities[self.dimensions[~axis]]
                out = self._apply(
                    _shifted, out, first, self._literal(shape[axis]), axis=at, size=size, step=item.step
                )
            self.clean |= {out} if x in self.clean and not moving else set()
            return out
        new = self.filled(values[0], [self.dimensions.get(k) if k in rule.result else None for k in part], 0)
        if moving:
            if op.params["add"]:
                old = self._literal(-0.0 if op.spec.dtype in dtypes.INEXACT else 0, op.spec.dtype)
            else:
                self.starts += starts.values()
                old = self._apply("select", x, key=tuple(key))
            for axis, at, _, sign, start in moving:
                if ~at < len(self._shape(new)) and (size := self._shape(new)[at]) > 1:
                    back = self._number(0, -sign, start)
                    new = self._apply(
                        _shifted, new, back, self._literal(size), axis=at, size=shape[axis], step=1
                    )
            for axis, at, item, sign, start in moving:
                new = self._apply(
                    _masked, new, old, self._number(len(item), sign, start), axis=at, size=shape[axis]
                )
                new = self._apply(_masked, old, new, self._number(0, sign, start), axis=at, size=shape[axis])
        self.starts += starts.values()
        out = self._apply(op.prim, x, new, key=tuple(key), add=op.params["add"])
        self.clean |= {out} if x in self.clean else set()
        return out

    def _reshape(self, op: Op, x: int, shape: Shape) -> int:
        true, old = op.operand_specs[0].shape, self._shape(x)
        found = list(groups(true, op.spec.shape))
        lined = None
        for axis, (before, after) in enumerate(found):
            labels = [*before, *[~k for k in after]]
            if len(labels) == 2 or self.dimensions.keys().isdisjoint(labels):
                continue
            if lined is None:
                lined = self._apply(
                    op.prim, x, shape=tuple([math.prod([old[k] for k in axes]) for axes, _ in found])
                )
            sizes = tuple([old[k] for k in before]), tuple([shape[k] for k in after])
            if self.dimensions.keys() & labels <= {before[0], ~after[0]}:
                lined = self._apply(
                    resized, lined, shape=with_size(self._shape(lined), axis, math.prod(sizes[1]))
                )
            else:
                lengths = [self._true(k, true[k] if k >= 0 else op.spec.shape[~k]) for k in labels]
                lined = self._apply(_regrouped, lined, *lengths, axis=axis, old=sizes[0], new=sizes[1])
        out = self._apply(op.prim, x if lined is None else lined, shape=shape)
        self.clean |= {out} if x in self.clean and lined is None else set()
        return out

    def _concat(self, op: Op, parts: list[int], shape: Shape) -> int:
        axis, out, offset = op.params["axis"] - len(shape), None, 0
        for part, spec in zip(parts, op.operand_specs):
            length = self._literal(self._shape(part)[axis])
            if out is None:
                out = self._apply(resized, part, shape=shape)
            else:
                part = self._apply(
                    _shifted, part, self._number(-offset), length, axis=axis, size=shape[axis], step=1
                )
                out = self._apply(_masked, out, part, self._number(offset), axis=axis, size=shape[axis])
            offset += spec.shape[axis]
        assert out is not None
        return out

    def _repeating_the_last(self, x: int, labels: Sequence[Hashable], rule: Rule) -> int:
        """The padding of a scatter's indices and values writes again what the last true ones write."""
        for axis, (size, label) in enumerate(zip(self._shape(x)[::-1], labels[::-1])):
            if size > 1 and label in rule.across and label in self.dimensions:
                x = self._apply(
                    _shifted, x, self._literal(0), self._true(label, 0), axis=~axis, size=size, step=1
                )
        return x

    def add(self, position: int, op: Op, operands: list[int]) -> int:
        rule, name, params = self.axes.rules[position], op.prim.name, dict(op.params)
        self.dimensions = {k: d for k, d in self.axes.of_labels[position].items() if d in self.capacities}
        if not self.dimensions and op.operand_specs == tuple(map(self.builder.spec, operands)):
            self.starts += [Number(0, 1, self.taken + k) for k in range(len(starts_of(op)[1]))]
            return self.builder.add(op, operands)
        for k, (labels, fill) in enumerate(zip(rule.operands, rule.fills)):
            if fill is not None:
                across = [self.dimensions.get(label) if label in rule.across else None for label in labels]
                operands[k] = self.filled(operands[k], across, fill)
        shape = () if op.prim.multiple else self.axes.shape(position, self.capacities)
        if name in ("select", "put"):
            return self._slice(op, operands, position)
        if name == "reshape":
            return self._reshape(op, operands[0], shape)
        if name == "concat" and self.dimensions.keys() & rule.tied[0]:
            return self._concat(op, operands, shape)
        prim = _tall_svd if name == "svd" else op.prim
        if name in _COUNTING and self.dimensions.keys() & rule.across:
            prim = _COUNTING[name]
            operands += [self._true(axis, op.operand_specs[0].shape[axis]) for axis in params["axes"]]
        if name == "scatter" and not params["add"]:
            operands[1:] = [
                self._repeating_the_last(x, k, rule) for x, k in zip(operands[1:], rule.operands[1:])
            ]
        if name in ("gather", "scatter"):
            first = 1 + (name == "scatter")
            for axis, k in enumerate(range(first, len(operands)), params["axis"]):
                if axis in self.dimensions:
                    operands[k] = self._apply(_wrapped, operands[k], self._true(axis, 0), axis=axis)
        if name in ("fill", "broadcast", "iota", "random_bits", "nonzero"):
            params = {key: shape if key == "shape" else shape[-1] for key in params}
        out = self.builder.add(op_for(prim, list(map(self.builder.spec, operands)), params), operands)
        self.clean |= {out} if name == "permute" and operands[0] in self.clean else set()
        return out


def padded(axes: Axes, capacities: dict[int, int]) -> Padded:
    """The function of `axes`, whose operations are `generalised`, with these dimensions padded."""
    padder, function, origins = _Padder(axes, capacities), axes.function, list[int]()
    builder, values = padder.builder, padder.values
    for position, (op, numbers, _) in enumerate(function.instructions):
        values[position] = padder.add(position, op, [values[n] for n in numbers])
        padder.taken += len(starts_of(op)[1])
        origins += [position] * (len(builder.instructions) - len(origins))
    outputs = tuple([padder.filled(values[n], axes.of_values[n], 0) for n in function.outputs])
    whole = Function(tuple(builder.inputs), tuple(builder.instructions), outputs)
    return Padded(whole, padder.numbers, padder.starts, origins)
