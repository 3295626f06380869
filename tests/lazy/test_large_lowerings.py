"""Lowerings that only large arrays on the host take."""

import math

import numpy as np
import pytest

import arrayx as ax

REDUCTIONS = [
    ((70_001,), None),
    ((3, 9000), 1),
    ((9000, 3), 1),
    ((9001, 3), 0),
    ((1003, 37), 0),
    ((21, 33, 20), 1),
    ((21, 33, 20), (0, 2)),
    ((9, 40_000), 0),
    ((30_000, 6, 5), 1),
    ((9001, 1), 0),
]


@pytest.mark.parametrize(("shape", "axis"), REDUCTIONS)
def test_reductions_of_fused_operands(shape, axis, compiled):
    rng = np.random.default_rng(0)
    data, row = rng.normal(size=shape), rng.normal(size=shape[-1])

    def results(xp, x, row):
        y = xp.where(x > 1, x, x * row + 1)
        holed = xp.where(x > 3, math.nan, y)
        return [
            xp.sum(y, axis=axis),
            xp.max(holed, axis=axis),
            xp.var(y, axis=axis),
            xp.any(x > 2.5, axis=axis),
        ]

    ours = results(ax, ax.asarray(data, device=compiled), ax.asarray(row, device=compiled))
    ax.sync()
    for actual, expected in zip(ours, results(np, data, row)):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-11, strict=True)


def test_long_single_precision_sums_keep_their_digits(compiled):
    tenths = ax.asarray(np.full((2_000_000, 8), 0.1, np.float32), device=compiled)
    totals = [ax.sum(tenths) / 8, ax.sum(tenths, axis=0)[0]]
    assert ax.stack(totals).tolist() == pytest.approx([200_000, 200_000], rel=3e-5)


def test_an_error_inside_a_streamed_reduction_is_raised(compiled):
    exponents = ax.asarray(np.arange(-1, 19_999).reshape(1000, 20), device=compiled)
    with pytest.raises(ValueError, match="negative"):
        ax.sum(2**exponents, axis=0).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_circular_functions_are_within_four_ulps_everywhere(dtype, compiled):
    u = np.random.default_rng(0).uniform(-1, 1, 5000)
    huge = u * np.logspace(-30, math.log10(np.finfo(dtype).max) - 0.1, u.size)
    special = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]
    parts = special, u, np.sign(u) - u**9, 9 * u, np.round(1e5 * u) * (math.pi / 2), huge
    data = np.concatenate(parts).astype(dtype)
    x = ax.asarray(data, device=compiled)
    results = {name: getattr(ax, name)(x) for name in ("sin", "cos", "tan", "asin", "acos")}
    ax.sync()
    for name, actual in results.items():
        with np.errstate(invalid="ignore"):
            expected = getattr(np, name)(data.astype(np.float64)).astype(dtype)
        np.testing.assert_allclose(actual, expected, rtol=4 * np.finfo(dtype).eps, err_msg=name)
        assert np.signbit(actual.numpy()[:2]).tolist() == np.signbit(expected[:2]).tolist()


def test_singular_values_of_a_large_single_precision_matrix(device):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(130, 100)) @ rng.normal(size=(100, 200))).astype(np.float32)
    x, expected = ax.asarray(data, device=device), np.linalg.svdvals(data)
    np.testing.assert_allclose(ax.linalg.svdvals(x), expected, atol=2e-7 * expected[0], strict=True)
    assert ax.linalg.matrix_rank(x).item() == 100


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32, np.float64])
@pytest.mark.parametrize("tied", [False, True])
def test_large_stable_argsort(dtype, tied):
    data = np.random.default_rng(0).normal(size=(70, 90)) * (3 if tied else 1e9)
    data = np.round(data).astype(np.int64).astype(dtype)
    if tied and data.dtype.kind == "f":
        data[::9, :6] = [-0.0, math.nan, 0.0, -math.nan, math.inf, -math.inf]
    for axis in (0, 1):
        np.testing.assert_array_equal(
            ax.argsort(ax.asarray(data), axis=axis), np.argsort(data, axis, stable=True)
        )


def test_positions_of_extremes_down_columns(compiled):
    data = np.random.default_rng(0).integers(0, 50, (3, 333, 20)).astype(np.float32)
    data[1, [7, 200], 3] = math.nan
    x = ax.asarray(data, device=compiled)
    results = ax.stack([ax.argmax(x, axis=1), ax.argmin(x, axis=1)])
    np.testing.assert_array_equal(results, [data.argmax(1), data.argmin(1)])


def test_large_single_precision_factorisations_and_transforms(compiled):
    data = np.random.default_rng(0).normal(size=(130, 130)).astype(np.float32)
    x = ax.asarray(data, device=compiled)
    (q, r), (u, s, vh), (w, v) = ax.linalg.qr(x), ax.linalg.svd(x), ax.linalg.eigh(x + x.T)
    rebuilt = [
        q @ r,
        u * s @ vh,
        v * w @ v.T - x.T,
        ax.fft.irfftn(ax.fft.rfftn(x, norm="ortho"), norm="ortho"),
    ]
    np.testing.assert_allclose(ax.stack(rebuilt), np.stack([data] * 4), atol=1e-4, strict=True)
