"""NumPy's own functions after `enable_dispatch(numpy=True)`, and the libraries that are written in them."""

import dask.array as da
import einops
import numpy as np
import opt_einsum
import pandas as pd
import pint
import pytest
import xarray as xr
from matplotlib import cbook
from matplotlib.figure import Figure
from scipy import integrate, optimize, special

import arrayx as ax
from tests.helpers import close, leaf

UNITS = pint.UnitRegistry()
DATA = np.random.default_rng(0).uniform(0.5, 2, (6, 4))
CALLS = """\
np.exp(x) + np.maximum.accumulate(x)
np.concatenate([x, DATA]).mean(0)
np.linalg.solve(x[:4], np.fft.fft(x[4]).real)
np.lib.stride_tricks.sliding_window_view(x, 2, 0)
np.add(x, 1, out=x * 2, where=DATA > 1)
np.where(DATA > 1, x, 0) + np.zeros_like(x) + np.ones(4, like=x)
gaps.groupby("g").std() + gaps.groupby("g").median()
gaps.groupby_bins("s", 2).mean()
gaps.rolling(t=3, min_periods=1, center=True).mean()
gaps.rolling(t=2).reduce(np.nanmax)
gaps.cumulative("t").sum()
gaps.resample(t="2D").max()
gaps.coarsen(t=4, boundary="pad").sum()
xr.align(gaps[:4], gaps[2:], join="outer")[1].fillna(gaps.mean())
gaps.combine_first(full).shift(t=1).roll(s=1)
gaps.quantile([0.2, 0.5], "t") + full.quantile(0.3, "t", skipna=False)
gaps.weighted(full).var("t")
gaps.cumprod("s").sortby("g").stack(z=["t", "s"]).unstack()
full.differentiate("s") + full.cumulative_integrate("s")
full.pad(s=1, mode="mean").pad(t=1, constant_values={"t": (1, 2)})
xr.cov(gaps, full**2, "t") + xr.ufuncs.arctan2(full, 2).sum("t")
xr.apply_ufunc(np.cbrt, full).clip(0.9, 1.1).isel(t=[0, 0, 3])
xr.Dataset({"a": full, "b": gaps}).to_dataarray().max("variable")
xr.polyval(full, xr.DataArray([1.0, 2.0], coords={"degree": [0, 2]}))
np.hypot(x * UNITS.m, UNITS.Quantity(x, "km")).to("cm").std(axis=0)
np.concatenate([UNITS.Quantity(x, "m"), UNITS.Quantity(x, "km")])
(blocks.T @ blocks).var(0) + blocks.cumsum(0)[::2].max(0)
da.concatenate([blocks, da.exp(blocks)]).rechunk(5).mean(1)
einops.reduce(einops.repeat(x, "(a b) c -> a b c d", a=2, d=3), "a b c d -> c a", "mean")
einops.einsum(einops.rearrange([x, x], "k a b -> b a k"), x, "b a k, a b -> k")
einops.pack([x, x[:, 0]], "a *")[0]
opt_einsum.contract("ab,ac,dc->db", x, DATA, x)""".splitlines()


@pytest.fixture(autouse=True, scope="module")
def dispatch():
    with ax.enable_dispatch():
        yield


@pytest.fixture(autouse=True)
def numpy_dispatch(dispatch):
    with ax.enable_dispatch(numpy=True):
        yield


def evaluated(call, x):
    coordinates = {
        "t": pd.date_range("2020", periods=6),
        "s": np.arange(4.0) ** 2,
        "g": ("t", np.arange(6) % 2),
    }
    full = xr.DataArray(x, coordinates, ("t", "s"))
    names = {"x": x, "full": full, "gaps": full.where(np.arange(24).reshape(6, 4) % 11 != 5)}
    result = eval(
        call,
        globals()
        | names
        | {"da": da, "einops": einops, "opt_einsum": opt_einsum, "blocks": da.from_array(x, 3)},
    )
    if isinstance(result, da.Array):
        return result.compute(scheduler="sync")
    return result.data if isinstance(result, xr.DataArray) else getattr(result, "magnitude", result)


@pytest.mark.parametrize("place", ["cpu", "xla"])
@pytest.mark.parametrize("call", CALLS)
def test_a_library_keeps_the_array_and_its_gradient(call, place):
    expected = evaluated(call, DATA)
    result, pull_back = ax.vjp(lambda x: evaluated(call, x), ax.asarray(DATA, device=place))
    assert isinstance(result, ax.Array) and result.device.type == place
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-10)
    weights, direction = (
        np.random.default_rng(1).normal(size=shape) for shape in (expected.shape, DATA.shape)
    )
    (gradient,) = pull_back(ax.asarray(np.where(np.isnan(expected), 0, weights), device=place))
    ahead, behind = (np.nansum(evaluated(call, DATA + h * direction) * weights) for h in (1e-6, -1e-6))
    close((gradient * direction).sum(), (ahead - behind) / 2e-6, rtol=1e-5)


