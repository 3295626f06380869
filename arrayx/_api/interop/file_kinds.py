"""Telling what a file is, for the error when `load` cannot read it."""

from __future__ import annotations

import contextlib
import io
import json
import os
import pickletools
import zipfile
from typing import IO

_DTYPES = {
    "BOOL",
    "BF16",
    "C64",
    "F16",
    "F32",
    "F64",
    *(f"{kind}{bits}" for kind in "IU" for bits in (8, 16, 32, 64)),
}
_FROM_TORCH = "read it with torch.load, and pass the result to load_state_dict"
_PICKLE = f"a pickle, and nothing is ever unpickled; if torch.save wrote it, {_FROM_TORCH}"
_BY_START = {
    b"\x93NUMPY": "a NumPy .npy file; use asarray(numpy.load(file))",
    b"\x89HDF": "an HDF5 file",
    b"GGUF": "a GGUF file",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"BZh": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it first",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    b"{": "JSON text, such as the index of a model that is split over several files",
    **{bytes([0x80, protocol]): _PICKLE for protocol in range(2, 6)},
}


def _archive(stream: IO[bytes]) -> str:
    with contextlib.suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        with zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
        if any(name.endswith("data.pkl") for name in names):
            return f"a zip archive from torch.save, and nothing is ever unpickled; {_FROM_TORCH}"
        if "manifest.json" in names and any(name.startswith("programs/") for name in names):
            return "an exported program; read it with load_exported"
        if all(name.endswith(".npy") for name in names):
            return "a NumPy .npz archive; read it with numpy.load"
    return "a zip archive, as torch.save and numpy.savez write"


def _is_old_pickle(start: bytes) -> bool:
    """Protocols 0 and 1 have no signature. Their instructions are parsed here, and not run."""
    try:
        return sum(1 for _ in pickletools.genops(io.BytesIO(start))) > 1
    except (ValueError, DeprecationWarning):
        return False


def _safetensors(stream: IO[bytes], length: int, error: Exception) -> str:
    damaged = f"it is truncated or damaged ({error})"
    data = stream.seek(0, os.SEEK_END) - 8 - length
    if data < 0:
        return damaged
    stream.seek(8)
    try:
        entries = {k: v for k, v in json.loads(stream.read(length)).items() if k != "__metadata__"}
        end = max((entry["data_offsets"][1] for entry in entries.values()), default=0)
        foreign = {entry["dtype"]: key for key, entry in entries.items() if entry["dtype"] not in _DTYPES}
    except (ValueError, KeyError, TypeError, IndexError, RecursionError):
        return damaged
    if end != data:
        return damaged
    if foreign:
        found = ", ".join(f"{key!r} has dtype {dtype}" for dtype, key in foreign.items())
        return f"{found}, which is not supported; convert it with the library that wrote it"
    return f"it is complete, but safetensors refuses it ({error})"


def why_unreadable(stream: IO[bytes], error: Exception) -> str:
    """Why safetensors raised `error` for a file, which is called damaged only if it is."""
    start = stream.read(2**16)
    if not start:
        return "it is empty: a truncated file, or a stream that was not rewound"
    length = int.from_bytes(start[:8], "little")
    if length < 2**32 and start[8:].lstrip().startswith(b"{"):
        return _safetensors(stream, length, error)
    kind = next((kind for magic, kind in _BY_START.items() if start.startswith(magic)), None)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        kind = _archive(stream)
    elif kind is None and _is_old_pickle(start):
        kind = _PICKLE
    if kind is not None:
        return f"it is {kind}. Only safetensors files are read"
    return "it is not a safetensors file" + (", or is truncated" if len(start) < 9 else "")
