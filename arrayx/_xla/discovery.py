"""Finding the XLA devices of this process and of others."""

from __future__ import annotations

import os
import re
import threading
from typing import Any

from arrayx._base import devices
from arrayx._base.devices import CPU, META, Device, named, register
from arrayx._xla.installation import why_missing
from arrayx._xla.runtime import load_jax

_found: list[Device] = []
_lock = threading.Lock()


def _kind_of(target: Any) -> str:
    if target.platform == "gpu":
        return "rocm" if "rocm" in repr(target).lower() else "cuda"
    return "xla" if target.platform == "cpu" else str(target.platform)


# JAX would take three quarters of a GPU's memory at its start, and without that stop at three quarters.
_ON_DEMAND = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_CLIENT_MEM_FRACTION": "0.95"}
_MEMORY_VARIABLES = (*_ON_DEMAND, "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR")


def _local_targets() -> list[Any]:
    """Start JAX so that it takes memory as it needs it, unless the user has said how it should."""
    jax = load_jax()
    options = os.environ.get("XLA_FLAGS", "") + str(jax.config.jax_pjrt_client_create_options)
    if any(name in os.environ for name in _MEMORY_VARIABLES) or re.search("memory_fraction|alloc", options):
        return list(jax.local_devices())
    os.environ.update(_ON_DEMAND)
    try:
        return list(jax.local_devices())
    finally:  # child processes decide for themselves
        for name in _ON_DEMAND:
            del os.environ[name]


def xla_devices() -> tuple[Device, ...]:
    """This process's accelerators or, without any, its host devices. Starts JAX."""
    with _lock:
        if not _found:
            found = []
            for index, target in enumerate(_local_targets()):
                kind = _kind_of(target)
                families = {"xla", kind} | ({"gpu"} if target.platform == "gpu" else set())
                aliases = {f"{family}:{index}" for family in families} | (set() if index else families)
                found.append(register(kind, index, aliases, target, host=kind == "xla"))
            _found.extend(found)
    return tuple(_found)


def xla_started() -> bool:
    return bool(_found)


def host_device() -> Device:
    """The host as an XLA device, even beside an accelerator. Starts JAX."""
    first = _found[0] if _found else xla_devices()[0]
    if first._host:
        return first
    with _lock:
        return named("host") or register(
            "host", None, set(), load_jax().local_devices(backend="cpu")[0], True
        )


def all_devices() -> list[Device]:
    """The devices of all processes, in the order of the processes."""
    local = {device._target: device for device in xla_devices()}
    targets = sorted(load_jax().devices(), key=lambda target: (target.process_index, target.id))
    with _lock:
        return [
            local.get(t) or named(f"remote:{t.id}") or register("remote", t.id, set(), t) for t in targets
        ]


def is_target(value: object) -> bool:
    """Whether this is one of JAX's own devices."""
    return isinstance(value, load_jax().Device)


def processes() -> tuple[int, int]:
    """Which process this is, and how many there are."""
    xla_devices()
    jax = load_jax()
    return int(jax.process_index()), int(jax.process_count())


def join(coordinator: str, count: int, index: int, timeout: int, heartbeat_timeout: int) -> None:
    on_loopback = coordinator.startswith(("localhost:", "127.", "[::1]:"))
    load_jax().distributed.initialize(
        coordinator,
        count,
        index,
        cluster_detection_method="deactivate",
        initialization_timeout=timeout,
        heartbeat_timeout_seconds=heartbeat_timeout,
        shutdown_timeout_seconds=heartbeat_timeout,
        coordinator_bind_address=coordinator if on_loopback else None,
    )


def _by_name(name: str, kind: str, op: str) -> Device:
    present = ", ".join(map(str, (CPU, META, *xla_devices())))
    if (device := named(name)) is not None:
        return device
    advice = "" if named(kind) else f". {why_missing(kind)}"
    raise RuntimeError(f"{op}: device {name!r} is not available; there are: {present}{advice}")


devices.finders.append(_by_name)
