"""An array as Python and compiled libraries reach it."""

import bisect
import copy

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp


@pytest.mark.parametrize("xp", [ax, anp])
def test_an_array_is_a_sequence_to_compiled_code(xp):
    x = xp.arange(4)
    assert [int(k) for k in reversed(x)] == [3, 2, 1, 0]
    assert bisect.bisect(x, 1.5) == 2
    assert np.zeros(x[1:3]).shape == (1, 2)


@pytest.mark.parametrize("order", "CF")
def test_a_shallow_copy_has_its_own_memory_in_the_same_order(order, device):
    with ax.default_device(device):
        a = anp.zeros((2, 3), order=order)
    b = copy.copy(a)
    b[0, 0] = 1
    assert (a[0, 0], b[0, 0], b.flags[order], type(b)) == (0, 1, True, type(a))


def test_a_result_that_waits_is_safe_from_an_export_that_is_made_writeable():
    x = anp.arange(10_000.0)
    x.setflags(write=False)
    host = np.asarray(x)
    y = x + 1
    host.setflags(write=True)
    host[0] = 5
    assert y[0] == 1


@pytest.mark.parametrize(
    "work",
    [
        lambda xp: xp.full(3, 1e-200) @ xp.full(3, 1e-200),
        lambda xp: xp.full(3, complex("nan")) < xp.full(3, 1j),
        lambda xp: xp.zeros(3, "f").__setitem__(slice(None), xp.full(3, 1e300)),
    ],
)
@pytest.mark.parametrize("xp", [np, anp])
def test_small_work_meets_numpy_s_floating_point_errors(work, xp):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        work(xp)


def test_the_truth_of_a_number_is_taken_before_it_is_rounded():
    assert (
        anp.logical_and(anp.ones(2, "f"), 1e-50).tolist() == np.logical_and(np.ones(2, "f"), 1e-50).tolist()
    )


@pytest.mark.parametrize("xp", [ax, anp])
def test_a_write_through_small_arrays_reaches_no_result_that_waits_and_reads_old_values(xp):
    x = xp.arange(10_000.0)
    y = x + 1
    x[xp.asarray([0, 1])] = 7.0
    x[(x > 2) & (x < 6)] = x[2:5]
    assert (y[:2].tolist(), x[:6].tolist()) == ([1, 2], [7, 7, 2, 2, 3, 4])
