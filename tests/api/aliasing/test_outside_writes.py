"""The tape keeps the values that it saved when NumPy, or another import of the same memory, overwrites them."""

import ctypes
import tracemalloc

import numpy as np
import pytest
import scipy.ndimage

import arrayx as ax
from tests.helpers import leaf

VALUES = [4.0, np.inf, 2.0, 1.0]
FIVES = np.full(4, 5.0)

# The count of writes moves for these too.
COUNTED = {
    "positional out": lambda b: np.clip(b, 5, 6, b),
    "positional out of a ufunc": lambda b: np.add(FIVES, 1, b),
    "keyword out": lambda b: np.cumsum(FIVES, out=b),
    "tuple out": lambda b: np.modf(FIVES, out=(None, b)),
    "dst": lambda b: np.copyto(dst=b, src=5.0),
    "a": lambda b: np.put(a=b, ind=[0], v=[5.0]),
    "arr": lambda b: np.place(arr=b, mask=[1, 0, 0, 0], vals=[5.0]),
    "view": lambda b: np.fill_diagonal(a=b.view(2, 2), val=5),
    "at": lambda b: np.add.at(b, [0], 1),
    "reduce": lambda b: np.add.reduce(np.ones((5, 4)), 0, None, b),
    "accumulate": lambda b: np.add.accumulate(FIVES, 0, None, b),
    "copy=False": lambda b: np.nan_to_num(b, False),
    "overwrite_input": lambda b: np.median(b, overwrite_input=True),
}
WRITES = {
    **COUNTED,
    "positional out in C": lambda b: np.dot(np.eye(4), FIVES, b),
    "view from NumPy": lambda b: np.ravel(b).fill(5),
    "callback": lambda b: np.apply_along_axis(lambda row: row.fill(5), 0, b),
    "asarray": lambda b: np.asarray(b).sort(),
    "shuffle": lambda b: np.random.default_rng(3).shuffle(np.asarray(b)),
    "SciPy": lambda b: scipy.ndimage.uniform_filter1d(b.new_full((4,), 5), 2, output=b),
}


@pytest.mark.not_for_meshes("NumPy cannot write to their arrays")
@pytest.mark.parametrize("name", WRITES)
def test_the_tape_sees_a_write_by_numpy(name, device):
    w, b = leaf([1.0] * 4, device), ax.tensor(VALUES, device=device)
    y = (w * b).sum()
    WRITES[name](b)
    assert b.tolist() != VALUES
    y.backward()
    assert w.grad.tolist() == VALUES


@pytest.mark.parametrize("name", WRITES)
def test_grad_sees_a_write_by_numpy(name):
    b = ax.tensor(VALUES)

    def f(w):
        y = (w * b).sum()
        WRITES[name](b)
        return y

    assert ax.grad(f)(ax.ones(4)).tolist() == VALUES != b.tolist()


@pytest.mark.parametrize("name", COUNTED)
def test_a_write_by_numpy_is_counted_and_a_read_is_not(name):
    b = ax.tensor(VALUES)
    np.sum(b), np.median(b), np.nan_to_num(b), np.negative(b)
    assert b._version == 0
    COUNTED[name](b)
    assert b._version == 1


def test_ufunc_at_does_not_write_to_read_only_memory():
    b = ax.ones(1, device="xla")
    with pytest.raises(ValueError, match="read-only"):
        np.add.at(ax.broadcast_to(b, (2,)), [0], 1)
    assert b.tolist() == [1]


def test_reading_a_saved_array_at_each_turn_of_a_loop_copies_it_once():
    matrix, h = ax.eye(256), leaf([1.0] * 256, "cpu")
    tracemalloc.start()
    try:
        for _ in range(40):
            h = matrix @ h
            assert np.trace(matrix) == 256
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 4 * 256 * 256 * 8


