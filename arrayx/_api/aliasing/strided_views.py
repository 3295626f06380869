"""Views with any strides, and writes through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrayx._api.aliasing.views import view
from arrayx._base import keys
from arrayx._base.primitive import Params
from arrayx._core.array import Array, Steps
from arrayx._core.dispatch import Primitive, follow
from arrayx._prims.structure import layout
from arrayx._prims.structure.gathering import gather, scatter
from arrayx._prims.structure.ranges import iota
from arrayx._prims.structure.slicing import put, select
from arrayx._prims.structure.striding import repeats, strided

_OF_WHOLE_ELEMENTS = (strided, select, layout.permute, layout.reshape, layout.diagonal)


def strided_view(
    x: Array, shape: Sequence[int], moves: Sequence[Sequence[int]], start: Sequence[int] | None = None
) -> Array:
    """The view that begins at `x[start]`, and whose axis `k` adds `moves[k]` to that index. It must stay inside."""
    if not x.ndim:
        return strided_view(x[None], shape, [(0,)] * len(shape))
    start = (0,) * x.ndim if start is None else tuple(start)
    return view(x, strided, {"shape": tuple(shape), "start": start, "moves": tuple(map(tuple, moves))})


def _repeat(steps: Steps) -> bool:
    return any(prim is strided and repeats(**params) for prim, params in steps)


def has_repeats(x: Array) -> bool:
    """Whether `x` is a strided view that may hold an element more than once."""
    return x._alias is not None and not x._alias.is_indexed and _repeat(x._alias.steps)


def check_distinct(x: Array, op: str) -> None:
    """Refuse a write that changes some elements of `x` by storing all, since the others would undo it."""
    if has_repeats(x):
        raise ValueError(
            f"{op}: the elements of this view overlap; assign to it with an index, or write to a .copy()"
        )


def written_through_strides(
    written: Callable[..., Array],
    root: Array,
    steps: Steps,
    prim: Primitive,
    operands: Sequence[Array],
    params: Params,
) -> Array:
    """`written`, for steps with a strided one. It finds where the written elements lie, and stores only those."""

    def of_all(value: Array) -> tuple[Primitive, Sequence[Array], Params]:
        return put, (value,), {"key": keys.whole(value.shape), "add": False}

    first = [step.prim for step in steps].index(strided)
    last = next((k for k in range(first, len(steps)) if steps[k].prim not in _OF_WHOLE_ELEMENTS), len(steps))
    if last < len(steps):
        if _repeat(steps[:last]):
            raise ValueError(
                "assignment: the elements of this view overlap, so only whole ones can be written"
            )
        prim, operands, params = of_all(
            written(follow(root, steps[:last]), steps[last:], prim, operands, params)
        )
    source, (values, *indices) = follow(root, steps[:first]), operands
    places = follow(layout.reshape(iota(source.size, source), shape=source.shape), steps[first:last])
    places = (
        select(places, key=params["key"]) if prim is put else gather(places, *indices, axis=params["axis"])
    )
    flat = scatter(layout.reshape(source, shape=(source.size,)), values, places, axis=0, add=params["add"])
    return written(root, steps[:first], *of_all(layout.reshape(flat, shape=source.shape)))
