"""Derivatives at kinks, zeros, infinities and elements that were not selected."""

import math

import pytest

import arrayx as ax
from tests.helpers import close, gradient

INF = math.inf


def overwritten(x):
    y = ax.sqrt(x)
    y[x <= 0] = 0.0
    return y


def overwritten_at(x):
    y = ax.log(x)
    y[:1] = 0.0
    y[ax.asarray([1])] = 0.0
    return y


CASES = {
    "where": (lambda x: ax.where(x > 1, ax.sqrt(x), 3 * x), [-9.0, 0.0, 25.0], [3.0, 3.0, 0.1]),
    "where through views": (
        lambda x: ax.where(x[::-1] > 0, ax.reshape(2 / x, (1, -1))[0, ::-1], 0.0),
        [0.0, 1.0],
        [0.0, -2.0],
    ),
    "slice": (lambda x: ax.log(x)[1:], [0.0, 2.0], [0.0, 0.5]),
    "mask": (lambda x: ax.sqrt(x)[x > 0], [-1.0, 0.0, 4.0], [0.0, 0.0, 0.25]),
    "masked assignment": (overwritten, [-1.0, 0.0, 4.0], [0.0, 0.0, 0.25]),
    "indexed assignment": (overwritten_at, [0.0, 0.0, 4.0], [0.0, 0.0, 0.25]),
    "clip": (lambda x: ax.clip(ax.log(x), min=-5.0), [0.0, 2.0], [0.0, 0.5]),
    "squared norm at 0": (lambda x: ax.linalg.vector_norm(x) ** 2, [0.0, 0.0], [0.0, 0.0]),
    "prod with a zero": (ax.prod, [5.0, 0.0, 7.0], [0.0, 35.0, 0.0]),
    "prod with two zeros": (ax.prod, [0.0, 6.0, 0.0], [0.0, 0.0, 0.0]),
    "cumulative_prod": (ax.cumulative_prod, [5.0, 0.0, 7.0, 0.0], [1.0, 40.0, 0.0, 0.0]),
    "tied max": (ax.max, [4.0, 3.0, 4.0], [0.5, 0.0, 0.5]),
    "tied maximum": (lambda t: ax.maximum(t, t), 4.0, 1.0),
    "constant std": (ax.std, [0.1, 0.1, 0.1], [0.0, 0.0, 0.0]),
    "abs at 0": (ax.abs, [0.0], [0.0]),
    "hypot at 0": (lambda x: ax.hypot(x, x), [0.0], [0.0]),
    "zeroth power at 0": (lambda x: x**0.0, [0.0], [0.0]),
    "power of 0": (lambda x: 0.0**x, [2.0], [0.0]),
    "logaddexp of -inf": (lambda x: ax.logaddexp(x[0], x[1]), [-INF, -INF], [0.0, 0.0]),
    "sqrt at 0": (ax.sqrt, [0.0], [INF]),
    "repeated index": (lambda x: x[ax.asarray([0, 0, 1])], [1.0, 1.0], [2.0, 1.0]),
    "complex": (lambda z: ax.abs(z - (1 + 1j)) ** 2, 2 + 6j, 2 + 10j),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient_at_an_edge(name, kernel_device):
    f, point, expected = CASES[name]
    taped = gradient(lambda x: ax.sum(f(x)), point, kernel_device)
    transformed = ax.grad(lambda x: ax.sum(f(x)))(ax.asarray(point, device=kernel_device))
    close(ax.stack([taped, transformed]), [expected, expected])


def test_zero_times_infinity_is_not_taken_for_zero(device):
    assert math.isnan(gradient(lambda x: ax.sqrt(x) ** 2, 0.0, device).item())


def test_one_infinite_derivative_stays_in_its_row_of_the_jacobian(device):
    close(ax.jacobian(ax.sqrt)(ax.asarray([0.0, 4.0], device=device)), [[INF, 0.0], [0.0, 0.25]])
