"""The executor is invisible: each is as accurate on long and on badly scaled input, measured in a wider type."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

import arrayx as ax

EPS = np.finfo(np.float32).eps


@cache
def similar(*shape):
    """Nearly equal terms: a running total rounds each of them the same way."""
    return (0.1 + 0.001 * np.random.default_rng(0).random(shape)).astype(np.float32)


def uneven(*shape):
    return similar(*shape) * 1000 - np.float32(99.9)


def scaled(factor):
    return lambda *shape: uneven(*shape) * np.float32(factor)


def near_one(*shape):
    return 1 + (uneven(*shape) - np.float32(0.6)) / 100


def seesaw(*shape):
    """Factors whose product is moderate, while that of every other one is far out of range."""
    return near_one(*shape) * np.float32([1e30, 1e-30])[np.indices(shape).sum(0) % 2]


def graded(*shape):
    """Columns whose sizes span five decades, in no order."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=shape) * rng.permutation(np.logspace(0, 5, shape[-1]))).astype(np.float32)


def covariance(n, _):
    return np.cov(graded(4 * n, n).T).astype(np.float32)


class Row(NamedTuple):
    name: str
    ours: Callable  # (array, axis) -> result
    reference: Callable  # the same on an ndarray in double precision
    data: Callable
    cases: list  # of a shape and an axis
    ulps: float  # of each element of the result


LONG = [((300_001, 3), 0), ((3, 300_001), 1), ((2, 40_000, 20), 1), ((5000, 8, 5), (0, 2)), ((7001,), None)]
ONE_AXIS, SHORT = LONG[:3], [((40, 6), 0), ((6, 40), 1)]
SQUARE = [((130, 130), None)]


def reduction(name, data=similar, cases=LONG, ulps=32, module=(ax, np), **options):
    ours, theirs = (lambda x, axis, m=m: getattr(m, name)(x, axis=axis, **options) for m in module)
    return Row(name, ours, theirs, data, cases, ulps)


def formula(name, function, data, cases, ulps):
    return Row(name, lambda x, a: function(ax, x, a), lambda x, a: function(np, x, a), data, cases, ulps)


def product(name, function, shape, ulps=64):
    return formula(name, lambda xp, x, _: function(xp, x), similar, [(shape, None)], ulps)


def factorisation(name, data, pick=lambda result: result, ulps=4):
    return formula(name, lambda xp, x, _: pick(getattr(xp.linalg, name)(x)), data, SQUARE, ulps)


def column_gradient(x, axis):
    return ax.grad(lambda shift: ax.sum((x + shift) * x))(ax.zeros_like(ax.sum(x, axis, keepdims=True)))


def weight_gradient(x, _):
    return ax.grad(lambda w: ax.sum(x @ w))(x[0])


def added_in_one_place(x, _):
    return ax.scatter_add(ax.zeros_like(x[:1]), 0, ax.zeros_like(x, dtype=ax.int64), x)


def filter_gradient(x, _):
    return ax.grad(lambda w: ax.sum(ax.conv1d(x, w) * x[..., 2:]))(ax.ones_like(x[:1, :, :3]))[0, 0]


def class_loss(x, _):
    return ax.fused.cross_entropy(x, ax.zeros(len(x), dtype=ax.int64, device=x.device))


