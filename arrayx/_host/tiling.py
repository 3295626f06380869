"""Running one large operation by its NumPy kernel a tile at a time, in threads, so that its temporaries stay small.

Tiles and the order of their partial results follow from shapes alone, so the number of threads changes no bit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Params
from arrayx._base.settings import BLOCK_BYTES
from arrayx._base.tilings import Tiling
from arrayx._host.threads import for_each
from arrayx._ir.ops import Op

FEWEST_ELEMENTS = BLOCK_BYTES // 128  # of an operand; two with fewer seldom broadcast to much work
LEAST_WORK = BLOCK_BYTES / 2  # nanoseconds; for less, waking a thread costs more than it saves
_SHORTEST_RUN = BLOCK_BYTES // 256  # of adjacent bytes in a tile, for a kernel that waits for memory
_FEWEST_TO_MERGE = 8  # rows in a tile; with fewer, the partial results are nearly as large as the operand


def _length(op: Op, tiling: Tiling) -> Any:
    if tiling.axis is None:
        return op.operand_specs[0].shape[tiling.operands[0]]  # type: ignore[index]
    return op.spec.shape[tiling.axis]


def _row_bytes(op: Op, tiling: Tiling) -> int:
    """The most bytes that the result or an operand has for one place on the axis that is cut."""
    sizes = [x.nbytes for x, axis in zip(op.operand_specs, tiling.operands) if axis is not None]
    return max(max(op.nbytes, *sizes, 1) // int(_length(op, tiling)), 1)


def _suits(op: Op, tiling: Tiling, first: NDArray) -> bool:
    rows, axis = max(BLOCK_BYTES // _row_bytes(op, tiling), 1), tiling.operands[0]
    if tiling.axis is None and rows < _FEWEST_TO_MERGE:
        return False
    if op.prim.elementwise or axis is None:
        stride = math.prod(op.spec.shape[(tiling.axis or 0) + 1 :]) * op.spec.dtype.itemsize
    else:
        stride = abs(first.strides[axis])
    return bool(rows >= _length(op, tiling) or rows * stride * max(op.prim.cost / 2, 1) ** 2 >= _SHORTEST_RUN)


def _best_tiling(op: Op, first: NDArray) -> Tiling | None:
    """The outermost cut that gives small tiles, or else the finest."""
    tilings = [tiling for tiling in op.tilings if _suits(op, tiling, first)]
    if not op.prim.elementwise and not first.flags.c_contiguous:
        tilings.sort(
            key=lambda tiling: 0 if (axis := tiling.operands[0]) is None else -abs(first.strides[axis])
        )
    return min(tilings, key=lambda tiling: max(_row_bytes(op, tiling), BLOCK_BYTES), default=None)


def run(op: Op, params: Params, values: Sequence[NDArray]) -> NDArray | None:
    """The result, or None if the operation is too small or cannot be cut."""
    if op.cost < LEAST_WORK or (tiling := _best_tiling(op, values[0])) is None:
        return None
    prim, total, (axis, axes, merging) = op.prim, _length(op, tiling), tiling
    count = math.ceil(total / max(BLOCK_BYTES // _row_bytes(op, tiling), 1))
    length = math.ceil(total / (count + (count % 2 if count < 8 else 0)))  # or one of two threads would wait
    results: Any = np.empty(op.spec.shape, op.spec.dtype) if merging is None else [None] * -(-total // length)

    def run_tile(k: int) -> None:
        def tile(x: NDArray, own: int | None) -> NDArray:
            return x if own is None else x[(*[slice(None)] * own, slice(k * length, (k + 1) * length))]

        operands = map(tile, values, axes)
        if merging is not None:
            results[k] = merging.start(*operands, **params)
            return
        target = tile(results, axis)
        found = prim.numpy(*operands, **params, **({"out": target} if prim.ufunc or prim.takes_out else {}))
        if found is not target:
            target[...] = found

    for_each(run_tile, -(-total // length))
    if merging is not None:
        results = merging.finish(merging.merge(np.array(results), **params), op.operand_specs[0], **params)
    return np.asarray(results, op.spec.dtype)
