"""DLPack, in both directions."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._api.interop import foreign
from arrayx._api.interop.conversion import from_data, recast
from arrayx._api.interop.to_numpy import as_numpy, refuse_tracked, shares
from arrayx._base import capsules, dtypes
from arrayx._base.devices import CPU, DeviceLike, as_device
from arrayx._base.memory import Writable
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.lazy import sharing
from arrayx._core.payloads import node_of
from arrayx._core.snapshots import handed_over
from arrayx._core.storages import shared_with_others
from arrayx._xla.discovery import xla_devices


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """An array from anything that speaks DLPack. It stays on its device, and shares memory where it can."""
    place = None if device is None else as_device(device, "from_dlpack")
    if isinstance(x, Array):
        if copy is False and place not in (None, x.device):
            raise BufferError(f"from_dlpack: copy=False, but going from {x.device} to {place} needs a copy")
        out = recast(x, None, place, copy, "from_dlpack")
        return x[...] if out is x else out
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ method; use asarray()")
    address = x.__dlpack_device__()
    on_host = address[0] in capsules.HOST_DEVICES
    if place is None and not on_host:
        found = [other for other in xla_devices() if foreign.address_of(other) == tuple(address)]
        place = found[0] if found else as_device("xla", "from_dlpack")
    if place is not None and (there := foreign.on_accelerator(x, place, copy)) is not None:
        return there
    if copy is False and not (on_host and place in (None, CPU) and foreign.can_share(x)):
        raise BufferError(f"from_dlpack: copy=False, but {place or CPU} cannot share this memory as it lies")
    host = x if isinstance(x, np.ndarray) else foreign.through_dlpack(x)  # a capsule would hide a mask
    out = from_data(host, None, place or CPU, copy, "from_dlpack")
    out._committed = place is not None
    return out


def device_of(x: Array, /) -> tuple[int, int]:
    address = foreign.CPU_ADDRESS if x.device is CPU or x.device._host else foreign.address_of(x.device)
    if address is None:
        raise BufferError(f"DLPack: arrays on {x.device} cannot be exported")
    return address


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
    where, is_here = device_of(x), x.device is CPU or x.device._host
    if not is_here and dl_device in (None, where) and dl_device != foreign.CPU_ADDRESS:
        # JAX takes any number for a stream. Without one it waits, which -1 allows. With a version, it would
        # mark the memory as read-only.
        stream = None if stream == -1 else stream
        return _device_array(x, copy).__dlpack__(stream=stream)
    if not is_here and dl_device != foreign.CPU_ADDRESS:
        raise BufferError(f"DLPack: an array on {x.device} cannot be exported to the device {dl_device}")
    if not is_here and copy is False:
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
    if node_of(x) is None:  # no name for it here, since its holders are counted
        raise BufferError(f"DLPack: inside a transform or compile, an array on {x.device} cannot be exported")
    if not copy and not alias_of(x).steps:
        return shared_with_others(x).buffer.array
    if copy is False:
        raise BufferError(f"DLPack: copy=False, but a view on {x.device} has no memory of its own")
    node: Any = node_of(x)
    return sharing.copy_of(node).buffer.array
