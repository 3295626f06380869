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


ROWS = [[0.0, -1.0], [4.0, 1.0]]  # the first has no finite slope of `sqrt`
SLOPES = [[0.0, 0.0], [0.25, 0.5]]
DATA = [[math.nan, INF], [1.0, 2.0]]


def second_row(y):
    return ax.where(ax.asarray([[False], [True]]), y, 0)


def root_in_part(x):
    root, whole = ax.compile(lambda x: (ax.sqrt(x), x + 1), pure=True)(x)
    return root[1] + whole.sum()


def compiled_second_row(y):
    return ax.compile(second_row, pure=True)(y)


CASES = {
    "rows of a product": (lambda x: second_row(ax.sqrt(x) @ ax.ones((2, 1))), ROWS, SLOPES),
    "columns of a product": (lambda x: (ax.ones(2) @ ax.sqrt(x).T)[1], ROWS, SLOPES),
    "stacked products": (lambda x: (ax.sqrt(x)[:, None] @ ax.ones((2, 1)))[1], ROWS, SLOPES),
    "missing data on the left": (
        lambda w: second_row((ax.asarray(DATA) @ w)[:, None] ** 2),
        [1.0, 1.0],
        [6, 12],
    ),
    "missing data on the right": (lambda w: (w @ ax.asarray(DATA).T)[1], [1.0, 1.0], [1.0, 2.0]),
    "missing data in einsum": (lambda w: ax.einsum("ij,j", ax.asarray(DATA), w)[1], [1.0, 1.0], [1.0, 2.0]),
    "missing data in a layer": (
        lambda w: second_row(ax.relu(ax.fused.linear(ax.asarray(DATA), w, ax.zeros(1)))),
        [[1.0, 1.0]],
        [[1.0, 2.0]],
    ),
    "rows of a layer": (lambda x: ax.fused.linear(ax.sqrt(x), ax.ones((1, 2)), ax.zeros(1))[1], ROWS, SLOPES),
    "rows of a transform": (lambda x: ax.fft.fft(ax.sqrt(x))[1, 0].real, ROWS, SLOPES),
    "rows of a real transform": (lambda x: ax.fft.irfft(ax.fft.rfft(ax.sqrt(x)))[1], ROWS, SLOPES),
    "some matrices": (lambda x: ax.linalg.inv(ax.sqrt(x)[:, None, None])[1], [-1.0, 4.0], [0.0, -1 / 16]),
    "some systems": (
        lambda x: ax.linalg.solve(ax.ones((1, 1)), ax.sqrt(x)[:, None, None])[1],
        [-1.0, 4.0],
        [0.0, 0.25],
    ),
    "some factorisations": (lambda x: ax.linalg.eigh(ax.sqrt(x)[:, None, None])[0][1], [0.0, 4.0], [0, 0.25]),
    "inside a compiled call": (lambda x: second_row(ax.compile(ax.sqrt, pure=True)(x)), ROWS, SLOPES),
    "before a compiled call": (
        lambda x: second_row(ax.compile(ax.positive, pure=True)(ax.sqrt(x))),
        ROWS,
        SLOPES,
    ),
    "chosen by a compiled call": (lambda x: compiled_second_row(ax.sqrt(x)), ROWS, SLOPES),
    "one compiled result": (
        lambda x: ax.compile(lambda x: (ax.sqrt(x), x + 1), pure=True)(x)[1],
        [0.0],
        [1.0],
    ),
    "one compiled result in part": (root_in_part, [0.0, 4.0], [1.0, 1.25]),
    "atan2 at 0": (lambda x: ax.atan2(x[0], x[1]), [0.0, 0.0], [0.0, 0.0]),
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


def test_missing_data_that_is_used_reaches_only_its_own_gradients(kernel_device):
    data = ax.asarray([[math.nan, 1.0], [2.0, INF], [3.0, 4.0]])
    g = gradient(lambda w: (data @ w)[::2].sum(), [1.0, 1.0], kernel_device).tolist()
    assert math.isnan(g[0]) and g[1] == 5


def test_higher_derivatives_pass_over_missing_data(kernel_device):
    def loss(w):
        return ax.sum(second_row((ax.asarray(DATA) @ w)[:, None] ** 2))

    w = ax.ones(2, device=kernel_device)
    along_first = ax.jvp(ax.grad(loss), (w,), (ax.asarray([1.0, 0.0]),))[1]
    close(ax.concat([ax.hessian(loss)(w), along_first[None]]), [[2, 4], [4, 8], [2, 4]])


@pytest.mark.parametrize("dtype", [ax.float64, ax.complex128])
def test_a_partly_used_product_has_the_right_second_derivatives(dtype):
    def slopes(a, b):
        return ax.grad(lambda a, b: ax.sum(abs((a @ b)[:, 1:, :1]) ** 3), (0, 1))(a, b)

    generator = ax.Generator().manual_seed(0)
    pair = [ax.randn(s, dtype=dtype, generator=generator, requires_grad=True) for s in ((2, 2, 3), (3, 2))]
    assert ax.autograd.gradcheck(slopes, pair)
