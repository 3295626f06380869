"""Arrays made from data on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.devices import CPU, META, Device
from arrayx._base.dtypes import DType
from arrayx._base.errors import quiet
from arrayx._base.shapes import Spec
from arrayx._base.sizes import Symbolic, no_value
from arrayx._core.array import Array, wrap
from arrayx._core.modes import modes, switch
from arrayx._core.payloads import from_host
from arrayx._lazy.graph import abstract


def scalar(value: Any, dtype: DType, like: Array | Device = CPU, op: str = "scalar") -> Array:
    """A number as an uncommitted 0-d array, made on the device of `like` to save it a move."""
    try:
        host = quiet().run(np.array, value, dtype)
    except OverflowError:
        raise OverflowError(f"{op}: {value} does not fit in {dtype.name}") from None
    except (TypeError, ValueError) as error:
        if isinstance(value, Symbolic):
            return _symbolic(value, dtype, like if isinstance(like, Device) else like.device, op)
        raise type(error)(f"{op}: {value!r} cannot be stored as {dtype.name}: {error}") from None
    device = like if isinstance(like, Device) else like.device
    return wrap(host if device is CPU and switch.fast else from_host(host, device), False)


def _symbolic(number: Symbolic, dtype: DType, device: Device, op: str) -> Array:
    if modes.trace is not None:
        return wrap(modes.trace.size(number, dtype, device), False)
    if device is not META:
        raise TypeError(f"{op}: {no_value(number)}") from None
    return wrap(abstract(Spec((), dtype), META), False)
