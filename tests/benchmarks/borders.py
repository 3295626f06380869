"""Programs that have left home: exported, or across the border with JAX."""

import io

import numpy as np

import arrayx as ax
from tests.benchmarks.measuring import interleaved, table


def _layers(xp, x, weights):
    for weight in weights:
        x = xp.tanh(x @ weight)
    return xp.sum(x * x)


def _pointwise(xp, x, weights):
    return xp.sum(xp.exp(-x * x) * xp.sqrt(xp.abs(x) + 1), axis=1)


def _waiting(function, *args):
    return lambda: ax.sync(function(*args))


def _exported(name, model, x):
    stream = io.BytesIO()
    ax.export(model.eval(), vjp_order=0)(x).save(stream)
    stream.seek(0)
    return (
        f"{name}, exported and loaded",
        _waiting(ax.compile(model, pure=True), x),
        _waiting(ax.load_exported(stream), x),
    )


def _cases(options):
    import jax

    rng, dtype = np.random.default_rng(0), getattr(ax, options.dtype)
    rows, width = max(int(512 * options.scale), 2), max(int(256 * options.scale**0.5) // 4 * 4, 4)

    def drawn(*shape):
        return (rng.standard_normal(shape) / shape[-1] ** 0.5).astype(options.dtype)

    def placed(value):
        return ax.asarray(value, device=options.device)

    nn = ax.nn
    network = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, 10))
    yield _exported("A classifier", network.to(options.device, dtype), placed(drawn(rows, width)))
    block = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True).to(options.device, dtype)
    yield _exported("A Transformer layer", block, placed(drawn(4, rows // 4 + 1, width)))

    for name, f, values in [
        ("Four layers", _layers, (drawn(4 * rows, width), [drawn(width, width) for _ in range(4)])),
        ("Element-wise, then sums", _pointwise, (drawn(16 * rows, width), [])),
    ]:
        ours, theirs = (lambda *args, f=f: f(ax, *args)), (lambda *args, f=f: f(jax.numpy, *args))
        here, there = jax.tree.map(placed, values), jax.tree.map(jax.numpy.asarray, values)

        def jitted(function, there=there):
            compiled = jax.jit(function)
            return lambda: compiled(*there).block_until_ready()

        yield f"{name}, `to_jax`", _waiting(ax.compile(ours, pure=True), *here), jitted(ax.xla.to_jax(ours))
        yield f"{name}, `to_jax`, beside the same in `jax.numpy`", jitted(theirs), jitted(ax.xla.to_jax(ours))
        yield (
            f"{name}, `from_jax`",
            jitted(theirs),
            _waiting(ax.compile(ax.xla.from_jax(theirs), pure=True), *here),
        )


def borders(options):
    """Exported and bridged functions beside the same ones compiled at home, in milliseconds"""
    rows = []
    with ax.no_grad():
        for name, home, away in _cases(options):
            times = interleaved({"home": home, "away": away}, options.rounds, 1 + int(10 * options.scale))
            rows.append([name, 1e3 * times["home"], 1e3 * times["away"], times["away"] / times["home"]])
    return table(["Function", "At home", "Away", "Away ÷ at home"], rows)
