"""Ctrl-C leaves no mode on."""

import random
import signal

import pytest

import arrayx as ax
from arrayx._core.modes import setting


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("name", ["backward", "batch norm", "step", "no_grad", "inference_mode"])
def test_gradients_are_recorded_after_an_interrupt_at_any_moment(name):
    w, norm = ax.ones(4, requires_grad=True), ax.nn.BatchNorm1d(4)
    w.grad, batch = ax.ones(4), ax.ones((2, 4), dtype=ax.float32)

    def block():
        with getattr(ax, name)():
            pass

    work = {
        "backward": lambda: (w * w).sum().backward(),
        "batch norm": lambda: norm(batch),
        "step": ax.optim.SGD([w], lr=0).step,
    }.get(name, block)
    work()

    def interrupt(number, frame):
        nonlocal is_due  # on a busy machine, a signal can come well after its timer has run out
        if is_due and (
            frame.f_code.co_filename == __file__ or "arrayx" in frame.f_globals.get("__name__", "")
        ):
            is_due = False
            raise KeyboardInterrupt

    def until_interrupted():  # apart, since CPython 3.13 leaves the jump of a `while` out of its `try`
        signal.setitimer(signal.ITIMER_REAL, random.uniform(5e-5, 3e-4))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            work()
        work()

    is_due, seen = False, 0
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        for _ in range(500):
            try:
                is_due = True
                until_interrupted()
                is_due = False
            except KeyboardInterrupt:
                seen += 1
            assert ax.is_grad_enabled() and not ax.is_inference_mode_enabled()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert seen > 100


def test_a_block_that_is_dropped_without_its_exit_restores_its_mode():
    (block := setting("grad", False)).__enter__()
    assert not ax.is_grad_enabled()
    del block
    assert ax.is_grad_enabled()
