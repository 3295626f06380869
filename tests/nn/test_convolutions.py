"""What convolutions, pooling and resizing do beyond PyTorch, and what they refuse."""

import math
import pickle

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from arrayx.nn import functional as F
from tests.helpers import close, leaf

RNG = np.random.default_rng(0)
IMAGES, FILTERS = RNG.normal(size=(3, 2, 4, 4)), RNG.normal(size=(2, 2, 2, 2))


def spoilt(x, *place):
    x = x.copy()
    x[place] = math.nan
    return x


@pytest.mark.parametrize("convolve", [F.conv2d, F.conv_transpose2d])
def test_a_nan_in_an_unused_sample_does_not_reach_the_weights(convolve, kernel_device):
    x, keep = ax.tensor(spoilt(IMAGES, 1, 0, 2, 2), device=kernel_device), np.array([True, False, True])

    def loss(w, x, select):
        return select(F.avg_pool2d(F.max_pool2d(convolve(x, w).relu(), 2, 1), 2).sum((1, 2, 3))).sum()

    w, gradient = ax.tensor(FILTERS, device=kernel_device), ax.grad(loss)
    found = [
        gradient(w, x, lambda y: y[::2]),
        gradient(w, x, lambda y: ax.where(y.new_tensor(keep, dtype=ax.bool), y, 0)),
        ax.compile(lambda w, x: gradient(w, x, lambda y: y[::2]), pure=True)(w, x),
    ]
    used = gradient(w, x, lambda y: y[1:])
    ax.sync()
    for g in found:
        close(g, gradient(ax.tensor(FILTERS), ax.tensor(IMAGES[keep]), lambda y: y).numpy())
    assert used.isnan().any()


@pytest.mark.parametrize(("convolve", "place"), [(F.conv2d, (3, 0)), (F.conv_transpose2d, (1, 1))])
def test_a_nan_in_an_unused_filter_does_not_reach_the_images(convolve, place):
    filters = RNG.normal(size=(4, 1, 2, 2) if convolve is F.conv2d else (2, 2, 2, 2))

    def gradient(w, channels):
        return ax.grad(lambda x: convolve(x, ax.tensor(w), groups=2)[:, channels].sum())(ax.tensor(IMAGES))

    close(gradient(spoilt(filters, *place), slice(3)), gradient(filters, slice(3)).numpy())
    assert gradient(spoilt(filters, *place), slice(3, 4)).isnan().any()


def test_a_network_that_selects_nothing_makes_no_mask():
    model = nn.Sequential(
        *(nn.Conv2d(2, 2, 2), nn.ReLU(), nn.MaxPool2d(2, 1), nn.ConvTranspose2d(2, 2, 2), nn.AvgPool2d(2))
    )
    loss, kinds = model(ax.tensor(IMAGES)).sum(), set()
    with ax.dispatch_hook(lambda call: kinds.update(x.dtype for x in call.operands)):
        loss.backward()
    assert ax.float32 in kinds and ax.bool not in kinds


def test_what_pooling_leaves_out_adds_nothing_to_the_gradient(kernel_device):
    x, y = leaf([[0.0, 4.0, 0.0]], kernel_device), leaf([[1.0, 4.0, 0.0]], kernel_device)
    (F.max_pool1d(x.sqrt(), 2) + F.avg_pool1d(y.sqrt(), 2)).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([[0, 0.25, 0]], [[0.25, 0.125, 0]])


def test_max_pooling_passes_on_nan_and_an_infinite_gradient_to_one_place(kernel_device):
    x = leaf([[1.0, math.nan, 3.0, 2.0]], kernel_device)
    out, indices = F.max_pool1d(x, 2, return_indices=True)
    out.backward(out.new_tensor([[1, math.inf]]))
    np.testing.assert_array_equal(out.tolist(), [[math.nan, 3]])
    assert (indices.tolist(), x.grad.tolist()) == ([[1, 2]], [[0, 1, math.inf, 0]])


def test_a_window_may_have_more_elements_than_a_byte_counts():
    x = leaf(np.arange(289.0).reshape(1, 17, 17), "cpu")
    F.max_pool2d(x, 17).sum().backward()
    assert np.flatnonzero(x.grad.numpy()).tolist() == [288]


def test_pools_that_were_pickled_without_the_newer_options_still_run():
    for layer, option in [(nn.MaxPool2d(2), "return_indices"), (nn.AvgPool2d(2), "divisor_override")]:
        expected = layer(ax.tensor(IMAGES)).numpy()
        delattr(layer, option)
        close(pickle.loads(pickle.dumps(layer))(ax.tensor(IMAGES)), expected)


def test_resizing_gives_new_memory_and_keeps_integers():
    for x, size in [(ax.ones(1, 1, 2), 2), (ax.ones(1, 1, 1), 3)]:
        F.interpolate(x, size).zero_()
        assert x.all()
    pixels = ax.tensor([[[0, 255]]], dtype=ax.uint8)
    assert F.interpolate(pixels, 4, mode="linear").tolist() == [[[0, 64, 191, 255]]]
    assert F.interpolate(pixels[None], (1, 4), mode="bicubic")[0, 0, 0, ::3].tolist() == [0, 255]
    assert F.interpolate(pixels.long(), 3).tolist() == [[[0, 0, 255]]]


def test_summary_counts_a_transposed_convolution():
    assert nn.summary(nn.ConvTranspose1d(2, 3, 4, 2, bias=False), (1, 2, 5)).flops == 2 * 10 * 12


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: nn.ConvTranspose2d(3, 2, 1)(x), ValueError, "2 input channels"),
        (lambda x: nn.ConvTranspose2d(2, 2, 1, output_padding=1)(x), ValueError, "less than the stride"),
        (lambda x: nn.ConvTranspose2d(2, 2, 1, padding=2)(x), ValueError, "leaves no result"),
        (lambda x: nn.ConvTranspose2d(2, 2, 1, 2)(x, (9, 8)), ValueError, r"from \[7, 7\] to \[8, 8\]"),
        (lambda x: nn.ConvTranspose2d(2, 2, 1, padding_mode="reflect"), ValueError, "only be 'zeros'"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), ValueError, "cannot be 0"),
        (lambda x: F.adaptive_max_pool2d(x, (1, 2, 3)), ValueError, "one or 2 integers"),
        (lambda x: ax.fused.max_pool(x, (2, 2), (1,), [(0, 0)], (1,)), ValueError, "an entry for each"),
        (lambda x: ax.fused.sum_pool(x, (2,), (0,), [(0, 0)], (1,)), ValueError, "must be positive"),
        (lambda x: ax.fused.sum_pool(x, (5,), (1,), [(0, 0)], (1,)), ValueError, "larger than"),
        (lambda x: F.interpolate(x), ValueError, "either size or scale_factor"),
        (lambda x: F.interpolate(x, 2, 2.0), ValueError, "either size or scale_factor"),
        (lambda x: F.interpolate(x, (2,)), ValueError, "one entry for each"),
        (lambda x: F.interpolate(x, scale_factor=0.1), ValueError, "leave some"),
        (lambda x: F.interpolate(x, 2, mode="linear"), ValueError, "needs 3 axes"),
        (lambda x: F.interpolate(x, 2, mode="cubic"), ValueError, "must be one of"),
        (lambda x: F.interpolate(x, 2, align_corners=False), ValueError, "align_corners is for"),
        (lambda x: F.interpolate(x.long(), 2, mode="bilinear"), TypeError, "not int64"),
    ],
)
def test_bad_input_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(ax.tensor(IMAGES))
