"""Ordinary loops on `xla` hold and copy no more than NumPy would."""

import signal
import threading
import tracemalloc

import numpy as np
import pytest

import arrayx as ax

MB = 1 << 20


@pytest.fixture(autouse=True)
def on_the_host(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    ax.xla.clear_cache()
    if not ax.device("xla")._host:
        pytest.skip("these bounds are the host's")


def xla(data):
    return ax.asarray(data, device="xla")


def peak_of(loop):
    tracemalloc.start()
    try:
        loop()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "step",
    [
        lambda total, x, i: total + ax.cumulative_sum(x * i, axis=0),
        lambda total, x, i: ax.exp(x / (i + 1)) + total,
        lambda total, x, i: ax.sort(x * i, axis=0) + total,
    ],
)
def test_a_running_total_does_not_hold_its_terms(step):
    def loop():
        total = x = xla(np.ones((512, 512)))
        for i in range(60):
            total = step(total, x, i)
        total.sum().item()

    assert peak_of(loop) < 40 * MB


@pytest.mark.parametrize(
    "reduce", [ax.mean, lambda x: (x + 1)[3, 4].copy(), lambda x: (x * 2)[::8, ::4].copy()]
)
def test_unread_results_do_not_hold_their_batches(reduce):
    batch = np.ones((1024, 512))
    assert peak_of(lambda: [reduce(xla(batch)) for _ in range(40)]) < 48 * MB


def fill_rows(x, i, kept):
    x[i] = x[i - 1] + 1
    x[i, 0].item()


def keep_rows(x, i, kept):
    x[i] += x[i - 1] + 1
    kept.append(x[i])


def keep_sums(x, i, kept):
    x[i, :] = i + 1
    kept.append(x.sum())


@pytest.mark.parametrize("step", [fill_rows, keep_rows, keep_sums])
def test_a_loop_over_rows_does_not_copy_the_array_for_each(step):
    x, kept = ax.zeros((200, 1000), device="xla"), []
    assert peak_of(lambda: [step(x, i, kept) for i in range(200)]) < x.nbytes / 2
    assert x[:, 7].tolist() == list(range(1, 201))


def test_a_write_in_place_changes_no_value_that_was_taken_before():
    for size in (8, 100_000, 200_000):
        x = xla(np.zeros(size)) + 1
        ax.sync()
        x[0] = 2
        w = ax.ones(size, device="xla", requires_grad=True)
        copy, pending, saved, view, snapshot = x.clone(), x * 2, (w * x).sum(), x[:2], x.numpy()
        for _ in range(2):
            x[0] += 5
        saved.backward()
        assert [y[0].item() for y in (x, view, copy, pending, w.grad, snapshot)] == [12, 12, 2, 4, 2, 2]


@pytest.mark.parametrize(
    "turn",
    [
        lambda xp, x: xp.flip(x, axis=0).T,
        lambda xp, x: x[1:].T,
        lambda xp, x: xp.reshape(xp.reshape(x, (-1,))[::-1], x.shape),
    ],
)
def test_a_chain_of_views_stays_short(turn, device):
    data = np.zeros((30, 30))
    x = base = ax.tensor(data, device=device)
    expected = data
    for _ in range(40):
        x, expected = turn(ax, x), turn(np, expected)
    x[0] += 1
    expected[0] += 1
    assert len(x._alias.steps) <= 9 and base.tolist() == data.tolist()


def test_a_view_s_source_is_not_donated_under_another_reader(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "always")
    for n in (600, 601):
        a = xla(np.ones((n, n))) * 2
        ax.sync(a)
        t = a.T + 1
        del a
        reader = threading.Thread(target=t.numpy)
        reader.start()
        reader.join(0.003)
        u = t * 2
        reader.join()
        assert u.sum().item() == 6 * n * n


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that interrupts")
@pytest.mark.parametrize("place", ["cpu", "xla", "compiled"])
def test_after_an_interrupt_an_array_is_old_or_new(place, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "always" if place == "compiled" else "auto")
    x = ax.zeros(1_000_000, device="cpu" if place == "cpu" else "xla")

    def step(x):
        x += 1
        ax.sync(x)

    for _ in range(3):
        step(x)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for delay in np.linspace(1e-4, 4e-3, 40):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, delay)
                for _ in range(2000):
                    step(x)
            assert np.ptp(x.numpy()) == 0
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_a_fused_intermediate_may_exceed_the_memory():
    x = xla(np.ones(400_000))
    beyond_memory = x[:, None] * x
    assert (x + 1).sum().item() == 800_000
    with pytest.raises(MemoryError):
        beyond_memory[0]


def test_a_loop_holds_no_more_than_numpy_would():
    def loop():
        x, total, frames = xla(np.ones(250_000)), xla(np.zeros(250_000)), []
        for _ in range(100):
            x = x * 0.999 + 0.001
            total += x
            frames.append(x[::50] * 1)
        assert total[0].item() == 100

    assert peak_of(loop) < 1.5 * (4 * 2e6 + 100 * 40e3)