LINALG, SPECIAL = (ax.linalg, np.linalg), (ax.special, special)
ROWS = [
    *(reduction(name) for name in ("sum", "mean", "nansum", "nanmean", "median")),
    *(reduction(name, uneven) for name in ("var", "std")),
    reduction("cumulative_sum", cases=ONE_AXIS),
    *(reduction("vector_norm", module=LINALG, ord=order) for order in (1, 2)),
    *(reduction(name, module=SPECIAL) for name in ("logsumexp", "softmax", "log_softmax")),
    reduction("prod", near_one, ONE_AXIS, ulps=1024),
    reduction("cumulative_prod", near_one, ONE_AXIS, ulps=1024),
    Row("unbroadcast", column_gradient, lambda x, axis: x.sum(axis, keepdims=True), similar, LONG, 32),
    formula("complex sum", lambda xp, x, axis: xp.sum(x * (1 + 2j), axis=axis), similar, ONE_AXIS, 32),
    formula("vecdot", lambda xp, x, axis: xp.vecdot(x, x, axis=axis), similar, ONE_AXIS, 32),
    # Squares, sums or partial products that leave the range.
    *(reduction(name, scaled(2e38), SHORT) for name in ("nanmean", "median")),
    formula(
        "mean in a dtype", lambda xp, x, axis: xp.mean(x, axis=axis, dtype=x.dtype), scaled(2e38), SHORT, 32
    ),
    reduction("var", scaled(4e19), SHORT),
    *(reduction("std", scaled(factor), SHORT) for factor in (1e30, 1e-30)),
    *(
        reduction("vector_norm", scaled(factor), SHORT, module=LINALG, ord=order)
        for factor in (1e30, 1e-30)
        for order in (2, 3, -2)
    ),
    *(reduction(name, seesaw, [((8, 6), 0), ((6, 8), 1)]) for name in ("prod", "cumulative_prod")),
    # Products.
    product("dot", lambda xp, x: x @ x, (2_000_003,)),
    product("reversed dot", lambda xp, x: x[::-1] @ x, (300_001,)),
    product("complex dot", lambda xp, x: (x * (1 + 2j)) @ (x * 1j), (300_001,)),
    product("rows by a vector", lambda xp, x: x @ x[0], (3, 300_001)),
    product("a vector by columns", lambda xp, x: x[:, 0] @ x, (300_001, 5)),
    product("many rows by a vector", lambda xp, x: x @ x[0], (40, 30_001)),
    product("a vector by many columns", lambda xp, x: x[:, 0] @ x, (30_001, 40)),
    product("a few rows by many columns", lambda xp, x: x[:, :3].mT @ x, (100_001, 40)),
    product("thin Gram", lambda xp, x: x.mT @ x, (2, 300_001, 3)),
    Row("weight gradient", weight_gradient, lambda x, _: x.sum(0), similar, LONG[:1], 64),
    Row("scatter_add", added_in_one_place, lambda x, _: x.sum(0, keepdims=True), similar, LONG[:1], 4),
    product("wide Gram", lambda xp, x: x.mT @ x, (20_000, 40)),
    product("einsum", lambda xp, x: xp.einsum("ij,ij->j", x, x), (300_001, 3)),
    product("tensordot", lambda xp, x: xp.tensordot(x, x, axes=2), (600, 600)),
    product("convolve", lambda xp, x: xp.convolve(x, x[:20_000], "valid"), (20_010,)),
    product("rfft", lambda xp, x: xp.fft.rfft(x, axis=0)[0], (1 << 17, 2)),
    Row(
        "filter gradient",
        filter_gradient,
        lambda x, _: [np.sum(x[..., k : k + 98] * x[..., 2:]) for k in range(3)],
        similar,
        [((3000, 1, 100), None)],
        128,
    ),
    Row(
        "cross_entropy",
        class_loss,
        lambda x, _: -special.log_softmax(x, 1)[:, 0].mean(),
        similar,
        [((300_001, 3), None), ((3, 300_001), None)],
        32,
    ),
    # Factorisations, whose small values need double precision inside.
    factorisation("eigvalsh", covariance, ulps=256),
    factorisation("eigh", covariance, lambda result: result[0], 256),
    factorisation("eigvals", covariance, lambda w: w.real.min(), 256),
    factorisation("eig", covariance, lambda result: result[0].real.min(), 256),
    factorisation("cholesky", covariance),
    factorisation("svdvals", graded),
    factorisation("svd", graded, lambda result: result[1]),
    factorisation("qr", graded, lambda result: abs(result[1])),
    factorisation("inv", graded),
    factorisation("slogdet", graded, lambda result: result[1]),
    formula("det", lambda xp, x, _: xp.linalg.det(x / 2048), graded, SQUARE, 4),
    formula("solve", lambda xp, x, _: xp.linalg.solve(x, x[0]), graded, SQUARE, 4),
    formula("pinv", lambda xp, x, _: xp.linalg.pinv(x, rtol=0), graded, SQUARE, 256),
    formula("lstsq", lambda xp, x, _: xp.linalg.lstsq(x, x[0], 0)[0], graded, SQUARE, 256),
]


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_single_precision_keeps_its_digits(row, device):
    results = [row.ours(ax.asarray(row.data(*shape), device=device), axis) for shape, axis in row.cases]
    ax.sync(*results)
    for (shape, axis), actual in zip(row.cases, results):
        assert actual.dtype in (ax.float32, ax.complex64)
        expected = row.reference(row.data(*shape).astype(np.float64), axis)
        np.testing.assert_allclose(actual, expected, rtol=row.ulps * EPS, err_msg=f"{shape} along {axis}")


def test_double_precision_stays_in_range_on_the_way(device):
    x = ax.asarray([[3e200, 4e200], [3e-200, 4e-200], [3, 4], [0, 0], [math.inf, 1]], device=device)
    factors = ax.asarray([1e200, 1e200, 1e-300, -3e-100, 0, 1e300], device=device)
    results = [
        (ax.linalg.vector_norm(x, axis=1), [5e200, 5e-200, 5, 0, math.inf]),
        (ax.linalg.vector_norm(x[:2] * 1j, axis=1), [5e200, 5e-200]),
        (ax.grad(lambda x: ax.linalg.vector_norm(x, axis=1).sum())(x[:4]), [[0.6, 0.8]] * 3 + [[0, 0]]),
        (ax.prod(factors[:4]), -3),
        (ax.prod(factors[:4] * 1j), -3),
        (ax.cumulative_prod(factors), [1e200, math.inf, 1e100, -3, 0, 0]),
    ]
    ax.sync()
    for actual, expected in results:
        np.testing.assert_allclose(actual, expected, rtol=1e-14)


def test_a_plain_mean_of_float32_overflows_as_numpy_s_does(device):
    assert ax.full(2, 3e38, dtype=ax.float32, device=device).mean().item() == np.inf
