"""An array as NumPy sees it."""

from __future__ import annotations

from types import FrameType
from typing import Any

import numpy as np

from arrayx._base.counters import count_routes, counters
from arrayx._base.devices import CPU
from arrayx._base.dtypes import NDArray
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.escapes import LOST
from arrayx._core.modes import modes
from arrayx._core.payloads import is_on_the_host, read
from arrayx._core.snapshots import handed_over
from arrayx._core.storages import move_into_memory, stored_memory, stored_value
from arrayx._core.tracers import carries_derivative
from arrayx._host.values import copied


def loses_gradient(x: Array) -> bool:
    """Whether a derivative would end where this array became an ndarray."""
    x = live(x)
    return carries_derivative(x) and (modes.grad or x._edge is None)


def refuse_tracked(x: Array, op: str, error: type[Exception] = RuntimeError) -> None:
    if loses_gradient(x):
        raise error(f"{op}: this array requires grad, and its {LOST}; call .detach() first")


def numpy(x: Array, /, *, force: bool = False) -> NDArray:
    """The array as a NumPy array: sharing memory on cpu, and a read-only snapshot on other devices.

    An array that requires grad is refused, unless `force` is true.
    """
    host = as_numpy(x, "numpy()", force)
    if x.device is not CPU and shares(x):
        (host := copied(host)).setflags(write=False)
    return handed_over(host)


def as_numpy(x: Array, op: str, force: bool = False) -> NDArray:
    x = live(x)
    host = read(x, op).view()
    if not force:
        refuse_tracked(x, op)
    if not shares(x):
        host.setflags(write=False)
    return host


def shares(x: Array) -> bool:
    return stored_memory(x) is not None


def into_memory(x: Array) -> bool:
    """Let a lazy array on the host and its aliases go on in memory that NumPy can share. True if they do anew."""
    if (
        shares(x)
        or modes.trace is not None
        or carries_derivative(live(x))
        or not is_on_the_host(whole := stored_value(x))
    ):
        return False
    move_into_memory(x, read(whole, "conversion to NumPy"))
    return shares(live(x))


def to_read(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
    """`to_ndarray` for a caller that announces its writes."""
    if not copy and (dtype is None or dtype == x.dtype):
        into_memory(x)
    host = as_numpy(x, "conversion to NumPy")
    if copy is False and not (x.device is CPU or x.device._host):
        raise ValueError(f"conversion to NumPy: copy=False, but an array on {x.device} needs a copy")
    return host if dtype is None and not copy else np.asarray(host, dtype=dtype, copy=copy)


def to_ndarray(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
    host = to_read(x, dtype, copy)
    return handed_over(host) if shares(x) else host


def taken_from_accelerator(x: Array, frame: FrameType | None) -> None:
    """Count a conversion that SciPy or scikit-learn makes inside one of its calls, where no user would see it."""
    name = None
    while frame is not None:
        package, own = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_qualname
        if package in ("scipy", "sklearn"):
            name = name if name and ("<" in own or own.rpartition(".")[2].startswith("_")) else own
        elif package not in ("numpy", "array_api_compat") and not (name and package == "arrayx"):
            break
        frame = frame.f_back
    if name is not None:
        counters["host_fallbacks"] += 1
        count_routes([(name, "NumPy", "it converts inside", 1, x.nbytes, 0)])
