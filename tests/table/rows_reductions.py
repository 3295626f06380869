"""Rows for reductions, sorting, searching and products."""

import numpy as np

import arrayx as ax
from tests.table.row import ANY, DISCRETE, DOUBLING, FLOATING, NUMERIC, REAL, Op


def over_axes(f, x):
    return f(x), f(x, axis=1), f(x, axis=(2, 0), keepdims=True), f(x, axis=())


def reduction(function, dtypes, shapes=((2, 3, 4), (2, 0, 4)), **fields):
    return Op(function, dtypes=dtypes, shapes=[[shape] for shape in shapes], **{"call": over_axes, **fields})


def descending(function, reverse):
    def reference(x, axis, descending=False):
        if not descending:
            return function(x, axis=axis, stable=True)
        return reverse(np.flip(function(np.flip(x, axis), axis=axis, stable=True), axis), x.shape[axis])

    return reference


def both_ways(f, x):
    return f(x, axis=1), f(x, axis=0, descending=True)


def sorted_unique(*fields):
    def reference(x):
        values, first, inverse, counts = np.unique(x, True, True, True)
        return [values, *({"first": first, "inverse": inverse, "counts": counts}[name] for name in fields)]

    return reference


NON_EMPTY = [(2, 3, 4)]

ROWS = [
    reduction(ax.sum, ANY),
    reduction(ax.prod, ANY, domain=(-1.2, 1.2)),
    reduction(ax.mean, NUMERIC, NON_EMPTY),
    *(reduction(f, REAL, NON_EMPTY) for f in (ax.max, ax.min)),
    *(
        reduction(
            f, NUMERIC, NON_EMPTY, call=lambda f, x: (f(x), f(x, axis=(2, 0), correction=1, keepdims=True))
        )
        for f in (ax.var, ax.std)
    ),
    *(reduction(f, ANY, no_derivative=DISCRETE) for f in (ax.all, ax.any, ax.count_nonzero)),
    *(
        reduction(
            f, REAL, NON_EMPTY, call=lambda f, x: (f(x), f(x, axis=1, keepdims=True)), no_derivative=DISCRETE
        )
        for f in (ax.argmax, ax.argmin)
    ),
    *(
        reduction(
            f,
            ANY,
            [(2, 5), (2, 0), (3, 300)],
            call=lambda f, x: (f(x[:, :5], axis=1, include_initial=True), f(x, axis=0)),
            no_symbolic=reason,
        )
        for f, reason in ((ax.cumulative_sum, ""), (ax.cumulative_prod, DOUBLING))
    ),
    Op(
        ax.diff,
        dtypes=ANY,
        shapes=[[(2, 4), (2, 1)]],
        call=lambda f, x, p: (f(x, n=2), f(x, prepend=p, append=p)),
    ),
    reduction(ax.sort, REAL, reference=descending(np.sort, lambda y, n: y), call=both_ways),
    reduction(
        ax.argsort,
        REAL,
        reference=descending(np.argsort, lambda y, n: n - 1 - y),
        call=both_ways,
        no_derivative=DISCRETE,
    ),
    Op(
        ax.searchsorted,
        dtypes=REAL,
        shapes=[[(6,), (2, 3)], [(0,), (2,)]],
        prepare=lambda a, v: [np.sort(a), v],
        call=lambda f, a, v: (f(a, v), f(a, v, side="right")),
        symbolic=lambda n: [(6,), (n, 3)],
        no_derivative=DISCRETE,
    ),
    Op(ax.nonzero, dtypes=ANY, shapes=[[(2, 3)], [(0, 2)]], reads_values=True, no_derivative=DISCRETE),
    Op(ax.isin, dtypes=ANY, shapes=[[(2, 3), (4,)], [(2,), (0,)]], no_derivative=DISCRETE),
    Op(ax.unique_values, sorted_unique(), ANY, reads_values=True),
    Op(ax.unique_counts, sorted_unique("counts"), REAL, reads_values=True),
    Op(ax.unique_inverse, sorted_unique("inverse"), REAL, reads_values=True),
    Op(ax.unique_all, sorted_unique("first", "inverse", "counts"), REAL, reads_values=True),
    Op(
        ax.matmul,
        dtypes=ANY,
        shapes=[[(2, 1, 3, 4), (2, 4, 2)], [(4,), (4,)], [(2, 0), (0, 3)], [(3,), (2, 3, 4)]],
    ),
    Op(ax.matmul, dtypes=FLOATING, shapes=[[(2, 3, 4), (4,)]], variant="vector"),
    Op(
        ax.tensordot,
        dtypes=NUMERIC,
        shapes=[[(2, 3, 4), (3, 4, 2)]],
        call=lambda f, x, y: (f(x, y), f(x, y, axes=([0, 2], [2, 1]))),
    ),
    Op(ax.vecdot, dtypes=NUMERIC, shapes=[[(2, 3, 4), (3, 1)]], call=lambda f, x, y: f(x, y, axis=-2)),
]
