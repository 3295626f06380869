"""How cost grows with the work."""

import itertools
from functools import partial

import numpy as np

import arrayx as ax
from arrayx import nn
from tests.benchmarks.measuring import interleaved, peak_growth, table, timed
from tests.benchmarks.workloads import layer_norm


def _elements(device, n):
    x, gain = ax.ones((max(n // 256, 1), 256), device=device) + 0, ax.ones(256, device=device)
    ax.sync()
    return lambda: ax.sync(layer_norm(ax, x, gain))


def _chain(device, n):
    x = y = ax.ones(64, device=device, requires_grad=True)
    for _ in range(n):
        y = y * 0.999
    y.sum().backward()
    ax.sync(x.grad)


def _reads(device, n):
    x = ax.ones(n, device=device, requires_grad=True)
    sum(x[i] for i in range(n)).backward()


def _writes(device, n):
    x, y = ax.ones(n, device=device, requires_grad=True), ax.zeros(n, device=device)
    for i in range(n):
        y[i] = x[i] * 2
    y.sum().backward()


def growth(options):
    """Ten times the work, in milliseconds and in MB that resident memory rises by"""
    jobs = [
        ("layer_norm of N elements", options.device, 2_000_000, _elements),
        ("a chain of N operations, and backward", "cpu", 2_000, partial(partial, _chain)),
        ("a chain of N operations, and backward", options.device, 1_000, partial(partial, _chain)),
        ("N element reads, and backward", "cpu", 1_000, partial(partial, _reads)),
        ("N element writes, and backward", "cpu", 1_000, partial(partial, _writes)),
    ]
    rows = []
    for name, device, size, make in jobs:
        n = max(2, int(size * options.scale))
        repeats = 5 if make is _elements else 2
        calls = {k: make(device, k * n) for k in (1, 10)}
        small, large = (min(timed(call) for _ in range(repeats)) for call in calls.values())
        peaks = [max(peak_growth(call), 0) / 1e6 for call in calls.values()]
        rows.append([name, device, f"{n:,}", 1e3 * small, 1e3 * large, large / small, *peaks])
    return table(["Job", "Device", "N", "Time", "at 10 N", "Ratio", "MB", "at 10 N"], rows)


def shapes(options):
    """layer_norm with another number of rows in every call, in milliseconds"""
    rows = []
    for height in (10, 1000, 8000):
        height = max(1, int(height * options.scale))
        data = np.random.default_rng(0).random((height + 1000, 1024), dtype=np.float32)

        def call(xp, x, extra, height=height):
            return np.asarray(layer_norm(xp, x[: height + next(extra)], x[0]))

        calls = {
            "NumPy": partial(call, np, data, itertools.count()),
            "arrayx": partial(call, ax, ax.asarray(data, device=options.device), itertools.count()),
        }
        numpy, ours = interleaved(calls, options.rounds, 2).values()
        rows.append([f"from {height}", 1e3 * numpy, 1e3 * ours, ours / numpy])
    return table(["Rows", "NumPy", "arrayx", "arrayx ÷ NumPy"], rows)


def _perceptron():
    return nn.Sequential(
        nn.Linear(784, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 10)
    ), (784,)


def _encoder():
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    return nn.TransformerEncoder(layer, 2), (32, 128)


def batches(options):
    """A compiled model over 200 batch sizes, first calls included, in milliseconds for them all"""
    rows, count = [], max(6, min(200, int(200 * options.scale)))
    ax.compile(ax.exp, pure=True)(ax.ones(1))  # JAX starts once for a process
    for name, make, first in [
        ("perceptron", _perceptron, 1),
        ("perceptron", _perceptron, 1000),
        ("encoder", _encoder, 1),
    ]:
        first = max(1, int(first * options.scale))
        model, shape = make()
        data = ax.randn(first + count, *shape, dtype=ax.float32)
        inputs = [data[:n].clone() for n in np.random.default_rng(0).permutation(count) + first]
        with ax.no_grad():
            plain = timed(partial(_each, model.eval(), inputs))
            inputs = [x.to(options.device) for x in inputs]
            ours = timed(partial(_each, ax.compile(model.to(options.device), pure=True), inputs))
        rows.append([name, f"{first} to {first + count - 1}", 1e3 * plain, 1e3 * ours, ours / plain])
    return table(["Model", "Batch sizes", "cpu", "compiled", "compiled ÷ cpu"], rows)


def _each(model, inputs):
    for x in inputs:
        np.asarray(model(x))
