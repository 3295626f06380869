"""Compiled programs kept on disk between processes. Whatever goes wrong here, the program is just compiled.

An entry is the SHA-256 of its payload, and then the payload. Loading one runs its code, so the directory is used
only if it belongs to the user and nobody else can write to it.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import platform
import sys
from functools import cache
from pathlib import Path
from typing import Any

from arrayx._base.devices import Device
from arrayx._xla.runtime import load_jax
from arrayx._xla.signature import Signature

MAX_BYTES = 1 << 28
_writes = itertools.count()


def directory() -> Path | None:
    """Where entries go, or None if the cache is off or its place is not known to be private."""
    chosen = os.environ.get("ARRAYX_CACHE_DIR")
    if chosen == "" or not hasattr(os, "getuid"):  # without it, as on Windows, a mode says nothing of access
        return None
    try:
        path = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "arrayx"))
        path.mkdir(0o700, parents=True, exist_ok=True)
        return path if _is_private(path.stat()) else None
    except (OSError, RuntimeError):
        return None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


@cache
def _machine() -> str:
    """What the machine code depends on, besides the program."""
    features = os.environ.get("PROCESSOR_IDENTIFIER", "")
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as info:
        features = next((line for line in info if line.startswith(("flags", "Features"))), features)
    flags = os.environ.get("XLA_FLAGS")
    return repr(
        (load_jax().__version__, sys.modules["jaxlib"].__version__, platform.machine(), features, flags)
    )


def entry_for(signature: Signature, lowered: Any, options: dict[str, Any], device: Device) -> Path | None:
    folder = directory()
    if folder is None or device._mesh is not None:
        return None
    target, text = device._target, lowered.as_text()
    if signature.has_foreign_code and "jax.const" in text:
        return None  # JAX has moved a user's constants out of the text, and would store them with the program
    setting = (
        _machine(),
        signature.program_key,  # the text leaves out the arguments that are not used, and so does not say which are
        options,
        target.platform,
        target.device_kind,
        target.id,
        target.client.platform_version,
    )
    return folder / f"{hashlib.sha256(f'{setting}{text}'.encode()).hexdigest()}.xla"


def load(entry: Path, lowered: Any, device: Device) -> Any:
    """The executable, or None."""
    try:
        with entry.open("rb") as file:
            digest, payload = file.read(32), file.read()
            if not _is_private(os.fstat(file.fileno())) or digest != _digest(entry, payload):
                return None
        with contextlib.suppress(OSError):
            os.utime(entry)
        return load_jax().experimental.serialize_executable.deserialize_and_load(
            payload, lowered.in_tree, lowered.out_tree, device._target.client, [device._target]
        )
    except Exception:
        return None


def _digest(entry: Path, payload: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + payload).digest()


def store(entry: Path, executable: Any) -> None:
    with contextlib.suppress(Exception):  # JAX refuses some programs, such as those that call back
        payload = load_jax().experimental.serialize_executable.serialize(executable)[0]
        if next(_writes) % 16 == 0 or len(payload) > MAX_BYTES // 256:
            _trim(entry.parent, MAX_BYTES * 7 // 8 - len(payload))
        temporary = entry.with_name(f"arrayx-{os.urandom(8).hex()}.part")
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_digest(entry, payload) + payload)
        os.replace(temporary, entry)


def _trim(folder: Path, limit: int) -> None:
    """Delete the entries that were used longest ago. Other files in the directory are left alone."""
    entries = []
    for path in (*folder.glob("[0-9a-f]" * 64 + ".xla"), *folder.glob("arrayx-*.part")):
        with contextlib.suppress(OSError):  # another process may be deleting too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            path.unlink(missing_ok=True)
