"""Library code that mixes its input with arrays that it made on the default device."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.spatial.transform
from scipy import differentiate, integrate
from scipy.optimize import elementwise
from sklearn.linear_model import LinearRegression

import arrayx as ax
from tests.helpers import close

CALLS = {
    "integrand": (
        lambda a: integrate.tanhsinh(lambda x: ax.exp(-a * x), 0 * a, 1.0).integral,
        0.75 / math.e**2 - 0.25,
    ),
    "limit": (lambda a: integrate.tanhsinh(lambda x: ax.exp(-x), 0.0, a).integral, math.exp(-2)),
    "derivative": (lambda a: differentiate.derivative(ax.sin, a).df, -math.sin(2)),
    "root": (
        lambda a: elementwise.find_root(lambda x, a: x**3 - a, (0 * a, a), args=(a,)).x,
        2 ** (-2 / 3) / 3,
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_iterative_methods_have_their_derivative_under_transforms(name, place):
    (f, expected), a = CALLS[name], ax.asarray(2.0, device=place)
    slope = ax.grad(f)(a)
    assert slope.device == place
    close(slope, expected, rtol=1e-6)
    close(ax.jvp(f, (a,), (ax.ones_like(a),))[1], expected, rtol=1e-6)


def test_a_fit_on_numpy_predicts_on_the_device(place):
    x = ax.asarray(np.random.default_rng(0).normal(size=(20, 3)), device=place)
    y = 2 * x[:, 0] + 1
    predicted = LinearRegression().fit(x, y).predict(x)
    assert predicted.device == place
    close(predicted, y.numpy())


@pytest.mark.parametrize("name", ["fft", "rfftn", "dct", "idstn"])
@pytest.mark.parametrize("options", [{}, {"workers": 2}])
def test_fourier_transforms_take_every_option_and_keep_the_device(name, options, place):
    data, transform = np.array([1.0, 2, 3, 5]), getattr(scipy.fft, name)
    found = transform(ax.asarray(data, device=place), **options)
    assert found.device == ax.device(place)
    np.testing.assert_allclose(found.numpy(), transform(data), atol=1e-14)


def test_a_rotation_leaves_its_matrix_as_it_was(place):
    matrix = ax.asarray(np.eye(3) / 2, device=place)
    np.testing.assert_allclose(
        scipy.spatial.transform.Rotation.from_matrix(matrix).as_matrix(), np.eye(3), atol=1e-14
    )
    assert matrix[0, 0] == 0.5
