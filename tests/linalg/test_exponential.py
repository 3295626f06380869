"""The matrix exponential where scaling and squaring is hard: large, stiff and far from normal."""

import math

import mpmath
import numpy as np
import pytest
import scipy.linalg

import arrayx as ax
from tests.helpers import close

HARD = [
    ([[-49, 24], [-64, 31]], 1e-13),
    ([[30, 200], [-7, 150]], 1e-13),
    ([[-300, 1], [2, -310]], 1e-12),
    ([[0, 1e6], [-1e6, 0]], 1e-9),  # the angle itself is only known to 1e-10
    ([[-1e9, 1], [3, -1]], 1e-14),
    ([[1, 1e17], [0, 1]], 1e-14),
    ([[-1e60, 1], [0, 0.5]], 1e-14),
    ([[0, 0], [0, 0]], 0),
]


def test_each_matrix_of_a_stack_is_accurate_whatever_its_norm(kernel_device):
    results = ax.linalg.expm(
        ax.asarray([matrix for matrix, _ in HARD], dtype=ax.float64, device=kernel_device)
    )
    for result, (matrix, tolerance) in zip(results.numpy(), HARD):
        with mpmath.workdps(100):
            expected = np.array(mpmath.expm(mpmath.matrix(matrix)).tolist(), float)
        assert abs(result - expected).max() <= tolerance * abs(expected).max(), matrix


def test_a_matrix_that_is_not_finite_spoils_only_itself(kernel_device):
    x = ax.asarray([[[math.nan, 0], [0, 1]], [[math.inf, 0], [0, 1]], [[0, 1], [0, 0]]], device=kernel_device)
    result = ax.linalg.expm(x)
    assert ax.isnan(result[:2]).all()
    close(result[2], [[1, 1], [0, 1]])


@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_the_derivative_does_not_depend_on_the_size_of_its_direction(size, kernel_device):
    x, direction = np.random.default_rng(0).normal(size=(2, 3, 3)) * 40
    here, along = (ax.asarray(part, device=kernel_device) for part in (x, direction * size))
    close(ax.jvp(ax.linalg.expm, (here,), (along,))[1] / size, scipy.linalg.expm_frechet(x, direction)[1])


def test_a_compiled_function_squares_as_often_as_each_call_needs(device):
    turn = ax.asarray([[0.0, -1.0], [1.0, 0.0]], device=device)
    slopes = ax.compile(ax.vmap(ax.grad(lambda t: ax.linalg.expm(t * turn)[1, 0])), pure=True)
    for times in ([0.0, 0.1], [3.0, 2000.0]):
        close(slopes(ax.asarray(times, device=device)), np.cos(times))


def test_integers_become_floating_and_other_shapes_are_refused():
    close(ax.linalg.expm(ax.asarray([[0, 2], [0, 0]])), [[1, 2], [0, 1]])
    with pytest.raises(ax.linalg.LinAlgError, match="expm: expected square matrices"):
        ax.linalg.expm(ax.ones((2, 3)))
