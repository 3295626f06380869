import copy
import ctypes
import io
import multiprocessing
import operator
import pickle

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import arrayx as ax
from tests.helpers import close, leaf

GRID = np.arange(6.0).reshape(2, 3)
LARGE = 200_000


def _unaligned(path):
    values = np.frombuffer(bytearray(49), np.float64, offset=1).reshape(2, 3)
    values[...] = GRID
    return values


def _mapped(path):
    GRID.tofile(path / "grid")
    return np.memmap(path / "grid", np.float64, "r", shape=(2, 3))


SOURCES = {
    "Fortran": lambda path: np.asfortranarray(GRID),
    "negative strides": lambda path: GRID[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda path: GRID.astype(">f8"),
    "unaligned": _unaligned,
    "read-only": lambda path: np.broadcast_to(GRID, (2, 3)),
    "memory-mapped": _mapped,
    "DataFrame": lambda path: pd.DataFrame(GRID),
    "nullable DataFrame": lambda path: pd.DataFrame(GRID).astype("Float64"),
    "mixed DataFrame": lambda path: pd.DataFrame(GRID).astype({0: "int32"}),
    "unmasked": lambda path: np.ma.masked_array(GRID, mask=False),
    "JAX": lambda path: jax.numpy.asarray(GRID),
}


@pytest.mark.parametrize("source", SOURCES)
def test_asarray_takes_arrays_as_they_come(source, device, tmp_path):
    x = ax.asarray(SOURCES[source](tmp_path), device=device)
    close(
        ax.reshape(x * 2, (-1,)) + ax.reshape(x, (-1,)),
        3 * GRID.ravel(),
        dtype=ax.float32 if source == "JAX" else None,
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (np.ma.masked_array([1.0, 2.0], mask=[0, 1]), "masked"),
        (np.array(["a"]), "string"),
        (np.array([None]), "object"),
        (np.array(["2020"], "datetime64[D]"), "datetime"),
        (pd.Series(["a"]), "object|string"),
        (pd.date_range("2020", periods=2, tz="UTC"), "datetime"),
        (scipy.sparse.eye_array(2), "from_scipy"),
        (pd.DataFrame({"a": [1.0], "b": ["2"]}), "object|string"),
    ],
)
def test_what_an_array_cannot_hold_is_refused_by_name(data, words, device):
    with pytest.raises(TypeError, match=words):
        ax.asarray(data, device=device)


def test_numpy_on_the_left_gives_an_array_with_its_device_and_gradient(device):
    x = leaf([1.0, 4.0], device)
    y = np.ones(2) * (np.float64(10.0) - np.float32(0.5) * x)
    assert type(y) is type(np.ones((1, 2)) @ x) is type(np.ones(2) < x) is type(x) and y.device == device
    y.sum().backward()
    close(x.grad, [-0.5, -0.5])


def test_numpy_and_matplotlib_accept_untracked_arrays(device):
    x = ax.asarray(GRID, device=device)
    for function in (
        np.sum,
        np.std,
        np.max,
        np.cumsum,
        np.argsort,
        np.transpose,
        np.exp,
        np.median,
        np.vstack,
    ):
        np.testing.assert_allclose(function(x), function(GRID), strict=True)
    figure = Figure()
    axes = figure.subplots()
    (line,) = axes.plot(x[0], x[1])
    axes.imshow(x), axes.hist(x[0]), axes.scatter(x[0], x[1], c=x[0])
    figure.savefig(io.BytesIO())
    assert line.get_xydata().tolist() == GRID.T.tolist()


def test_masked_entries_are_never_taken_for_values(device):
    x, masked = ax.ones(2, device=device), np.ma.masked_array([0, 1], mask=[0, 1])
    for use in (ax.from_dlpack, x.__getitem__, x.take, x.__add__):
        with pytest.raises((TypeError, IndexError), match="masked entries"):
            use(masked)


def test_numpy_s_masked_functions_accept_arrays(device):
    x = ax.asarray([-4.0, 4.0], device=device) + 0
    assert np.ma.sqrt(x).tolist() == [None, 2] and np.ma.getdata(x).tolist() == [-4, 4]


