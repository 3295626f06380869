"""`torch.load` and `torch.save` against PyTorch's own files, whole and damaged."""

import collections
import io
import os
import pickle
import pickletools
import zipfile

import numpy as np
import pytest

import arrayx as ax
import arrayx.torch as ours
from tests.torch_layer.comparing import _seen

theirs = pytest.importorskip("torch")

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
WAYS = {
    "zip": (theirs, ours, {}),
    "legacy": (theirs, ours, {"_use_new_zipfile_serialization": False}),
    "to PyTorch": (ours, theirs, {}),
    "to ourselves": (ours, ours, {}),
}
every_way = pytest.mark.parametrize(("writer", "reader", "options"), WAYS.values(), ids=WAYS)


def saved(torch, value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def checkpoint(torch):
    grid = torch.arange(24.0).view(2, 3, 4)
    return collections.OrderedDict(
        dtypes=[torch.arange(3).to(getattr(torch, name)) for name in DTYPES.split()],
        views=(
            grid,
            grid[1],
            grid.permute(2, 0, 1),
            grid[:, 1, ::2],
            grid[0, 0].expand(2, 4),
            grid[1, 2, 3],
            grid[:0],
        ),
        halves=grid.bfloat16()[:, ::2],
        conjugate=(grid[0] * 1j).conj(),
        tracked=[torch.nn.Parameter(grid[0] + 1), torch.ones(1, requires_grad=True)],
        plain=[
            1,
            2.5,
            "é",
            None,
            True,
            b"\xff",
            {3},
            1j,
            collections.Counter("aab"),
            torch.Size([2]),
            torch.half,
        ],
    )


def described(torch, value):
    if isinstance(value, torch.Tensor):
        dtype, values = _seen(torch, value)
        return (
            dtype,
            values.shape,
            values.tolist(),
            value.requires_grad,
            isinstance(value, torch.nn.Parameter),
        )
    if isinstance(value, dict):
        return type(value).__name__, described(torch, list(value.items()))
    if isinstance(value, list | tuple):
        return type(value).__name__, [described(torch, item) for item in value]
    return _seen(torch, value)


@every_way
def test_values_dtypes_and_shared_storages_arrive(writer, reader, options, tmp_path):
    writer.save(checkpoint(writer), tmp_path / "file.pt", **options)
    loaded = reader.load(tmp_path / "file.pt", weights_only=True)
    assert described(reader, loaded) == described(writer, checkpoint(writer))
    whole, *views, _ = loaded["views"]
    whole.zero_()
    assert not any(view.any() for view in views)
    assert (loaded["dtypes"][5] / 2).dtype == reader.float32


def test_rarer_tensors_arrive():
    for writer, reader, _ in (WAYS["zip"], WAYS["to PyTorch"]):
        noted = writer.nn.Parameter(writer.ones(1))
        noted.note = "kept"
        things = [
            writer.arange(2).to(writer.uint16),
            writer.eye(2).to_sparse(),
            writer.zeros(2, device="meta"),
            noted,
        ]
        wide, sparse, meta, noted, place = reader.load(
            io.BytesIO(saved(writer, [*things, writer.device("cpu")]))
        )
        assert (wide.dtype, wide.tolist(), sparse.to_dense().tolist()) == (
            reader.uint16,
            [0, 1],
            [[1, 0], [0, 1]],
        )
        assert (meta.is_meta, meta.shape, noted.note, place) == (True, (2,), "kept", reader.device("cpu"))


def network(torch):
    nn = torch.nn
    model = nn.Sequential(
        nn.Embedding(5, 4),
        nn.TransformerEncoderLayer(4, 2, 8, 0.0),
        nn.BatchNorm1d(3),
        nn.PReLU(),
        nn.Linear(4, 5),
    )
    model[4].weight = model[0].weight
    return model


def trained(torch, model, optimizer):
    optimizer.zero_grad()
    (loss := model(torch.tensor([[0, 1, 2], [4, 3, 3]])).square().mean()).backward()
    optimizer.step()
    return loss.item()


@every_way
def test_training_goes_on_in_the_other_library(writer, reader, options):
    runs = [
        (torch, model := network(torch), torch.optim.Adam(model.parameters(), 0.01, eps=1e-3))
        for torch in (writer, reader)
    ]
    trained(*runs[0])
    states = reader.load(io.BytesIO(saved(writer, [part.state_dict() for part in runs[0][1:]], **options)))
    for part, state in zip(runs[1][1:], states):
        part.load_state_dict(state)
    losses = [[trained(*run) for _ in range(3)] for run in runs]
    np.testing.assert_allclose(*losses, rtol=1e-4)


@pytest.mark.parametrize("way", ["zip", "legacy", "to ourselves"])
def test_a_whole_module_needs_trust(way):
    writer, _, options = WAYS[way]
    model, words = network(writer).eval(), [[0, 1, 2]]
    file = saved(writer, model, **options)
    with pytest.raises(pickle.UnpicklingError, match=r"Sequential.*add_safe_globals"):
        ours.load(io.BytesIO(file))
    classes = {type(part) for part in network(ours).modules()}
    with ours.serialization.safe_globals([*classes, ours.nn.functional.relu]):
        allowed = ours.load(io.BytesIO(file))
    for loaded in (allowed, ours.load(io.BytesIO(file), weights_only=False)):
        assert (
            type(loaded[4]) is ours.nn.Linear and loaded[4].weight is loaded[0].weight and not loaded.training
        )
        np.testing.assert_allclose(
            loaded(ours.tensor(words)).tolist(), model(writer.tensor(words)).tolist(), atol=1e-5
        )
    assert not ours.serialization.get_safe_globals()


def test_devices_are_kept_and_mapped(device):
    x = ours.arange(4.0, device=device)
    file = saved(ours, [x, x[1:].view(3, 1), np.float64(2)])
    assert theirs.load(io.BytesIO(file), weights_only=False)[1].tolist() == [[1], [2], [3]]
    for where, expected in [(None, device), ("cpu", "cpu"), ({"cpu": "xla"}, "xla"), (lambda x, _: x, "cpu")]:
        whole, part, number = ours.load(io.BytesIO(file), where, weights_only=False)
        whole += 1
        assert (part.device, part.tolist(), number) == (expected, [[2], [3], [4]], 2)


def rewritten(file, **changes):
    """An archive with some records changed, each by a function of its bytes. None leaves one out."""
    with zipfile.ZipFile(io.BytesIO(file)) as old, zipfile.ZipFile(new := io.BytesIO(), "w") as archive:
        for name in old.namelist():
            change = changes.get(name.partition("/")[2].replace("/", "_").replace(".", "_"), bytes)
            if change is not None:
                archive.writestr(name, change(old.read(name)))
    return new.getvalue()


def test_files_of_other_machines():
    file = saved(theirs, theirs.tensor([1.0, 2.0]))
    swapped = rewritten(file, byteorder=lambda _: b"big", data_0=lambda _: np.array([1, 2], ">f4").tobytes())
    assert ours.load(io.BytesIO(swapped)).tolist() == [1, 2]
    on_gpu = rewritten(file, data_pkl=lambda data: data.replace(b"\x03\0\0\0cpu", b"\x07\0\0\0cuda:63"))
    with pytest.raises(RuntimeError, match="map_location='cpu'"):
        ours.load(io.BytesIO(on_gpu))
    assert ours.load(io.BytesIO(on_gpu), "cpu").tolist() == [1, 2]


def test_pytorch_can_map_our_file(tmp_path):
    ours.save(
        {"a": ours.ones(3, dtype=ours.uint8), "b": ours.ones(2, dtype=ours.double)}, tmp_path / "file.pt"
    )
    mapped = theirs.load(tmp_path / "file.pt", mmap=True)
    assert mapped["b"].tolist() == [1, 1] and not mapped["b"].data_ptr() % 64


class Maker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("way", ["zip", "legacy"])
def test_no_code_from_a_file_runs(way, tmp_path):
    file = saved(theirs, {"weight": theirs.ones(1), "extra": Maker(str(tmp_path / "made"))}, **WAYS[way][2])
    with pytest.raises(pickle.UnpicklingError, match=r"mkdir, which could run any code"):
        ours.load(io.BytesIO(file))
    assert not (tmp_path / "made").exists()
    ours.load(io.BytesIO(file), weights_only=False)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (b"ccollections\nCounter\nN}X\x01\0\0\0aK\x01s\x86b.", "sets the state of a type"),
        (b"ctorch\nfloat32\n)b.", "sets the state of a"),
        (b"ccollections\nOrderedDict\n)R}X\x05\0\0\0itemsK\x01sb.", "sets the state of a OrderedDict"),
        (b"ccollections\nOrderedDict\n)R)R.", "not on the allow-list"),
        (b"(icollections\nCounter\n.", "never writes"),
        (b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R.", "not written as such"),
        (b"ctorch\nload\n.", "torch.load, which could run"),
        (b"ctorch\nfloat8_e5m2\n.", "arrayx does not have"),
    ],
)
def test_a_pickle_cannot_go_beyond_the_allow_list(code, words):
    with pytest.raises(pickle.UnpicklingError, match=words):
        ours.load(io.BytesIO(rewritten(saved(theirs, 0), data_pkl=lambda _: b"\x80\x02" + code)))


