"""The networks of the benchmark, written once for PyTorch and arrayx, and once more in plain JAX."""

import numpy as np

STAGES = (64, 64), (64, 128), (128, 256), (256, 512)


def transformer(lib, vocabulary, width, heads, layers, context=128):
    nn, F = lib.nn, lib.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

        def forward(self, x, positions, cache):
            parts = self.qkv(self.ln_1(x)).split(width, dim=2)
            q, k, v = (part.view(*x.shape[:2], heads, -1).transpose(1, 2) for part in parts)
            if cache is None:
                mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            else:
                cache[0][:, :, positions], cache[1][:, :, positions] = k, v
                seen = lib.arange(cache[0].shape[2], device=x.device) <= positions[:, None]
                mixed = F.scaled_dot_product_attention(q, *cache, attn_mask=seen)
            x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
            return x + self.down(F.gelu(self.up(self.ln_2(x)), approximate="tanh"))

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.places = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
            self.blocks, self.ln = nn.ModuleList(Block() for _ in range(layers)), nn.LayerNorm(width)

        def forward(self, tokens, positions=None, *caches):
            if positions is None:
                positions = lib.arange(tokens.shape[1], device=tokens.device)
            x = self.words(tokens) + self.places(positions)
            for k, block in enumerate(self.blocks):
                x = block(x, positions, caches[2 * k : 2 * k + 2] or None)
            return F.linear(self.ln(x), self.words.weight)

    return Transformer()


def resnet(lib):
    nn = lib.nn

    def normalised(inputs, outputs, window, stride):
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), nn.BatchNorm2d(outputs)
        )

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.first, self.second = (
                normalised(inputs, outputs, 3, outputs // inputs),
                normalised(outputs, outputs, 3, 1),
            )
            self.short = nn.Identity() if inputs == outputs else normalised(inputs, outputs, 1, 2)

        def forward(self, x):
            out = self.second(self.first(x).relu_())
            out += self.short(x)
            return out.relu_()

    blocks = [Block(*sizes) for a, b in STAGES for sizes in ((a, b), (b, b))]
    stem = normalised(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def cnn(lib):
    nn, layers = lib.nn, []
    for a, b in (3, 32), (32, 64), (64, 64):
        layers += (
            nn.Conv2d(a, b, 3, padding=1, bias=False),
            nn.BatchNorm2d(b),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
        )
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def lstm(lib, vocabulary=256, width=128):
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
            self.lstm = nn.LSTM(width, width, batch_first=True)

        def forward(self, tokens):
            return self.head(self.lstm(self.words(tokens))[0])

    return Model()


class InJax:
    """The same models as functions of a `state_dict`. Each returns its result, and the caches if it takes any."""

    def __init__(self, weights):
        import jax

        self.jax, self.xp, self.w = jax, jax.numpy, weights

    def _linear(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def _norm(self, name, x, axes=-1, known=False):
        moments = [self.w[f"{name}.running_{key}"] for key in ("mean", "var")] if known else None
        mean, variance = moments or (x.mean(axes, keepdims=True), x.var(axes, keepdims=True))
        return (x - mean) * self.jax.lax.rsqrt(variance + 1e-5) * self.w[f"{name}.weight"] + self.w[
            f"{name}.bias"
        ]

    def _conv(self, name, x, stride=1):
        w = self.w[f"{name}.weight"]
        padding, layout = [(w.shape[-1] // 2,) * 2] * 2, ("NHWC", "OIHW", "NHWC")
        return self.jax.lax.conv_general_dilated(x, w, (stride, stride), padding, dimension_numbers=layout)

    def _pool(self, x, window, padding):
        lax, ends = self.jax.lax, [(0, 0), *[(padding, padding)] * 2, (0, 0)]
        return lax.reduce_window(x, -np.inf, lax.max, (1, window, window, 1), (1, 2, 2, 1), ends)

    def transformer(self, tokens, positions=None, *caches, heads, layers, **sizes):
        xp, caches = self.xp, list(caches)
        positions = xp.arange(tokens.shape[1]) if positions is None else positions
        x = self.w["words.weight"][tokens] + self.w["places.weight"][positions]
        for n in range(layers):
            name = f"blocks.{n}"
            parts = xp.split(self._linear(f"{name}.qkv", self._norm(f"{name}.ln_1", x)), 3, -1)
            q, k, v = (part.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for part in parts)
            if caches:
                pairs = zip(caches[2 * n :], (k, v))
                k, v = caches[2 * n : 2 * n + 2] = [old.at[:, :, positions].set(new) for old, new in pairs]
            scores = xp.where(
                xp.arange(k.shape[2]) <= positions[:, None], q @ k.mT / q.shape[-1] ** 0.5, -np.inf
            )
            x = x + self._linear(
                f"{name}.out", (self.jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape)
            )
            x = x + self._linear(
                f"{name}.down", self.jax.nn.gelu(self._linear(f"{name}.up", self._norm(f"{name}.ln_2", x)))
            )
        return self._norm("ln", x) @ self.w["words.weight"].T, caches

    def resnet(self, x):
        def normalised(name, x, stride):
            return self._norm(f"{name}.1", self._conv(f"{name}.0", x, stride), known=True)

        relu = self.jax.nn.relu
        x = self._pool(relu(normalised("0", x.transpose(0, 2, 3, 1), 2)), 3, 1)
        for n in range(3, 11):
            stride = 1 + (f"{n}.short.0.weight" in self.w)
            out = normalised(f"{n}.second", relu(normalised(f"{n}.first", x, stride)), 1)
            x = relu(out + (x if stride == 1 else normalised(f"{n}.short", x, 2)))
        return self._linear("13", x.mean((1, 2))), []

    def cnn(self, x):
        x = x.transpose(0, 2, 3, 1)
        for n in 0, 4, 8:
            x = self._pool(self.jax.nn.relu(self._norm(n + 1, self._conv(n, x), (0, 1, 2))), 2, 0)
        return self._linear("14", x.mean((1, 2))), []

    def lstm(self, tokens):
        xp, w, sigmoid = self.xp, self.w, self.jax.nn.sigmoid

        def step(state, given):
            enter, keep, fresh, leave = xp.split(
                given + state[0] @ w["lstm.weight_hh_l0"].T + w["lstm.bias_hh_l0"], 4, -1
            )
            cell = sigmoid(keep) * state[1] + sigmoid(enter) * xp.tanh(fresh)
            return (out := sigmoid(leave) * xp.tanh(cell), cell), out

        x = w["words.weight"][tokens.T]
        out = self.jax.lax.scan(
            step, (xp.zeros_like(x[0]),) * 2, x @ w["lstm.weight_ih_l0"].T + w["lstm.bias_ih_l0"]
        )[1]
        return self._linear("head", out.swapaxes(0, 1)), []
