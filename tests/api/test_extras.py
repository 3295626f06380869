"""Edges of `median`, `bincount`, `unravel_index` and `convolve`."""

import numpy as np
import pytest

import arrayx as ax


def test_median_takes_either_library_s_arguments(kernel_device):
    x = ax.asarray([[4.0, 1.0, 9.0], [2.0, 8.0, 3.0]], device=kernel_device)
    assert (ax.median(x).item(), ax.median(x, 1).tolist()) == (3.5, [4, 3])
    assert ax.median(x, dim=1, keepdim=True).tolist() == [[4], [3]]


def test_median_of_nan_or_nothing_is_nan(kernel_device):
    x = ax.asarray([[1, ax.nan, 2], [ax.inf, 3, 1]], device=kernel_device)
    np.testing.assert_array_equal(ax.median(x, axis=1), [np.nan, 3])
    np.testing.assert_array_equal(ax.median(x[:, :0], axis=1), [np.nan, np.nan])


def test_unravel_index_refuses_positions_outside(device):
    for position in (6, -1):
        with pytest.raises(ValueError, match=f"index {position} is out of bounds"):
            ax.unravel_index(ax.asarray([0, position], device=device), (2, 3))


def test_an_infinity_spreads_only_as_far_as_it_overlaps(kernel_device):
    x, y = ax.asarray([1.0, 2, 3], device=kernel_device), ax.asarray([ax.inf, 1], device=kernel_device)
    assert ax.convolve(x, y).tolist() == [ax.inf, ax.inf, ax.inf, 3]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ax.bincount(ax.asarray([1, -1])), ValueError),
        (lambda: ax.bincount(ax.asarray([1.0])), TypeError),
        (lambda: ax.bincount(ax.asarray([1]), ax.ones(2)), ValueError),
        (lambda: ax.convolve(ax.ones(0), ax.ones(2)), ValueError),
        (lambda: ax.convolve(ax.ones(2), ax.ones(2), "wrap"), ValueError),
        (lambda: ax.median(ax.asarray([1j])), TypeError),
    ],
)
def test_bad_arguments_are_refused(call, error):
    with pytest.raises(error, match=r"^(bincount|convolve|median): "):
        call()
