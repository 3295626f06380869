"""Layers and losses against finite differences and plain NumPy, and on every device."""

import math

import numpy as np
import pytest
import scipy.special

import arrayx as ax
from arrayx import nn
from arrayx._xla.options import HOST_OPTIONS
from arrayx.nn import functional as F
from tests.helpers import close, leaf
from tests.nn.cases import CASES, COMPILED, LABELS, assert_same, built, inputs_of, leaves, run


def test_every_layer_has_a_case():
    members = [getattr(nn, name) for name in nn.__all__]
    layers = {x for x in members if isinstance(x, type) and issubclass(x, nn.Module)}
    assert layers - {type(case.make(ax, nn)) for case in CASES.values()} == {nn.Module}


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_layers_match_cpu(name, compiled, monkeypatch):
    monkeypatch.setitem(HOST_OPTIONS, "xla_backend_optimization_level", 0)
    results = run(name, compiled, ax)
    ax.sync()
    assert_same(results, run(name, "cpu", ax))


class Calling(nn.Module):
    """A case as a module, for `functional_call` and `compile`."""

    def __init__(self, name):
        super().__init__()
        self.layer, self.call = built(name, "cpu", ax), CASES[name].call

    def forward(self, *inputs):
        return leaves(self.call(nn, self.layer, *inputs))


@pytest.mark.parametrize("name", [name for name in CASES if name != "MaxPool2d ties"])
def test_gradients_match_finite_differences(name):
    layer, inputs = Calling(name), list(map(ax.tensor, inputs_of(name)))
    parameters = dict(layer.named_parameters())
    point = {k: x.detach() for k, x in [*enumerate(inputs), *parameters.items()] if x.dtype is ax.float64}
    ax.manual_seed(0)
    direction = {k: ax.randn_like(x) for k, x in point.items()}

    def loss(values):
        args = tuple(values.get(k, x) for k, x in enumerate(inputs))
        outputs = nn.functional_call(layer, {k: values[k] for k in parameters}, args)
        return sum((y + 0.3).clip(-1e9).sin().sum() for y in outputs)

    ahead, behind = (loss({k: x + s * direction[k] for k, x in point.items()}) for s in (1e-6, -1e-6))
    slope = sum((g * direction[k]).sum() for k, g in ax.grad(loss)(point).items())
    assert slope.item() == pytest.approx((ahead - behind).item() / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_layers_can_be_recorded_and_run_on_meta(name, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    inputs = list(map(ax.tensor, inputs_of(name)))
    expected = Calling(name)(*inputs)
    assert_same(dict(enumerate(ax.compile(Calling(name), pure=True)(*inputs))), dict(enumerate(expected)))
    shapes = Calling(name).to("meta")(*[x.to("meta") for x in inputs])
    assert [(y.shape, y.dtype) for y in shapes] == [(y.shape, y.dtype) for y in expected]


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, filler, shape):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 2)], constant_values=filler)
    return np.lib.stride_tricks.sliding_window_view(padded, shape, (2, 3))[:, :, ::2, ::2]


def attention(q, k, v, mask):
    weights = np.exp(q @ k.mT / math.sqrt(5)) * mask
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


def binary(p, y, positive=1):
    return -(positive * y * np.log(p) + (1 - y) * np.log(1 - p))


