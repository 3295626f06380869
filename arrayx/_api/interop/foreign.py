"""Other libraries' arrays, as ndarrays or where they lie on an accelerator."""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any

import numpy as np

from arrayx._base import capsules
from arrayx._base.devices import Device
from arrayx._base.dtypes import BY_NUMPY, NDArray
from arrayx._base.traits import COMMITTED
from arrayx._core.array import Array, wrap
from arrayx._core.lazy.sharing import node_for
from arrayx._core.modes import modes
from arrayx._xla import transfers

CPU_ADDRESS = 1, 0
_DEVICE_TYPES = {"xla": 1, "cuda": 2, "rocm": 10}  # DLPack's
_ALIGNMENT = 16  # bytes, which XLA's kernels assume of their arguments


@cache
def _compat() -> Any:
    return importlib.import_module("array_api_compat")  # on first use, which keeps `import arrayx` light


def is_foreign_array(obj: object) -> bool:
    """Whether something that is no Array is an array of a library other than NumPy."""
    if isinstance(obj, np.ndarray | np.generic | int | float | complex):
        return False
    return hasattr(obj, "__dlpack__") or bool(_compat().is_array_api_obj(obj))


def _resolved(obj: Any) -> Any:
    """An array whose memory holds its values. PyTorch may only have noted a conjugation or a change of sign."""
    return obj.resolve_conj().resolve_neg() if _compat().is_torch_array(obj) else obj


def through_dlpack(obj: Any) -> NDArray:
    """The elements of a DLPack producer, shared if they are on the host."""
    host = capsules.imported(_resolved(obj))
    if _compat().is_jax_array(obj):
        host.flags.writeable = False  # JAX counts on its arrays never changing
    return host


def can_share(obj: Any) -> bool:
    """Whether an array's values may lie in host memory as they are, as far as its library tells."""
    if _compat().is_torch_array(obj):
        return bool(obj.is_cpu and not obj.is_conj() and not obj.is_neg())
    return not _compat().is_cupy_array(obj)


def on_host(obj: Any, op: str) -> NDArray:
    """The elements of an array for which `is_foreign_array` holds, shared where they can be."""
    if _compat().is_pydata_sparse_array(obj):
        raise TypeError(f"{op}: Unsupported data, a sparse array; use its .todense()")
    if not hasattr(obj, "__dlpack__"):
        return np.asarray(obj)
    if not hasattr(obj, "__array__"):
        return through_dlpack(obj)
    try:
        return np.asarray(_resolved(obj))
    except TypeError as refusal:  # of a dtype that NumPy lacks, or of memory on a GPU
        try:
            return through_dlpack(obj)
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{op}: this {type(obj).__name__} cannot be read: {refusal}; {error}") from None


def address_of(device: Device) -> tuple[int, int] | None:
    """DLPack's name for an accelerator, or for a mesh of one device."""
    if not device._is_accelerator or device._is_split:
        return None
    device = getattr(device, "devices", [device])[0]
    if (kind := _DEVICE_TYPES.get(device.type)) is None:
        return None
    return CPU_ADDRESS if device._host else (kind, device._target.local_hardware_id)


def _compact(obj: Any) -> Any:
    """An array whose elements lie as XLA needs them, by its own library's copy if they do not."""
    if _compat().is_torch_array(obj):
        obj = _resolved(obj).contiguous()
        return obj.clone() if obj.data_ptr() % _ALIGNMENT else obj
    if _compat().is_cupy_array(obj) and (not obj.flags.c_contiguous or obj.data.ptr % _ALIGNMENT):
        return obj.copy("C")
    return obj


def on_accelerator(obj: Any, device: Device, copy: bool | None) -> Array | None:
    """An array that lies on this accelerator already, without a trip through the host. None if that cannot be."""
    if isinstance(obj, np.ndarray) or not hasattr(obj, "__dlpack__") or modes.trace is not None:
        return None
    is_jax = _compat().is_jax_array(obj)
    if (address := address_of(device)) is None or (is_jax and len(obj.devices()) > 1):
        return None
    if tuple(obj.__dlpack_device__()) != address or ((compact := _compact(obj)) is not obj and copy is False):
        return None
    try:
        array = transfers.through_dlpack(compact, device)
    except (BufferError, RuntimeError, TypeError, ValueError):  # the way through the host gives the reason
        return None
    if array.dtype not in BY_NUMPY:
        return None
    if copy and compact is obj:
        return wrap(node_for(transfers.duplicate(array), device), COMMITTED, device)
    return wrap(
        node_for(array, device, exported=True, may_change=compact is obj and not is_jax), COMMITTED, device
    )
