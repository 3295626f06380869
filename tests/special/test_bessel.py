"""The Bessel functions against high precision, and the derivative of K in its order."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.special

import arrayx as ax
from tests.helpers import close, counted

EPS = np.finfo(float).eps
EDGES = np.array([0, -0.0, -1.5, -20, math.inf, -math.inf, math.nan])


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_oscillating_lowerings_are_accurate_beside_their_amplitude(name, compiled):
    x = np.concatenate([np.linspace(0.01, 20, 120), [8 - 1e-9, 8], 10.0 ** np.arange(-20, 16, 2.5)])
    with mpmath.workdps(40):
        expected = np.array([float(getattr(mpmath, f"bessel{name[0]}")(int(name[1]), point)) for point in x])
    with counted() as moved:
        result = getattr(ax.special, name)(ax.asarray(np.append(x, EDGES), device=compiled)).numpy()
    amplitude = np.maximum(abs(expected), 0.8 * np.minimum(x, x**-0.5))
    assert (abs(result[: x.size] - expected) < 32 * EPS * amplitude).all()
    np.testing.assert_allclose(result[x.size :], getattr(scipy.special, name)(EDGES), rtol=1e-13)
    assert not moved["host_fallbacks"]


@pytest.mark.parametrize("name", ["kv", "kve"])
def test_k_is_accurate_from_overflow_to_underflow(name, kernel_device):
    pairs = list(
        itertools.product([0, 1e-3, 0.5, 1, -7.2, 40, 150], [1e-300, 1e-5, 1, 1.9, 20, 690, 1e4, 1e12])
    )
    with mpmath.workdps(40):
        expected = [float(mpmath.besselk(v, x) * (mpmath.exp(x) if name == "kve" else 1)) for v, x in pairs]
    close(getattr(ax.special, name)(*ax.asarray(pairs, device=kernel_device).mT), expected, 3e-13, 0)


def test_k_at_the_edges(kernel_device):
    v, x = ax.asarray([[0], [2.5]], device=kernel_device), ax.asarray(EDGES, device=kernel_device)
    expected = [math.inf, math.inf, math.nan, math.nan, 0, math.nan, math.nan]
    for f in (ax.special.kv, ax.special.kve):
        np.testing.assert_array_equal(f(v, x).numpy(), [expected] * 2)
    assert ax.isnan(ax.special.kv(math.nan, x)).all()


def test_k_has_derivatives_in_its_order(kernel_device):
    pairs = list(itertools.product([0, 0.01, 1, -2.5, 30], [1e-3, 1.5, 40]))
    v, x = ax.asarray(pairs, device=kernel_device).mT
    slope = ax.grad(lambda v, x: ax.sum(ax.special.kv(v, x)))
    second = ax.grad(lambda v, x: ax.sum(slope(v, x)), (0, 1))(v, x)
    for result, orders in zip([slope(v, x), *second], [(1, 0), (2, 0), (1, 1)]):
        with mpmath.workdps(20):
            expected = [float(mpmath.diff(mpmath.besselk, pair, orders)) for pair in pairs]
        close(result, expected, rtol=1e-11, atol=1e-28)


def test_a_matern_kernel_has_a_gradient_despite_its_diagonal(device):
    r = ax.asarray([0.0, 0.5, 2.0], device=device)

    def general(length):
        z = r / length
        return ax.sum(ax.where(z > 0, 2**-0.5 / math.gamma(1.5) * z**1.5 * ax.special.kv(1.5, z), 1))

    close(
        ax.grad(general)(0.7),
        ax.grad(lambda length: ax.sum((1 + r / length) * ax.exp(-r / length)))(0.7).item(),
    )


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1", "k0", "k0e", "k1", "k1e"])
@pytest.mark.usefixtures("dispatch")
def test_scipy_calls_them(name):
    x = ax.tensor(1.5, device="xla", requires_grad=True)
    f = getattr(scipy.special, name)
    f(x).backward()
    close(x.grad, (f(1.5 + 1e-6) - f(1.5 - 1e-6)) / 2e-6, rtol=1e-7)
