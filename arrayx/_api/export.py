"""Getting values out of an array: as Python objects, as NumPy arrays and through DLPack."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._alias.views import PHANTOM_ORIGIN, memory_layout
from arrayx._api.conversion import from_data
from arrayx._base import dtypes
from arrayx._base.devices import CPU, META, Device
from arrayx._base.memory import LARGE, NDArray
from arrayx._core import loans
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.modes import modes, switch
from arrayx._core.payloads import to_host
from arrayx._core.tracers import Tracer, carries_derivative
from arrayx._lazy import buffers, evaluation
from arrayx._lazy.graph import Node

_DLPACK_CPU = (1, 0)


def values(x: Array, op: str) -> NDArray:
    """The array's values, to look at but not to keep or write to."""
    return to_host(live(x)._payload, op)


def item(x: Array, /) -> Any:
    """The one element of the array, as a Python number."""
    return _single(x, "item", ValueError)


def _single(x: Array, op: str, error: type[Exception] = TypeError) -> Any:
    if x._payload.shape and x.size != 1:
        raise error(f"{op}: only an array with one element is a number, and this has shape {x.shape}")
    return values(x, op).item()


def tolist(x: Array, /) -> Any:
    """The elements as nested lists of Python numbers; a plain number for a 0-d array."""
    return values(x, "tolist").tolist()


def to_bool(x: Array, /) -> bool:
    if x._payload.shape and x.size != 1:
        raise ValueError(f"bool: the truth of an array of shape {x.shape} is ambiguous; use any() or all()")
    return bool(values(x, "bool"))


def to_int(x: Array, /) -> int:
    return int(_single(x, "int"))


def to_float(x: Array, /) -> float:
    return float(_single(x, "float"))


def to_complex(x: Array, /) -> complex:
    return complex(_single(x, "complex"))


def to_index(x: Array, /) -> int:
    if x.shape or x.dtype._kind not in "iu":
        raise TypeError(
            f"index: only a 0-d integer array is an integer, not {x.dtype.name} of shape {x.shape}"
        )
    return operator.index(_single(x, "index"))


def _refuse_tracked(x: Array, op: str, error: type[Exception] = RuntimeError) -> None:
    if carries_derivative(x) and (modes.grad or x._edge is None):
        raise error(f"{op}: this array requires grad, and its gradient would be lost; call .detach() first")


def numpy(x: Array, /, *, force: bool = False) -> NDArray:
    """The array as a NumPy array: sharing memory on cpu, and a read-only snapshot on other devices.

    An array that requires grad is refused, unless `force` is true.
    """
    return _as_numpy(x, "numpy()", force)


def _as_numpy(x: Array, op: str, force: bool = False) -> NDArray:
    x = live(x)
    data = x._payload
    host = (evaluation.read(data) if type(data) is Node else to_host(data, op)).view()
    if not force and (x._edge is not None or isinstance(data, Tracer)):
        _refuse_tracked(x, op)
    if type(data) is Node or not _shares(x):
        host.setflags(write=False)
    return host


def _shares(x: Array) -> bool:
    return type(x._payload if x._alias is None else x._alias.storage.data) is np.ndarray


def _lender(x: Array) -> Array | None:
    """The base that can lend its memory for the view `x`. That may copy it, so it must not be much larger."""
    alias = x._alias
    if alias is None or alias.base is None or not loans.can_lend(base := alias.base):
        return None
    affordable = base._payload.spec.nbytes <= max(LARGE, 8 * x.size * x.dtype.itemsize)
    return base if affordable and alias_of(base).storage is alias.storage else None


def _borrowed_view(x: Array, base: Array) -> NDArray:
    memory = loans.outstanding(base)
    memory = (loans.lend(live(base)) if memory is None else memory).view()
    for step in alias_of(x).steps:
        memory = step.prim.numpy(memory, **step.params)
    return memory


