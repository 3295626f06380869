"""The singular value decomposition of a tall matrix, from QR factors of blocks of its rows.

LAPACK starts with a QR factorisation too, but passes over the whole matrix for each column.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.settings import BLOCK_BYTES
from arrayx._host.threads import for_each

_ELEMENTS = 8000  # of a block; with more, BLAS wakes threads of its own
_MAX_COLUMNS = 48  # with more, the blocks are hardly taller than their factors
_BLOCKS_PER_TASK = 16


def _is_tall(x: NDArray) -> bool:
    is_large = x.size >= max(BLOCK_BYTES // 4, 2 * _ELEMENTS)
    return x.ndim == 2 and x.dtype.kind == "f" and x.shape[1] <= _MAX_COLUMNS and is_large


def _by_lapack(x: NDArray, vectors: bool) -> Any:
    return np.linalg.svd(x, full_matrices=False) if vectors else np.linalg.svdvals(x)


def svd(x: NDArray, vectors: bool) -> Any:
    """What `np.linalg.svd` gives without full matrices, up to the signs of the vectors."""
    if not _is_tall(x):
        return _by_lapack(x, vectors)
    width = x.shape[1]
    rows = _ELEMENTS // width
    count = len(x) // rows
    end, double = count * rows, np.dtype(np.float64)
    parts = [slice(k, k + _BLOCKS_PER_TASK) for k in range(0, count, _BLOCKS_PER_TASK)]
    blocks = x[:end].reshape(count, rows, width)
    u = np.empty(x.shape if vectors else (0, width), double)
    q = u[:end].reshape(-1, rows, width)
    # The rows that are left over join the triangular factors as they are.
    stacked = np.empty((count * width + len(x) - end, width))
    r, stacked[count * width :] = stacked[: count * width].reshape(count, width, width), x[end:]

    def factor(task: int) -> None:
        part = parts[task]
        if vectors:
            q[part], r[part] = np.linalg.qr(blocks[part].astype(double, copy=False))
        else:
            r[part] = np.linalg.qr(blocks[part].astype(double, copy=False), "r")

    for_each(factor, len(parts))
    if not np.isfinite(stacked).all():  # LAPACK scales a matrix whose columns' lengths would overflow
        return _by_lapack(x, vectors)
    if not vectors:
        return svd(stacked, False).astype(x.dtype)
    inner, values, vh = svd(stacked, True)
    turns, u[end:] = inner[: count * width].reshape(r.shape), inner[count * width :]

    def combine(task: int) -> None:
        q[parts[task]] = q[parts[task]] @ turns[parts[task]]

    for_each(combine, len(parts))
    return tuple(y.astype(x.dtype, copy=False) for y in (u, values, vh))
