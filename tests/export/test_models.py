"""Whole models with symbolic sizes, run by processes that lack their source."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import sklearn
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arrayx as ax
from arrayx import nn
from tests.helpers import close
from tests.symbolic.programs import meta

ROOT, RNG = Path(ax.__file__).parents[1], np.random.default_rng(0)
SERVER = """
import sys, numpy as np, arrayx as ax
for name in sys.argv[1:]:
    program = ax.load_exported(name + ".arrayx")
    with np.load(name + ".npz") as batches:
        np.savez(name + "_results.npz", *[program(x).numpy() for x in batches.values()])
assert not {"sklearn", "arrayx.nn", "tests"} & set(sys.modules)
"""


def classifier():
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2)).double()
    optimizer, x = ax.optim.Adam(model.parameters(), 0.05), ax.asarray(RNG.normal(size=(200, 4)))
    labels = (x[:, 0] > x[:, 1]).long()
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    assert (model.eval()(x).argmax(1) == labels).double().mean() > 0.9
    return model, meta("batch, 4"), [RNG.normal(size=(n, 4)) for n in (1, 7, 300)]


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places, self.head = nn.Embedding(11, 8), nn.Embedding(16, 8), nn.Linear(8, 11)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, tokens):
        length = tokens.shape[1]
        x = self.words(tokens) + self.places(ax.arange(length))
        return self.head(self.block(x, nn.Transformer.generate_square_subsequent_mask(length, dtype=x.dtype)))


def transformer():
    batches = [RNG.integers(11, size=shape) for shape in [(1, 1), (3, 5), (2, 16)]]
    return Language().double().eval(), meta("batch, length", ax.int64), batches


def pipeline():
    fitted = make_pipeline(StandardScaler(), PCA(2, svd_solver="full")).fit(
        ax.asarray(RNG.normal(size=(20, 4)))
    )
    return fitted.transform, meta("batch, 4"), [RNG.normal(size=(n, 4)) for n in (1, 7, 300)]


def run(code, *arguments, cwd):
    prelude = f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + code, *arguments], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_three_models_at_three_sizes_in_a_new_process(tmp_path):
    expected = {}
    with ax.enable_dispatch(), sklearn.config_context(assume_finite=True):
        for make in (classifier, transformer, pipeline):
            (f, example, batches), name = make(), make.__name__
            ax.export(f)(example).save(tmp_path / f"{name}.arrayx")
            np.savez(tmp_path / f"{name}.npz", *batches)
            expected[name] = [f(ax.asarray(x)).detach().numpy() for x in batches]
    run(SERVER, *expected, cwd=tmp_path)
    for name, results in expected.items():
        with np.load(tmp_path / f"{name}_results.npz") as found:
            for actual, wanted in zip(found.values(), results, strict=True):
                np.testing.assert_allclose(actual, wanted, 1e-10, 1e-12, strict=True)


def test_the_manual_s_process_with_only_jax(tmp_path):
    (code,) = re.findall(r"^```py\n(import json.*?)^```", (ROOT / "docs/export.md").read_text(), re.S | re.M)
    layer = nn.Linear(8, 3)
    ax.export(layer)(meta("batch, 8", ax.float32)).save(tmp_path / "model.arrayx")
    run(f"sys.modules['arrayx'] = None\n{code}\nnp.save('y', results[0])", cwd=tmp_path)
    close(layer(ax.ones(5, 8, dtype=ax.float32)), np.load(tmp_path / "y.npy"), 1e-5, 1e-6)


def test_sizes_that_do_not_fit():
    x = meta("n, 2", constraints=["n >= 3"])
    program = ax.export(lambda x, y: x[2] * y.mean(), vjp_order=0)(x, x)
    close(program(ax.ones(3, 2), ax.ones(3, 2)), [1, 1])
    with pytest.raises(ValueError, match="and n >= 3"):
        program(meta("m, 2"), meta("m, 2"))
    for rows, others in [(3, 4), (0, 0), (2, 2)]:
        with pytest.raises(
            ValueError, match=rf"args\[1\] must be float64\[n, 2\], and is float64\[{others}, 2\]"
        ):
            program(ax.ones(rows, 2), ax.ones(others, 2))


def test_symbolic_sizes_pass_through_programs_and_the_bridge():
    inner = ax.export(lambda x: ax.concat([x, x]).sin())(meta("n"))
    assert inner(meta("m + 1")).shape == ax.symbolic_shape("2 * m + 2")
    with jax.enable_x64(True):
        outer = ax.export(lambda x: ax.xla.from_jax(lambda y: y[::-1] * 2)(inner(x)))(meta("m"))
        shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("k, 2"), np.float64)
        theirs = jax.export.export(jax.jit(jax.vmap(jax.grad(ax.xla.to_jax(ax.prod)))))(shape)
        assert theirs.call(np.array([[2.0, 3.0]])).tolist() == [[3, 2]]
    x = np.array([0.5, 1.0, 2.0])
    close(outer(x), 2 * np.sin(np.tile(x, 2))[::-1])
    close(ax.grad(lambda x: outer(x).sum())(ax.asarray(x)), 4 * np.cos(x))
