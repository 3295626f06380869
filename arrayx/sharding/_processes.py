"""JAX's distributed runtime, and the devices of all its processes."""

from __future__ import annotations

from arrayx._base.devices import Device, remote_device, xla_devices, xla_started
from arrayx._base.runtime import load_jax
from arrayx._base.shapes import as_int


def initialize(
    coordinator: str, num_processes: int, process_id: int, *, timeout: int = 300, heartbeat_timeout: int = 20
) -> None:
    """Join the other processes. Call it in each, before anything uses an XLA device.

    Process 0 listens at `coordinator`, which is `"host:port"`. All must arrive within `timeout` seconds. When
    one dies, the others end with an error within about `heartbeat_timeout` seconds more.
    """
    if (
        not isinstance(coordinator, str)
        or not coordinator.rpartition(":")[2].isdigit()
        or ":" not in coordinator
    ):
        raise ValueError(f"initialize: the coordinator must be 'host:port', not {coordinator!r}")
    count, index = (
        as_int(num_processes, "initialize", "num_processes"),
        as_int(process_id, "initialize", "process_id"),
    )
    if not 0 <= index < count:
        raise ValueError(f"initialize: process_id {index} is not one of {count} processes")
    if xla_started():
        raise RuntimeError("initialize: an XLA device is in use already; call this first")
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


def devices() -> list[Device]:
    """The XLA devices of all processes, in the order of the processes. Those of others serve only to make a mesh."""
    local = {device._target: device for device in xla_devices()}
    targets = sorted(load_jax().devices(), key=lambda target: (target.process_index, target.id))
    return [local.get(target) or remote_device(target) for target in targets]


def process_index() -> int:
    """Which of the processes this is, from 0."""
    return int(load_jax().process_index())


def process_count() -> int:
    """How many processes there are."""
    return int(load_jax().process_count())
