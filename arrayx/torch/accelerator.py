"""The device to train on: arrayx's default device if that is an XLA device, and otherwise a GPU, if there is one."""

import arrayx as _ax

__all__ = ["current_accelerator", "current_device_index", "device_count", "is_available", "synchronize"]


def current_accelerator(check_available: bool = False) -> _ax.device | None:
    """That device, or None."""
    default = _ax.__array_namespace_info__().default_device()
    if default.type not in ("cpu", "meta"):
        return default
    return _ax.device("cuda") if _ax.cuda.is_available() else None


def is_available() -> bool:
    """Whether there is such a device."""
    return current_accelerator() is not None


def device_count() -> int:
    """How many devices of its type there are."""
    return _ax.cuda.device_count() or int(is_available())


def current_device_index() -> int:
    """Its number."""
    if (device := current_accelerator()) is None:
        raise RuntimeError("current_device_index: there is no accelerator")
    return device.index or 0


def synchronize(device: object = None) -> None:
    """Compute everything that is pending, and wait for it."""
    _ax.sync()
