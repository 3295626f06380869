"""The file of an exported program: a zip archive. docs/export.md has the format."""

from __future__ import annotations

import json
import os
import struct
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from arrayx._api.interop.saving import File, name_of, replacing
from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._host.values import copied
from arrayx._transforms.export.functions import DTYPES, ERRORS, error_name
from arrayx._xla.checking import Check

FORMAT, VERSION = "arrayx.export", 1
_MANIFEST, _FUNCTION = "manifest.json", "function.json"
# What zipfile raises for damage, and what a manifest of another form leads to.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError)
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


class Contents(NamedTuple):
    """All that a file holds."""

    arguments: Any  # `(args, kwargs)`, and the results, in the encoding of `save`
    results: Any
    constraints: list[str]  # on the symbolic sizes
    weights: list[NDArray]
    names: list[str | None]  # of the weights, in their module
    vjp_order: int
    function: bytes | None  # what the programs were made from, as JSON; None if a part of it is code
    programs: Mapping[str, bytes] = {}  # by platform
    checks: Sequence[Check] = ()
    has_foreign_code: bool = False
    jax: str = ""  # the version that made the programs


def write(contents: Contents, file: File) -> None:
    weights = [
        {
            "file": f"weights/{k}",
            "name": name,
            "dtype": dtypes.BY_NUMPY[value.dtype].name,
            "shape": value.shape,
        }
        for k, (name, value) in enumerate(zip(contents.names, contents.weights))
    ]
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "jax": contents.jax,
        "programs": {platform: f"programs/{platform}" for platform in contents.programs},
        "vjp_order": contents.vjp_order,
        "from_jax": contents.has_foreign_code,
        "arguments": contents.arguments,
        "results": contents.results,
        "constraints": contents.constraints,
        "weights": weights,
        "checks": [{"error": error_name(check.error), "message": check.message} for check in contents.checks],
    }
    members: dict[str, Any] = {_MANIFEST: json.dumps(manifest, indent=1)}
    members |= {f"programs/{platform}": data for platform, data in contents.programs.items()}
    members |= {} if contents.function is None else {_FUNCTION: contents.function}
    members |= {
        f"weights/{k}": value.reshape(-1).view(np.uint8).data for k, value in enumerate(contents.weights)
    }
    with replacing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)  # without a date, so that equal programs have equal files
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED if name == _FUNCTION else None)


def _weight(archive: zipfile.ZipFile, entry: dict[str, Any]) -> NDArray:
    flat = np.frombuffer(archive.read(entry["file"]), DTYPES[entry["dtype"]])
    return copied(flat.reshape(entry["shape"]))


def _contents(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Contents:
    return Contents(
        manifest["arguments"],
        manifest["results"],
        list(map(str, manifest["constraints"])),
        [_weight(archive, entry) for entry in manifest["weights"]],
        [entry["name"] for entry in manifest["weights"]],
        int(manifest["vjp_order"]),
        archive.read(_FUNCTION) if _FUNCTION in archive.namelist() else None,
        {platform: archive.read(member) for platform, member in manifest["programs"].items()},
        [Check(0, ERRORS[entry["error"]], str(entry["message"])) for entry in manifest["checks"]],
        bool(manifest["from_jax"]),
        str(manifest["jax"]),
    )


def unreadable(file: File, reason: str) -> ValueError:
    return ValueError(f"load_exported: cannot read {name_of(file)!r}: {reason}")


def _read(stream: IO[bytes]) -> Contents | str:
    """The contents, or why there are none."""
    start = stream.read(9)
    if not start.startswith(b"PK"):
        if len(start) < 2:
            return "it is empty or truncated, or a stream that was not rewound"
        return "it is not an exported program" + (
            "; if save() wrote it, use load()" if start[8:] == b"{" else ""
        )
    try:
        with zipfile.ZipFile(stream) as archive:
            manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                return "it is a zip archive, but not an exported program"
            if manifest["version"] != VERSION:
                return f"it has format version {manifest['version']}, and this arrayx reads {VERSION}; upgrade it"
            return _contents(archive, manifest)
    except _DAMAGE as error:
        return f"it is truncated or damaged ({error})"
    except _MISFITS as error:
        return f"its manifest is damaged ({error!r})"


def read(file: File) -> Contents:
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as stream:
            found = _read(stream)
    else:
        found = _read(file)
    if isinstance(found, str):
        raise unreadable(file, found)
    return found
