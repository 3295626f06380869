"""Saving and loading."""

import gzip
import io
import json
import math
import os
import pathlib
import pickle
import pkgutil
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import arrayx as ax

DTYPES = [*ax.__array_namespace_info__().dtypes().values(), ax.float16, ax.bfloat16]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def test_every_dtype_and_layout_round_trips(path, device):
    grid = ax.arange(6).reshape(2, 3)
    arrays = [x.to(dtype).to(device) for dtype in DTYPES for x in (grid.T, grid[1, 1], grid[:0])]
    arrays.append(ax.tensor([1 + 2j, complex(math.inf, -0.0)], device=device, requires_grad=True))
    ax.save(arrays, path)
    loaded = ax.load(path)
    assert list(map(repr, loaded)) == list(map(repr, arrays))
    loaded[0].fill_(1)
    assert ax.load(path, map_location="cpu")[0].tolist() == arrays[0].tolist()


def test_containers_keep_their_types_keys_and_order():
    one, stream = ax.ones(1), io.BytesIO()
    state = {
        "z": (1, 2.0, None, -math.inf),
        3: [True, "s"],
        "a.b": one,
        "a": {"b": -one},
        "s": one.to_sparse(),
    }
    ax.save(state, stream)
    stream.seek(0)
    assert repr(ax.load(stream)) == repr(state)


def test_training_resumes_from_a_file(path, device):
    def step(model, optimizer):
        optimizer.zero_grad()
        model(ax.ones(2)).square().backward()
        optimizer.step()
        return model.weight.tolist()

    first, second = (
        (m := ax.nn.Linear(2, 1, device=device), ax.optim.Adam(m.parameters())) for _ in range(2)
    )
    step(*first)
    ax.save([part.state_dict() for part in first], path)
    for part, state in zip(second, ax.load(path)):
        part.load_state_dict(state)
    assert step(*first) == step(*second)


def test_a_file_of_format_version_1_always_loads():
    state = ax.load(pathlib.Path(__file__).with_name("format_1.safetensors"))
    assert state.pop("settings") == {0: (0.5, math.inf, None), "name": ["adam", True, 7]}
    assert state.pop("sparse").to_dense().tolist() == [[0, 3], [0, 0]]
    assert {name: (x.dtype, x.tolist(), x.requires_grad) for name, x in state.items()} == {
        "weight": (ax.float32, [[1, 2], [3, 4]], True),
        "narrow": (ax.bfloat16, [1.5], False),
        "complex": (ax.complex128, 1 - 2j, False),
    }


def test_pickles_of_the_first_release_load():
    # They name modules, classes and slots, which therefore have to stay where they are.
    old = pickle.loads(pathlib.Path(__file__).with_name("objects_1.pickle").read_bytes())
    assert (old["array"].tolist(), old["array"].grad.tolist()) == ([1, 2], [2, 4])
    assert (old["xla"].item(), old["xla"].dtype, old["xla"].device) == (1.5, ax.float16, "xla")
    assert (old["meta"].shape, old["sparse"].to_dense().tolist()) == ((2,), [[0, 3]])
    assert ax.rand((), generator=old["generator"]) == ax.rand((), generator=ax.Generator().manual_seed(7))
    old["model"](ax.ones(2)).backward()
    old["optimizer"].step()
    assert old["model"](ax.ones(2)).item() == 4.5


def test_pickled_functions_classes_and_results_of_the_first_release_load():
    old = pickle.loads(pathlib.Path(__file__).with_name("names_1.pickle").read_bytes())
    found = old["callables"]
    # These were other names of one object, and a pickle names the object.
    aliases = {"arrayx.Array.copy": "arrayx.Array.clone", "arrayx.Array.dot": "arrayx.matmul"}
    aliases |= {"arrayx.Array.flip": "arrayx.flip", "arrayx.Tensor": "arrayx.Array"}
    now = [pkgutil.resolve_name(aliases.get(name, name)) for name in found]
    assert len(found) > 900 and all(
        f == new or f.__name__.strip("_") == new.__name__.strip("_") for f, new in zip(found.values(), now)
    )
    assert (found["arrayx.argmin"], found["arrayx.Array.tanh"]) == (ax.argmin, ax.tanh)
    assert old["results"]["unique_all"].counts.tolist() == [2, 1] and old["results"]["method"]().item() == 4


def test_a_pickle_of_bfloat16_does_not_depend_on_the_version_of_ml_dtypes():
    blob = pickle.dumps(ax.asarray([1.5, -2.0], dtype=ax.bfloat16)[::-1])
    x = pickle.loads(blob)
    assert b"ml_dtypes" not in blob and (x.dtype, x.tolist()) == (ax.bfloat16, [-2, 1.5])


