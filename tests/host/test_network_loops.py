"""The loops of networks.h, beside their formulas in double precision."""

import numpy as np
import pytest

import arrayx as ax
from arrayx.nn import functional as F

ROWS = {
    "gelu": F.gelu,
    "tanh_gelu": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": F.sigmoid,
    "relu": F.relu,
    "softmax": lambda x: F.softmax(x, -1),
    "log_softmax": lambda x: F.log_softmax(x, -1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "attention": lambda x: F.scaled_dot_product_attention(x / 8, x / 8, x, is_causal=True),
}
LAYOUTS = {"dense": lambda x: x, "strided": lambda x: x[..., ::2], "transposed": lambda x: x.mT}


@pytest.mark.parametrize("length", [5, 16, 37, 1100])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ROWS)
def test_values_and_gradients_in_any_layout(name, layout, length):
    values = np.random.default_rng(0).standard_normal((2, 3, 9, length), "f") * 3
    found = []
    for dtype in (ax.float32, ax.float64):
        x = ax.tensor(values[0], dtype=dtype, requires_grad=True)
        y = ROWS[name](LAYOUTS[layout](x))
        y.backward(LAYOUTS[layout](ax.tensor(values[1], dtype=dtype)))
        found.append((y.detach().numpy(), x.grad.numpy()))
    for single, double in zip(*found):
        np.testing.assert_allclose(single, double, rtol=0, atol=3e-6 * abs(double).max())


def test_the_exponential_keeps_its_digits_over_the_whole_range():
    x = np.linspace(-87, 17, 200_001, dtype="f")
    np.testing.assert_allclose(F.sigmoid(ax.tensor(x)).numpy(), 1 / (1 + np.exp(-x.astype("d"))), rtol=2.5e-7)
    assert F.sigmoid(ax.tensor([-np.inf, -200, 200, np.inf], dtype=ax.float32)).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("dtype", [ax.float16, ax.float32, ax.float64, ax.complex64])
def test_lerp_reaches_both_ends(dtype, device):
    start, end = (ax.tensor(x, dtype=dtype, device=device) for x in ([6e4, 1e-4], [1e-4, 6e4]))
    assert ax.lerp(start, end, 0.0).tolist() == start.tolist()
    assert ax.lerp(start, end, 1.0).tolist() == end.tolist()


@pytest.mark.parametrize("length", [6, 7, 100])
def test_a_constant_row_is_normalised_to_zero(length, device):
    x = ax.full((1, length), 1000.1, dtype=ax.float32, device=device)
    assert F.layer_norm(x, (length,)).tolist() == [[0] * length]


@pytest.mark.parametrize("name", ["RMSprop", "Adadelta", "RAdam", "Adam"])
def test_an_optimiser_survives_a_gradient_whose_square_overflows(name):
    x = ax.ones(1, dtype=ax.float32, requires_grad=True)
    optimizer = getattr(ax.optim, name)([x], lr=0.01)
    for value in (3e19, 0.8):
        x.grad = ax.full((1,), value, dtype=ax.float32)
        optimizer.step()
    assert all(ax.isfinite(value).all() for value in optimizer.state[x].values())
