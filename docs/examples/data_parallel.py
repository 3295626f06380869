"""Data-parallel training: each device holds a part of the rows, and a copy of the model.

One process:    JAX_NUM_CPU_DEVICES=2 python data_parallel.py
Two processes:  python data_parallel.py --join localhost:4567 2 0 & python data_parallel.py --join localhost:4567 2 1
"""

import argparse
import statistics
import time

import numpy as np

import arrayx as ax


def train(rows, steps):
    mesh = ax.sharding.Mesh()
    rng = np.random.default_rng(ax.sharding.process_index())
    mine = rng.normal(size=(rows // ax.sharding.process_count(), 64)).astype(np.float32)
    x = ax.sharding.from_local(mine, mesh)
    y = ax.sharding.from_local(mine[:, :10].argmax(axis=1), mesh)

    ax.manual_seed(0)  # the same weights in every process
    model = ax.nn.Sequential(ax.nn.Linear(64, 128), ax.nn.ReLU(), ax.nn.Linear(128, 10)).to(mesh)
    optimizer = ax.optim.Adam(model.parameters(), lr=0.01)

    @ax.compile(pure=True)
    def step(x, y):
        optimizer.zero_grad()
        loss = ax.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    losses, times = [], []
    for _ in range(steps):
        start = time.perf_counter()
        losses.append(step(x, y).item())  # every process reads
        times.append(time.perf_counter() - start)
    if ax.sharding.process_index() == 0:
        print(f"{mesh} holds {ax.sharding.local_shapes(x)} here")
        print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, {statistics.median(times) * 1e3:.2f} ms a step")
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--join", nargs=3, metavar=("COORDINATOR", "PROCESSES", "ID"))
    parser.add_argument("--rows", type=int, default=4096)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    if options.join:
        ax.sharding.initialize(options.join[0], int(options.join[1]), int(options.join[2]))
    train(options.rows, options.steps)