def test_each_saved_value_is_that_of_its_time():
    w, b, total = leaf(1.0, "cpu"), ax.ones(1), 0
    for value in (1, 2, 2, 7):
        b.numpy()[...] = value
        total = total + (w * b).sum()
    b.numpy()[...] = 0
    total.backward()
    assert w.grad.item() == 12


class Exporter:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def _tensor_over(memory):
    return pytest.importorskip("torch").from_numpy(memory)


IMPORTS = {
    "from_numpy": ax.from_numpy,
    "DLPack": lambda memory: ax.from_dlpack(Exporter(memory)),
    "buffer": lambda memory: ax.asarray(memoryview(memory)),
    "address": lambda memory: ax.asarray((ctypes.c_double * memory.size).from_address(memory.ctypes.data)),
    "PyTorch": lambda memory: ax.asarray(_tensor_over(memory)),
}


@pytest.mark.parametrize("written", IMPORTS)
@pytest.mark.parametrize("saved", IMPORTS)
def test_the_tape_sees_a_write_through_another_import(saved, written):
    memory, w = np.ones(4), leaf([1.0] * 3, "cpu")
    a, b = IMPORTS[saved](memory[:3]), IMPORTS[written](memory[2:])
    total = 0
    for _ in range(3):
        total = total + (w * a).sum()
        b += 5
    total.backward()
    assert w.grad.tolist() == [3, 3, 1 + 6 + 11] and a.tolist() == [1, 1, 16]


@pytest.mark.parametrize("size", [2, 2000])
@pytest.mark.parametrize("differentiate", ["tape", "grad", "checkpoint"])
@pytest.mark.parametrize("way", [*IMPORTS, "asarray", "numpy()", "a view of numpy()", "export"])
def test_the_tape_keeps_a_batch_whose_memory_is_refilled_outside(way, differentiate, size):
    if way in IMPORTS or way == "asarray":
        batch = IMPORTS.get(way, ax.asarray)((outside := np.zeros(size))[:])
    else:
        batch = ax.zeros(size)
        outside = np.from_dlpack(batch) if way == "export" else batch.numpy()
        outside = outside[::-1] if "view" in way else outside

    def loss(w):
        total = 0
        for value in (1, 10, 10, 100):
            outside[:] = value
            total = total + (w * batch).sum()
        outside[:] = 0
        return total

    w = leaf([1.0] * size, "cpu")
    if differentiate == "grad":
        w.grad = ax.grad(loss)(w.detach())
    else:
        (loss(w) if differentiate == "tape" else ax.autograd.checkpoint(loss, w)).backward()
    assert w.grad.tolist() == [121] * size


def test_memory_that_nobody_else_holds_any_more_is_saved_without_a_copy():
    matrix, w = ax.from_numpy(np.ones((512, 512))), leaf([1.0] * 512, "cpu")
    assert matrix.numpy().all()
    tracemalloc.start()
    try:
        y = matrix @ w
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert y.requires_grad and held < 512 * 512


def test_imports_are_followed_along_a_long_tape():
    memory, w, total = np.zeros(1), leaf(1.0, "cpu"), 0
    a, b = IMPORTS["from_numpy"](memory), IMPORTS["DLPack"](memory)
    for _ in range(5000):
        total = total + w * a
        b += 1
    total.backward()
    assert w.grad.item() == sum(range(5000))


def test_the_tape_sees_a_write_through_an_export():
    w, b = leaf([1.0, 1.0], "cpu"), ax.tensor([2.0, 3.0])
    y = (w * b).sum()
    ax.from_dlpack(Exporter(b)).zero_()
    y.backward()
    assert (w.grad.tolist(), b.tolist()) == ([2, 3], [0, 0])


def test_compile_knows_two_imports_for_the_same_memory():
    memory = np.ones(2)
    a, b = IMPORTS["DLPack"](memory), IMPORTS["DLPack"](memory)
    assert ax.compile(lambda a, b: a.add_(1) * b, pure=True)(a, b).tolist() == [4, 4]
