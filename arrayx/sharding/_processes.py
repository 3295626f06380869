"""JAX's distributed runtime, and the devices of all its processes."""

from __future__ import annotations

from arrayx._base.devices import Device
from arrayx._base.shapes import as_int
from arrayx._xla import discovery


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
    if discovery.xla_started():
        raise RuntimeError("initialize: an XLA device is in use already; call this first")
    discovery.join(coordinator, count, index, timeout, heartbeat_timeout)


def devices() -> list[Device]:
    """The XLA devices of all processes, in the order of the processes. Those of others serve only to make a mesh."""
    return discovery.all_devices()


def process_index() -> int:
    """Which of the processes this is, from 0."""
    return discovery.processes()[0]


def process_count() -> int:
    """How many processes there are."""
    return discovery.processes()[1]
