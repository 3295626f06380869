"""DLPack, in both directions."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._api.interop import foreign
from arrayx._api.interop.conversion import from_data, recast
from arrayx._api.interop.to_numpy import as_numpy, refuse_tracked, shares
from arrayx._base import capsules, dtypes
from arrayx._base.devices import CPU, META, DeviceLike, as_device
from arrayx._base.memory import Writable
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.lazy import buffers, evaluation
from arrayx._core.payloads import node_of
from arrayx._core.snapshots import handed_over

_DLPACK_CPU = (1, 0)


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """An array from anything that speaks DLPack. Host memory is shared, and an Array keeps its device."""
    place = None if device is None else as_device(device, "from_dlpack")
    if isinstance(x, Array):
        if copy is False and place not in (None, x.device):
            raise BufferError(f"from_dlpack: copy=False, but going from {x.device} to {place} needs a copy")
        out = recast(x, None, place, copy, "from_dlpack")
        return x[...] if out is x else out
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ method; use asarray()")
    on_host = x.__dlpack_device__()[0] in capsules.HOST_DEVICES
    if copy is False and not (on_host and place in (None, CPU) and foreign.can_share(x)):
        raise BufferError("from_dlpack: copy=False, but only host memory can be shared, and only with cpu")
    host = x if isinstance(x, np.ndarray) else foreign.through_dlpack(x)  # a capsule would hide a mask
    if place is None and not on_host:
        place = as_device(f"xla:{x.__dlpack_device__()[1]}", "from_dlpack")
    out = from_data(host, None, place or CPU, copy, "from_dlpack")
    out._committed = place is not None
    return out


def device_of(x: Array, /) -> tuple[int, int]:
    device = x.device
    if device is CPU or device._host:
        return _DLPACK_CPU
    if device is META or device.type not in ("cuda", "rocm"):
        raise BufferError(f"DLPack: arrays on {device} cannot be exported")
    return 2 if device.type == "cuda" else 10, device._target.local_hardware_id


def export(
    x: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    x = live(x)
    refuse_tracked(x, "DLPack", BufferError)
    where = device_of(x)
    if where != _DLPACK_CPU and dl_device != _DLPACK_CPU:
        return _device_array(x, copy).__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)
    if where != _DLPACK_CPU and copy is False:
        raise BufferError(f"DLPack: copy=False, but going from {x.device} to the host needs a copy")
    host = as_numpy(x, "DLPack")
    if x.dtype is dtypes.bfloat16:
        host = host.view(np.uint16)
    if not shares(x) and copy is False:
        if max_version is None or max_version[0] < 1:
            host = np.asarray(Writable(host))  # before 1.0, DLPack has no read-only flag
    elif copy is None and (not host.flags.writeable or min(host.strides, default=0) < 0):
        # Consumers may ignore the read-only flag, and PyTorch cannot take negative strides.
        copy = True
    elif not copy:
        host = handed_over(host)
    capsule = host.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)
    return capsules.as_bfloat16(capsule) if x.dtype is dtypes.bfloat16 else capsule


def _device_array(x: Array, copy: bool | None) -> Any:
    node = node_of(x)
    if node is None:
        raise BufferError(f"DLPack: inside a transform or compile, an array on {x.device} cannot be exported")
    evaluation.settle(node)
    array = buffers.device_value(node)
    if copy is not False:
        return array.copy()
    node.buffer.exported = True
    return array
