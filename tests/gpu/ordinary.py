"""What ordinary jobs ask of an accelerator. `python -m tests.gpu.ordinary [device]` prints the table.

A job takes a function that puts an ndarray on the device, a generator, and a number of extra rows. It returns the
call to count. Without a device, a mesh of one host device stands in.
"""

import os
import sys
import warnings
from collections import Counter
from unittest import mock

import jax
import numpy as np

import arrayx as ax
import arrayx.numpy as anp
from tests.benchmarks.measuring import table


def stencil(put, rng, extra, steps=200):
    start = put(rng.uniform(size=(100, 100)))

    def call():
        u = start.copy()
        for _ in range(steps + extra):
            u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return u

    return call


def decoding(put, rng, extra):
    """24 greedy tokens from a layer with two heads, whose keys and values grow."""
    words, mix = put(rng.normal(size=(90, 16))), put(rng.normal(size=(16, 48)) / 4)
    past, first = put(rng.normal(size=(2, 2, 5 + extra, 8))), put(np.array(3))

    def call():
        cache, token, tokens = past, first, []
        for _ in range(24):
            query, *new = (words[token] @ mix).reshape(3, 2, 1, 8)
            cache = anp.concatenate([cache, anp.stack(new)], axis=2)
            mixed = ax.nn.functional.scaled_dot_product_attention(query, cache[0], cache[1])
            token = anp.argmax(words @ mixed.reshape(16))
            tokens.append(int(token))
        return tokens

    return call


def training(put, rng, extra):
    """Three epochs, whose last batch is smaller, with the loss read once in each."""
    x, labels = put(rng.normal(size=(150 + extra, 20))), put(rng.integers(0, 3, 150 + extra))
    ax.manual_seed(0)
    layers = ax.nn.Linear(20, 64), ax.nn.ReLU(), ax.nn.Dropout(0.1), ax.nn.Linear(64, 3)
    model = ax.nn.Sequential(*layers).double().to(x.device)
    optimizer = ax.optim.SGD(model.parameters(), lr=0.1)

    def call():
        losses = []
        for _ in range(3):
            for k in range(0, len(x), 64):
                optimizer.zero_grad()
                loss = ax.nn.functional.cross_entropy(model(x[k : k + 64]), labels[k : k + 64])
                loss.backward()
                optimizer.step()
            losses.append(loss.item())
        return losses

    return call


def _samples(rng, extra, rows=5000):
    labels = rng.integers(0, 5, rows + extra)
    return rng.normal(size=(len(labels), 12)) + 0.5 * rng.normal(size=(5, 12))[labels], labels


def components(put, rng, extra):
    from sklearn.decomposition import PCA

    x = put(_samples(rng, extra)[0])
    return lambda: PCA(4, svd_solver="full").fit(x).components_


def mixture(put, rng, extra):
    from sklearn.mixture import GaussianMixture

    x = put(_samples(rng, extra)[0])
    model = GaussianMixture(5, init_params="random_from_data", max_iter=18, tol=0, random_state=0)
    return lambda: model.fit(x).means_


def logistic(put, rng, extra):
    from sklearn.linear_model import LogisticRegression

    x, labels = map(put, _samples(rng, extra, 12_000))
    return lambda: LogisticRegression().fit(x, labels).coef_


def welch(put, rng, extra):
    from scipy import signal

    x = put(rng.normal(size=(8, 60_000 + extra)))
    return lambda: signal.welch(x, nperseg=512)[1]


JOBS = {
    "A stencil loop of 200 steps": stencil,
    "Greedy decoding of 24 tokens": decoding,
    "Nine training steps, with a smaller last batch": training,
    "`PCA.fit`": components,
    "`GaussianMixture.fit`, 18 iterations": mixture,
    "`LogisticRegression.fit`": logistic,
    "`scipy.signal.welch`": welch,
}


def counted(job, device, extra=0):
    """A job's result, and how far it moves `stats`. `operations` are those of StableHLO that were compiled."""

    def put(values):
        x = ax.asarray(values, device=device) * 1
        ax.sync(x)
        return x

    def compiling(lowered, *args):
        moved["operations"] += lowered.as_text().count("stablehlo.")
        return real(lowered, *args)

    call, moved, real = job(put, np.random.default_rng(extra), extra), Counter(), jax.stages.Lowered.compile
    before = ax.xla.stats()
    with ax.enable_dispatch(), mock.patch.object(jax.stages.Lowered, "compile", compiling):
        result = np.asarray(call())
    moved.update({name: count - before[name] for name, count in ax.xla.stats().items()})
    return result, moved


def main(name="xla"):
    os.environ["ARRAYX_CACHE_DIR"] = ""
    warnings.simplefilter("ignore")
    device, rows = ax.device(name), []
    device = ax.sharding.Mesh([device]) if device._host else device
    for title, job in JOBS.items():
        ax.xla.clear_cache()
        first, again = (counted(job, device, extra)[1] for extra in (0, 1))
        counts = [
            first["compiles"],
            again["compiles"],
            first["compiled_runs"],
            first["waits"],
            first["uploads"],
        ]
        rows.append([title, *counts, round(first["bytes_to_host"] / 1000)])
    print(
        table(
            ["Job", "Compiles", "With one more row", "Launches", "Waits", "Uploads", "kB to the host"], rows
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
