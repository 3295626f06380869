"""Solving with factors, called as SciPy's users do."""

import numpy as np
import pytest
import scipy.linalg

import arrayx as ax
from tests.helpers import close

A, B = np.array([[4.0, 1, 0.5], [1, 3, -1], [0.5, -1, 5]]), np.array([1.0, -2, 3])


@pytest.mark.parametrize("lower", [False, True])
def test_factors_pass_between_scipy_and_arrayx(lower, device):
    a, b, expected = ax.asarray(A, device=device), ax.asarray(B, device=device), np.linalg.solve(A, B)
    factor, flag = ax.linalg.cho_factor(a, lower)
    close(ax.linalg.cho_solve((factor, flag), b), expected)
    close(ax.linalg.cho_solve(scipy.linalg.cho_factor(A, lower), b), expected)
    close(scipy.linalg.cho_solve((factor.numpy(), flag), B), expected)


def test_the_gradient_through_a_factor_is_that_of_solve(device):
    def slope(solve):
        return ax.compile(ax.grad(lambda a: ax.sum(solve(a + a.mT, B) ** 2)), pure=True)(
            ax.asarray(A, device=device)
        )

    close(slope(lambda a, b: ax.linalg.cho_solve(ax.linalg.cho_factor(a), b)), slope(ax.linalg.solve).numpy())


def test_wrong_calls_name_their_cause():
    with pytest.raises(TypeError, match=r"a pair \(factor, lower\)"):
        ax.linalg.cho_solve(ax.eye(2), ax.ones(2))
    with pytest.raises(ValueError, match=r"cho_solve: matrices of shape \(2, 2\) need"):
        ax.linalg.cho_solve((ax.eye(2), True), ax.ones(3))
    with pytest.raises(TypeError, match="upper and lower"):
        ax.linalg.solve_triangular(A, B, upper=True, lower=True)
    with pytest.raises(ValueError, match="trans must be"):
        ax.linalg.solve_triangular(A, B, trans="H")
