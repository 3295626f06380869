"""Reductions in the executor, of memory in any layout and of results that still wait."""

import itertools
import random

import numpy as np
import pytest

import arrayx as ax
from tests.host.test_executor import laid_out

SHAPES = [
    (7,),
    (40_001,),
    (3, 5),
    (2, 30_000),
    (30_000, 3),
    (130, 257),
    (1500, 300),
    (9, 1, 700, 4),
    (3, 2, 1100),
]


def all_axes(ndim):
    return [axes for count in range(ndim + 1) for axes in itertools.combinations(range(ndim), count)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "float64", "complex128"])
def test_any_axes_in_any_layout(shape, dtype, use_threads):
    rng = random.Random(0)
    use_threads(3)
    names = ["sum", "any", "all"] + ["max", "min"] * (dtype[0] != "c") + ["mean"] * (dtype[0] in "fc")
    for axes, name in itertools.product(all_axes(len(shape)), names):
        a, x = (
            laid_out(rng, shape, dtype) if np.prod(shape) < 1e5 else laid_out(random.Random(2), shape, dtype)
        )
        order = rng.sample(range(len(shape)), len(shape))
        a, x = a.transpose(order), ax.permute_dims(x, order)
        if rng.random() < 0.5:
            a, x = a * a[:1], ax.multiply(x, x[:1])
        found, expected = getattr(ax, name)(x, axes), getattr(np, name)(a, axes)
        assert (found.dtype, found.shape, found.is_contiguous()) == (expected.dtype, expected.shape, True)
        if dtype == "float32":
            expected = getattr(np, name)(a.astype(float), axes)
        np.testing.assert_allclose(found, expected, rtol=1e-5 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("length", [1, 7, 8, 129, 1025, 8193, 100_003, 1_000_001])
def test_a_sum_along_memory_has_numpy_s_bits(length, dtype, use_threads):
    use_threads(3)
    for shape in (length,), (min(70, 2_000_002 // length), length):
        a = (np.random.normal(size=shape) * (1 + 1j * (np.dtype(dtype).kind == "c"))).astype(complex)
        a = (a if np.dtype(dtype).kind == "c" else a.real).astype(dtype)
        x = ax.tensor(a)
        with np.errstate():
            np.setbufsize(1 << 20)  # NumPy 2.2 is pairwise only within its buffer
            expected = np.sum(a, -1), np.sum(a + 3, -1)
        np.testing.assert_array_equal(ax.sum(x, -1), expected[0], strict=True)
        np.testing.assert_array_equal(ax.sum(x + 3, -1), expected[1], strict=True)


def test_special_values():
    for size in 3, 100_000:
        zeros, values = np.full((size, 2), -0.0), np.ones((size, 2))
        values[size // 2, 0] = np.nan
        for axis in None, 0, 1:
            assert np.array_equal(np.signbit(ax.sum(ax.tensor(zeros), axis)), np.signbit(np.sum(zeros, axis)))
            for name in "max", "min", "sum":
                np.testing.assert_array_equal(
                    getattr(ax, name)(ax.tensor(values), axis), getattr(np, name)(values, axis)
                )
