"""Narrow dtypes against float64, results whose intermediates would overflow, and infinite logits."""

import math

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from arrayx.nn import functional as F
from tests.helpers import close

INF = math.inf
RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 3, 70000)  # more than float16 can count
WIDE, SHARES = 3 * RNG.normal(size=(2, 70000, 3)), RNG.uniform(0.01, 0.99, size=(2, 70000, 3))
ROWS, IMAGES, WEIGHTS = WIDE[0, :90], 30 * RNG.normal(size=(3, 3, 9, 8)) + 200, np.array([0.3, 1.7, 2.9])


def dropped(x):
    ax.manual_seed(0)
    return F.dropout(x, 0.3)


def normalised_batch(x, weight, bias, training=True):
    running = weight.detach() * 64, weight.detach() * 512
    return F.batch_norm(x, *running, weight, bias, training), *running


def reflected(x, weight):
    layer = nn.Conv2d(3, 1, 3, padding=2, bias=False, padding_mode="reflect")
    return nn.functional_call(layer, {"weight": weight}, x)


def clipped(x):
    parts = [ax.zeros_like(row, requires_grad=True) for row in x]
    for part, row in zip(parts, x.detach()):
        part.grad = row.clone()
    nn.utils.clip_grad_norm_(parts, 3.0)
    return tuple(part.grad for part in parts)


def each(*functions):
    return [(f, ROWS) for f in functions]


# name: functions with their inputs. Each name is one compiled program.
CASES = {
    "activations": [
        *each(F.silu, F.gelu, F.logsigmoid, F.sigmoid, F.tanh, nn.Tanh(), nn.GELU("tanh"), nn.ELU(0.7)),
        *each(nn.LeakyReLU(0.3), nn.Softplus(0.3), nn.Softmax(0), nn.LogSoftmax(0), dropped),
    ],
    "pooling": [
        (nn.MaxPool2d(5, 1), IMAGES),
        (nn.AvgPool2d(3, 1, 1), IMAGES * 150),
        (nn.AdaptiveAvgPool2d((4, 3)), IMAGES * 150),
        (reflected, IMAGES / 100, WIDE[0, :9].reshape(1, 3, 3, 3)),
    ],
    "norms": [
        (F.normalize, np.vstack([IMAGES[0, 0] * 150, np.zeros(8)])),
        (lambda x, w, b: F.layer_norm(x, (3,), w, b), ROWS * 300, WEIGHTS, WEIGHTS),
        (normalised_batch, (IMAGES - 190) * 15, WEIGHTS, WEIGHTS),
        (lambda *args: normalised_batch(*args, training=False), IMAGES, WEIGHTS, WEIGHTS),
        (clipped, IMAGES * 150),
    ],
    "more norms": [
        (lambda x, w: F.rms_norm(x, (3,), w, 1e-6), ROWS * 300, WEIGHTS),
        (lambda x, w, b: F.group_norm(x, 1, w, b), (IMAGES - 190) * 15, WEIGHTS, WEIGHTS),
        (lambda x, w: F.instance_norm(x, weight=w), (IMAGES - 190) * 15, WEIGHTS),
        (nn.Upsample((11, 5), mode="bicubic"), IMAGES),
        (nn.Upsample(scale_factor=3), IMAGES),
    ],
    "distances": [
        (F.huber_loss, WIDE[0] * 40, WIDE[1]),
        (nn.SmoothL1Loss(reduction="none", beta=3.0), ROWS, WIDE[1, :90]),
        (nn.KLDivLoss(reduction="batchmean"), WIDE[0] - 9, SHARES[0]),
    ],
    "attention": [
        (F.scaled_dot_product_attention, ROWS[:5], ROWS[5:12], ROWS[12:19], WIDE[0, :35, 0].reshape(5, 7)),
        (
            lambda q, v: F.scaled_dot_product_attention(q.detach(), q.detach(), v, is_causal=True),
            IMAGES,
            IMAGES,
        ),
    ],
    "differences": [
        (F.mse_loss, WIDE[0] * 40, WIDE[1]),
        (F.l1_loss, WIDE[0] * 40, WIDE[1]),
        (nn.MSELoss(reduction="none"), ROWS, WIDE[1, :90]),
        (nn.L1Loss(reduction="sum"), ROWS, WIDE[1, :90]),
    ],
    "classes": [
        (lambda x: F.cross_entropy(x, x.new_tensor(LABELS, dtype=ax.int64)), WIDE[0]),
        (lambda x: F.nll_loss(x, x.new_tensor(LABELS, dtype=ax.int64)), WIDE[0] - 9),
        (
            lambda x, w: F.cross_entropy(
                x, x.new_tensor(LABELS, dtype=ax.int32), w.detach(), label_smoothing=0.1
            ),
            WIDE[0],
            WEIGHTS,
        ),
        (
            lambda *args: F.cross_entropy(*args, reduction="none", label_smoothing=0.1),
            ROWS,
            SHARES[0, :90],
            WEIGHTS,
        ),
    ],
    "binary": [
        (F.binary_cross_entropy, *SHARES, WEIGHTS),
        (
            lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, w, pos_weight=w),
            WIDE[0],
            SHARES[0],
            WEIGHTS,
        ),
        (nn.BCEWithLogitsLoss(reduction="none"), ROWS, SHARES[0, :90]),
        (nn.BCELoss(reduction="none"), *SHARES[:, :90]),
    ],
}


