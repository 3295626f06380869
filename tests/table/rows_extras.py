"""Rows for `einsum` and the other functions taken from NumPy."""

import numpy as np

import arrayx as ax
from tests.table.row import ANY, INTEGER, REAL, Op

BINS = [2, 0, 2, 4]


def weighted_bins(f, weights):
    return f(np.array(BINS) if f is np.bincount else BINS, weights, minlength=6)


ROWS = [
    Op(ax.diag, dtypes=ANY, shapes=[[(3,)], [(2, 3)], [(0,)]], call=lambda f, x: (f(x), f(x, k=-1))),
    Op(
        ax.einsum,
        dtypes=ANY,
        shapes=[[(2, 3, 3), (3, 2), (1, 2)]],
        call=lambda f, x, y, z: (f("...ij,jk,...k->i...", x, y, z), f("bii->ib", x), f("ij,kl", y, z)),
    ),
    Op(
        ax.median,
        dtypes=REAL,
        shapes=[[(2, 3, 4)]],
        call=lambda f, x: (f(x), f(x, axis=1), f(x, axis=(2, 0), keepdims=True)),
    ),
    Op(
        ax.bincount,
        dtypes=INTEGER,
        shapes=[[(7,)], [(0,)]],
        domain=(0, 4),
        reads_values=True,
        no_derivative="the result is an integer",
    ),
    Op(
        ax.bincount,
        dtypes=REAL,
        shapes=[[(4,)]],
        call=weighted_bins,
        no_symbolic="the row has a fixed number of bins to weigh",
        variant="weights",
    ),
    Op(
        ax.unravel_index,
        dtypes=INTEGER,
        domain=(0, 23),
        call=lambda f, x: (*f(x, (2, 3, 4)), *f(x, (6, 4), order="F")),
        no_derivative="the result is an integer",
    ),
    Op(
        ax.convolve,
        dtypes=ANY,
        shapes=[[(5,), (2,)], [(3,), (6,)], [(4,), (4,)], [(), (2,)]],
        call=lambda f, x, y: [f(x, y, mode) for mode in ("full", "same", "valid")],
    ),
]

WITHOUT_ROW = {
    **dict.fromkeys([ax.enable_dispatch, ax.disable_dispatch, ax.dispatch_report], "it takes no array"),
    **dict.fromkeys([ax.save, ax.load, ax.load_exported], "it reads or writes a file"),
    **dict.fromkeys([ax.export, ax.implicit], "it transforms functions"),
    ax.to_numpy: "it returns no Array",
    ax.symbolic_shape: "it makes a shape, and takes no array",
}