def test_state_dicts_are_plain_safetensors_both_ways(path):
    ax.save(ax.nn.Sequential(ax.nn.Linear(2, 3)).state_dict(), path)
    assert safetensors.numpy.load_file(path)["0.weight"].shape == (3, 2)
    safetensors.numpy.save_file({"w": np.arange(2)}, path)
    assert ax.load(path)["w"].tolist() == [0, 1]


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    ax.save(ax.ones(1), path)
    with pytest.raises(TypeError, match=r"Linear at 'model' .* its state_dict"):
        ax.save({"model": ax.nn.Linear(1, 1)}, path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*state\.safetensors"):
        ax.save(ax.zeros(1), path)
    assert ax.load(path).tolist() == [1] and list(path.parent.iterdir()) == [path]


def test_complex64_is_the_format_s_own_type(path):
    ax.save({"w": ax.asarray([1 + 2j], dtype=ax.complex64)}, path)
    found = safetensors.numpy.load_file(path)["w"]
    assert (found.dtype, found.tolist()) == (np.complex64, [1 + 2j])
    tree = '{"array": "w", "device": "cpu", "complex": true}'  # as the first release wrote it
    safetensors.numpy.save_file(
        {"w": np.float32([[1, 2]])}, path, {"arrayx.version": "1", "arrayx.tree": tree}
    )
    assert (ax.load(path).dtype, ax.load(path).tolist()) == (np.complex64, [1 + 2j])


def test_tied_weights_that_save_model_stored_once_load(path):
    safetensors.numpy.save_file({"0.weight": np.eye(2)}, path, {"1.weight": "0.weight", "format": "pt"})
    model = ax.nn.Sequential(ax.nn.Linear(2, 2, bias=False), ax.nn.Linear(2, 2, bias=False))
    model.load_state_dict(ax.load(path))
    assert model[1].weight.tolist() == [[1, 0], [0, 1]]


def test_saving_streams(path):
    state = {str(k): ax.ones(500, 500).T for k in range(10)}
    tracemalloc.start()
    try:
        ax.save(state, path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4


class _SmallDisk(io.RawIOBase):
    def __init__(self, room):
        self.room, self.data = room, b""

    def writable(self):
        return True

    def write(self, data):
        if len(self.data) >= self.room:
            raise OSError(28, "No space left on device")
        self.data += (part := bytes(data[:1000]))
        return len(part)


def test_a_stream_that_takes_a_part_at_a_time_gets_all_or_raises():
    ax.save(ax.arange(9999), disk := _SmallDisk(10**6))
    assert ax.load(io.BytesIO(disk.data)).tolist() == list(range(9999)) and not disk.closed
    with pytest.raises(OSError, match="No space"):
        ax.save(ax.arange(9999), _SmallDisk(5000))


def test_a_pipe_stays_a_pipe_and_gets_the_data(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ax.save(ax.arange(3), path)
        assert path.is_fifo() and ax.load(io.BytesIO(reader.read())).tolist() == [0, 1, 2]


def test_too_long_a_description_is_refused_before_anything_is_written(path):
    with pytest.raises(ValueError, match=r"^save: .* as an array"):
        ax.save(["x" * 10**6] * 101, path)
    assert not path.exists()


def test_bad_files_are_named_with_the_cause(path):
    ax.save(ax.ones(100), path)
    whole = path.read_bytes()
    for content, words in [
        (whole[:-1], "truncated"),
        (whole[:20], "truncated"),
        (b"", "truncated"),
        (pickle.dumps([1]), "it is a pickle"),
        (b"PK\x03\x04" + bytes(40), "torch.save"),
        (b"name,value\n", "not a safetensors file"),
        (safetensors.numpy.save({}, {"arrayx.version": "2"}), "format version 2"),
        (safetensors.numpy.save({}, {"arrayx.version": "1", "arrayx.tree": '{"array": "x"}'}), "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"state\.safetensors.*{words}"):
            ax.load(path)


def _one_tensor(dtype, size, **metadata):
    entry = {"dtype": dtype, "shape": [8], "data_offsets": [0, size]}
    header = json.dumps({"w": entry, "__metadata__": metadata}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(size)


def _written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def _as_torch_saves(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))


def test_a_sound_file_that_cannot_be_read_is_called_what_it_is():
    sizes = {"F8_E4M3": 8, "F8_E5M2": 8, "F8_E8M0": 8, "F6_E2M3": 6, "F4": 4, "F128": 128}
    for content, words in [
        *((_one_tensor(dtype, size), f"'w' has dtype {dtype}") for dtype, size in sizes.items()),
        (_one_tensor("F8_E4M3", 8, **{"arrayx.version": "2"}), "format version 2"),
        (_written(lambda file: np.save(file, np.ones(2))), r"NumPy \.npy"),
        (_written(lambda file: np.savez(file, a=np.ones(2))), r"NumPy \.npz"),
        (_written(_as_torch_saves), "from torch.save"),
        *((pickle.dumps({"a": 1.5}, protocol), "a pickle") for protocol in range(6)),
        (pickle.dumps("x{y", 2), "a pickle"),
        (gzip.compress(b"anything"), "gzip"),
        (b'{"weight_map": {}}', "JSON"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"name,age{years}\n", "not a safetensors file"),
    ]:
        with pytest.raises(ValueError, match=words) as raised:
            ax.load(io.BytesIO(content))
        assert "damaged" not in str(raised.value) and "truncated" not in str(raised.value)
    with pytest.raises(ValueError, match="truncated"):
        ax.load(io.BytesIO(_one_tensor("F8_E4M3", 8)[:-1]))


def test_a_file_from_an_unknown_device_loads_elsewhere(path):
    tree = json.dumps({"array": "w", "device": "elsewhere:3"})
    path.write_bytes(_one_tensor("U8", 8, **{"arrayx.version": "1", "arrayx.tree": tree}))
    with pytest.raises(RuntimeError, match="pass map_location"):
        ax.load(path)
    assert ax.load(path, map_location="cpu").tolist() == [0] * 8


def test_a_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    ax.save(ax.ones(1), path)
    with pytest.raises(ImportError, match=r"arrayx\[safetensors\]"):
        ax.load(path)
