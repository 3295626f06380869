"""Choosing the precision of code that does not name one."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator, ExitStack

from arrayx._api.arguments.autocasting import ELIGIBLE, dtype_on
from arrayx._api.arguments.default_dtype import Default
from arrayx._base import dtypes
from arrayx._base.devices import Device, DeviceLike
from arrayx._base.dtypes import DType, DTypeLike, as_dtype
from arrayx._core.modes import modes, setting, switch

_DEVICE_TYPES = ("cpu", "xla", "cuda", "rocm", "tpu", "mesh", "meta")


def set_default_dtype(d: DTypeLike, /) -> None:
    """Set, for all threads, the dtype that Python's floats and functions such as `zeros` and `randn` give.

    It is float64 at first. Arithmetic that takes integer arrays to floats follows it, and complex numbers take the
    dtype of its precision. NumPy's arrays keep their dtypes, and the functions of `arrayx.numpy` give NumPy's.
    """
    dtype = as_dtype(d, "set_default_dtype")
    if dtype not in dtypes.FLOATING:
        raise TypeError(f"set_default_dtype: the dtype must be real floating, not {dtype.name}")
    Default.dtype = dtype


def get_default_dtype() -> DType:
    """What `set_default_dtype` has set, or float64."""
    return Default.dtype


class _Entered(threading.local):
    def __init__(self) -> None:
        self.stacks: list[ExitStack] = []


_entered = _Entered()


class autocast(ContextDecorator):
    """A context or decorator in which this thread's products and convolutions on one type of device are narrow.

    They cast their operands to `dtype`, by default float16 on "cuda" and bfloat16 elsewhere, but leave float64 as it
    is. "xla" covers every XLA device. Gradients come back in each operand's own dtype. `enabled=False` switches off
    an `autocast` further out, and `cache_enabled` changes nothing.
    """

    __module__ = "arrayx"

    def __init__(
        self,
        device_type: str,
        dtype: DTypeLike | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str) or device_type.partition(":")[0] not in _DEVICE_TYPES:
            raise ValueError(
                f"autocast: device_type must be one of {', '.join(_DEVICE_TYPES)}, not {device_type!r}; "
                "an array has it as x.device.type"
            )
        kind = device_type.partition(":")[0]
        usual = dtypes.float16 if kind == "cuda" else dtypes.bfloat16
        wanted = usual if dtype is None else as_dtype(dtype, "autocast")
        if enabled and wanted not in ELIGIBLE:
            raise TypeError(f"autocast: dtype must be bfloat16, float16 or float32, not {wanted.name}")
        self._entry = kind, wanted if enabled else None

    def __enter__(self) -> None:
        _entered.stacks.append(stack := ExitStack())
        if self._entry[1] is not None:
            stack.enter_context(switch.diverted())
        if self._entry[1] is not None or modes.autocast:
            stack.enter_context(setting("autocast", (*modes.autocast, self._entry)))

    def __exit__(self, *exception: object) -> None:
        _entered.stacks.pop().close()


def is_autocast_enabled(device_type: DeviceLike | None = None) -> bool:
    """Whether `autocast` is on in this thread: for a device or a type of device, or else for any."""
    if not modes.autocast:
        return False
    if device_type is None:
        return any(map(dtype_on, _DEVICE_TYPES))
    kind = device_type.type if isinstance(device_type, Device) else device_type.partition(":")[0]
    return dtype_on(kind) is not None
