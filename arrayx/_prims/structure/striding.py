"""The general strided view, which serves windows, `as_strided` and the diagonals of `einsum`.

Its first element is the source's at the index `start`, and one step along its axis `k` adds `moves[k]` to that index.
Indices, unlike bytes, mean the same for every layout and device. Whoever makes the view keeps it inside the source,
which has at least one axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import View
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.cotangents import AddInto
from arrayx._core.dispatch import Primitive
from arrayx._prims.structure.gathering import scatter
from arrayx._prims.structure.layout import routing
from arrayx._prims.structure.ranges import positions

Index: TypeAlias = tuple[int, ...]
Moves: TypeAlias = tuple[Index, ...]


def repeats(shape: Shape, start: Index, moves: Moves) -> bool:
    """Whether the view may hold an element more than once."""
    unproven = {k for k, size in enumerate(shape) if size != 1}
    for axis in range(len(start)):
        reach, movers = 0, [k for k in range(len(shape)) if moves[k][axis] and shape[k] != 1]
        for k in sorted(movers, key=lambda k: abs(moves[k][axis])):
            if abs(moves[k][axis]) <= reach:
                break
            reach += abs(moves[k][axis]) * (shape[k] - 1)
        else:
            unproven -= set(movers)
    return bool(unproven) and 0 not in shape


def _strided(x: NDArray, shape: Shape, start: Index, moves: Moves) -> NDArray:
    first = x[tuple(slice(k, None) for k in start)]
    strides = [sum(count * stride for count, stride in zip(move, x.strides)) for move in moves]
    bits = first.view(f"V{x.itemsize}", np.ndarray)  # `as_strided` does not know bfloat16
    return np.lib.stride_tricks.as_strided(bits, shape, strides).view(x.dtype, type(x))


def _indices(counts: Callable[[int], Any], zero: Any, start: Index, moves: Moves) -> list[Any]:
    """For each axis of the source, the index of every element of the view. `counts(k)` is 0, 1, ... along axis `k`."""
    return [
        sum([counts(k) * move[axis] for k, move in enumerate(moves) if move[axis]], zero + first)
        for axis, first in enumerate(start)
    ]


def _lower(j: Any, x: Any, shape: Shape, start: Index, moves: Moves) -> Any:
    if 0 in shape:
        return j.np.zeros(shape, x.dtype)
    zero = j.np.zeros(shape, np.int64)
    indices = _indices(lambda k: j.lax.broadcasted_iota(np.int64, shape, k), zero, start, moves)
    return x.at[tuple(indices)].get(mode="promise_in_bounds")


def _places(like: Array, shape: Shape, start: Index, moves: Moves) -> list[Array]:
    """`_indices` as arrays, which together broadcast to `shape`."""
    counts = [positions(size, k, len(shape), like) for k, size in enumerate(shape)]
    still = [0 * count for count, move in zip(counts, moves) if not any(move)]
    return _indices(counts.__getitem__, sum(still, positions(1, 0, 1, like)[0]), start, moves)


def _batch(args: Sequence[Array], batched: Any, shape: Shape, start: Index, moves: Moves) -> Array:
    rows = (1, *[0] * len(start))
    return strided(
        args[0], shape=(len(args[0]), *shape), start=(0, *start), moves=(rows, *[(0, *m) for m in moves])
    )


# The view has no `write_back`: where it repeats an element, the copy that was not written to would undo the write.
strided: Primitive = routing(
    "strided",
    spec=lambda x, shape, start, moves: Spec(shape, x.dtype),
    numpy=_strided,
    xla=_lower,
    view=View(None),
    vjp=(
        lambda g, shape, start, moves: AddInto(
            scatter, (g, *_places(g, shape, start, moves)), {"axis": 0, "add": True}
        ),
    ),
    selects=True,
    batch=_batch,
)
