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
        monkeypatch.setattr(checking.CheckResults, "has_arrived", lambda results: False)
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


def test_pending_checks_do_not_pile_up_behind_a_slow_device(accelerator, monkeypatch):
    monkeypatch.setattr(checking.CheckResults, "has_arrived", lambda results: False)
    x, order = ax.asarray([1.0, 2.0], device=accelerator), ax.asarray([1, 0], device=accelerator)
    for _ in range(3 * checking.MAX_PENDING_CHECKS + 1):
        x = x[order]
        ax.sync(x, wait=False)
    assert len(x._payload.buffer.pending_checks) <= checking.MAX_PENDING_CHECKS + 1 and x.tolist() == [2, 1]


def test_indices_from_the_host_are_checked_there(accelerator):
    x = ax.zeros(3, device=accelerator)
    with counted_waits() as waits:
        x[[0, 2]] = 1
        with pytest.raises(IndexError, match="index 3"):
            x[np.array([1, 3])] = 2
    assert not waits and x.tolist() == [1, 0, 1]


def test_small_integer_work_needs_no_wait(accelerator):
    x, k = ax.zeros((4, 4), device=accelerator), ax.arange(4, device=accelerator)
    ax.sync(k := k * 1, wait=False)
    with counted_waits() as waits:
        x[k, k] = 1
        x[k[k % 2 == 1], 0] += 2
        with pytest.raises(IndexError, match="index 4"):
            x[k, k + 1] = 3
        assert (k * k).sum().item() == 14
    assert not waits and x.tolist() == [[1, 0, 0, 0], [2, 1, 0, 0], [0, 0, 1, 0], [2, 0, 0, 1]]


@pytest.mark.slow
def test_the_host_and_the_device_put_ties_in_one_order(accelerator):
    order = ax.argsort(ax.arange(40, device=accelerator) % 3, stable=False)
    assert order.tolist() == ax.arange(40.0, device=accelerator)[order].tolist()


def test_small_factorisations_share_one_wait_and_raise_at_the_call(accelerator):
    rows = ax.asarray(np.random.default_rng(0).normal(size=(5, 9000, 3)), device=accelerator)
    squares = rows.mT @ rows * ax.asarray([1.0, 1, 1, -1, 1], device=accelerator)[:, None, None]
    with counted_waits() as waits:
        factors = [ax.linalg.inv(ax.linalg.cholesky(squares[k])) for k in range(3)]
        with pytest.raises(np.linalg.LinAlgError):
            ax.linalg.cholesky(squares[3])
    assert len(waits) == 1
    np.testing.assert_allclose((factors[2] @ squares[2] @ factors[2].T).numpy(), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("size", [10, 400_000], ids=["small", "donated"])
def test_reads_that_follow_one_another_share_a_wait_and_a_wrong_guess_is_dropped(accelerator, size):
    def evaluate(weight, data, scale):
        before = ax.xla.stats()["waits"]
        errors = data * weight
        loss = (errors**2).mean().item()
        errors *= scale
        return loss, (errors * data).mean().item(), ax.xla.stats()["waits"] - before

    ones, twos = (ax.asarray(np.full(size, value), device=accelerator) for value in (1.0, 2.0))
    assert [evaluate(k, ones, 2) for k in range(8)][5:] == [(k * k, 2 * k, 1) for k in range(5, 8)]
    assert evaluate(3, ones, 5) == (9, 15, 2)
    assert [evaluate(k, twos, 2)[:2] for k in range(5)] == [(4 * k * k, 8 * k) for k in range(5)]


def test_bytes_are_counted_each_way(accelerator):
    before, x = ax.xla.stats(), ax.asarray(np.ones(4096), device=accelerator)
    (x + x).numpy()
    moved = {name: count - before[name] for name, count in ax.xla.stats().items()}
    assert (moved["compiled_runs"], moved["waits"], moved["bytes_to_host"]) == (1, 1, 8 * 4096)
    assert 8 * 4096 <= moved["bytes_to_device"] < 8 * 4096 + 64


def test_a_fit_waits_only_for_what_scikit_learn_reads(accelerator, record_property):
    pytest.importorskip("sklearn", "1.9", reason="counting a fit's waits needs scikit-learn 1.9")
    from sklearn.decomposition import PCA

    x = ax.asarray(np.random.default_rng(0).normal(size=(32, 4)), device=accelerator)
    with ax.enable_dispatch(), counted_waits() as waits:
        PCA(2, svd_solver="full").fit(x)
    record_property("waits", dict(Counter(waits)))
    assert set(waits) == {"to_bool"}  # its check that the input is finite
