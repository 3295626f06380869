"""`save` and `load`: arrays in nested containers, as one safetensors file. docs/export.md has the format."""

from __future__ import annotations

import contextlib
import io
import itertools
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
from arrayx._api.interop.file_kinds import why_unreadable
from arrayx._base.devices import Device, DeviceLike, as_device
from arrayx._base.dtypes import NDArray
from arrayx._base.optional import optional
from arrayx._base.traits import BASE, DIALECT, NDARRAY, NUMPY, TENSOR, TORCH
from arrayx._core.array import Array
from arrayx._core.payloads import read
from arrayx._core.tracers import set_dialect

VERSION = 1
_LONGEST_HEADER = 100_000_000
File = str | os.PathLike[str] | IO[bytes]


_KINDS = {NDARRAY: "ndarray", NUMPY: "numpy.ndarray", TENSOR: "Tensor", TORCH: "torch.Tensor"}
_DIALECTS: dict[Any, int] = {name: dialect for dialect, name in _KINDS.items()}


class Encoder:
    """Splits an object into a JSON tree and the arrays that it names."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}
        self._open: set[int] = set()

    def array(self, x: Array, path: tuple[str, ...]) -> dict[str, Any]:
        name = ".".join(path) or "array"
        while name in self.tensors or name == "__metadata__":
            name += "_"
        self.tensors[name] = x
        flags = {"complex": x.dtype == np.complex128, "requires_grad": x.requires_grad}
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


def _entry(x: Array, start: int) -> dict[str, Any]:
    """safetensors has no complex128, which is stored as pairs of float64."""
    dtype, shape = (np.dtype(np.float64), (*x.shape, 2)) if x.dtype == np.complex128 else (x.dtype, x.shape)
    name = {"bool": "BOOL", "bfloat16": "BF16"}.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}")
    return {"dtype": name, "shape": list(map(int, shape)), "data_offsets": [start, start + x.nbytes]}


def save(obj: Any, file: File, /) -> None:
    """Write arrays, alone or in dicts, lists and tuples with numbers and strings, to a safetensors file.

    A path is replaced atomically: it holds the old file or the new one, never a part.
    """
    # The library's own writer needs all the data in memory at once, or a path.
    encoder = Encoder()
    metadata = {"arrayx.version": str(VERSION), "arrayx.tree": json.dumps(encoder.encode(obj))}
    names = sorted(encoder.tensors, key=lambda name: -encoder.tensors[name].dtype.itemsize)  # so, aligned
    arrays = [encoder.tensors[name] for name in names]
    entries = map(_entry, arrays, itertools.accumulate([x.nbytes for x in arrays], initial=0))
    header = json.dumps({"__metadata__": metadata, **dict(zip(names, entries))}).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _LONGEST_HEADER:
        raise ValueError(
            f"save: the numbers, strings and names take {len(header):,} bytes, and safetensors allows "
            f"{_LONGEST_HEADER:,}; save a long list of numbers as an array"
        )
    with replacing(file) as stream:
        stream.write(len(header).to_bytes(8, "little") + header)
        for x in arrays:
            stream.write(np.ascontiguousarray(read(x, "save")).reshape(-1).view(np.uint8).data)


@contextlib.contextmanager
def replacing(file: File) -> Iterator[IO[bytes]]:
    """A stream that writes all it is given or raises. Its bytes take the place of a regular file only when whole."""
    if isinstance(file, io.RawIOBase):  # it may write a part, and only return how much
        buffered = io.BufferedWriter(_Borrowed(file))
        with buffered:
            yield buffered
        return
    if not isinstance(file, str | os.PathLike):
        yield file
        return
    is_special = os.path.exists(file) and not os.path.isfile(file)  # such as a pipe or a device
    try:
        with open(file, "wb") if is_special else _beside(os.path.realpath(file)) as stream:
            yield stream
    except OSError as error:
        raise OSError(error.errno, f"save: {error.strerror or error}", os.fspath(file)) from None


class _Borrowed(io.RawIOBase):
    """A user's stream, which stays open when this is closed."""

    def __init__(self, stream: io.RawIOBase) -> None:
        self.write, self.writable = stream.write, stream.writable  # type: ignore[method-assign]


@contextlib.contextmanager
def _beside(path: str) -> Iterator[IO[bytes]]:
    unfinished = os.path.join(os.path.dirname(path), f".arrayx-{os.urandom(8).hex()}.partial")
    try:
        with open(unfinished, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, unfinished)
        os.replace(unfinished, path)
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
        arrays = {
            key: _loaded(tensors, device, {"array": key, "device": "cpu", "kind": "Tensor"})
            for key in tensors
        }
        # safetensors' `save_model` stores tied weights once, and notes each other name in the metadata.
        return arrays | {
            key: arrays[kept] for key, kept in metadata.items() if kept in arrays and key not in arrays
        }
    if version != str(VERSION):
        raise ValueError(
            f"load: {name!r} has format version {version}, and this arrayx reads {VERSION}; upgrade it"
        )
    try:
        return decoded(json.loads(metadata["arrayx.tree"]), partial(_loaded, tensors, device))
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RecursionError) as error:
        raise ValueError(f"load: cannot read {name!r}: its description is damaged ({error!r})") from None
