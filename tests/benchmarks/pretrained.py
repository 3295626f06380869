"""A pretrained BERT encoder, from one source on PyTorch and on arrayx. It is downloaded from Hugging Face."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import arrayx as ax
from tests.benchmarks.measuring import interleaved, table, timed

PARTS = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


def _layer_state(weights, prefix):
    state = {}
    for kind in ("weight", "bias"):
        state |= {f"{ours}.{kind}": weights[f"{prefix}.{theirs}.{kind}"] for ours, theirs in PARTS.items()}
        parts = [weights[f"{prefix}.attention.self.{name}.{kind}"] for name in ("query", "key", "value")]
        state[f"self_attn.in_proj_{kind}"] = np.concatenate(parts)
    return state


def encoder(lib, config, weights):
    """From tokens, and where they are padding, to the mean of each text's last states."""
    width, eps, layers = config["hidden_size"], config["layer_norm_eps"], []
    for k in range(config["num_hidden_layers"]):
        sizes = width, config["num_attention_heads"], config["intermediate_size"]
        layer = lib.nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", eps, batch_first=True, dtype=lib.float32)
        layer.load_state_dict(
            {key: lib.tensor(x) for key, x in _layer_state(weights, f"encoder.layer.{k}").items()}
        )
        layers.append(layer.eval())
    words, places, kinds, scale, shift = [
        lib.tensor(weights[f"embeddings.{name}"])
        for name in (
            *[f"{kind}_embeddings.weight" for kind in ("word", "position", "token_type")],
            *["LayerNorm.weight", "LayerNorm.bias"],
        )
    ]

    @lib.no_grad()
    def encode(tokens, padding):
        x = words[tokens] + places[: tokens.shape[1]] + kinds[0]
        x = lib.nn.functional.layer_norm(x, (width,), scale, shift, eps)
        for layer in layers:
            x = layer(x, src_key_padding_mask=padding)
        return x.masked_fill(padding[..., None], 0).sum(1) / (~padding).sum(1, keepdim=True)

    return encode


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.pretrained", description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    name = parser.parse_args().model
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()
    texts = (Path(__file__).parents[2] / "docs/architecture.md").read_text().split("\n\n")
    ours, rows = encoder(ax, config, weights), []
    versions = {"PyTorch": (torch, encoder(torch, config, weights)), "no decorator": (ax, ours)}
    versions["compile"] = ax, ax.compile(ours, pure=True)
    for count, length in (1, 16), (16, 128):
        found = [tokenizer.encode(text).ids[:length] for text in sorted(texts, key=len)[-2 * count :: 2]]
        tokens = np.array([[*ids, *[0] * (length - len(ids))] for ids in found])
        calls = {
            label: lambda f=f, lib=lib, x=tokens: f(lib.tensor(x), lib.tensor(x == 0)).numpy()
            for label, (lib, f) in versions.items()
        }
        first, warm = {label: timed(call) for label, call in calls.items()}, interleaved(calls, 3)
        error = max(np.abs(call() - calls["PyTorch"]()).max() for call in calls.values())
        assert error < 1e-4, error
        cells = [f"{1e3 * warm[label]:.1f} ({1e3 * first[label]:.0f})" for label in calls]
        rows.append([f"{count} × {length}", *cells, f"{error:.0e}"])
    print(
        table(["Tokens", *[f"{label}: warm (first), ms" for label in versions], "Largest difference"], rows)
    )


if __name__ == "__main__":
    main()
