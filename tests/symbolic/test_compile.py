"""`compile` shares one recording among changing sizes, and still does what the plain function does at each."""

import logging
import math
from types import SimpleNamespace

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from arrayx.nn import functional as F

SIZES = [5, 6, 7, 9, 10, 11, 8, 12, 4, 3, 2, 1, 13, 20, 21]
pytestmark = pytest.mark.filterwarnings("ignore:compile. .* has been recorded")


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "never")


def rows(n, width=4, device="cpu"):
    return ax.asarray(np.random.default_rng(n).normal(size=(n, width)), device=device)


def counted(f):
    runs = []

    def noted(*args):
        runs.append(None)
        return f(*args)

    return ax.compile(noted), runs


def assert_same(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-12, atol=1e-14, strict=True)


SHARED = {
    "a mean": lambda x: (x - x.mean(0)) / x.std(0, correction=1),
    "a size as a number": lambda x: x / x.shape[0] + x.shape[0] ** -0.5,
    "positions": lambda x: ax.tril(x @ x.T) + ax.arange(x.shape[0]),
    "slices": lambda x: ax.concat([x[1:] - x[:-1], x[::-2], x[-1:]]),
    "named values": lambda x: {"a": x, "b": x * x.shape[0]}["b"],
    "keywords passed on": lambda x, **options: ax.sum(x, **options),
    "a reshape": lambda x: x.T.reshape(-1, 2),
    "a gradient": ax.grad(lambda x: ax.special.logsumexp(x[1:] * x[0])),
    "a loop": lambda x: ax.fori_loop(0, 3, lambda k, y: y * x / x.shape[0], x),
    "another compiled function": lambda x, inner=ax.compile(lambda x: x.mean(0) * x.size): inner(x) + x,  # noqa: B008
}


@pytest.mark.parametrize("name", SHARED)
def test_three_recordings_serve_every_size(name):
    compiled, runs = counted(SHARED[name])
    for n in range(20, 40):
        assert_same(compiled(rows(n)), SHARED[name](rows(n)))
    assert len(runs) == 3


def _caught(x):
    try:
        return x * (int(x.shape[0]) > 10)
    except TypeError:
        return x * False


def _written_through_a_reshape(x):
    y = x.clone()
    y.T.reshape(-1)[0] = 7  # a view only for one row
    return y


DEPENDENT = {
    "==": lambda x: x + 1 if x.shape[0] == 12 else x,
    "== 1": lambda x: -x if x.shape[0] == 1 else x,
    "a whole shape": lambda x: x.T if x.shape == (4, 4) else x,
    ">": lambda x: x * 2 if x.shape[0] > 10 else x,
    "a float": lambda x: x * 2 if x.shape[0] / 4 > 2.6 else x,
    "parity": lambda x: x[1:] if x.shape[0] % 2 else x,
    "a set": lambda x: x * (x.shape[0] in {12, 20}),
    "a dict": lambda x: x * {(13, 4): 2}.get(x.shape, 1),
    "a dict outside": lambda x, table={13: 2}: x * table.get(x.shape[0], 1),
    "a set that is made": lambda x: x * (x.shape[0] in set(range(12, 21, 8))),
    "len": lambda x: x / len(x),
    "math": lambda x: x / math.sqrt(x.shape[0]),
    "type": lambda x: x * (x.shape[0] if type(x.shape[0]) is int else 2),
    "a caught error": _caught,
    "text": lambda x: x * len(str(x.shape[0])),
    "squeeze": lambda x: x.squeeze(),
    "a clipped slice": lambda x: x[:8] + x[-8:],
    "broadcasting": lambda x: ax.grad(lambda y: (y * x).sum())(x[:1] + x),
    "a layout": _written_through_a_reshape,
    "NumPy": lambda x: x + np.arange(x.shape[0])[:, None],
}


@pytest.mark.parametrize("name", DEPENDENT)
def test_python_that_depends_on_a_size_is_followed(name):
    compiled = ax.compile(DEPENDENT[name])
    for n in SIZES:
        assert_same(compiled(rows(n)), DEPENDENT[name](rows(n)))


def test_empty_arrays_and_sizes_that_do_not_fit_raise_as_usual():
    compiled = ax.compile(lambda x, y: (x + y).max(0) + x[2])
    for n in range(5, 10):
        compiled(rows(n), rows(n))
    assert_same(compiled(rows(6), rows(1)), (rows(6) + rows(1)).max(0) + rows(6)[2])
    with pytest.raises(ValueError, match="no elements"):
        compiled(rows(0), rows(0))
    with pytest.raises(ValueError, match=r"\(6, 4\) and \(7, 4\)"):
        compiled(rows(6), rows(7))
    with pytest.raises(IndexError, match="size 2"):
        compiled(rows(2), rows(2))


def test_sizes_that_are_returned_stored_or_shown_are_the_real_ones(capsys, caplog):
    holder, log = SimpleNamespace(size=None), []
    returning = ax.compile(lambda x: (x + 1, {"mean": x.size / 2, "shape": x.shape}))
    storing = ax.compile(lambda x: setattr(holder, "size", x.shape[0]) or x + 1)
    appending = ax.compile(lambda x: log.append(x.shape) or x + 1)
    printing = ax.compile(lambda x: print(x.shape[0]) or x + 1)
    reporting = ax.compile(lambda x: logging.getLogger(__name__).warning("%s", x.shape[0]) or x + 1)
    for n in SIZES:
        assert returning(rows(n))[1] == {"mean": 2.0 * n, "shape": (n, 4)}
        holder.size = None
        for f in (storing, appending, printing, reporting):
            f(rows(n))
        assert type(holder.size) is int and holder.size == n
    assert log == [(n, 4) for n in SIZES] and {type(shape[0]) for shape in log} == {int}
    assert capsys.readouterr() == ("".join(f"{n}\n" for n in SIZES), "")
    assert caplog.messages == list(map(str, SIZES))


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_a_training_step_over_changing_batches_and_lengths(place):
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
    batches = [ax.asarray(rng.integers(5, size=(17 + k, 50 - k)), device=place) for k in range(8)]
    expected = list(map(trainer(), batches))
    compiled, runs = counted(trainer())
    for batch, loss in zip(batches, expected):
        assert compiled(batch).item() == pytest.approx(loss.item(), rel=1e-10)
    assert len(runs) <= 4


def test_a_size_is_compiled_only_when_it_is_hot(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    compiled, before = (
        ax.compile(lambda x: (x.cosh() / x.shape[0]).sum(1).asinh()),
        ax.xla.stats()["compiles"],
    )
    for n in range(20, 40):
        compiled(rows(n))
    assert ax.xla.stats()["compiles"] - before == 2
    results = [compiled(rows(30)) for _ in range(8)]
    assert ax.xla.stats()["compiles"] - before == 3
    assert_same(results[-1], compiled.__wrapped__(rows(30)))
