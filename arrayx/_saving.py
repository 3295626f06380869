"""`save` and `load`: arrays in nested containers, as one safetensors file. docs/training.md has the format."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any

import numpy as np

from arrayx._api.arguments.operands import as_array
from arrayx._api.extensions.sparse import SparseArray, sparse_coo_tensor
from arrayx._api.interop.conversion import from_data
from arrayx._base.devices import Device, DeviceLike, as_device
from arrayx._base.dtypes import NDArray
from arrayx._base.traits import BASE, DIALECT, NDARRAY, NUMPY, TENSOR, TORCH
from arrayx._core.array import Array
from arrayx._core.tracers import set_dialect
from arrayx._file_kinds import why_unreadable
from arrayx._optional import optional

VERSION = 1
File = str | os.PathLike[str] | IO[bytes]


_KINDS = {NDARRAY: "ndarray", NUMPY: "numpy.ndarray", TENSOR: "Tensor", TORCH: "torch.Tensor"}
_DIALECTS: dict[Any, int] = {name: dialect for dialect, name in _KINDS.items()}


class Encoder:
    """Splits an object into a JSON tree and the ndarrays that it names."""

    def __init__(self) -> None:
        self.tensors: dict[str, NDArray] = {}
        self._open: set[int] = set()

    def array(self, x: Array, path: tuple[str, ...]) -> dict[str, Any]:
        name = ".".join(path) or "array"
        while name in self.tensors or name == "__metadata__":
            name += "_"
        host = np.asarray(x.numpy(force=True), order="C")
        self.tensors[name] = np.stack([host.real, host.imag], axis=-1) if x.dtype.kind == "c" else host
        flags = {"complex": x.dtype.kind == "c", "requires_grad": x.requires_grad}
        node = {"array": name, "device": str(x.device), "kind": _KINDS.get(x._traits & DIALECT), **flags}
        return {key: value for key, value in node.items() if value}

    def encode(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return {"float": repr(value)}  # JSON has no NaN
        if isinstance(value, Array | np.ndarray):
            return self.array(as_array(value, "save"), path)
        if isinstance(value, SparseArray):
            parts = (
                self.array(value.indices(), (*path, "indices")),
                self.array(value.values(), (*path, "values")),
            )
            return {"sparse_coo": parts, "shape": value.shape}
        where = f" at {'.'.join(path)!r}" if path else ""
        if not isinstance(value, Mapping | list | tuple):
            advice = "its state_dict()" if hasattr(value, "state_dict") else "arrays, numbers and strings"
            raise TypeError(
                f"save: a {type(value).__name__}{where} cannot be stored without pickle; save {advice}"
            )
        if id(value) in self._open:
            raise ValueError(f"save: the {type(value).__name__}{where} contains itself")
        self._open.add(id(value))
        if isinstance(value, Mapping):
            node = {
                "dict": [[self.encode(k, path), self.encode(v, (*path, str(k)))] for k, v in value.items()]
            }
        else:
            items = [self.encode(item, (*path, str(k))) for k, item in enumerate(value)]
            node = {"list" if isinstance(value, list) else "tuple": items}
        self._open.remove(id(value))
        return node


def save(obj: Any, file: File, /) -> None:
    """Write arrays, alone or in dicts, lists and tuples with numbers and strings, to a safetensors file.

    A path is replaced atomically: it holds the old file or the new one, never a part.
    """
    library = optional("safetensors.numpy", "save", "safetensors")
    encoder = Encoder()
    metadata = {"arrayx.version": str(VERSION), "arrayx.tree": json.dumps(encoder.encode(obj))}
    data = library.save(encoder.tensors, metadata)
    with replacing(file) as stream:
        stream.write(data)


@contextlib.contextmanager
def replacing(file: File) -> Iterator[IO[bytes]]:
    """A stream as it is; for a path, one whose bytes take its place when all have been written."""
    if not isinstance(file, str | os.PathLike):
        yield file
        return
    path = os.path.realpath(file)
    unfinished = os.path.join(os.path.dirname(path), f".arrayx-{os.urandom(8).hex()}.partial")
    try:
        with open(unfinished, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, unfinished)
        os.replace(unfinished, path)
    except OSError as error:
        raise OSError(error.errno, f"save: {error.strerror or error}", os.fspath(file)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(unfinished)


def _loaded(tensors: Mapping[str, NDArray], device: Device | None, node: dict[str, Any]) -> Array:
    host = tensors[node["array"]]
    if node.get("complex"):
        host = host.view(np.result_type(host.dtype, np.complex64)).reshape(host.shape[:-1])
    try:
        place = device or as_device(node["device"], "load")
    except (RuntimeError, ValueError) as error:
        raise RuntimeError(f"{error}. To load it elsewhere, pass map_location='cpu'") from None
    x = from_data(host, None, place, None if host.flags.writeable else True, "load")
    return set_dialect(x, _DIALECTS.get(node.get("kind"), BASE)).requires_grad_(
        node.get("requires_grad", False)
    )


def decoded(node: Any, array: Callable[[dict[str, Any]], Any]) -> Any:
    """What an `Encoder` was given, with what `array` makes of each array's node."""
    if not isinstance(node, dict):
        return node
    if "float" in node:
        return float(node["float"])
    if "array" in node:
        return array(node)
    if "sparse_coo" in node:
        indices, values = (decoded(part, array) for part in node["sparse_coo"])
        return sparse_coo_tensor(indices, values, node["shape"], requires_grad=values.requires_grad)
    if "dict" in node:
        return {decoded(key, array): decoded(value, array) for key, value in node["dict"]}
    items = [decoded(item, array) for item in node["list" if "list" in node else "tuple"]]
    return items if "list" in node else tuple(items)


def name_of(file: File) -> str:
    return os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", "the stream")


@contextlib.contextmanager
def _on_disk(file: File) -> Iterator[str]:
    """A path to the file's bytes: safetensors gives the metadata only of a file on disk."""
    if isinstance(file, str | os.PathLike):
        yield os.fspath(file)
        return
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "stream"), "wb") as copy:
            shutil.copyfileobj(file, copy)
        yield copy.name


def load(file: File, /, map_location: DeviceLike | None = None, *, weights_only: bool = True) -> Any:
    """Read what `save` wrote, or any other safetensors file as a dict. Nothing is ever unpickled.

    Arrays go to the device that they were saved from, or to `map_location`. `weights_only` has no effect.
    """
    library = optional("safetensors", "load", "safetensors")
    device = None if map_location is None else as_device(map_location, "load")
    name = name_of(file)
    with _on_disk(file) as path, open(path, "rb") as stream:
        try:
            with library.safe_open(path, framework="numpy") as opened:
                metadata = opened.metadata() or {}
                version = metadata.get("arrayx.version")
                names = opened.keys() if version in (None, str(VERSION)) else []
                tensors = {key: opened.get_tensor(key) for key in names}
        except (library.SafetensorError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"load: cannot read {name!r}: {why_unreadable(stream, error)}") from None
    if version is None:
        return {
            key: _loaded(tensors, device, {"array": key, "device": "cpu", "kind": "Tensor"})
            for key in tensors
        }
    if version != str(VERSION):
        raise ValueError(
            f"load: {name!r} has format version {version}, and this arrayx reads {VERSION}; upgrade it"
        )
    try:
        return decoded(json.loads(metadata["arrayx.tree"]), partial(_loaded, tensors, device))
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RecursionError) as error:
        raise ValueError(f"load: cannot read {name!r}: its description is damaged ({error!r})") from None
