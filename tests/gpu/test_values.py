"""What the manual promises of values on a GPU. They hold on the host too, where the tests run by default."""

import math

import numpy as np
import pytest

import arrayx as ax
from arrayx._xla.options import can_keep_subnormals
from tests.helpers import counted

INF, NAN = math.inf, math.nan


def same_bits(actual, expected):
    actual = actual.numpy()
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(
        np.signbit(actual) | np.isnan(actual), np.signbit(expected) | np.isnan(expected)
    )


def test_quotients_and_roots_are_correctly_rounded(compiled):
    def results(xp, a, b):
        return [a / a, a / b, a / 3, xp.reciprocal(a), xp.sqrt(xp.abs(a)), a // b, a % b, a * b + a]

    rng = np.random.default_rng(0)
    data = (rng.normal(size=(2, 50_000)) * 10 ** rng.uniform(-1, 2, 50_000)).astype(np.float32)
    ours = results(ax, *(ax.asarray(row, device=compiled) for row in data))
    ax.sync()
    for actual, expected in zip(ours, results(np, *data)):
        same_bits(actual, expected)


def test_float32_products_keep_all_their_digits(compiled):
    # TF32 has 10 bits, and would make every element 1.
    x = ax.asarray(np.full((256, 256), 1 + 2**-12, np.float32), device=compiled)
    results = x @ ax.eye(256, dtype=x.dtype), ax.conv2d(x[None], ax.ones((1, 1, 1, 1), dtype=x.dtype))[0]
    assert ax.all(ax.stack(results) == x)


def test_subnormal_numbers_are_kept_where_xla_can(compiled):
    tiny = np.float32([1e-40, -3e-42])
    x = ax.asarray(tiny, device=compiled)
    expected = np.stack([tiny + tiny, tiny * 3, tiny / 2, np.sqrt(abs(tiny))])
    kept = x.device._platform == "gpu" or can_keep_subnormals()
    same_bits(ax.stack([x + x, x * 3, x / 2, ax.sqrt(abs(x))]), expected * kept)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes_and_sorts_treat_nan_and_zeros_as_numpy_does(compiled, dtype):
    data = np.array([0.0, NAN, -0.0, 1, -NAN, -INF, 0.0, -0.0, INF], dtype)
    long = np.tile(data, 30_000)  # a GPU sorts these by their bits
    x, y = ax.asarray(data, device=compiled), ax.asarray(long, device=compiled)
    extremes = [ax.max(y), ax.min(y), ax.maximum(x, 1)[1], ax.minimum(1, x)[4], ax.max(x[2:3]), ax.argmax(y)]
    results = [ax.stack(extremes).to(x.dtype), ax.sort(x), ax.sort(y), ax.argsort(y)]
    ax.sync()
    expected = [np.array([NAN] * 4 + [-0.0, 1], dtype), *(np.sort(v, stable=True) for v in (data, long))]
    for actual, wanted in zip(results, [*expected, np.argsort(long, stable=True)]):
        same_bits(actual, wanted)


def test_integer_division_by_zero_gives_zero(compiled):
    results = []
    for dtype in ("int8", "int32", "int64", "uint32"):
        least = np.iinfo(dtype).min
        x, y = np.array([7, least, 0, least], dtype), np.array([0, 0, 0, -1]).astype(dtype)
        a, b = ax.asarray(x, device=compiled), ax.asarray(y, device=compiled)
        results += [(a // b, [0, 0, 0, least]), (a % b, [0] * 4)]
    ax.sync()
    assert [actual.tolist() for actual, _ in results] == [expected for _, expected in results]


def test_scatter_adds_repeat_when_asked(compiled):
    rng = np.random.default_rng(0)
    index, terms = (
        ax.asarray(v, device=compiled) for v in (rng.integers(0, 4, 20_000), rng.normal(size=20_000))
    )
    assert not ax.are_deterministic_algorithms_enabled()
    ax.sync(ax.scatter_add(terms[:4], 0, index, terms))
    ax.use_deterministic_algorithms(True)
    try:
        with counted() as moved:
            sums = {ax.scatter_add(terms[:4], 0, index, terms).numpy().tobytes() for _ in range(5)}
        assert ax.are_deterministic_algorithms_enabled()
    finally:
        ax.use_deterministic_algorithms(False)
    assert len(sums) == 1 and moved["compiles"] == 1
    with pytest.raises(TypeError, match="True or False"):
        ax.use_deterministic_algorithms("no")
