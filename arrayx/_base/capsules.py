"""Passing bfloat16 through NumPy's DLPack, which knows only its own dtypes.

The elements travel as uint16, and the capsule's type code is changed on the way. That is sound because a capsule
describes the memory for its one consumer, and nothing else reads the description.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray, bfloat16

_UINT, _BFLOAT = 1, 4  # DLPack's type codes
HOST_DEVICES = (1, 3)  # its device types for ordinary and for pinned memory


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`, which is also the start of a capsule without a version."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class _Versioned(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned` of major version 1."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _capsule_function(name: str, result: Any) -> Any:
    # A prototype of our own, since the attributes of `pythonapi` are shared with every other library.
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_contents = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)


def _relabel(capsule: object, old: int, new: int) -> bool:
    """Change the type code of an unused capsule of 16-bit elements. Returns whether it had the old one."""
    if _is_named(capsule, b"dltensor"):
        tensor = _Tensor.from_address(_contents(capsule, b"dltensor"))
    elif _is_named(capsule, b"dltensor_versioned"):
        managed = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
        if managed.major != 1:
            return False
        tensor = managed.tensor
    else:
        return False
    if (tensor.code, tensor.bits, tensor.lanes) != (old, 16, 1):
        return False
    tensor.code = new
    return True


class _AsBits:
    """A DLPack producer whose bfloat16 comes out as uint16."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.relabelled = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        self.relabelled = _relabel(capsule, _BFLOAT, _UINT)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()


def imported(source: Any) -> NDArray:
    """A DLPack producer's elements: its own memory if that is on the host, else a copy."""
    bits = _AsBits(source)
    on_host = not hasattr(source, "__dlpack_device__") or source.__dlpack_device__()[0] in HOST_DEVICES
    host = np.from_dlpack(bits) if on_host else np.from_dlpack(bits, device="cpu")
    return host.view(bfloat16) if bits.relabelled else host


def as_bfloat16(capsule: object) -> object:
    """A fresh capsule of uint16, now describing the same bits as bfloat16."""
    if not _relabel(capsule, _UINT, _BFLOAT):
        raise BufferError("DLPack: bfloat16 cannot be exported in this version of the protocol")
    return capsule
