"""Writing a case once, to run it on ndarrays and on Arrays."""

import numpy as np
import scipy.sparse

import arrayx as ax

_rng = np.random.default_rng(11)
X = _rng.normal(size=(60, 4))
Y = X @ np.linspace(2, -1, 4) + 0.5 * _rng.normal(size=60)
LABELS = (Y + 1.5 * _rng.normal(size=60) > 0).astype(int)


def same(got, want):
    """The same shapes, kinds of element and values, in whichever type of array."""
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            same(*pair)
        return
    got, want = (np.asarray(a.toarray() if scipy.sparse.issparse(a) else a) for a in (got, want))
    assert (got.shape, got.dtype.kind) == (want.shape, want.dtype.kind)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-9, equal_nan=False)
    else:
        assert got.tolist() == want.tolist()


def workflow(case):
    """The test that `case(put)` gives the same whether `put` makes ndarrays or Arrays."""

    def test(place):
        same(case(lambda values: ax.asarray(np.array(values), device=place)), case(np.array))

    test.__name__, test.__doc__ = case.__name__, case.__doc__
    return test