expit, COUNTED = scipy.special.expit, np.flatnonzero(LABELS >= 0)
IN_NUMPY = {
    "Linear": lambda x, weight, bias: x @ weight.T + bias,
    "Conv1d": lambda x, weight, bias: np.stack(
        [
            sum(np.correlate(np.pad(row, 1), w)[::2] for row, w in zip(x, ws)) + b
            for ws, b in zip(weight, bias)
        ]
    ),
    "MaxPool2d": lambda x: windows(x, -np.inf, (3, 5))[..., ::2].max((4, 5)),
    "AvgPool2d": lambda x: windows(x, 0, (2, 3)).sum((4, 5)) / [6, 6, 6, 4],
    "BatchNorm2d": lambda x, weight, bias, **_: (
        (standardised(x, (0, 2, 3)).T * weight[:, None] + bias[:, None]).T
    ),
    "LayerNorm": lambda x, weight, bias: standardised(x, (2, 3)) * weight + bias,
    "Embedding": lambda x, weight: weight[x],
    "LeakyReLU": lambda x: np.maximum(x, 0.2 * x),
    "ELU": lambda x: np.where(x > 0, x, 0.7 * np.expm1(x)),
    "SiLU": lambda x: x * expit(x),
    "GELU": lambda x: x * (1 + scipy.special.erf(x / math.sqrt(2))) / 2,
    "GELU tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "Softplus": lambda x: np.log1p(np.exp(2 * x)) / 2,
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(0),
    "attention masked": attention,
    "MSELoss": lambda x, y: np.mean((x - y) ** 2),
    "CrossEntropyLoss": lambda x, y: -scipy.special.log_softmax(x, 1)[COUNTED, y[COUNTED]].mean(),
    "BCELoss": lambda x, y, weight: (binary(expit(x), expit(y)) * weight).mean(),
    "BCEWithLogitsLoss": lambda x, y, pos_weight: binary(expit(x), y, pos_weight).mean(),
}


@pytest.mark.parametrize("name", IN_NUMPY)
def test_values_match_numpy(name):
    layer, inputs = built(name, "cpu", ax), inputs_of(name)
    state = {key: x.numpy() for key, x in getattr(layer, "state_dict", dict)().items()}
    close(CASES[name].call(nn, layer, *map(ax.tensor, inputs)), IN_NUMPY[name](*inputs, **state))


def test_batch_norm_keeps_running_moments_for_eval(device):
    layer, x = nn.BatchNorm1d(1, eps=0, momentum=0.5).to(device), ax.asarray([[1.0], [5.0]], device=device)
    assert layer(x).tolist() == [[-1], [1]]
    close(layer.eval()(x), (np.array([[1], [5]]) - 1.5) / math.sqrt(4.5), rtol=1e-6, dtype=ax.float32)
    assert [value.item() for value in layer.buffers()] == [1.5, 4.5, 1]


def test_a_tie_in_max_pooling_goes_to_the_first(device):
    x = leaf([[[0.0, 1.0], [1.0, 1.0]]], device)
    F.max_pool2d(x, 2).sum().backward()
    assert x.grad.tolist() == [[[0, 1], [0, 0]]]


def test_the_padding_row_of_an_embedding_stays_zero(device):
    layer = nn.Embedding(3, 1, padding_idx=-1, device=device)
    layer(ax.asarray([0, 2, 0], device=device)).sum().backward()
    assert (layer.weight[2].item(), layer.weight.grad.tolist()) == (0, [[2], [0], [0]])


def test_dropout_keeps_the_mean_and_stops_in_eval_even_when_compiled(device):
    layer, x = nn.Dropout(0.75), ax.ones(4000, dtype=ax.float32, device=device)
    step = ax.compile(layer, pure=True)
    ax.manual_seed(0)
    first, second = step(x), step(x)
    assert set(first.tolist()) == {0, 4} and first.tolist() != second.tolist() and first.dtype is ax.float32
    assert abs(first.mean() - 1) < 0.1
    layer.eval()
    assert set(step(x).tolist()) == {1} and set(F.dropout(x, 1).tolist()) == {0}


def test_losses_stay_finite_at_extremes(device):
    logits, p = leaf([[1e4, -math.inf, -1e4]], device), leaf([0.0, 1.0, 0.0], device)
    target = ax.asarray([0.0, 1.0, 1.0], device=device)
    losses = F.cross_entropy(logits, ax.asarray([2])), F.binary_cross_entropy(p, target, reduction="sum")
    sum(losses).backward()
    assert [loss.item() for loss in losses] == [2e4, 100]
    assert (logits.grad.tolist(), p.grad.tolist()) == ([[1, 0, -1]], [0, 0, -1e12])
    assert F.binary_cross_entropy_with_logits(logits[0, ::2], target[:2]).item() == 1e4


