"""Convolutions of float32 by shifted.h, beside the products of columns in double precision."""

import numpy as np
import pytest

import arrayx as ax
from arrayx._host import shifted
from arrayx.nn import functional as F


def drawn(seed):
    rng = np.random.default_rng(seed)
    rank, groups = int(rng.integers(1, 4)), int(rng.choice([1, 1, 2, 5]))
    window, stride, dilation = (
        rng.integers(1, 5, rank),
        rng.choice([1, 1, 2, 3], rank),
        rng.choice([1, 1, 2], rank),
    )
    space = dilation * (window - 1) + rng.integers(1, [0, 150, 25, 9][rank], rank)
    x = rng.normal(size=(rng.integers(1, 5), groups * rng.choice([1, 3, 40]), *space))
    w = rng.normal(size=(groups * rng.choice([1, 2, 5, 6, 11, 53]), x.shape[1] // groups, *window))
    options = {
        "stride": stride.tolist(),
        "dilation": dilation.tolist(),
        "padding": rng.integers(0, 4, rank).tolist(),
    }
    if seed % 4 == 0:
        options |= {"stride": 1, "padding": "same"}
    x.flat[rng.integers(x.size)] = np.nan  # it shows a read from a neighbouring row, image or channel
    convolve = getattr(F, f"conv{rank}d")

    def convolved(dtype):
        images, filters = ax.tensor(x, dtype=dtype).flip(-1), ax.tensor(w, dtype=dtype, requires_grad=True)
        y = convolve(images, filters, groups=groups, **options)
        y.backward(ax.tensor(np.random.default_rng(0).normal(size=y.shape), dtype=dtype))
        return y.detach().numpy(), filters.grad.numpy()

    return convolved


@pytest.mark.parametrize("seed", range(60))
def test_any_geometry_has_the_same_bits_for_every_vector_and_thread(seed, use_threads, monkeypatch):
    convolved = drawn(seed)
    found, exact = convolved(ax.float32), convolved(ax.float64)
    for ours, theirs in zip(found, exact):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-6 * np.abs(np.nan_to_num(theirs)).max())
    use_threads(3)
    monkeypatch.setattr(shifted, "WIDTHS", shifted.WIDTHS[-1:])
    np.testing.assert_equal(convolved(ax.float32), found)


def test_a_batch_that_goes_in_unequal_parts():
    x, w = ax.randn(7, 8, 100, 100, dtype=ax.float32), ax.randn(4, 8, 3, 3, dtype=ax.float32)
    exact = F.conv2d(x.double(), w.double(), padding=1)
    np.testing.assert_allclose(F.conv2d(x, w, padding=1).numpy(), exact.numpy(), atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 512, 1000), (4, 300, 333), (32, 256, 200), (9, 1100, 700)]
)
def test_a_linear_layer_with_few_rows(rows, inputs, outputs):
    x, w, b = (
        ax.randn(shape, dtype=ax.float64) for shape in ((rows, 1, inputs), (outputs, inputs), (outputs,))
    )
    np.testing.assert_allclose(F.linear(x, w, b).numpy(), x.numpy() @ w.numpy().T + b.numpy(), atol=1e-11)
