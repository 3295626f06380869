"""The cost of one operation, of a training step and of the import."""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from functools import partial, reduce
from statistics import geometric_mean

import numpy as np

import arrayx as ax
from tests.benchmarks.measuring import interleaved, table

# Beside the rows of the operation table.
OPERATORS = {
    "a + b": lambda a, b: a + b,
    "a * 2.5": lambda a, b: a * 2.5,
    "a > 0": lambda a, b: a > 0,
    "a @ b": lambda a, b: a @ b,
    "a[2:6]": lambda a, b: a[2:6],
    "a[1, 2]": lambda a, b: a[1, 2],
    "a[:, 1::2]": lambda a, b: a[:, 1::2],
    "a[1, :3] = 0": lambda a, b: a.__setitem__(np.s_[1, :3], 0),
    "a += b": lambda a, b: a.__iadd__(b),
    "a.T": lambda a, b: a.T,
    "a.sum()": lambda a, b: a.sum(),
    "a.mean(axis=0, keepdims=True)": lambda a, b: a.mean(axis=0, keepdims=True),
}


def _repeat(options, count):
    return max(1, int(count * min(options.scale, 1)))


def _in_torch(row, operands):
    """PyTorch's own function for a row, or else its array API wrapper, if either gives the row's results."""
    import array_api_compat.torch as wrapped
    import torch

    *area, name = row.name.partition("-")[0].split(".")
    for library in (torch.Tensor, torch, wrapped) if name.startswith("__") else (torch, wrapped):
        with contextlib.suppress(
            AttributeError, TypeError, ValueError, RuntimeError, IndexError, AssertionError
        ):
            call = partial(
                row.call, getattr(reduce(getattr, area, library), name), *map(torch.tensor, operands)
            )
            results = call()
            results = results if isinstance(results, tuple | list) else [results]
            for found, expected in zip(results, row.expected(*operands), strict=True):
                np.testing.assert_allclose(found.resolve_conj(), expected, rtol=1e-3, atol=1e-4)
            return call
    return None


def small_calls(device, with_torch):
    """For each small operation, its family and name, and a call for each library that has it."""
    makers = {"NumPy": np.array, "arrayx cpu": ax.tensor, "arrayx": partial(ax.tensor, device=device)}
    pair = np.random.default_rng(0).random((2, 8, 8), dtype=np.float32)
    for name, function in OPERATORS.items():
        calls = {peer: partial(function, *map(make, pair)) for peer, make in makers.items()}
        if with_torch:
            calls["PyTorch"] = partial(function, *map(importlib.import_module("torch").tensor, pair))
        yield "operators", name, calls
    for module in importlib.import_module("tests.table").MODULES:  # it imports SciPy
        for row in module.ROWS:
            operands = row.operands("float32" if "float32" in row.dtypes else row.dtypes[-1])
            calls = {
                peer: partial(row.call, row.function, *map(make, operands)) for peer, make in makers.items()
            }
            calls["NumPy"] = partial(row.call, row.reference, *operands)
            if with_torch:
                with warnings.catch_warnings(action="ignore"):
                    calls["PyTorch"] = _in_torch(row, operands)
            if all(calls.values()):
                yield module.__name__.partition("_")[2], row.name, calls


def operations(options):
    """Small operations in microseconds: geometric means over the rows of the operation table that all can run"""
    families = defaultdict(list)
    for family, name, calls in small_calls(options.device, "PyTorch" in options.peers):
        if not options.only or name in options.only or family == "operators":
            times = interleaved(calls, options.rounds, _repeat(options, 50))
            ax.sync()
            families[family].append([1e6 * time for time in times.values()])
    families["all"] = [times for family in families.values() for times in family]
    rows = [[name, str(len(found)), *map(geometric_mean, zip(*found))] for name, found in families.items()]
    return table(["Family", "Rows", *calls], rows)


def _chain(library):
    x, weight = library.ones(16, dtype=library.float32), library.ones(16, dtype=library.float32)
    weight.requires_grad_()

    def run():
        y = x
        for _ in range(25):
            y = library.tanh(y * weight + x) * 0.5
        y.sum().backward()

    return run


def _layer(library):
    x, weight, bias = (library.ones(shape, dtype=library.float32) for shape in ((8, 8), (8, 8), (8,)))
    weight.requires_grad_(), bias.requires_grad_()
    return lambda: (library.tanh(x @ weight + bias) ** 2).mean().backward()


def tape(options):
    """Small operations on the tape of `cpu`, forward and backward, in microseconds"""
    libraries = {"arrayx cpu": ax}
    if "PyTorch" in options.peers:
        libraries["PyTorch"] = importlib.import_module("torch")
    rows = []
    for name, make, steps in (
        ("One step of a chain of 100", _chain, 100),
        ("A layer and its loss", _layer, 1),
    ):
        calls = {peer: make(library) for peer, library in libraries.items()}
        times = interleaved(calls, options.rounds, _repeat(options, max(200 // steps, 10)))
        rows.append([name, *(1e6 * time / steps for time in times.values())])
    return table(["Work", *libraries], rows)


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
        steps[f"arrayx {device}, `compile`"] = ax.compile(step, pure=True), x, y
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
