"""Data-parallel jobs, for a mesh in one process or in several."""

import math
import re

import numpy as np

import arrayx as ax
from arrayx._core.lazy import programs

ROWS = 1024
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 12)) * np.arange(1, 13)
LABELS = (X[:, 0] + X[:, 1] > 0).astype(np.int64)


def scaler(device, place):
    from sklearn.preprocessing import StandardScaler

    with ax.enable_dispatch():
        model = StandardScaler()
        scaled = model.fit_transform(place(X))
    return model.mean_, model.var_, ax.sum(scaled**3, axis=0)


def pca(device, place):
    from sklearn.decomposition import PCA

    with ax.enable_dispatch():
        model = PCA(3, svd_solver="covariance_eigh")
        reduced = model.fit_transform(place(X))
    return model.components_, model.explained_variance_, ax.sum(reduced**3, axis=0)


def training(device, place, transform=lambda f: f):
    ax.manual_seed(0)
    model = ax.nn.Sequential(ax.nn.Linear(12, 8), ax.nn.Tanh(), ax.nn.Linear(8, 2)).to(device)
    optimizer = ax.optim.Adam(model.parameters(), lr=0.01)

    @transform
    def step(x, y):
        optimizer.zero_grad()
        loss = ax.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    x, y = place(X), place(LABELS)
    return ax.asarray([step(x, y).item() for _ in range(20)]), *model.parameters()


JOBS = {
    "StandardScaler": scaler,
    "PCA": pca,
    "training": training,
    "compiled training": lambda device, place: training(device, place, ax.compile(pure=True)),
}


def check(job, mesh, place):
    """The job gives the results of one device, with an all-reduce, and gathers no array of the input's length."""
    ax.xla.clear_cache()
    for ours, expected in zip(JOBS[job](mesh, place), JOBS[job]("cpu", ax.asarray), strict=True):
        tolerance = 1e-4 if "training" in job else 1e-9
        np.testing.assert_allclose(ours.tolist(), expected.tolist(), rtol=tolerance, atol=tolerance)
    on_mesh = [program for _, program in programs._programs.items() if program.device is mesh]
    text = "\n".join(program.executable.as_text() for program in on_mesh)
    assert "all-reduce" in text
    for result in re.findall(r"= (.*) all-gather(?:-start)?\(", text):
        for sizes in re.findall(r"\[([\d,]+)\]", result):
            assert math.prod(map(int, sizes.split(","))) < ROWS, result
