"""`save`: a pickle that names PyTorch's functions for its arrays, in a zip archive with their storages."""

from __future__ import annotations

import io
import pickle
import struct
import sys
import zipfile
from collections import OrderedDict
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.memory import stored_parts
from arrayx._kinds.tensor.sizes import Size
from arrayx.torch.serialization._format import DTYPES, ON_XLA, STORAGES

_CLASSES = {dtype: name for name, dtype in STORAGES.items()}
_ALIGNMENT = 64  # of each record's bytes, so that PyTorch can map them


def _no_hooks() -> OrderedDict[int, Any]:
    return OrderedDict()


class _Name:
    """One of PyTorch's globals, which is written without importing it."""

    def __init__(self, path: str) -> None:
        self.module, _, self.name = f"torch.{path}".rpartition(".")

    def __call__(self) -> None:
        """Pickle wants a function to be callable."""


class _Stored:
    def __init__(self, key: str, elements: np.ndarray[Any, Any], device: ax.device) -> None:
        self.key, self.elements, self.device = key, elements, device


class _Pickler(pickle._Pickler):  # Python's own implementation, in which `save` can be replaced
    def __init__(self, file: io.BytesIO, protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: dict[int, tuple[object, _Stored]] = {}
        self._inside_numpy = False

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, _Stored):
            return None
        location = str(value.device) if value.device.type == "cuda" else "cpu"
        if (name := _CLASSES.get(value.elements.dtype)) is None:
            return "storage", _Name("storage.UntypedStorage"), value.key, location, value.elements.nbytes
        return "storage", _Name(name), value.key, location, value.elements.size

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        if isinstance(value, np.dtype) and not self._inside_numpy and value.name in DTYPES and value.isnative:
            value = _Name(value.name)
        if isinstance(value, _Name):
            self.write(pickle.GLOBAL + f"{value.module}\n{value.name}\n".encode())  # type: ignore[attr-defined]
            return
        before, self._inside_numpy = (
            self._inside_numpy,
            self._inside_numpy or isinstance(value, np.ndarray | np.generic),
        )
        super().save(value, save_persistent_id)  # type: ignore[misc]
        self._inside_numpy = before

    def _tensor(self, x: Array, requires_grad: bool) -> tuple[Any, ...]:
        if x.device == "meta":
            return _Name("_utils._rebuild_meta_tensor_no_storage"), (
                x.dtype,
                Size(x.shape),
                x.stride(),
                requires_grad,
            )
        owner, elements, offset, strides = stored_parts(x)
        stored = self.storages.setdefault(
            id(owner), (owner, _Stored(str(len(self.storages)), elements, x.device))
        )[1]
        args = stored, offset, tuple(x.shape), strides, requires_grad, _no_hooks()
        return (
            (_Name("_utils._rebuild_tensor_v2"), args)
            if x.dtype in _CLASSES
            else (_Name("_utils._rebuild_tensor_v3"), (*args, x.dtype))
        )

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Size):
            return _Name("Size"), (tuple(value),)
        if isinstance(value, ax.device):
            return _Name("device"), ("cuda", value.index) if value.type == "cuda" else (
                "meta" if value == "meta" else "cpu",
            )
        if isinstance(value, ax.Layout):
            return _Name("serialization._get_layout"), (
                "torch.strided" if value is ax.strided else "torch.sparse_coo",
            )
        if isinstance(value, ax.sparse.SparseArray):
            parts = value.indices(), value.values().detach(), Size(value.shape), value.is_coalesced()
            return _Name("_utils._rebuild_sparse_tensor"), (ax.sparse_coo, parts)
        if not isinstance(value, Array):
            return NotImplemented
        state = dict(getattr(value, "__dict__", {}))
        if type(value) is ax.nn.Parameter:
            args = value.detach(), value.requires_grad, _no_hooks()
            return (
                (_Name("_utils._rebuild_parameter_with_state"), (*args, state))
                if state
                else (_Name("_utils._rebuild_parameter"), args)
            )
        rebuild, args = self._tensor(value, value.requires_grad)
        is_ours = type(value).__module__.startswith("arrayx")
        if is_ours and not state:
            return rebuild, args
        return _Name("_tensor._rebuild_from_type_v2"), (
            rebuild,
            _Name("Tensor") if is_ours else type(value),
            args,
            state,
        )


def _add(archive: zipfile.ZipFile, name: str, data: Any) -> None:
    info = zipfile.ZipInfo(f"archive/{name}")
    info.file_size = size = memoryview(data).nbytes
    is_large = size > zipfile.ZIP64_LIMIT / 1.05
    before = (
        archive.start_dir + 30 + len(info.filename) + 20 * is_large + 4
    )  # the header, and that of the padding
    info.extra = b"FB" + struct.pack("<H", -before % _ALIGNMENT) + bytes(-before % _ALIGNMENT)
    with archive.open(info, "w", force_zip64=is_large) as record:
        record.write(data)


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write an object to a path or a binary stream, always in PyTorch's zip format. Views keep sharing their storage.

    PyTorch reads arrays in plain containers, such as a `state_dict`. Whole modules can be read only by arrayx.
    """
    if pickle_module is not pickle:
        raise ValueError("save: pickle_module must be pickle")
    pickler = _Pickler(description := io.BytesIO(), pickle_protocol)
    pickler.dump(obj)  # before the file is opened, so that an error leaves the old one
    storages = [stored for _, stored in pickler.storages.values()]
    with zipfile.ZipFile(f, "w") as archive:
        _add(archive, "data.pkl", description.getvalue())
        _add(archive, "byteorder", sys.byteorder.encode())
        for stored in storages:
            _add(archive, f"data/{stored.key}", stored.elements.view(np.uint8))
        _add(archive, "version", b"3\n")
        if on_xla := [stored.key for stored in storages if stored.device.type not in ("cpu", "cuda")]:
            _add(archive, ON_XLA, " ".join(on_xla).encode())
