import itertools
import os
import sys

import numpy as np
import pytest

import arrayx as ax
from arrayx._xla.program import Program

PACKAGE = os.path.dirname(ax.__file__)
SIZE = 20_000


def interrupted(call, after):
    """Whether a KeyboardInterrupt came before `call` was done, at that entry into a function of arrayx."""
    count = itertools.count()

    def tracer(frame, event, argument):
        code = frame.f_code
        # Python itself loses an interrupt that comes in a finaliser, or just as a `with` block starts or ends.
        if code.co_filename.startswith(PACKAGE) and code.co_name not in ("__del__", "<genexpr>", "__exit__"):
            if next(count) == after:
                raise KeyboardInterrupt

    sys.settrace(tracer)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def test_an_interrupt_at_any_point_leaves_nothing_wrong(device):
    for after in itertools.count(step=3):
        kept = ax.asarray(np.ones(SIZE), device=device) + 1
        unrelated, dying = kept * 3, kept * 2
        ax.sync(kept, dying)
        result = dying + kept
        del dying

        def call(result=result):
            result.sum().item()
            ax.grad(lambda x: ax.sum(x * x))(result[:2]).tolist()

        stopped = interrupted(call, after)
        assert (kept.sum().item(), unrelated.sum().item(), ax.is_grad_enabled()) == (2 * SIZE, 6 * SIZE, True)
        assert result.sum().item() == 6 * SIZE
        if not stopped:
            break
    assert after > 30


def test_a_failed_compile_can_be_tried_again(compiled, monkeypatch):
    ax.xla.clear_cache()
    x = ax.asarray([1.0], device=compiled) + 1
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Program, "_plan_memory", lambda self: 1 / 0)
        x.item()
    assert x.item() == 2


def test_a_deferred_error_is_raised_by_every_read_that_depends_on_it_and_no_other(device, monkeypatch):
    if os.environ["ARRAYX_COMPILE"] == "auto":
        monkeypatch.setenv("ARRAYX_COMPILE", "record")
    x = ax.asarray([10.0, 20.0, 30.0], device=device)
    computed = ax.asarray([0, 1], device=device) * 3
    with pytest.raises(IndexError, match="index: index 3 is out of bounds for axis 0 with size 3"):
        bad, good = x[computed], x + 1
        ax.sync()
        bad.tolist()
    if device != "cpu":
        assert good.tolist() == [11, 21, 31]
        for read in (
            bad.tolist,
            (bad + good[:2]).sum().item,
            bad[:1].cpu,
            lambda: str(bad),
            lambda: np.asarray(bad),
        ):
            with pytest.raises(IndexError, match="index 3"):
                read()
    with pytest.raises(IndexError):
        ax.take(x, computed).tolist()
    with pytest.raises(IndexError):
        x[3]


def test_an_index_into_an_empty_axis_raises_at_once(device):
    empty = ax.zeros((0, 2), device=device)
    assert empty[ax.zeros(0, dtype=ax.int64, device=device), ...].shape == (0, 2)
    with pytest.raises(IndexError):
        empty[ax.asarray([0, 2], device=device), ...]
