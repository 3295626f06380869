"""What the namespace can do, and where it creates arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arrayx._api.arguments.default_dtype import Default
from arrayx._api.standard.data_types import isdtype
from arrayx._base import dtypes as types
from arrayx._base.devices import CPU, Device, DeviceLike, as_device
from arrayx._base.dtypes import DType
from arrayx._base.shapes import MAX_DIMS
from arrayx._core.modes import current_device, modes, setting
from arrayx._xla.discovery import xla_devices

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class _Devices(tuple[Device, ...]):
    """A tuple, as the standard asks since 2025.12. Earlier it was a list, so a list can still be added."""

    def __add__(self, other: Any) -> Any:
        return [*self, *other] if isinstance(other, list) else super().__add__(other)


class Info:
    """The standard's inspection calls."""

    def capabilities(self) -> dict[str, Any]:
        """The optional features. Inside `vmap` and a recording, no shape can depend on the data."""
        readable = modes.trace is None and not modes.batching
        return {"boolean indexing": readable, "data-dependent shapes": readable, "max dimensions": MAX_DIMS}

    def default_device(self) -> Device:
        """Where arrays go that are created without `device=`."""
        return current_device()

    def devices(self) -> tuple[Device, ...]:
        """Every device that holds data. This starts JAX."""
        return _Devices((CPU, *xla_devices()))

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """The default of each kind, which is the same on every device."""
        as_device(CPU if device is None else device, "default_dtypes")
        return {
            "real floating": Default.dtype,
            "complex floating": types.complex_of(Default.dtype),
            "integral": types.int64,
            "indexing": types.int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes of a kind, by name. Every device has them all."""
        as_device(CPU if device is None else device, "dtypes")
        return {dtype.name: dtype for dtype in types.STANDARD if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """The object that answers questions about devices, dtypes and capabilities."""
    return Info()


@contextmanager
def default_device(device: DeviceLike, /) -> Iterator[Device]:
    """Create arrays on `device` inside this block, in this thread. It overrides `ARRAYX_DEVICE`."""
    chosen = as_device(device, "default_device")
    with setting("device", chosen):
        yield chosen


Device._as_default = default_device
