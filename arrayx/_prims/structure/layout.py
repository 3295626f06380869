"""Primitives that rearrange axes, and the batching rules that are built from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._base.dtypes import DType, NDArray
from arrayx._base.memory import LARGE
from arrayx._base.primitive import Forward, Params, Routine, View
from arrayx._base.shapes import Shape, Spec, check_broadcasts_to, without
from arrayx._base.sizes import least, most
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive, bind
from arrayx._core.lazy.graph import Node
from arrayx._host.kernels import COPY
from arrayx._host.layouts import broadcast_to
from arrayx._host.values import assign


def routing(name: str, *, vjp: Sequence[Routine | None], **fields: Any) -> Primitive:
    """A primitive that only moves, repeats or adds up elements. Its reverse rule maps boolean masks too."""
    return Primitive(name, vjp=vjp, mask=vjp, forward=Forward.LINEAR, **fields)


def batch_size(args: Sequence[Array], batched: Sequence[bool]) -> int:
    return args[list(batched).index(True)].shape[0]


def all_batched(args: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The operands, with a batch axis given to those that have none."""
    size = batch_size(args, batched)
    return [x if has else broadcast(x, shape=(size, *x.shape)) for x, has in zip(args, batched)]


def padded(x: Array, ndim: int) -> Array:
    """A batched array with axes of size 1 inserted behind the batch axis, until `ndim` follow it."""
    missing = ndim + 1 - x.ndim
    return reshape(x, shape=(x.shape[0], *(1,) * missing, *x.shape[1:])) if missing > 0 else x