def to_ndarray(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
    if not copy and (dtype is None or dtype == x.dtype._numpy) and loans.can_lend(x) and modes.trace is None:
        if x._alias is None and switch.fast:
            return loans.lend(x)
        if (lent := loans.outstanding(x)) is not None:
            return lent
        if loans.can_lend(x := live(x)):
            return loans.lend(x)
    elif not copy and dtype is None and modes.trace is None and (base := _lender(x)) is not None:
        return _borrowed_view(x, base)
    host = _as_numpy(x, "conversion to NumPy")
    if copy is False and not (x.device is CPU or x.device._host):
        raise ValueError(f"conversion to NumPy: copy=False, but an array on {x.device} needs a copy")
    return host if dtype is None and not copy else np.asarray(host, dtype=dtype, copy=copy)


def _in_numpy(value: Any) -> Any:
    if isinstance(value, Array):
        return to_ndarray(value)
    return type(value)(map(_in_numpy, value)) if type(value) in (list, tuple) else value


def call_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a NumPy function on the NumPy form of its Array arguments."""
    if function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj) and args:
        outline = np.broadcast_to(np.empty((), args[0].dtype._numpy), args[0].shape)
        return function(outline, *args[1:], **kwargs)
    args, kwargs = _in_numpy(args), {name: _in_numpy(value) for name, value in kwargs.items()}
    # NumPy would come back here for Arrays inside other containers; its implementation converts them itself.
    return getattr(function, "__wrapped__", function)(*args, **kwargs)


def dlpack_device(x: Array, /) -> tuple[int, int]:
    device = x.device
    if device is CPU or device._host:
        return _DLPACK_CPU
    if device is META or device.type not in ("cuda", "rocm"):
        raise BufferError(f"DLPack: arrays on {device} cannot be exported")
    return 2 if device.type == "cuda" else 10, device._target.local_hardware_id


def dlpack(
    x: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    x = live(x)
    _refuse_tracked(x, "DLPack", BufferError)
    where = dlpack_device(x)
    if where != _DLPACK_CPU and dl_device != _DLPACK_CPU:
        return _device_array(x._payload, copy).__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device
        )
    if where != _DLPACK_CPU and copy is False:
        raise BufferError(f"DLPack: copy=False, but going from {x.device} to the host needs a copy")
    if x.dtype is dtypes.bfloat16:
        raise BufferError("DLPack: bfloat16 cannot be exported from the host; convert it with astype()")
    host = _as_numpy(x, "DLPack")
    if not _shares(x) and copy is False:
        if max_version is None or max_version[0] < 1:
            host = np.asarray(loans.Writable(host))  # before 1.0, DLPack has no read-only flag
    elif copy is None and (not host.flags.writeable or min(host.strides, default=0) < 0):
        # Consumers may ignore the read-only flag, and PyTorch cannot take negative strides.
        host = host.copy()
    return host.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


def _device_array(node: Node, copy: bool | None) -> Any:
    evaluation.settle(node)
    array = buffers.device_value(node)
    if copy is not False:
        return array.copy()
    node.buffer.exported = True
    return array


def rebuild(cls: type[Array], host: NDArray, device: Device, committed: bool, requires_grad: bool) -> Array:
    """The array that `reduce` described. Stored pickles name this function, so it must stay here."""
    out = from_data(host, None, device, True, "unpickling")
    x = object.__new__(cls)
    x._payload, x._edge, x._alias, x._committed = out._payload, None, None, committed
    return x.requires_grad_(requires_grad)


def reduce(x: Array, /) -> tuple[Any, ...]:
    """Describe an independent leaf with the same elements, for `pickle` and `copy`."""
    x = live(x)
    slots = {} if getattr(x, "_grad", None) is None else {"_grad": x._grad}
    state = getattr(x, "__dict__", None) or None, slots
    if x.device is META:
        return rebuild_meta, (type(x), x.shape, x.dtype, x.requires_grad), state
    return rebuild, (type(x), values(x, "pickle"), x.device, x._committed, x.requires_grad), state


def rebuild_meta(cls: type[Array], shape: tuple[int, ...], dtype: dtypes.DType, requires_grad: bool) -> Array:
    return rebuild(cls, np.broadcast_to(np.zeros((), dtype._numpy), shape), META, True, requires_grad)


def data_ptr(x: Array, /) -> int:
    """The address of the first element on cpu. Elsewhere, a number that is equal for aliases of one place."""
    x = live(x)
    if type(x._payload) is np.ndarray:
        return x._payload.ctypes.data
    return id(alias_of(x).storage) + memory_layout(x).ctypes.data - PHANTOM_ORIGIN.ctypes.data
