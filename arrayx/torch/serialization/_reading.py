"""`load`, and the two containers that hold a pickle and its storages."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import pickle
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from arrayx import Array
from arrayx._kinds.tensor.memory import as_place
from arrayx.torch.serialization._format import LEGACY_VERSION, MAGIC, ON_XLA
from arrayx.torch.serialization._tensors import Damaged, Storage, StorageType, counts
from arrayx.torch.serialization._unpickling import Restricted, Surveying, Trusting

_CHUNK = 1 << 24
_MOST_COMPRESSION = 1040  # of deflate
# What pickle and zipfile raise for bytes that they do not expect.
_GARBLED = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    NotImplementedError,
    RecursionError,
)

_Unpickle = Callable[[IO[bytes], Callable[[Any], Any]], Any]


def _placed(map_location: Any, location: str, x: Array) -> Array:
    target: Any = location
    if isinstance(map_location, Mapping):
        target = map_location.get(location, location)
    elif callable(map_location):
        if (chosen := map_location(x, location)) is not None:
            return chosen  # type: ignore[no-any-return]
    elif map_location is not None:
        target = as_place(map_location)
    try:
        return x.to(device=target)
    except (RuntimeError, ValueError) as error:
        raise RuntimeError(f"load: {error}. To load it elsewhere, pass map_location='cpu'") from None


def _described(name: Any) -> tuple[Any, str, str, int]:
    """The dtype, key, location and bytes of a storage, from its name in the pickle."""
    if not (
        type(name) is tuple and len(name) >= 5 and name[0] == "storage" and isinstance(name[1], StorageType)
    ):
        raise Damaged("it refers to something that is no storage")
    return (
        name[1].dtype,
        str(name[2]),
        str(name[3]),
        counts(name[4:5], "a storage's size")[0] * name[1].dtype.itemsize,
    )


def _filled(stream: IO[bytes], size: int) -> np.ndarray[Any, Any]:
    data = np.empty(size, np.uint8)
    for start in range(0, size, _CHUNK):
        part, wanted = stream.read(min(_CHUNK, size - start)), min(_CHUNK, size - start)
        if len(part) != wanted:
            raise Damaged("it ends in the middle of a storage")
        data[start : start + wanted] = np.frombuffer(part, np.uint8)
    return data


def _from_zip(file: IO[bytes], length: int, unpickle: _Unpickle, map_location: Any) -> Any:
    with zipfile.ZipFile(file) as archive:
        records = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if "constants.pkl" in records:
            raise pickle.UnpicklingError(
                "it is a TorchScript program; in PyTorch, save the model's state_dict()"
            )
        if "data.pkl" not in records:
            raise pickle.UnpicklingError(
                "it is a zip archive without PyTorch's data.pkl, as NumPy's .npz files are"
            )

        def record(name: str, size: int | None = None) -> np.ndarray[Any, Any]:
            if (info := records.get(name)) is None:
                raise Damaged(f"its record {name!r:.80} is missing")
            if size not in (None, info.file_size):
                raise Damaged(f"its record {name!r:.80} has {info.file_size} bytes, where {size} are needed")
            is_stored = info.compress_type == zipfile.ZIP_STORED
            fits = 0 <= info.header_offset < length and info.file_size <= length * (
                1 if is_stored else _MOST_COMPRESSION
            )
            if (
                not fits
                or info.flag_bits & 1
                or not (is_stored or info.compress_type == zipfile.ZIP_DEFLATED)
            ):
                raise Damaged(f"its record {name!r:.80} does not fit in it, or is not stored as PyTorch does")
            if not info.CRC:  # PyTorch can be told to leave the checksums out
                info.CRC = None  # type: ignore[assignment]
            with archive.open(info) as stream:
                return _filled(stream, info.file_size)

        def text(name: str, default: str) -> str:
            return record(name).tobytes().decode() if name in records else default

        if (order := text("byteorder", "little")) not in ("little", "big"):
            raise Damaged(f"its byte order is {order!r:.20}")
        on_xla, storages = set(text(ON_XLA, "").split()), dict[str, Storage]()

        def storage(name: Any) -> Storage:
            dtype, key, location, size = _described(name)
            if key not in storages or not size:
                place = functools.partial(_placed, map_location, "xla" if key in on_xla else location)
                storages[key] = Storage(record(f"data/{key}", size), dtype, place, order != sys.byteorder)
            if (storages[key].dtype, len(storages[key].data)) != (dtype, size):
                raise Damaged(f"its storage {key!r:.20} has two dtypes or sizes")
            return storages[key]

        return unpickle(io.BytesIO(record("data.pkl").data), storage)


def _from_legacy(file: IO[bytes], length: int, unpickle: _Unpickle, map_location: Any) -> Any:
    names: dict[str, tuple[Any, str, str, int]] = {}

    def note(name: Any) -> Any:
        if name[0] == "module":  # a class, with its source
            return name[1]
        return names.setdefault(_described(name)[1], _described(name))

    def skim() -> Any:
        return Surveying(file, note, encoding="latin1").load()

    try:
        is_legacy = skim() == MAGIC and skim() == LEGACY_VERSION
    except (*_GARBLED, pickle.UnpicklingError):
        is_legacy = False
    if not is_legacy:
        raise pickle.UnpicklingError(
            "it is in neither of torch.save's formats; arrayx.load reads safetensors"
        )
    skim()
    start, _, keys, storages = file.tell(), skim(), skim(), {}
    # The storages come after the object, which cannot be made without them.
    for key in keys:
        dtype, _, location, size = names[key]
        if struct.unpack("<q", file.read(8))[0] * dtype.itemsize != size or file.tell() + size > length:
            raise Damaged(f"its storage {key!r:.20} does not have the {size} bytes that are needed")
        place = functools.partial(_placed, map_location, location)
        storages[key] = Storage(_filled(file, size), dtype, place, sys.byteorder != "little")
    end = file.tell()

    def storage(name: Any) -> Any:
        if name[0] == "module":
            return name[1]
        whole = storages[_described(name)[1]]
        if len(name) < 6 or name[5] is None:
            return whole
        first, count = (n * whole.dtype.itemsize for n in counts(name[5][1:], "a part of a storage"))
        if first + count > len(whole.data):
            raise Damaged("a part of a storage lies outside it")
        return whole.part(first, count)

    file.seek(start)
    found = unpickle(file, storage)
    file.seek(end)
    return found


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = True,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read a file of PyTorch's, or one that `save` wrote, from a path or a binary stream.

    With `weights_only`, it may hold only arrays, plain containers, numbers, strings and what `add_safe_globals` names,
    and no code from it runs. Arrays go where they were saved from, or where `map_location` says: a device, a dict of
    devices, or a function of an array and its location. They are read into memory, even with `mmap`.
    """
    if pickle_module not in (None, pickle):
        raise ValueError("load: pickle_module must be None or pickle")
    kind = Trusting if weights_only is not None and not weights_only else Restricted
    is_path = isinstance(f, str | os.PathLike)
    name = os.fspath(f) if is_path else getattr(f, "name", "the stream")

    def unpickle(stream: IO[bytes], storage: Callable[[Any], Any]) -> Any:
        return kind(stream, storage, **pickle_load_args).load()

    with (
        open(f, "rb")
        if is_path
        else contextlib.nullcontext(f if f.seekable() else io.BytesIO(f.read())) as file
    ):
        start, is_zip, length = file.tell(), file.read(4) == b"PK\x03\x04", file.seek(0, os.SEEK_END)
        file.seek(start)
        try:
            return (_from_zip if is_zip else _from_legacy)(file, length, unpickle, map_location)
        except Damaged as error:
            raise pickle.UnpicklingError(f"load: {name!r} is damaged: {error}") from None
        except pickle.UnpicklingError as error:
            raise pickle.UnpicklingError(f"load: cannot read {name!r}: {error}") from None
        except _GARBLED as error:
            if kind is Trusting and not isinstance(error, zipfile.BadZipFile | zlib.error | EOFError):
                raise  # it may come from the file's own code
            raise pickle.UnpicklingError(
                f"load: {name!r} is damaged or cut short ({error!r:.200})"
            ) from error