def aligned(args: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The operands, shaped so that broadcasting them together keeps the batch axis first."""
    ndim = max(x.ndim - has for x, has in zip(args, batched))
    return [padded(x, ndim) if has else x for x, has in zip(args, batched)]


def batch_by_broadcasting(prim: Callable[[], Primitive]) -> Routine:
    """The batching rule of a primitive that broadcasts its operands' leading axes."""
    return lambda args, batched, **params: bind(prim(), aligned(args, batched), params)


def batch_by_shifting(prim: Callable[[], Primitive]) -> Routine:
    """The batching rule of a primitive that works along the parameter `axis` or `axes`."""

    def rule(args: Sequence[Array], batched: Sequence[bool], **params: Any) -> Any:
        if "axis" in params:
            params["axis"] += 1
        else:
            params["axes"] = tuple(axis + 1 for axis in params["axes"])
        return bind(prim(), all_batched(args, batched), params)

    return rule


def move_axis(x: Array, source: int, destination: int) -> Array:
    if source == destination:
        return x
    axes = [axis for axis in range(x.ndim) if axis != source]
    axes.insert(destination, source)
    return permute(x, axes=tuple(axes))


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def uniform(value: Any, shape: Shape, dtype: DType, like: Array) -> Array:
    """One value in every place, without memory for each. For use inside rules."""
    single = scalar(value, dtype, like)
    return broadcast(single, shape=shape) if shape else single


def zeros_for(like: Array) -> Array:
    """`uniform` zeros with the shape and dtype of an array."""
    return uniform(0, like.shape, like.dtype, like)


def zero_if_none(g: Array | None, like: Array) -> Array:
    return zeros_for(like) if g is None else g


def _reshape_spec(x: Spec, shape: Shape) -> Spec:
    result = Spec(shape, x.dtype)
    if result.size != x.size:
        raise ValueError(f"reshape: cannot reshape {x.shape}, which has {x.size} elements, into {shape}")
    return result


reshape: Primitive = routing(
    "reshape",
    spec=_reshape_spec,
    numpy=lambda x, shape: x.reshape(shape),
    xla=lambda j, x, shape: j.lax.reshape(x, shape),
    view=View(
        lambda old, new, shape: reshape(new, shape=old.shape),
        merge=lambda first, then: then,
        bijective=True,
        strided=False,
    ),
    vjp=(lambda g, operand_shape: reshape(g, shape=operand_shape),),
    batch=lambda args, batched, shape: reshape(args[0], shape=(args[0].shape[0], *shape)),
)

permute: Primitive = routing(
    "permute",
    spec=lambda x, axes: Spec(tuple(x.shape[axis] for axis in axes), x.dtype),
    numpy=lambda x, axes: x.transpose(axes),
    xla=lambda j, x, axes: j.layouts.transpose(x) if axes == (1, 0) else j.lax.transpose(x, axes),
    view=View(
        lambda old, new, axes: permute(new, axes=inverse(axes)),
        merge=lambda first, then: {"axes": tuple(first["axes"][axis] for axis in then["axes"])},
        bijective=True,
    ),
    vjp=(lambda g, axes: permute(g, axes=inverse(axes)),),
    batch=lambda args, batched, axes: permute(args[0], axes=(0, *(axis + 1 for axis in axes))),
)


def _broadcast_spec(x: Spec, shape: Shape) -> Spec:
    check_broadcasts_to(x.shape, shape, "broadcast_to")
    return Spec(shape, x.dtype)


def _batch_to_shape(prim: Callable[[], Primitive]) -> Routine:
    return lambda args, batched, shape: prim()(padded(args[0], len(shape)), shape=(args[0].shape[0], *shape))


# The backward pass sums a cotangent down to its operand's shape, so broadcasting needs no rule of its own.
broadcast: Primitive = routing(
    "broadcast",
    spec=_broadcast_spec,
    numpy=broadcast_to,
    xla=lambda j, x, shape: j.np.broadcast_to(x, shape),
    view=View(None, merge=lambda first, then: then),
    vjp=(lambda g: g,),
    elementwise=True,
    batch=_batch_to_shape(lambda: broadcast),
)


_UNTOUCHED = 1 << 23  # zeros, from which the system gives their pages only when they are written to


def _fill(x: NDArray, shape: Shape) -> NDArray:
    if not x.ndim and not any(x.tobytes()) and math.prod(shape) >= _UNTOUCHED:
        return np.zeros(shape, x.dtype)
    return assign(np.empty(shape, x.dtype), x)


def _shared(prim: Primitive, args: Sequence[Node], params: Params) -> Node | None:
    """Nodes do not change, so a copy can wait for a write, unless the original is a part of something larger."""
    op = args[0].op
    return (
        args[0]
        if args[0].shape == params["shape"] and (op is None or not op.is_view or op.prim is permute)
        else None
    )


# A broadcast with memory of its own. With the operand's own shape, it is a copy.
fill: Primitive = routing(
    "fill",
    spec=_broadcast_spec,
    numpy=_fill,
    kernels=COPY,
    tilings=lambda *specs, shape: [],
    rewrite=_shared,
    xla=lambda j, x, shape: j.np.broadcast_to(x, shape),
    vjp=(lambda g: g,),
    elementwise=True,
    batch=_batch_to_shape(lambda: fill),
)


def copy(x: Array) -> Array:
    return fill(x, shape=x.shape)


def _diagonal_length(shape: Shape, offset: int) -> int:
    return most(0, least(shape[-2] + least(offset, 0), shape[-1] - most(offset, 0)))  # type: ignore[no-any-return]


def _diagonal(x: NDArray, offset: int) -> NDArray:
    view = x.diagonal(offset, -2, -1)
    if x.flags.writeable:
        view.flags.writeable = True
    return view


def _with_diagonal(x: NDArray, values: NDArray, offset: int) -> NDArray:
    out = x.copy()
    _diagonal(out, offset)[...] = values
    return out


def _diagonal_key(j: Any, shape: Shape, offset: int) -> tuple[Any, ...]:
    lower, upper = j.jax.core.min_dim, j.jax.core.max_dim
    row, column = -lower(offset, 0), upper(offset, 0)
    steps = j.np.arange(upper(0, lower(shape[-2] - row, shape[-1] - column)))
    return ..., steps + row, steps + column


def _lower_with_diagonal(j: Any, x: Any, values: Any, offset: int) -> Any:
    return x.at[_diagonal_key(j, x.shape, offset)].set(values, unique_indices=True)


# A diagonal of the last two axes.
diagonal: Primitive = routing(
    "diagonal",
    spec=lambda x, offset: Spec((*x.shape[:-2], _diagonal_length(x.shape, offset)), x.dtype),
    numpy=_diagonal,
    xla=lambda j, x, offset: x[_diagonal_key(j, x.shape, offset)],
    view=View(lambda old, new, offset: with_diagonal(old, new, offset=offset)),
    vjp=(
        lambda g, operand_shape, offset: with_diagonal(
            uniform(0, operand_shape, g.dtype, g), g, offset=offset
        ),
    ),
    selects=True,
    batch=batch_by_broadcasting(lambda: diagonal),
)

with_diagonal: Primitive = routing(
    "with_diagonal",
    operands=("x", "values"),
    spec=lambda x, values, offset: x,
    numpy=_with_diagonal,
    xla=_lower_with_diagonal,
    vjp=(
        lambda g, shapes, offset: with_diagonal(g, uniform(0, shapes[1], g.dtype, g), offset=offset),
        lambda g, offset: diagonal(g, offset=offset),
    ),
    selects=True,
    batch=lambda args, batched, offset: with_diagonal(*all_batched(args, batched), offset=offset),
)


def _concat_spec(*parts: Spec, axis: int) -> Spec:
    first = parts[0].shape
    for part in parts:
        if len(part.shape) != len(first) or without(part.shape, (axis,)) != without(first, (axis,)):
            raise ValueError(
                f"concat: shapes {first} and {part.shape} must agree except along axis {axis}; "
                "join along another axis, or reshape them"
            )
    return Spec((*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :]), parts[0].dtype)


def _concat(*parts: NDArray, axis: int) -> NDArray:
    if parts[0].nbytes < LARGE:
        return np.concatenate(parts, axis)
    out = np.empty(*_concat_spec(*parts, axis=axis))  # type: ignore[arg-type]
    before, start = (slice(None),) * axis, 0
    for part in parts:
        assign(out[(*before, slice(start, start := start + part.shape[axis]))], part)
    return out


def _concat_vjp(g: Array, shapes: Sequence[Shape], axis: int) -> list[Array]:
    parts, start = [], 0
    for shape in shapes:
        parts.append(g[(*(slice(None),) * axis, slice(start, start + shape[axis]))])
        start += shape[axis]
    return parts


concat: Primitive = routing(
    "concat",
    operands=("*parts",),
    spec=_concat_spec,
    numpy=_concat,
    cost=0.6,
    xla=lambda j, *parts, axis: j.np.concatenate(parts, axis),
    vjp=(_concat_vjp,),
    joint=True,
    batch=batch_by_shifting(lambda: concat),
)