@pytest.mark.not_for_meshes("DLPack names one device")
def test_dlpack_goes_both_ways(device):
    x = ax.asarray(GRID.astype(np.float32), device=device) + 0
    for other in (np.from_dlpack(x.cpu()), jax.numpy.from_dlpack(x)):
        close(ax.from_dlpack(other, device=device), GRID, dtype=ax.float32)
    memory = GRID.copy()
    assert np.shares_memory(np.from_dlpack(ax.from_dlpack(memory)), memory)
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(x.requires_grad_())


@pytest.mark.not_for_meshes("DLPack names one device")
@pytest.mark.parametrize("copy", [None, False, True])
def test_a_dlpack_export_says_whether_it_copied(copy, device):
    x = ax.asarray(GRID.copy(), device=device)
    capsule, pointer = x.__dlpack__(max_version=(1, 0), copy=copy), ctypes.pythonapi["PyCapsule_GetPointer"]
    pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    flags, data = (ctypes.c_uint64 * 5).from_address(pointer(capsule, b"dltensor_versioned"))[3:]
    own = np.from_dlpack(x, copy=False)
    assert bool(flags & 2) == (data != own.ctypes.data) and copy in (None, bool(flags & 2))


def test_dlpack_with_pytorch(device):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(3.0)
    ours = ax.from_dlpack(theirs)
    theirs += 1
    assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()
    assert torch.from_dlpack(ours.to(device)[::-1]).tolist() == [3, 2, 1]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_an_independent_leaf(duplicate, device):
    computed = leaf([1.0, 2.0], device) * 2
    twin = duplicate(computed)
    twin.detach().add_(1)
    assert (twin.tolist(), computed.tolist(), twin.is_leaf, twin.device) == ([3, 5], [2, 4], True, device)
    assert duplicate(computed.device) is computed.device and duplicate(ax.bfloat16) == ax.bfloat16
    assert duplicate(ax.FloatTensor) is ax.FloatTensor
    assert duplicate(ax.ones(2, device="meta")).device == "meta"


def test_a_pickled_slice_holds_only_its_elements(device):
    blob = pickle.dumps(ax.arange(LARGE, dtype=ax.float64, device=device)[7:10])
    assert len(blob) < 2000 and pickle.loads(blob).tolist() == [7, 8, 9]


@pytest.mark.slow
def test_arrays_cross_to_other_processes(tmp_path):
    arrays = [ax.ones(LARGE, device=device) + 1 for device in ("cpu", "xla")]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.map(operator.neg, arrays)
    results += joblib.Parallel(2)(joblib.delayed(operator.imul)(x, -1) for x in arrays)  # through memory maps
    joblib.dump(results, tmp_path / "results")
    for x, y in zip(arrays * 2, joblib.load(tmp_path / "results"), strict=True):
        assert (y.device, y[-1].item(), x[-1].item()) == (x.device, -2, 2)


def test_the_user_s_jax_and_arrayx_do_not_affect_each_other(compiled):
    before = dict(jax.config.values)
    with jax.numpy_rank_promotion("raise"), jax.debug_nans(True):
        x = ax.asarray([[1.0 + 2.0**-40]], device=compiled) - ax.ones(1)
        assert (x.item(), ax.isnan(ax.sqrt(-x)).item()) == (2.0**-40, True)
    assert jax.config.values == before and jax.numpy.ones(1).dtype == np.float32

    def traced(y):
        return y * (ax.asarray([3.0], device=compiled) * 2).item()

    assert jax.jit(traced)(1.0) == 6


@pytest.mark.parametrize(
    "see", [ax.Array.numpy, np.asarray, lambda x: np.from_dlpack(x, copy=False), lambda x: x[::2].numpy()]
)
@pytest.mark.parametrize("mode", ["record", "always"])
def test_memory_that_others_can_see_is_never_reused(see, mode, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", mode)
    x = ax.asarray(np.zeros(LARGE), device="xla") + 1
    seen = see(x)
    for _ in range(4):
        x = x + 1
        ax.sync()
    assert (seen == 1).all() and x[0].item() == 5


@pytest.mark.parametrize("size", [3, LARGE])
def test_a_write_to_the_source_does_not_reach_what_was_recorded(compiled, size):
    source, index = np.ones(size), np.zeros(size, np.int64)
    x = ax.asarray(source, device=compiled)
    results = [
        x * 2,
        x + source,
        x + ax.from_numpy(source),
        ax.from_numpy(source).to(compiled) * 2,
        x[index] * 2,
    ]
    source[...], index[...] = 5, size
    assert ax.stack(results).numpy().tolist() == [[2] * size] * 5