def test_the_tape_passes_through_xarray_and_the_deep_copy_of_an_ndarray():
    x = leaf(DATA, "cpu")
    evaluated("(2 * gaps).groupby('g').sum().sum()", x).backward()
    close(x.grad, np.where(np.arange(24).reshape(6, 4) % 11 != 5, 2, 0), dtype=ax.float64)
    x = ax.asarray(DATA, copy=True).requires_grad_()
    (evaluated("gaps.copy().sum()", x) + x.sum()).backward()
    close(x.grad, np.where(np.arange(24).reshape(6, 4) % 11 != 5, 2, 1), dtype=ax.float64)
    tensor = leaf(DATA, "cpu")  # whose deep copy is a new leaf
    with pytest.raises(RuntimeError, match="gradient would be lost"):
        (evaluated("gaps.copy().sum()", tensor) + tensor.sum()).backward()


def test_without_the_switch_numpy_gives_ndarrays():
    x = ax.ones(2)
    assert type(np.exp(x)) is type(np.sum(x)) is ax.Array and type(np.asarray(x)) is np.ndarray
    ax.enable_dispatch(numpy=False)
    assert type(np.exp(x)) is type(np.cumsum(x)) is np.ndarray


def test_what_has_no_counterpart_runs_on_the_host_and_is_refused_by_name():
    assert type(np.emath.sqrt(ax.ones(2))) is ax.Array
    close(special.erf(ax.zeros(1)), [0])
    with pytest.raises(RuntimeError, match=r"scimath\.sqrt runs on the host"):
        np.emath.sqrt(leaf([1.0], "cpu"))


def test_an_ndarray_in_place_stays_one():
    total = np.ones(2)
    total += ax.ones(2, device="xla")
    assert type(total) is np.ndarray and total.tolist() == [2, 2]


def test_pandas_and_matplotlib_take_an_array(device):
    x = ax.tensor(DATA, device=device)
    pd.testing.assert_frame_equal(pd.DataFrame(x), pd.DataFrame(DATA))
    pd.testing.assert_frame_equal(
        pd.DataFrame({"a": x[:, 0]}).assign(b=x[:, 1]), pd.DataFrame(DATA[:, :2], columns=["a", "b"])
    )
    pd.testing.assert_series_equal(x[:, 0] * pd.Series(x[:, 1]), pd.Series(DATA[:, 0] * DATA[:, 1]))
    axes = Figure().subplots()
    (line,) = axes.plot(x[:, 0], x[:, 1])
    axes.scatter(x[:, 0], x[:, 1], c=x[:, 2], s=x[:, 3])
    axes.errorbar(x[0], x[1], x[2])
    axes.fill_between(x[0], x[1], x[2])
    axes.bar(x[0], x[1])
    axes.contourf(x)
    axes.imshow(x)
    assert axes.hist(x[:, 0])[0].tolist() == np.histogram(DATA[:, 0])[0].tolist()
    axes.figure.draw_without_rendering()
    assert line.get_xydata().tolist() == DATA[:, :2].tolist()


@pytest.mark.parametrize("numpy", [False, True])
@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_scipy_s_solvers_take_functions_that_return_arrays(place, numpy):
    ax.enable_dispatch(numpy=numpy)
    t = ax.linspace(0, 1, 8, device=place)

    def residuals(p):
        p = ax.asarray(p)
        return p[0] * ax.exp(-p[1] * t) - 2 * ax.exp(-3 * t)

    def loss(p):
        return (residuals(p) ** 2).sum()

    found = [optimize.minimize(loss, [1, 1], method="Nelder-Mead").x]
    for method in ("BFGS", "L-BFGS-B", "SLSQP", "CG", "TNC", "trust-constr"):
        found.append(optimize.minimize(loss, [1, 1], jac=ax.grad(loss), method=method, tol=1e-9).x)
    found.append(optimize.minimize(ax.value_and_grad(loss), ax.ones(2), jac=True).x)
    found.append(
        optimize.minimize(loss, [1, 1], jac=ax.grad(loss), hess=ax.hessian(loss), method="trust-exact").x
    )
    for method in ("trf", "lm"):
        found.append(optimize.least_squares(residuals, [1, 1], ax.jacobian(residuals), method=method).x)
    found.append(optimize.curve_fit(lambda t, a, b: a * ax.exp(-b * ax.asarray(t)), t, 2 * ax.exp(-3 * t))[0])
    found.append(optimize.root(lambda p: residuals(p)[:2], [1, 1]).x)
    np.testing.assert_allclose(found, [[2, 3]] * len(found), rtol=1e-3)

    def decay(time, y):
        return -ax.asarray(y, device=place)

    for options in ({}, {"method": "Radau", "jac": ax.jacobian(decay, 1)}, {"method": "LSODA"}):
        solution = integrate.solve_ivp(decay, (0, 1), ax.ones(2), rtol=1e-8, **options)
        np.testing.assert_allclose(solution.y[:, -1], np.exp(-1), rtol=1e-5)


@pytest.mark.parametrize("make", [ax.asarray, ax.tensor])
def test_every_kind_is_a_mask_for_pandas_and_has_columns_for_matplotlib(make):
    assert pd.Series([5, 6, 7]).iloc[make([False, False, True])].tolist() == [7]
    assert [box["med"] for box in cbook.boxplot_stats(make([[1.0, 2.0], [3.0, 6.0]]))] == [2, 4]