def with_number(old, new):
    """Changes the one place in a pickle that has a small integer."""

    def change(data):
        (place,) = (at for op, value, at in pickletools.genops(data) if op.name == "BININT1" and value == old)
        return data[:place] + pickle.dumps(new, 2)[2:-1] + data[place + 2 :]

    return change


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data_0": None}, "'data/0' is missing"),
        ({"data_0": lambda data: data[:-4]}, "has 116 bytes, where 120"),
        ({"data_pkl": None}, "without PyTorch's data.pkl"),
        ({"data_pkl": lambda data: data[:-9]}, "cut short|truncated"),
        ({"byteorder": lambda _: b"middle"}, "byte order"),
        ({"data_pkl": with_number(30, 2**50)}, "has 120 bytes"),
        ({"data_pkl": with_number(7, 28)}, "lies outside"),
        ({"data_pkl": with_number(7, -1)}, "an offset must be"),
        ({"data_pkl": with_number(5, 2**40)}, "lies outside"),
        ({"data_pkl": with_number(3, 2**62)}, "lies outside"),
        ({"data_pkl": with_number(3, -3)}, "strides must be"),
    ],
)
def test_sizes_and_offsets_are_checked(changes, words):
    with pytest.raises(pickle.UnpicklingError, match=words):
        ours.load(io.BytesIO(rewritten(saved(theirs, theirs.arange(30.0)[7:20:3]), **changes)))


@pytest.mark.parametrize("way", ["zip", "legacy"])
def test_a_file_that_is_cut_or_garbled_anywhere_raises_one_kind_of_error(way):
    file = saved(theirs, {"w": theirs.arange(6.0).view(2, 3).T}, **WAYS[way][2])
    for end in range(0, len(file), 7):
        with pytest.raises(pickle.UnpicklingError, match="the stream"):
            ours.load(io.BytesIO(file[:end]))
    for place in range(len(file)):
        try:
            loaded = ours.load(
                io.BytesIO(file[:place] + bytes([file[place] ^ 0x55]) + file[place + 1 :]), "cpu"
            )
        except pickle.UnpicklingError:
            continue
        assert way == "legacy" or loaded["w"].tolist() == [[0, 3], [1, 4], [2, 5]]  # only zip has checksums


def test_other_files_are_named():
    ax.save({"x": ax.ones(1)}, safetensors := io.BytesIO())
    np.savez(archive := io.BytesIO(), x=[1])
    for file, words in [(safetensors, "arrayx.load reads safetensors"), (archive, "npz")]:
        with pytest.raises(pickle.UnpicklingError, match=words):
            ours.load(io.BytesIO(file.getvalue()))
