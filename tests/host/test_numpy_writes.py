"""NumPy can write to an array through `np.asarray`, and that changes nothing else."""

import numpy as np
import pytest
from scipy import ndimage

import arrayx as ax

LARGE = 1 << 16


@pytest.fixture(params=["auto", "always"], autouse=True)
def mode(request, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", request.param)


def ones(size=3):
    x = ax.zeros(size, device="xla") + 1
    if x.device != "xla:0" or x.__dlpack_device__()[0] != 1:
        pytest.skip("only the host's memory is shared")
    return x


def test_scipy_fills_an_output_argument():
    x, output = ones(), ones()
    tail = output[1:]
    ndimage.correlate1d(x, ones(2), output=output)
    assert (tail.tolist(), output.tolist()) == ([2, 2], [2, 2, 2])


@pytest.mark.parametrize("size", [3, LARGE])
@pytest.mark.parametrize("holder", [lambda x: x + 0, lambda x: x.clone(), lambda x: x.numpy()])
def test_a_write_reaches_no_other_value(holder, size):
    x = ones(size)
    before, shared = holder(x), np.asarray(x)
    shared[0] = 5
    window, after = shared[:], x * 2
    window[0] = 7
    assert (float(before[0]), x[0].item(), after[0].item()) == (1, 7, 10)


def test_views_share_the_memory_of_their_base():
    x = ones(4)
    grid = x.reshape(2, 2)
    row, column = map(np.asarray, [grid[0], grid.mT[0]])
    row[1], column[1] = 3, 5
    assert (grid.tolist(), x.tolist()) == ([[1, 3], [5, 1]], [1, 3, 5, 1])


def test_a_write_does_not_change_a_saved_value():
    x, weights = ones(), ones().requires_grad_()
    loss = ax.sum(x * weights)
    loss.item()
    np.asarray(x)[...] = 9
    loss.backward()
    assert weights.grad.tolist() == [1, 1, 1]


def test_a_compiled_function_sees_a_write_to_what_it_captured():
    x = ones()
    total = ax.compile(lambda: ax.sum(x), pure=True)
    assert total().item() == 3
    np.asarray(x)[0] = 2
    assert total().item() == 4
