"""An error that comes late destroys nothing."""

import multiprocessing

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from arrayx._xla import checking
from tests.gpu.waits import counted_waits
from tests.helpers import close

F = ax.nn.functional
LABELS = [1, 7, 1, 2]


def computed(values, device):
    """Indices that only the device has."""
    indices = (ax.asarray(values, device=device) + 0.0).long()
    ax.sync(indices)
    return indices


def given(values, device):
    return ax.asarray(values, device=device)


def train(device, labels, make, rows=8, reads=True, optimiser=ax.optim.SGD):
    """The steps that raised, and the weights at the end."""
    ax.manual_seed(0)
    model, skipped = ax.nn.Linear(4, 3).to(device), []
    optimizer = optimiser(
        model.parameters(), lr=0.1, **{"momentum": 0.9} if optimiser is ax.optim.SGD else {}
    )
    batches = [make([label] * rows, device) for label in labels]
    for number, batch in enumerate(batches):
        try:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(ax.ones((rows, 4), dtype=ax.float32, device=device)), batch)
            loss.backward()
            optimizer.step()
            if reads:
                loss.item()
        except IndexError:
            skipped.append(number)
    return skipped, model


@pytest.mark.parametrize("make", [given, computed])
@pytest.mark.parametrize("rows", [8, 100_000])
def test_a_model_survives_a_bad_label(device, make, rows):
    skipped, model = train(device, LABELS, make, rows)
    assert skipped == [1]
    close(model.weight, train("cpu", [1, 1, 2], given, rows)[1].weight, rtol=1e-3)


def test_on_the_host_the_skipped_step_is_not_counted():
    _, model = train("xla", LABELS, computed, optimiser=ax.optim.Adam)
    close(model.weight, train("cpu", [1, 1, 2], given, optimiser=ax.optim.Adam)[1].weight, rtol=1e-5)


@pytest.mark.parametrize("make", [given, computed])
def test_a_model_on_an_accelerator_survives_a_bad_label(accelerator, make):
    skipped, model = train(accelerator, LABELS, make)
    assert skipped == [1]
    close(model.weight, train("cpu", [1, 1, 2], given)[1].weight, rtol=1e-5)


def test_an_accelerator_skips_the_step_without_a_wait_and_the_error_comes_once(accelerator, monkeypatch):
    batches = {label: computed([label] * 8, accelerator) for label in LABELS}
    with monkeypatch.context() as patch, counted_waits() as waits:
        patch.setattr(checking.CheckResults, "has_arrived", lambda results: False)
        skipped, model = train(accelerator, LABELS, lambda values, _: batches[values[0]], reads=False)
    assert not skipped and not waits
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        model.weight.tolist()
    close(model.weight, train("cpu", [1, 1, 2], given)[1].weight, rtol=1e-5)


WRITES = {
    "add.at": lambda x, i: anp.add.at(x, i, 1),
    "index_add_": lambda x, i: x.index_add_(0, i, ax.ones(2)),
    "scatter_": lambda x, i: x.scatter_(0, i, ax.ones(2)),
    "scatter_add_": lambda x, i: x.scatter_add_(0, i, ax.ones(2)),
    "through a view": lambda x, i: x[1:].index_add_(0, i, ax.ones(2)),
    "+=": lambda x, i: x.add_(x[i].sum() + 1),
    "copy_": lambda x, i: x.copy_(x[i].sum() + 1),
    "a slice": lambda x, i: x.__setitem__(slice(2), x[i] + 1),
    "a power": lambda x, i: x.add_((2 ** (5 - i)).sum()),
}


@pytest.mark.parametrize("make", [given, computed])
@pytest.mark.parametrize("size", [4, 300_000])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_fails_raises_and_changes_nothing(device, name, size, make):
    x = ax.zeros(size, device=device)
    with pytest.raises((IndexError, ValueError), match=r"out of bounds|negative"):
        WRITES[name](x, make([1, size + 5], device))
        assert not device._host, "the host raises at the write"
        x.tolist()
    assert not x.any()
    WRITES[name](x, make([1, 2], device))
    assert x.any()


@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_fails_on_an_accelerator_changes_nothing(accelerator, name):
    x = ax.zeros(4, device=accelerator)
    view = x[:3]
    with pytest.raises((IndexError, ValueError), match=r"out of bounds|negative"):
        WRITES[name](x, computed([1, 9], accelerator))
        x.tolist()
    assert x.tolist() == [0] * 4 and view.tolist() == [0] * 3
    WRITES[name](x, computed([1, 2], accelerator))
    assert view.any()


def test_a_value_that_is_at_risk_already_is_written_to_without_running_anything():
    rows = ax.ones((300_000, 2), device="xla")[given(np.arange(300_000), "xla")]
    before = ax.xla.stats()
    rows += 1
    rows.relu_()
    assert ax.xla.stats() == before and rows.sum().item() == 1_200_000


def _out_of_bounds():
    return ax.ones(3, device="xla")[ax.tensor([5])]


def test_repr_shows_the_error_and_str_raises_it(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "record")
    assert "<IndexError: index: index 5 is out of bounds" in repr(_out_of_bounds())
    with pytest.raises(IndexError):
        str(_out_of_bounds())


@pytest.mark.slow
def test_a_pool_reports_the_error_in_a_result(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "record")
    with (
        multiprocessing.get_context("spawn").Pool(1) as pool,
        pytest.raises(Exception, match="out of bounds"),
    ):
        pool.apply_async(ax.take, (ax.ones(3, device="xla"), ax.tensor([5]))).get(120).tolist()
