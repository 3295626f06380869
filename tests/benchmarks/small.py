"""The cost of one operation, of a training step and of the import."""

import os
import subprocess
import sys
import tempfile
from statistics import geometric_mean

import numpy as np

import arrayx as ax
from tests.benchmarks import peers
from tests.benchmarks.measuring import interleaved, table

OPERATIONS = {
    "add": lambda xp, a, b, mask: a + b,
    "scalar multiply": lambda xp, a, b, mask: a * 2.5,
    "exp": lambda xp, a, b, mask: xp.exp(a),
    "sum": lambda xp, a, b, mask: xp.sum(a),
    "slice": lambda xp, a, b, mask: a[2:6],
    "reshape": lambda xp, a, b, mask: xp.reshape(a, (4, 16)),
    "matmul": lambda xp, a, b, mask: a @ b,
    "where": lambda xp, a, b, mask: xp.where(mask, a, b),
}


def _repeat(options, count):
    return max(1, int(count * min(options.scale, 1)))


def operations(options):
    """One operation on 8×8 float32 in microseconds; arrayx on the device and JAX have each result read"""
    a, b = np.random.default_rng(0).random((2, 8, 8), dtype=np.float32)
    libraries = [peers.MAKERS[name](options.device) for name in options.peers if name != "jax.jit"]
    for peer in libraries:
        peer.finish = np.asarray if peer.name in ("JAX", "arrayx") else peer.finish
        # A wrapper's overhead would flatter arrayx.
        peer.xp = {"NumPy": np, "PyTorch": sys.modules.get("torch")}.get(peer.name, peer.xp)
    rows = []
    for name, operation in OPERATIONS.items():
        calls = {peer.name: peer.call(operation, [a, b, a > b]) for peer in libraries}
        times = interleaved(calls, options.rounds, _repeat(options, 500))
        rows.append([name, *(1e6 * time for time in times.values())])
    rows.append(["geometric mean", *map(geometric_mean, list(zip(*rows))[1:])])
    return table(["Operation", *(peer.name for peer in libraries)], rows)


def _step(library, device, x, y):
    """One Adam step of a 64-128-128-10 network, in the words that PyTorch and arrayx share."""
    nn = library.nn
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    model = nn.Sequential(*layers).to(device)
    optimizer = library.optim.Adam(model.parameters(), lr=1e-3)

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step, library.asarray(x, device=device), library.asarray(y, device=device)


def training(options):
    """One Adam step of a 64-128-128-10 network at batch 64, with the loss read, in microseconds"""
    rng = np.random.default_rng(0)
    data = rng.random((64, 64), dtype=np.float32), rng.integers(0, 10, 64)
    steps = {}
    if "PyTorch" in options.peers:
        import torch

        steps["PyTorch"] = _step(torch, options.device if "cuda" in options.device else "cpu", *data)
    for device in ("cpu", options.device):
        steps[f"arrayx {device}"] = _step(ax, device, *data)
        step, x, y = _step(ax, device, *data)
        steps[f"arrayx {device}, `compile`"] = ax.compile(step), x, y
    calls = {name: lambda s=step, x=x, y=y: s(x, y).item() for name, (step, x, y) in steps.items()}
    times = interleaved(calls, options.rounds, _repeat(options, 100))
    reference = next(iter(times))
    return table(
        ["Step", "Time", f"{reference} ÷ this"],
        [[n, 1e6 * t, times[reference] / t] for n, t in times.items()],
    )


def imports(options):
    """The import, from bytecode, in milliseconds"""
    folder = tempfile.TemporaryDirectory()
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder.name}

    def seconds(module):
        code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        return float(
            subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=True).stdout
        )

    with folder:
        seconds("arrayx")
        pairs = [(seconds("numpy"), seconds("arrayx")) for _ in range(2 * options.rounds)]
    numpy, arrayx = np.median(pairs, axis=0)
    return table(["numpy", "arrayx", "Ratio"], [[1e3 * numpy, 1e3 * arrayx, arrayx / numpy]])
