"""Rows for the functions that scripts ported from PyTorch expect."""

import numpy as np

import arrayx as ax
from tests.table.row import ANY, DOUBLING, NUMERIC, REAL, REAL_FLOATING, Op

INDEX = np.array([[2, 0, 2, 2], [1, 1, 0, 3]])


def scatter_reduce(x, dim, index, src, reduce, include_self):
    out = x.copy()
    for row, column in np.ndindex(x.shape):
        if row < len(index) and column in index[row]:
            values = [*src[row, index[row] == column], *[x[row, column]] * include_self]
            out[row, column] = getattr(np, reduce)(values)
    return out


def index_add(x, dim, index, source, alpha):
    out = x.copy()
    np.add.at(out, (slice(None), index), alpha * source)
    return out


def cdist(x, y, p, compute_mode=None):
    return np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, -1)


def norm(x, p, dim, keepdim):
    return np.linalg.norm(x, p, dim, keepdim)


ROWS = [
    Op(ax.clone, np.copy, ANY),
    Op(ax.as_tensor, np.asarray, ANY, view=True),
    *(
        Op(f, dtypes=NUMERIC, shapes=[[(2, 3)]], call=lambda f, x: (f(x), f(x, 1)), no_symbolic=reason)
        for f, reason in ((ax.cumsum, ""), (ax.cumprod, DOUBLING))
    ),
    Op(ax.dot, dtypes=NUMERIC, shapes=[[(3,), (3,)], [(0,), (0,)]]),
    Op(ax.bmm, np.matmul, shapes=[[(2, 3, 4), (2, 4, 2)]]),
    Op(ax.narrow, lambda x, *_: x[:, 2:4], ANY, [[(2, 5)]], lambda f, x: f(x, 1, -3, 2), view=True),
    Op(
        ax.unflatten,
        lambda x, *_: x.reshape(2, 3, 2),
        ANY,
        [[(2, 6)]],
        lambda f, x: f(x, -1, (3, -1)),
        view=True,
    ),
    Op(ax.index_add, index_add, NUMERIC, [[(2, 3), (2, 4)]], lambda f, x, s: f(x, 1, INDEX[0], s, alpha=2)),
    *(
        Op(
            ax.scatter_reduce,
            scatter_reduce,
            REAL if reduce in ("amax", "sum") else REAL_FLOATING,
            [[(3, 4), (2, 4)]],
            lambda f, x, src, reduce=reduce: [
                f(x, 1, INDEX, src, reduce, include_self=k) for k in (True, False)
            ],
            variant=reduce,
        )
        for reduce in ("sum", "prod", "mean", "amax", "amin")
    ),
    Op(
        ax.masked_select,
        lambda x, mask: x[:, mask].ravel(),
        ANY,
        [[(2, 4)]],
        lambda f, x: f(x, INDEX[0] > 1),
        reads_values=True,
    ),
    Op(
        ax.norm,
        norm,
        REAL_FLOATING,
        [[(2, 3, 2)]],
        lambda f, x: (f(x, 3, 1, True), f(x, "fro", (0, 1), False), f(x, "nuc", (2, 0), True)),
        variant="as in PyTorch",
    ),
    Op(
        ax.cdist,
        cdist,
        REAL_FLOATING,
        [[(2, 3, 4), (2, 4)], [(0, 2), (3, 2)]],
        lambda f, x, y: (f(x, y, 1), f(x, y, 2), f(x, y, 2, "use_mm_for_euclid_dist")),
    ),
]

WITHOUT_ROW = {
    **dict.fromkeys([ax.is_tensor, ax.is_floating_point], "it returns no array"),
    **dict.fromkeys(
        [ax.set_default_dtype, ax.get_default_dtype, ax.is_autocast_enabled, ax.is_inference_mode_enabled],
        "it controls the engine",
    ),
}
