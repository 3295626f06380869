"""NVIDIA GPUs: whether there are any, and their memory."""

from arrayx._api.extensions.execution import sync as _sync
from arrayx._base import devices as _devices
from arrayx._xla.discovery import xla_devices as _xla_devices

__all__ = [
    "device_count",
    "is_available",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "synchronize",
]

_Which = _devices.Device | str | int | None


def device_count() -> int:
    """How many GPUs this process can use. Starts JAX."""
    return sum(device.type == "cuda" for device in _xla_devices())


def is_available() -> bool:
    """Whether `.cuda()` would work. Starts JAX."""
    return device_count() > 0


def _gpu(device: _Which, op: str) -> _devices.Device:
    found = _devices.as_device(
        f"cuda:{device or 0}" if device is None or isinstance(device, int) else device, op
    )
    if found.type != "cuda":
        raise ValueError(f"{op}: {found} is not a cuda device")
    return found


def _figure(device: _Which, op: str, name: str) -> int:
    figures = _gpu(device, op)._target.memory_stats()
    if not figures or name not in figures:
        raise RuntimeError(f"{op}: the allocator in use keeps no figures; unset XLA_PYTHON_CLIENT_ALLOCATOR")
    return int(figures[name])


def memory_allocated(device: _Which = None) -> int:
    """The bytes that computed arrays take on a GPU. Pending ones take none yet."""
    return _figure(device, "memory_allocated", "bytes_in_use")


def max_memory_allocated(device: _Which = None) -> int:
    """The most that `memory_allocated` has been."""
    return _figure(device, "max_memory_allocated", "peak_bytes_in_use")


def memory_reserved(device: _Which = None) -> int:
    """The bytes that JAX has taken from the driver, in use or not."""
    return _figure(device, "memory_reserved", "pool_bytes")


def mem_get_info(device: _Which = None) -> tuple[int, int]:
    """The free bytes and the total that JAX may use on a GPU."""
    total = _figure(device, "mem_get_info", "bytes_limit")
    return total - memory_allocated(device), total


def synchronize(device: _Which = None) -> None:
    """Compute everything that is pending, and wait for it."""
    _gpu(device, "synchronize")
    _sync()
