"""Ctrl-C leaves no mode on."""

import random
import signal

import pytest

import arrayx as ax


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
        if frame.f_code.co_filename == __file__ or "arrayx" in frame.f_globals.get("__name__", ""):
            raise KeyboardInterrupt

    before, seen = signal.signal(signal.SIGALRM, interrupt), 0
    try:
        for _ in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(5e-5, 3e-4))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    work()
                work()
            except KeyboardInterrupt:
                seen += 1
            assert ax.is_grad_enabled() and not ax.is_inference_mode_enabled()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert seen > 100