def test_a_target_of_zero_is_left_out_of_a_divergence():
    logs, target = leaf([[0.0, -math.inf]], "cpu"), ax.asarray([[1.0, 0.0]])
    (loss := F.kl_div(logs, target) + F.kl_div(logs, target.log(), log_target=True)).backward()
    assert (loss.item(), logs.grad.tolist()) == (0, [[-1, 0]])


def test_softmax_casts_to_its_dtype_first():
    x = ax.tensor([0, -30], dtype=ax.float16, requires_grad=True)
    for f in ax.softmax, ax.Array.softmax, F.softmax:
        close(f(x, dim=0, dtype=ax.float64), scipy.special.softmax([0, -30]), atol=0)
    for f in ax.log_softmax, ax.Array.log_softmax, F.log_softmax:
        assert f(x, dim=0, dtype=ax.float32).dtype is ax.float32
    assert ax.grad(lambda x: x.log_softmax(0, dtype=ax.float32)[1])(x).tolist() == [-1, 1]


def test_parameters_are_float32_within_pytorchs_bounds_and_input_follows_them():
    ax.manual_seed(0)
    for layer, inputs, shape in [
        (nn.Linear(64, 200), 64, (2, 64)),
        (nn.Conv2d(8, 200, 2, groups=2), 16, (8, 2, 2)),
    ]:
        assert layer(ax.ones(shape)).dtype is ax.float32
        for x in layer.parameters():
            assert 0.9 < abs(x).max() * math.sqrt(inputs) <= 1
    weight = nn.init.kaiming_normal_(nn.Linear(50, 200).weight)
    assert weight.std().item() == pytest.approx(0.2, rel=0.03)
    assert abs(nn.init.xavier_uniform_(weight)).max().item() == pytest.approx(math.sqrt(6 / 250), rel=0.01)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.Linear(3, 2)(ax.ones(2, 4)), ValueError, "Linear: the last axes"),
        (lambda: nn.Conv2d(3, 2, 1)(ax.ones(1, 4, 2, 2)), ValueError, "4 input channels"),
        (lambda: nn.BatchNorm1d(2)(ax.ones(1, 2)), ValueError, "more than one value"),
        (lambda: nn.MaxPool2d(3)(ax.ones(1, 2, 2)), ValueError, "must fit"),
        (lambda: nn.Embedding(3, 2)(ax.asarray([-1])), IndexError, "index -1"),
        (lambda: F.cross_entropy(ax.ones(1, 3), ax.asarray([3])), IndexError, "index 3"),
        (lambda: F.cross_entropy(ax.ones(1, 3), ax.asarray([-1])), IndexError, "index -1"),
        (lambda: F.cross_entropy(ax.ones(2, 3), ax.ones(2)), ValueError, "one integer for each"),
        (lambda: F.softmax(ax.ones(2), 0, dtype=ax.int64), TypeError, "real floating"),
        (lambda: nn.RMSNorm(3)(ax.ones(3, 2)), ValueError, "must end in"),
        (lambda: nn.GroupNorm(2, 3), ValueError, "do not divide"),
        (lambda: nn.GroupNorm(2, 4)(ax.ones(1, 2)), ValueError, "4 channels"),
        (lambda: nn.InstanceNorm1d(2)(ax.ones(3, 2, 1)), ValueError, "more than one value"),
        (lambda: F.huber_loss(ax.ones(2), ax.ones(2), delta=0), ValueError, "must be positive"),
        (lambda: F.kl_div(ax.ones(3, 1), ax.ones(3)), ValueError, "does not broadcast"),
        (lambda: F.mse_loss(ax.ones(3, 1), ax.ones(3)), ValueError, "reshape one"),
        (lambda: F.binary_cross_entropy(ax.full(1, 2.0), ax.ones(1)), ValueError, "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(call, error, words, device):
    with ax.default_device(device), pytest.raises(error, match=words):
        call().tolist()
