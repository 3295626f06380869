"""A pure function's large state is overwritten in place, unless anything else can still see its old value."""

import threading

import numpy as np
import pytest

import arrayx as ax
from arrayx._core.lazy import running

SIZE = 1 << 19


@pytest.fixture
def donations(monkeypatch):
    """For each run, how many of its inputs' buffers it has consumed."""
    found, run = [], running.run

    def noted(program, inputs, *rest):
        arrays = [node.buffer.array for node in inputs if node.buffer is not None]
        run(program, inputs, *rest)
        found.append(sum(array.is_deleted() for array in arrays))

    monkeypatch.setattr(running, "run", noted)
    return found


def trainer(device, wrap):
    ax.manual_seed(0)
    model = ax.nn.Linear(SIZE // 4, 4, bias=False).to(device)
    optimizer, x = ax.optim.Adam(model.parameters(), 1e-6), ax.ones((2, SIZE // 4), device=device)

    def step(labels):
        optimizer.zero_grad()
        loss = ax.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    step = wrap(step)
    return lambda *labels: step(ax.asarray(labels, device=device)).item()


def test_weights_and_moments_do_not_exist_twice_and_outlive_an_error(accelerator, donations):
    step, plain = trainer(accelerator, ax.compile(pure=True)), trainer("cpu", lambda f: f)
    losses = [step(0, 1) for _ in range(3)]
    assert donations[-1] == 3
    with pytest.raises(IndexError, match="index 9"):
        step(0, 9)
    losses += [step(0, 1) for _ in range(2)]
    assert losses == pytest.approx([plain(0, 1) for _ in range(5)])


@pytest.mark.parametrize(
    "keep", [lambda x: x * 1, ax.clone, lambda x: x[5:].clone(), lambda x: x.numpy(force=True)]
)
def test_what_was_made_of_the_old_value_keeps_it(accelerator, keep):
    state = ax.zeros(SIZE, device=accelerator)
    count = ax.compile(lambda: (state.clone(), state.add_(1))[0], pure=True)
    advance = ax.compile(lambda: state.add_(1).max(), pure=True)
    advance()
    kept, view = keep(state), state[:2]
    assert (advance().item(), advance().item(), count()[0].item(), advance().item()) == (2, 3, 3, 5)
    assert (kept[-1].item(), view.tolist()) == (1, [5, 5])


def test_another_thread_reads_one_whole_value_or_the_next(accelerator, donations):
    state, seen, done = ax.zeros(SIZE, device=accelerator), [], threading.Event()
    advance = ax.compile(lambda: state.add_(1).max(), pure=True)

    def watch():
        while not done.wait(0.002):
            try:
                seen.append(np.ptp(state.numpy(force=True)))
            except Exception as error:
                seen.append(error)

    (watcher := threading.Thread(target=watch)).start()
    last = [advance().item() for _ in range(200)][-1]
    done.set()
    watcher.join()
    assert (last, set(seen)) == (200, {0}) and any(donations)
