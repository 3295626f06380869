"""The example that generates text, on small random weights in the published layout."""

import importlib
import json
import pathlib

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import softmax
from tokenizers import Tokenizer, models, pre_tokenizers

import arrayx as ax
from tests.helpers import close

WORDS, WIDTH = "abcdefghijk", 8


@pytest.fixture
def gpt2(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2] / "docs" / "examples")
    return importlib.import_module("gpt2")


@pytest.fixture
def weights(tmp_path):
    shapes = {"wte.weight": (len(WORDS), WIDTH), "wpe.weight": (12, WIDTH), "h.0.attn.bias": (1, 1, 12, 12)}
    layers = {"attn.c_attn": (8, 24), "attn.c_proj": (8, 8), "mlp.c_fc": (8, 32), "mlp.c_proj": (32, 8)}
    layers = {
        f"h.{k}.{name}": shape for k in "01" for name, shape in {**layers, "ln_1": (8,), "ln_2": (8,)}.items()
    }
    for name, shape in {**layers, "ln_f": (8,)}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    found = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    found["wpe.weight"] *= 30  # so that the likeliest token changes along the text
    save_file({f"transformer.{name}": x for name, x in found.items()}, tmp_path / "model.safetensors")
    config = {"vocab_size": len(WORDS), "n_positions": 12, "n_embd": WIDTH, "n_head": 2, "n_layer": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({word: k for k, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return found


def by_formula(weights, tokens):
    def affine(name, x):
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        if weight.ndim == 2:
            return x @ weight + bias
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for h in ("h.0", "h.1"):
        q, k, v = (
            affine(f"{h}.attn.c_attn", affine(f"{h}.ln_1", x)).reshape(-1, 3, 2, 4).transpose(1, 2, 0, 3)
        )
        shares = softmax(np.where(np.tri(len(x)), q @ k.mT / 2, -np.inf), -1)
        x = x + affine(f"{h}.attn.c_proj", np.hstack(list(shares @ v)))
        y = affine(f"{h}.mlp.c_fc", affine(f"{h}.ln_2", x))
        x = x + affine(f"{h}.mlp.c_proj", y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))))
    return affine("ln_f", x) @ weights["wte.weight"].T


def test_the_cache_gives_the_text_that_the_formula_does(gpt2, weights, tmp_path, capsys, kernel_device):
    tokens = [3, 1, 4]
    for _ in range(8):
        tokens.append(int(by_formula(weights, tokens)[-1].argmax()))
    assert len(set(tokens[3:])) > 2
    gpt2.main(["d b e", f"--model={tmp_path}", "--tokens=8", "--temperature=0", f"--device={kernel_device}"])
    assert capsys.readouterr().out.splitlines()[0].split() == [WORDS[k] for k in tokens]
    model = gpt2.load(tmp_path, kernel_device)
    close(model(ax.tensor([tokens], device=kernel_device))[0], by_formula(weights, tokens))


def test_drawn_tokens_are_among_the_likeliest_and_must_fit_the_context(gpt2, weights, tmp_path):
    model = gpt2.load(tmp_path, "cpu")
    ax.manual_seed(0)
    tokens = [3, *gpt2.generate(model, [3], 11, temperature=100, top_k=2)]
    order = (-by_formula(weights, tokens)).argsort().tolist()
    assert {ranking.index(token) for ranking, token in zip(order, tokens[1:])} == {0, 1}
    with pytest.raises(ValueError, match="needs 1 to 2"):
        next(gpt2.generate(model, [1, 2, 3], 10))
