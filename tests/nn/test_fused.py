"""What the table's small rows do not reach of the primitives that networks are made of."""

import math

import numpy as np
import pytest
from scipy import special

import arrayx as ax
from arrayx._prims.signals import filter_kernels
from arrayx.nn import functional as F
from tests.helpers import close

RNG = np.random.default_rng(0)


def test_gelu_keeps_single_precision_far_into_its_tail(kernel_device):
    x = np.linspace(-12, 6, 20_001, dtype=np.float32)
    exact = x * special.ndtr(x.astype(np.float64))
    # Half a unit in the last place of x moves the result by x**2 / 2 of its own.
    allowed = np.finfo(np.float32).eps * (6 + x * x) * abs(exact)
    assert (abs(F.gelu(ax.asarray(x, device=kernel_device)).numpy() - exact) <= allowed).all()


def test_standardizing_has_third_derivatives_and_long_slices(kernel_device):
    def by_hand(x):
        centred = x - x.mean((0, 2), keepdims=True)
        return centred / ((centred**2).mean((0, 2), keepdims=True) + 1e-5).sqrt()

    def derivatives(f, device):
        x, *directions = (ax.asarray(v, device=device) for v in data)
        found, total = [], (f(x.requires_grad_()) ** 3 * directions[0]).sum()
        for direction in directions:
            found += ax.autograd.grad(total, x, create_graph=True)
            total = (found[-1] * direction).sum()
        return ax.stack(found).detach()

    data = RNG.normal(size=(4, 3, 2, 40))
    close(
        derivatives(lambda x: ax.fused.standardize(x, (0, 2))[0], kernel_device),
        derivatives(by_hand, "cpu"),
        1e-9,
    )


def test_unused_rows_and_hidden_keys_reach_no_gradient(kernel_device):
    rows = np.array([[1, 2, 4], [math.nan, 0, 1], [3, 1, 0.0]])

    def gradients(rows, device):
        x, weight = (ax.tensor(v, device=device, requires_grad=True) for v in (rows, [1, 2, 3.0]))
        seen = ax.asarray([True, False, True], device=device)
        total = F.gelu(F.layer_norm(x, (3,), weight))[::2].sum()
        total = (
            total
            + F.scaled_dot_product_attention(weight[None], x, ax.eye(3, device=device), seen).square().sum()
        )
        total = (
            total
            + F.scaled_dot_product_attention(weight[None], x, ax.eye(3, device=device), is_causal=True).sum()
        )
        return ax.cat([g.flatten() for g in ax.autograd.grad(total, (x, weight))])

    close(gradients(rows, kernel_device), gradients(np.nan_to_num(rows), "cpu"), 1e-12, 1e-14)


@pytest.mark.parametrize("settings", [(1, 1, 1, 1), (1, 2, 2, 2), (2, 1, 1, 1), (1, 3, 1, 1)], ids=str)
def test_convolutions_agree_however_their_images_are_batched(settings, compiled, monkeypatch):
    def results(device):
        x, w, scale = (ax.tensor(v, device=device, requires_grad=True) for v in data)
        y = ax.conv2d(x, w, None, *settings)
        y = F.batch_norm(
            y * scale[:, None, None] + ax.arange(y.shape[-1], device=device), None, None, scale, training=True
        )
        y = F.max_pool2d(y.relu(), 2) + y.sum((2, 3), keepdims=True).sin() + y.amax((0, 2, 3))[:, None, None]
        return ax.cat([v.flatten() for v in (y, *ax.autograd.grad((y * y).sum(), (x, w, scale)))]).detach()

    data = [RNG.normal(size=shape) for shape in ((7, 4, 24, 20), (6, 4 // settings[3], 3, 3), (6,))]
    expected = results(compiled)
    for nbytes in 1, 300_000, 1 << 30:
        monkeypatch.setattr(filter_kernels, "_BATCH_BYTES", nbytes)
        close(results("cpu"), expected, 1e-9, 1e-8)


def test_bad_arguments_are_named():
    x = ax.ones((2, 3))
    for error, words, call in [
        (TypeError, "must be boolean", lambda: ax.fused.masked_softmax(x, x)),
        (ValueError, "one number for each", lambda: ax.fused.masked_softmax(x, divisor=x)),
        (ValueError, "must have rows", lambda: ax.fused.masked_softmax(x[0], is_causal=True)),
        (ValueError, "eps must be one number", lambda: ax.fused.standardize(x, 1, eps=x)),
        (ValueError, "'none' or 'tanh'", lambda: ax.fused.gelu(x, "fast")),
    ]:
        with pytest.raises(error, match=words):
            call()
