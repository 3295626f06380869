"""Whole models, recorded once for symbolic sizes, give the results and gradients of cpu at each size."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from arrayx._xla.options import HOST_OPTIONS
from arrayx.nn import functional as F
from tests.symbolic.programs import Program, meta

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setitem(HOST_OPTIONS, "xla_backend_optimization_level", 0)


def check(f, examples, cases):
    program = Program(f, *examples)
    for arrays, results in zip(cases, program.lowered()(*cases)):
        for actual, expected in zip(results, f(*map(ax.asarray, arrays)), strict=True):
            np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-9, atol=1e-11, strict=True)
    assert program.exported("cuda").platforms == ("cuda",)


def with_gradients(model):
    def f(x, labels):
        logits = model(x)
        loss = F.cross_entropy(logits.flatten(0, -2), labels.flatten())
        return [logits, loss, *ax.autograd.grad(loss, list(model.parameters()))]

    return f


def test_a_perceptron():
    model = nn.Sequential(nn.Linear(5, 16), nn.ReLU(), nn.LayerNorm(16), nn.Linear(16, 3)).double()
    cases = [(RNG.normal(size=(n, 5)), RNG.integers(3, size=n)) for n in (1, 5, 3000)]
    check(with_gradients(model), [meta("b, 5"), meta("b", ax.int64)], cases)


def test_a_convolutional_network():
    layers = [
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 3, 3),
    ]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).double().eval()
    cases = [(RNG.normal(size=(n, 2, h, w)), RNG.integers(3, size=n)) for n, h, w in [(1, 9, 8), (3, 9, 8)]]
    images = meta("b, 2, 9, 8")
    check(with_gradients(model), [images, meta("b", ax.int64)], cases)


@pytest.mark.parametrize("pool", [nn.MaxPool2d(2), nn.MaxPool2d(3, 1, 1), nn.AvgPool2d(3, 2, 1)])
def test_pooling_along_symbolic_axes_has_a_gradient(pool):
    def f(x):
        return [pool(x), ax.grad(lambda x: (pool(x) ** 2).sum())(x)]

    images = ax.empty(ax.symbolic_shape("2, 3, h, w", constraints=["h >= 4", "w >= 4"]), device="meta")
    check(f, [images], [(RNG.normal(size=(2, 3, h, w)),) for h, w in [(4, 7), (9, 6)]])
    with pytest.raises(TypeError, match="symbolic size h has no value"):
        F.adaptive_max_pool2d(images, 3)


def test_products_along_a_symbolic_axis():
    cases = [(np.array(values),) for values in ([3.0], [1e300, 1e300, 1e-300, 1e-300])]
    check(lambda x: [ax.prod(x), ax.cumulative_prod(x)], [meta("n")], cases)


def test_a_transformer_encoder_with_masks():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), 1).double()

    def f(x, padding):
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], dtype=x.dtype)
        y = model(x, mask=mask, src_key_padding_mask=padding)
        return [y, *ax.autograd.grad((y * x).mean(), list(model.parameters()))]

    cases = [(RNG.normal(size=(n, t, 8)), RNG.random((n, t)) < 0.2) for n, t in [(1, 1), (3, 5)]]
    check(f, [meta("b, t, 8"), meta("b, t", ax.bool)], cases)


def test_the_gpt_of_the_manual():
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/gpt2.py"))
    model = example["GPT"](vocabulary=11, context=8, width=8, heads=2, layers=1).double()
    cases = [RNG.integers(11, size=(2, n, t)) for n, t in [(1, 1), (3, 8)]]
    check(with_gradients(model), [meta("b, t", ax.int64)] * 2, cases)


def test_a_fitted_pipeline():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

    pipeline = make_pipeline(StandardScaler(), MinMaxScaler(), PCA(2, svd_solver="full"), Normalizer())
    with ax.enable_dispatch(), sklearn.config_context(assume_finite=True):
        pipeline.fit(ax.asarray(RNG.normal(size=(20, 4))))
        check(lambda x: [pipeline.transform(x)], [meta("b, 4")], [[RNG.normal(size=(n, 4))] for n in (1, 7)])