def outcomes(function, inputs, rounding, dtype, device):
    """The results and gradients in `dtype`, for inputs and a cotangent that the dtype `rounding` holds."""

    def given(values):
        return ax.asarray(values).to(rounding).to(dtype).to(device)

    leaves = [given(values).requires_grad_() for values in inputs]
    results = function(*leaves)
    out, *rest = results if isinstance(results, tuple) else (results,)
    if out.requires_grad:
        out.backward(given(np.random.default_rng(1).normal(size=out.shape) if out.ndim else 1024.0))
    return [out, *rest, *(x.grad for x in leaves if x.grad is not None)]


def on_host(x):
    return x.detach().cpu().double().numpy()


@pytest.mark.parametrize("dtype", [ax.float16, ax.bfloat16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_halves_are_rounded_once(name, dtype, kernel_device):
    found = [outcomes(f, inputs, dtype, dtype, kernel_device) for f, *inputs in CASES[name]]
    ax.sync()
    limits = ax.finfo(dtype)
    for k, (results, (f, *inputs)) in enumerate(zip(found, CASES[name])):
        for n, (x, exact) in enumerate(
            zip(results, outcomes(f, inputs, dtype, ax.float64, "cpu"), strict=True)
        ):
            assert x.dtype is dtype
            fits = abs(exact := on_host(exact)) < limits.max
            # Half a unit in the last place, and the error of float32.
            floor = limits.smallest_normal * limits.eps + 2e-6 * abs(exact[fits]).max()
            np.testing.assert_allclose(
                on_host(x)[fits], exact[fits], 0.51 * limits.eps, floor, err_msg=f"{k}, {n}"
            )


@pytest.mark.parametrize(
    ("dtype", "size"), [(ax.bfloat16, 2.0**100), (ax.float32, 2.0**100), (ax.float64, 2.0**600)]
)
def test_huge_input_is_normalised_as_any_other(dtype, size, kernel_device):
    def batch(x):
        return F.batch_norm(x.T, None, None, training=True, eps=1e-30)

    rows, tolerance = np.array([[1, 2, 4, -3], [2, 1, 0, 0]]), 8 * ax.finfo(dtype).eps
    for f in (F.normalize, lambda x: F.layer_norm(x, (4,), eps=1e-30), batch):
        factors = np.array([[size], [1]])
        out, grad = outcomes(f, [rows * factors], dtype, dtype, kernel_device)
        expected, slope = outcomes(f, [rows], dtype, ax.float64, "cpu")
        close(out, on_host(expected), tolerance, tolerance, dtype=dtype)
        close(on_host(grad) * factors, on_host(slope), tolerance, tolerance)
    largest = ax.full((1, 4), ax.finfo(dtype).max, dtype=dtype, device=kernel_device)
    close(F.normalize(largest), [[0.5] * 4], tolerance, dtype=dtype)
    close(F.layer_norm(largest, (4,)), [[0] * 4], dtype=dtype)


def test_running_moments_and_clipping_of_huge_values(kernel_device):
    layer = nn.BatchNorm1d(1, momentum=0.5, device=kernel_device)
    layer(ax.asarray([[1e18], [3e18]], device=kernel_device))
    close(ax.cat([layer.running_mean, layer.running_var]), [1e18, 1e36], 1e-6, dtype=ax.float32)
    layer.weight.grad, layer.bias.grad = (ax.full_like(layer.bias, size) for size in (3e25, 4e25))
    close(nn.utils.clip_grad_norm_(layer.parameters(), 5.0), 5e25, 1e-6, dtype=ax.float32)
    close(ax.cat([layer.weight.grad, layer.bias.grad]), [3, 4], 1e-6, dtype=ax.float32)


def test_means_of_the_largest_number(kernel_device):
    x = ax.full((2, 4, 4), top := ax.finfo(ax.float32).max, dtype=ax.float32, device=kernel_device)
    close(
        F.avg_pool2d(x, 2, padding=1, count_include_pad=False),
        np.full((2, 3, 3), top),
        1e-6,
        dtype=ax.float32,
    )
    close(F.nll_loss(x, x.new_zeros((2, 4), dtype=ax.int64)), -top, 1e-6, dtype=ax.float32)


def test_a_mean_fits_where_its_terms_do_not(kernel_device):
    for loss, errors, expected, slopes in [
        (F.mse_loss, [2e19, 0, 0, 0], 1e38, [1e19, 0, 0, 0]),
        (F.l1_loss, [3e38, -3e38, 0, 0], 1.5e38, [0.25, -0.25, 0, 0]),
    ]:
        x = ax.tensor(errors, dtype=ax.float32, device=kernel_device, requires_grad=True)
        (out := loss(x, ax.zeros_like(x))).backward()
        close(out, expected, 1e-6, dtype=ax.float32)
        close(x.grad, slopes, 1e-6, dtype=ax.float32)


@pytest.mark.parametrize(("dtype", "size"), [(ax.float16, 6e4), (ax.float32, 1e25), (ax.float64, 1e200)])
def test_attention_with_scores_that_overflow(dtype, size, kernel_device):
    q, k, v = (
        ax.tensor(rows, dtype=dtype, device=kernel_device, requires_grad=True)
        for rows in ([[size], [-size], [0], [size], [size]], [[size], [size / 2]], [[1.0], [3.0]])
    )
    mask = q.new_tensor([[0, 0], [0, 0], [0, INF], [-INF, 0], [-INF, -INF]])
    (out := F.scaled_dot_product_attention(q, k, v, mask)).sum().backward()
    assert (out.flatten().tolist(), v.grad.flatten().tolist()) == ([1, 3, 3, 3, 0], [1, 3])
    assert q.grad.flatten().tolist() + k.grad.flatten().tolist() == [0] * 7


@pytest.mark.parametrize("dtype", [ax.float16, ax.float32, ax.float64], ids=str)
def test_activations_reach_their_limits(dtype, kernel_device):
    top = ax.finfo(dtype).max
    rising = [0, 0, top, INF], [0, 0, 1, 1]
    limits = [
        *(
            (f, *rising)
            for f in (F.silu, F.gelu, nn.GELU("tanh"), F.softplus, nn.Softplus(3), nn.LeakyReLU(0))
        ),
        (F.elu, [-1, -1, top, INF], [0, 0, 1, 1]),
        (F.logsigmoid, [-INF, -top, 0, 0], [1, 1, 0, 0]),
        (F.sigmoid, [0, 0, 1, 1], [0] * 4),
        (F.tanh, [-1, -1, 1, 1], [0] * 4),
    ]
    found = []
    for f, _, _ in limits:
        x = ax.tensor([-INF, -top, top, INF, math.nan], dtype=dtype, device=kernel_device, requires_grad=True)
        (out := f(x)).backward(ax.full_like(x, 4))
        found.append((out, x.grad / 4))
    ax.sync()
    for (out, grad), (f, values, slopes) in zip(found, limits):
        assert (out.tolist()[:4], grad.tolist()[:4]) == (values, slopes) and math.isnan(out.tolist()[4]), f


@pytest.mark.parametrize("dtype", [ax.float16, ax.float64], ids=str)
def test_losses_of_infinite_logits(dtype, kernel_device):
    def array(values):
        return ax.tensor(values, dtype=dtype, device=kernel_device)

    def binary(**options):
        return lambda x: F.binary_cross_entropy_with_logits(
            x, array([0, 1, 1, 0]), reduction="none", **options
        )

    def classes(target, reduction="none", **options):
        return lambda x: F.cross_entropy(x, target, reduction=reduction, **options)

    labels, log2 = ax.asarray([0, 0, -100], device=kernel_device), math.log(2)
    logits, slopes = [[0, 0, -INF], [INF, 0, -INF], [-INF] * 3], [[-0.5, 0.5, 0], [0, 0, 0], [0, 0, 0]]
    signs, weight = [-INF, INF, -INF, INF], array([1, 1, 0])
    rows = [
        (binary(), signs, [0, 0, INF, INF], [0, 0, -1, 1]),
        (binary(pos_weight=array(3)), signs, [0, 0, INF, INF], [0, 0, -3, 1]),
        (binary(pos_weight=array(0), weight=array([1, 1, 1, 0])), signs, [0] * 4, [0] * 4),
        (classes(labels), logits, [log2, 0, 0], slopes),
        (classes(labels, "mean"), logits, log2 / 2, np.divide(slopes, 2)),
        (classes(labels, "mean", weight=weight), logits, log2 / 2, np.divide(slopes, 2)),
        (classes(array([[1, 0, 0]] * 2), weight=weight), logits[:2], [log2, 0], slopes[:2]),
        (classes(array([[0.5, 0, 0.5]]), weight=weight), logits[:1], [log2 / 2], [[-0.25, 0.25, 0]]),
        (classes(labels[:1] + 2, weight=weight), logits[:1], [0], [[0, 0, 0]]),
        (
            classes(labels[:1], weight=weight, label_smoothing=0.75),
            logits[:1],
            [0.75 * log2],
            [[-0.125, 0.125, 0]],
        ),
        (classes(labels[:1] + 2, label_smoothing=1.0), logits[:1], [INF], [[1 / 6, 1 / 6, -1 / 3]]),
    ]
    found = []
    for f, values, _, _ in rows:
        (out := f(x := array(values).requires_grad_())).sum().backward()
        found.append((out, x.grad))
    ax.sync()
    for k, (results, (_, _, *expected)) in enumerate(zip(found, rows)):
        for x, values in zip(results, expected):
            np.testing.assert_allclose(on_host(x), values, 4 * ax.finfo(dtype).eps, err_msg=str(k))


def test_the_guards_work_under_transforms():
    x = ax.asarray([-INF, 0, INF])
    for f in (ax.vmap(ax.grad(F.silu)), ax.compile(ax.grad(lambda x: F.gelu(x).sum()), pure=True)):
        assert f(x).tolist() == [0, 0.5, 1]
    assert ax.jvp(F.silu, (x,), (ax.ones(3),))[1].tolist() == [0, 0.5, 1]
    assert ax.vmap(ax.grad(ax.grad(F.silu)))(x).tolist() == [0, 0.5, 0]


@pytest.mark.parametrize(
    ("dtype", "huge"), [(ax.float32, 3e38), (ax.float64, 1.7e308)], ids=["single", "double"]
)
def test_clipping_keeps_a_finite_gradient_whose_norm_overflows(dtype, huge, kernel_device):
    for limit, expected in [(1.0, 0.5**0.5), (float("inf"), huge)]:
        x = ax.zeros(2, dtype=dtype, device=kernel_device, requires_grad=True)
        x.grad = ax.full_like(x, huge)
        assert nn.utils.clip_grad_norm_([x], limit, error_if_nonfinite=True).isinf()
        close(x.grad, [expected] * 2, 1e-6, dtype=dtype)


def test_batch_norm_passes_an_empty_batch(device):
    layer = nn.BatchNorm2d(2).to(device)
    out = layer(ax.zeros((0, 2, 3, 3), dtype=ax.float32, device=device))
    out.sum().backward()
    assert (out.shape, out.dtype, layer.weight.grad.tolist()) == ((0, 2, 3, 3), ax.float32, [0, 0])
    assert (layer.running_mean.tolist(), layer.running_var.tolist()) == ([0, 0], [1, 1])
