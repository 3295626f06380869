"""The stage that runs what the README shows, and the parts of it that need no scikit-learn."""

import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import arrayx as ax
from tests.gpu.stages import ROOT


def test_the_demonstration(device, record_property, monkeypatch):
    pytest.importorskip("sklearn", "1.9", reason="the demonstration needs scikit-learn 1.9")
    monkeypatch.delenv("ARRAYX_COMPILE")
    done = subprocess.run(
        [sys.executable, ROOT / "docs/examples/quickstart.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    record_property("printed", done.stdout)
    scores = re.findall(r"best: .*", done.stdout)
    assert len(scores) == 2 and scores[0] == scores[1] and f"gradient is on {ax.device('xla')}" in done.stdout


def test_a_gradient_through_scipy(device):
    data = np.random.default_rng(0).exponential(size=64)
    step = 1e-5 * np.eye(data.size)
    estimate = (stats.skew(data + step, axis=1) - stats.skew(data - step, axis=1)) / 2e-5
    gradient = ax.grad(stats.skew)(ax.asarray(data, device=device))
    assert gradient.device == device
    np.testing.assert_allclose(gradient.numpy(), estimate, atol=1e-7)


@pytest.mark.parametrize("transform", [lambda step: step, ax.compile(pure=True)], ids=["plain", "compiled"])
def test_a_network_learns(device, transform):
    ax.manual_seed(0)
    x = ax.randn(256, 1, 6, 6, dtype=ax.float32, device=device)
    labels = (x[:, 0, :3].sum((1, 2)) > 0).long()
    layers = ax.nn.Conv2d(1, 4, 3), ax.nn.ReLU(), ax.nn.Flatten(), ax.nn.Linear(64, 2)
    model = ax.nn.Sequential(*layers).to(device).float()
    optimizer = ax.optim.Adam(model.parameters(), lr=0.02)

    @transform
    def step():
        optimizer.zero_grad()
        loss = ax.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    losses = [step() for _ in range(60)]
    assert losses[-1].item() < losses[0].item() / 4
