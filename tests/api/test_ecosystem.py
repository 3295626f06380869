"""array-api-compat, array-api-extra and Hypothesis's strategies, on arrayx arrays."""

import math

import array_api_compat as compat
import array_api_extra as xpx
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.array_api import make_strategies_namespace

import arrayx as ax


def test_compat_helpers(device):
    x = ax.ones((2, 3), device=device)
    assert compat.array_namespace(x, 1.0, None) is ax and compat.is_array_api_obj(x)
    assert (compat.device(x), compat.size(x), compat.to_device(x, "cpu").device) == (device, 6, "cpu")
    assert compat.is_writeable_array(x) and not compat.is_lazy_array(x + 1)
    assert not (compat.is_numpy_array(x) or compat.is_jax_array(x) or compat.is_torch_array(x))


def test_compat_finds_arrays_without_values_lazy():
    seen = [compat.is_lazy_array(ax.ones(2, device="meta"))]
    for transform in (ax.compile(pure=True), ax.vmap):
        transform(lambda x: (seen.append(compat.is_lazy_array(x)), x)[1])(ax.ones(2))
    assert seen == [True] * 3


# Each takes the namespace, a floating matrix and an integer vector.
EXTRA = {
    "angle": lambda xp, x, i: xpx.angle(x + 1j),
    "apply_where": lambda xp, x, i: xpx.apply_where(x > 0, x, xp.log, xp.negative),
    "argpartition": lambda xp, x, i: xpx.argpartition(x, 1)[:, 1],
    "at": lambda xp, x, i: xpx.at(xpx.at(x)[0, 1:].add(2, copy=True))[x < 0].set(7),
    "atleast_nd": lambda xp, x, i: xpx.atleast_nd(x, ndim=4),
    "broadcast_shapes": lambda xp, x, i: xp.broadcast_to(x, xpx.broadcast_shapes(x.shape, (2, 1, 1))),
    "cov": lambda xp, x, i: xpx.cov(x),
    "create_diagonal": lambda xp, x, i: xpx.create_diagonal(x, offset=1),
    "default_dtype": lambda xp, x, i: xp.astype(i, xpx.default_dtype(xp)),
    "diag_indices": lambda xp, x, i: x[xpx.diag_indices(2, xp=xp, device=x.device)],
    "expand_dims": lambda xp, x, i: xpx.expand_dims(x, axis=(0, -1)),
    "isclose": lambda xp, x, i: xpx.isclose(x, x + 1e-5),
    "isin": lambda xp, x, i: xpx.isin(i, i[:1]),
    "kron": lambda xp, x, i: xpx.kron(x, x),
    "lazy_apply": lambda xp, x, i: xpx.lazy_apply(np.cbrt, x, as_numpy=True),
    "nan_to_num": lambda xp, x, i: xpx.nan_to_num(xp.where(x > 1, math.nan, x)),
    "nunique": lambda xp, x, i: xpx.nunique(i),
    "one_hot": lambda xp, x, i: xpx.one_hot(i, 6),
    "pad": lambda xp, x, i: xpx.pad(x, (1, 2), constant_values=3),
    "partition": lambda xp, x, i: xpx.partition(x, 1)[:, 1],
    "searchsorted": lambda xp, x, i: xpx.searchsorted(xp.sort(x, axis=-1), x),
    "setdiff1d": lambda xp, x, i: xp.sort(xpx.setdiff1d(i, i[:1])),
    "union1d": lambda xp, x, i: xp.sort(xpx.union1d(i, i + 1)),
    "unravel_index": lambda xp, x, i: x[xpx.unravel_index(i, x.shape)],
    **{name: lambda xp, x, i, name=name: getattr(xpx, name)(x) for name in ("deg2rad", "rad2deg", "sinc")},
    **{
        name: lambda xp, x, i, name=name: x[getattr(xpx, name)(2, m=3, xp=xp, device=x.device)]
        for name in ("tril_indices", "triu_indices")
    },
    **{
        name: lambda xp, x, i, name=name: getattr(xpx, name)(xp.where(x > 1, math.nan, x), axis=1)
        for name in ("nanmax", "nanmean", "nanmin", "nansum")
    },
}


@pytest.mark.filterwarnings("ignore:.*deprecated:DeprecationWarning")
@pytest.mark.parametrize("name", [name for name in xpx.__all__ if name not in ("__version__", "testing")])
def test_every_function_of_array_api_extra_matches_numpy(name, device):
    x, i = np.array([[0.5, -2.25, 3.5], [1.5, 0.25, -1.75]]), np.array([4, 0, 4, 5])
    with np.errstate(all="ignore"):
        expected = np.asarray(EXTRA[name](compat.array_namespace(x), x, i))
    result = EXTRA[name](ax, ax.tensor(x, device=device), ax.tensor(i, device=device))
    assert isinstance(result, ax.Array) and (result.shape, result.dtype.name) == (
        expected.shape,
        expected.dtype.name,
    )
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-12)
    assert result.device == device or name == "lazy_apply"  # which converts back without naming a device


xps = make_strategies_namespace(ax)


@pytest.mark.parametrize("place", ["cpu", "xla"])
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_hypothesis_draws_arrays_and_indices(place, data):
    dtype, shape = data.draw(xps.scalar_dtypes()), data.draw(xps.array_shapes(min_dims=0, min_side=0))
    with ax.default_device(place):
        x = data.draw(xps.arrays(dtype, shape))
    key = data.draw(xps.indices(shape))
    assert (x.dtype, x.shape, x.device) == (dtype, shape, place)
    np.testing.assert_array_equal(x[key].numpy(), x.numpy()[key])
