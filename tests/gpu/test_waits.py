"""The host waits for an accelerator only when a value, a shape or an error is due."""

from collections import Counter

import numpy as np
import pytest

import arrayx as ax
from arrayx._xla import checking
from tests.gpu.waits import counted_waits

F = ax.nn.functional


def training(device, loss, transform=lambda step: step):
    """A step that has run before, with dropout, clipping and Adam. Its batch comes from the host."""
    model = ax.nn.Sequential(ax.nn.Linear(3, 4), ax.nn.Dropout(0.1), ax.nn.Linear(4, 2)).to(device)
    optimizer = ax.optim.Adam(model.parameters())

    @transform
    def update(x, labels):
        optimizer.zero_grad()
        value = loss(model(x), labels)
        value.backward()
        ax.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return value

    def step(labels=(0, 1)):
        return update(ax.asarray(np.ones((2, 3), "f4"), device=device), ax.asarray(labels, device=device))

    step().item()
    return step


def squares(logits, labels):
    return F.mse_loss(logits[:, 0], labels.to(logits.dtype))


@pytest.mark.parametrize(
    ("loss", "transform", "due"),
    [
        (F.cross_entropy, lambda step: step, []),
        (squares, ax.compile(pure=True), []),
        # A bad label is the call's error, and it writes nothing.
        (F.cross_entropy, ax.compile(pure=True), ["__call__"] * 3),
    ],
    ids=["plain", "compiled", "compiled with a check"],
)
def test_training_waits_for_the_loss(accelerator, loss, transform, due):
    step = training(accelerator, loss, transform)
    with counted_waits() as waits:
        losses = [step() for _ in range(3)]
        assert waits == due
        assert np.isfinite(losses[-1].item())
    assert waits == (due or ["item"])


@pytest.mark.parametrize("arrives", [True, False])
def test_an_error_follows_its_value_through_later_programs(accelerator, arrives, monkeypatch):
    if not arrives:
        monkeypatch.setattr(checking.Verdict, "has_arrived", lambda verdict: False)
    x = ax.asarray([1.0, 2.0], device=accelerator)
    with counted_waits() as waits:
        bad, good = (x[ax.asarray([k], device=accelerator)] for k in (5, 1))
        for _ in range(3):
            ax.sync(bad, good, wait=False)
            bad, good = bad + good, good * 2
    assert not waits and good.tolist() == [16]
    for read in (bad.tolist, bad.cpu, (bad + 1).sum().item, lambda: ax.compile(ax.exp, pure=True)(bad)):
        with pytest.raises(IndexError, match="index 5 is out of bounds"):
            read()


def test_doubts_do_not_pile_up_behind_a_slow_device(accelerator, monkeypatch):
    monkeypatch.setattr(checking.Verdict, "has_arrived", lambda verdict: False)
    x, order = ax.asarray([1.0, 2.0], device=accelerator), ax.asarray([1, 0], device=accelerator)
    for _ in range(3 * checking.MAX_DOUBTS + 1):
        x = x[order]
        ax.sync(x, wait=False)
    assert len(x._payload.buffer.doubts) <= checking.MAX_DOUBTS + 1 and x.tolist() == [2, 1]


def test_indices_from_the_host_are_checked_there(accelerator):
    x = ax.zeros(3, device=accelerator)
    with counted_waits() as waits:
        x[[0, 2]] = 1
        with pytest.raises(IndexError, match="index 3"):
            x[np.array([1, 3])] = 2
    assert not waits and x.tolist() == [1, 0, 1]


def test_a_fit_waits_only_for_what_scikit_learn_reads(accelerator, record_property):
    pytest.importorskip("sklearn", "1.9", reason="counting a fit's waits needs scikit-learn 1.9")
    from sklearn.decomposition import PCA

    x = ax.asarray(np.random.default_rng(0).normal(size=(32, 4)), device=accelerator)
    with ax.enable_dispatch(), counted_waits() as waits:
        PCA(2, svd_solver="full").fit(x)
    record_property("waits", dict(Counter(waits)))
    assert set(waits) == {"to_bool"}  # its check that the input is finite
