"""While shapes keep changing, `compile(pure=True)` runs the plain function."""

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from arrayx.nn import functional as F
from tests.helpers import close, counted


def rows(n):
    return ax.asarray(np.random.default_rng(n).normal(size=(n, 4)))


def test_sizes_that_do_not_fit_raise_as_usual():
    compiled = ax.compile(lambda x, y: (x + y).max(0) + x[2], pure=True)
    for n in range(5, 10):
        compiled(rows(n), rows(n))
    close(compiled(rows(6), rows(1)), (rows(6) + rows(1)).max(0) + rows(6)[2])
    with pytest.raises(ValueError, match=r"\(6, 4\) and \(7, 4\)"):
        compiled(rows(6), rows(7))
    with pytest.raises(IndexError, match="size 2"):
        compiled(rows(2), rows(2))


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_a_training_step_over_changing_batches_and_lengths(place, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "never")

    def trainer():
        ax.manual_seed(0)
        layers = [
            nn.Embedding(5, 8),
            nn.TransformerEncoderLayer(8, 2, 16, 0.1, batch_first=True),
            nn.Linear(8, 5),
        ]
        model = nn.Sequential(*layers).double().to(place)
        optimizer = ax.optim.SGD(model.parameters(), 0.1)

        def step(tokens):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    rng = np.random.default_rng(0)
    batches = [ax.asarray(rng.integers(5, size=(17 + k % 3, 50 - k % 3)), device=place) for k in range(12)]
    expected = list(map(trainer(), batches))
    compiled = ax.compile(trainer(), pure=True)
    for batch, loss in zip(batches, expected):
        assert compiled(batch).item() == pytest.approx(loss.item(), rel=1e-10)


def test_a_size_is_compiled_only_when_it_is_hot(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")

    @ax.compile(pure=True)
    def compiled(x):
        for _ in range(30):  # enough small steps for a program to pay
            x = (x.cosh() / len(x)).asinh()
        return x.sum(1)

    with counted() as changing:
        for n in range(20, 40):
            compiled(rows(n))
    with counted() as settled:
        results = [compiled(rows(30)) for _ in range(8)]
    assert (changing["compiles"], settled["compiles"]) == (2, 1)
    close(results[-1], compiled.__wrapped__(rows(30)), rtol=1e-12)
