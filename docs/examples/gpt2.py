"""Generate text with the published weights of DistilGPT2. The first run downloads 350 MB.

python docs/examples/gpt2.py "The best way to learn a language is" --tokens 40
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import arrayx as ax
from arrayx import Array, nn
from arrayx.nn import functional as F

Cache = list[tuple[Array, Array]]  # the keys and values of each block
FILES = ("config.json", "tokenizer.json", "model.safetensors")


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.c_attn, self.attn_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.c_fc, self.mlp_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Array, attend: Callable[[Array, Array, Array], Array]) -> Array:
        q, k, v = self.c_attn(self.ln_1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.attn_proj(attend(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp_proj(F.gelu(self.c_fc(self.ln_2(x)), approximate="tanh"))


def attend_with_cache(keys: Array, values: Array, positions: Array, q: Array, k: Array, v: Array) -> Array:
    keys[:, :, positions], values[:, :, positions] = k, v
    visible = ax.arange(keys.shape[2], device=keys.device) <= positions[:, None]
    return F.scaled_dot_product_attention(q, keys, values, attn_mask=visible)


class GPT(nn.Module):
    """GPT-2, by default in the size of DistilGPT2."""

    def __init__(
        self, vocabulary: int = 50257, context: int = 1024, width: int = 768, heads: int = 12, layers: int = 6
    ) -> None:
        super().__init__()
        self.context, self.width, self.heads = context, width, heads
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.h = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: Array) -> Array:
        """The logits of the next token at every position, for tokens of shape (batch, positions)."""
        x = self.wte(tokens) + self.wpe(ax.arange(tokens.shape[1], device=tokens.device))
        for block in self.h:
            x = block(x, partial(F.scaled_dot_product_attention, is_causal=True))
        return F.linear(self.ln_f(x), self.wte.weight)

    def new_cache(self, length: int, batch: int = 1) -> Cache:
        """Its size is fixed, so that one compiled program serves for every token."""
        shape, like = (batch, self.heads, length, self.width // self.heads), self.wte.weight
        return [(like.new_zeros(shape), like.new_zeros(shape)) for _ in self.h]

    def extend(self, tokens: Array, positions: Array, cache: Cache) -> Array:
        """Write some more tokens into the cache, and return the logits of the one after them."""
        x = self.wte(tokens) + self.wpe(positions)
        for block, (keys, values) in zip(self.h, cache):
            x = block(x, partial(attend_with_cache, keys, values, positions))
        return F.linear(self.ln_f(x[:, -1]), self.wte.weight)


def renamed(published: Mapping[str, Array]) -> dict[str, Array]:
    """Published weights under the names here. Their matrices are stored as (inputs, outputs)."""
    names = {
        "transformer.": "",
        "attn.c_proj": "attn_proj",
        "mlp.c_proj": "mlp_proj",
        ".attn.": ".",
        ".mlp.": ".",
    }
    state = {}
    for key, value in published.items():
        if not key.endswith(
            (".attn.bias", ".attn.masked_bias", "lm_head.weight")
        ):  # masks, and a second `wte`
            value = value.T.contiguous() if ".c_" in key else value
            for old, new in names.items():
                key = key.replace(old, new)
            state[key] = value
    return state


def download(repository: str = "distilbert/distilgpt2") -> Path:
    """The folder of a model's files, which are fetched once, with a progress bar."""
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(repository, name)) for name in FILES][-1].parent


def load(folder: Path, device: str = "xla") -> GPT:
    config = json.loads((folder / "config.json").read_text())
    with ax.default_device("meta"):  # no memory, and no random numbers that would only be replaced
        model = GPT(*[config[key] for key in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")])
    model.load_state_dict(renamed(ax.load(folder / "model.safetensors", map_location="cpu")), assign=True)
    return model.to(device).eval()


@ax.inference_mode()
def generate(
    model: GPT, prompt: Sequence[int], count: int, temperature: float = 0.8, top_k: int = 40
) -> Iterator[int]:
    """Yield `count` more tokens, each drawn from the `top_k` likeliest. At temperature 0, the likeliest."""
    if not 0 < len(prompt) <= model.context - count:
        raise ValueError(f"the prompt has {len(prompt)} tokens, and needs 1 to {model.context - count}")
    device, cache = model.wte.weight.device, model.new_cache(len(prompt) + count)

    def step(tokens: Array, positions: Array) -> tuple[Array, Array]:
        logits = model.extend(tokens, positions, cache)
        if not temperature:
            return logits.argmax(-1, keepdim=True), positions[-1:] + 1
        best, candidates = logits.topk(min(top_k, logits.shape[-1]))
        chosen = ax.multinomial((best / temperature).softmax(-1), 1)
        return candidates.gather(-1, chosen), positions[-1:] + 1

    tokens, positions = ax.tensor([prompt], device=device), ax.arange(len(prompt), device=device)
    compiled = ax.compile(step, pure=True)
    for k in range(count):
        tokens, positions = (compiled if k else step)(tokens, positions)  # the prompt's shape comes only once
        yield tokens.item()


def main(arguments: Sequence[str] | None = None) -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description="Continue a text with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a repository on the hub, or a folder"
    )
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="xla")
    options = parser.parse_args(arguments)

    folder = Path(options.model) if Path(options.model).is_dir() else download(options.model)
    model, tokenizer = load(folder, options.device), Tokenizer.from_file(folder / "tokenizer.json").compile()
    ax.manual_seed(options.seed)
    prompt, start = tokenizer.encode(options.prompt).ids, time.perf_counter()
    added = list(generate(model, prompt, options.tokens, options.temperature))
    print(tokenizer.decode(prompt + added))
    print(f"{len(added)} tokens in {time.perf_counter() - start:.1f} s, with compiling")


if __name__ == "__main__":
    main()
