"""Resident memory stays flat over long runs: `python -m tests.soak [SHARE]`, where 1 is the full length."""

import itertools
import sys

import numpy as np

import arrayx as ax
from tests.benchmarks.measuring import in_new_process, resident

ALLOWED_BYTES = 8e6


def training(device, transform=lambda f: f):
    model = ax.nn.Sequential(ax.nn.Linear(8, 16), ax.nn.ReLU(), ax.nn.Linear(16, 3)).to(device)
    optimizer = ax.optim.Adam(model.parameters())
    x, y = ax.randn(16, 8, device=device), ax.randint(0, 3, (16,), device=device)

    @transform
    def step():
        optimizer.zero_grad()
        ax.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def unread():
    x = ax.zeros(100, device="xla")
    return lambda: x.add_(1)


def shapes():
    data, sizes = ax.asarray(np.ones(20_000), device="xla"), itertools.count(1)
    return lambda: ax.sum(ax.exp(data[: next(sizes)]) * 2).item()


JOBS = {
    "training steps on cpu": (100_000, lambda: training("cpu")),
    "training steps on xla": (100_000, lambda: training("xla")),
    "compiled training steps": (100_000, lambda: training("xla", ax.compile(pure=True))),
    "operations that nobody reads": (1_000_000, unread),
    "different shapes": (10_000, shapes),
}


def growth(name, share):
    """Bytes that resident memory grows by over the job, after a warm-up has filled the caches."""
    count, make = JOBS[name]
    step, count = make(), int(count * share)
    for _ in range(max(count, 2500) if name == "different shapes" else count // 4):  # they hold thousands
        step()
    before = resident()
    for _ in range(count):
        step()
    return resident() - before


def main(share):
    """Whether every job stays flat."""
    flat = True
    for name, (count, _) in JOBS.items():
        grown = in_new_process(growth, name, share)
        print(f"{int(count * share):,} {name}: {grown / 1e6:+.1f} MB", flush=True)
        flat = flat and grown < ALLOWED_BYTES
    return flat


if __name__ == "__main__":
    sys.exit(not main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0))
