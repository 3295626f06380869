"""Rows for the functions that work element by element."""

import numpy as np

import arrayx as ax
from tests.table.row import ANY, BOOL, DISCRETE, FLOATING, INTEGER, NUMERIC, PAIRS, REAL, REAL_FLOATING, Op

POSITIVE, UNIT = (0.2, 3), (-0.9, 0.9)


def pair(function, dtypes, **fields):
    return Op(function, dtypes=dtypes, shapes=PAIRS, **fields)


ROWS = [
    *(Op(f) for f in (ax.exp, ax.expm1, ax.sin, ax.cos, ax.atan, ax.sinh, ax.cosh, ax.tanh, ax.asinh)),
    *(Op(f, domain=POSITIVE) for f in (ax.log, ax.log1p, ax.log2, ax.log10, ax.sqrt, ax.reciprocal)),
    *(Op(f, domain=UNIT) for f in (ax.tan, ax.asin, ax.acos, ax.atanh)),
    Op(ax.acosh, domain=(1.2, 3)),
    *(
        Op(f, dtypes=NUMERIC)
        for f in (ax.abs, ax.negative, ax.positive, ax.sign, ax.square, ax.conj, ax.round)
    ),
    *(Op(f, dtypes=NUMERIC, view=True) for f in (ax.real, ax.imag)),
    *(Op(f, dtypes=REAL) for f in (ax.floor, ax.ceil, ax.trunc)),
    *(pair(f, ANY) for f in (ax.add, ax.multiply)),
    pair(ax.subtract, NUMERIC),
    pair(ax.divide, NUMERIC, domain=POSITIVE),
    *(pair(f, REAL) for f in (ax.floor_divide, ax.remainder, ax.maximum, ax.minimum)),
    *(pair(f, REAL_FLOATING) for f in (ax.atan2, ax.hypot, ax.logaddexp, ax.copysign, ax.nextafter)),
    pair(ax.pow, NUMERIC, domain=POSITIVE),
    Op(ax.pow, dtypes=NUMERIC, call=lambda f, x: (f(x, 2), f(x, 3), f(x, 4), f(x, 5)), variant="fixed"),
    Op(ax.pow, dtypes=FLOATING, call=lambda f, x: (f(x, 0.5), f(2.5, x)), domain=POSITIVE, variant="scalar"),
    Op(ax.clip, dtypes=REAL, shapes=[[(2, 3), (3,), (2, 1)], [(), (), ()]]),
    Op(ax.clip, dtypes=REAL, call=lambda f, x: (f(x, 1, 2), f(x, max=1), f(x)), variant="scalar"),
    *(
        pair(f, ANY, no_derivative=DISCRETE)
        for f in (ax.equal, ax.not_equal, ax.logical_and, ax.logical_or, ax.logical_xor)
    ),
    *(pair(f, REAL, no_derivative=DISCRETE) for f in (ax.less, ax.less_equal, ax.greater, ax.greater_equal)),
    Op(ax.logical_not, dtypes=ANY, no_derivative=DISCRETE),
    *(
        Op(
            f,
            prepare=lambda x: [np.where(x.real > 1, np.inf, np.where(x.real < -1, np.nan, x))],
            no_derivative=DISCRETE,
        )
        for f in (ax.isnan, ax.isinf, ax.isfinite)
    ),
    Op(ax.signbit, dtypes=REAL_FLOATING, no_derivative=DISCRETE),
    Op(ax.bitwise_invert, dtypes=BOOL + INTEGER, no_derivative=DISCRETE),
    *(
        pair(f, BOOL + INTEGER, no_derivative=DISCRETE)
        for f in (ax.bitwise_and, ax.bitwise_or, ax.bitwise_xor)
    ),
    *(
        pair(f, INTEGER, domain=(0, 70), no_derivative=DISCRETE)
        for f in (ax.bitwise_left_shift, ax.bitwise_right_shift)
    ),
    Op(
        ax.where,
        dtypes=ANY,
        shapes=[[(2, 1), (2, 3), (3,)], [(), (), ()]],
        prepare=lambda c, x, y: [c.real > c.real.mean(), x, y],
    ),
]
