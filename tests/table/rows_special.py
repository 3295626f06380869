"""Rows for `ax.special`. Their edge values are in tests/special."""

import numpy as np
import scipy.special

import arrayx as ax
from tests.table.row import COMPLEX, FLOATING, PAIRS, REAL_FLOATING, Op

POSITIVE, UNIT = (0.2, 3), (0.05, 0.95)


def row(name, dtypes=REAL_FLOATING, **fields):
    def reference(*args, **options):
        dtype = next(x.dtype for x in args if isinstance(x, np.ndarray))
        return np.asarray(getattr(scipy.special, name)(*args, **options), dtype)

    return Op(getattr(ax.special, name), dtypes=dtypes, **{"reference": reference, "ulps": 64, **fields})


def over_axes(f, x):
    return f(x, axis=None), f(x, axis=1), f(x, axis=(2, 0))


ROWS = [
    *(row(name, domain=(-2, 2)) for name in ("erf", "erfc", "ndtr", "log_ndtr")),
    *(row(name, COMPLEX, domain=(-2, 2), variant="complex") for name in ("erf", "erfc", "ndtr", "log_ndtr")),
    *(
        row(name, COMPLEX, no_derivative="psi's raises", variant="complex", ulps=256)
        for name in ("gamma", "psi")
    ),
    row(
        "zeta",
        COMPLEX,
        domain=(1.5, 3),
        no_derivative="it raises",
        no_symbolic="it runs on the host",
        variant="on_the_host",
    ),
    row("erfcx", domain=(-2, 30), ulps=256),
    row("sinc", FLOATING, domain=(-2, 2)),
    *(row(name) for name in ("expit", "i0", "i0e", "i1", "i1e")),
    *(row(name, domain=(-12, 12)) for name in ("j0", "j1")),
    *(row(name, domain=(0.2, 12)) for name in ("y0", "y1")),
    *(row(name, domain=POSITIVE) for name in ("k0", "k0e", "k1", "k1e")),
    *(row(name, shapes=PAIRS, domain=(0.5, 3), ulps=256) for name in ("kv", "kve")),
    *(row(name, domain=UNIT) for name in ("erfinv", "ndtri", "logit")),
    *(row(name, domain=POSITIVE) for name in ("entr", "gamma", "gammaln", "psi")),
    *(row(name, FLOATING, shapes=PAIRS, domain=POSITIVE) for name in ("xlogy", "xlog1py")),
    *(row(name, shapes=PAIRS, domain=POSITIVE) for name in ("rel_entr", "boxcox", "betaln")),
    *(row(name, domain=POSITIVE, call=lambda f, x: f(1.75, x)) for name in ("gammainc", "gammaincc", "zeta")),
    row(
        "zeta",
        domain=(-3, 0.5),
        no_derivative="it raises",
        variant="riemann",
        ulps=256,
    ),
    row("betainc", domain=UNIT, call=lambda f, x: f(1.5, 2.25, x)),
    *(row(name, domain=POSITIVE, call=lambda f, x: f(3.0, x)) for name in ("chdtr", "chdtrc")),
    *(row(name, domain=POSITIVE, call=lambda f, x: f(3.0, 5.0, x)) for name in ("fdtr", "fdtrc")),
    row("stdtr", call=lambda f, x: f(3.0, x)),
    row("polygamma", domain=POSITIVE, call=lambda f, x: f(2, x)),
    row("multigammaln", domain=(1.2, 4), call=lambda f, x: f(x, 3)),
    *(row(name, shapes=[[(2, 3, 4)]], call=over_axes) for name in ("softmax", "log_softmax", "logsumexp")),
]
