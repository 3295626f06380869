"""Devices, and the names that lead to them."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, TypeAlias, TypeVar

_NAME = re.compile(r"(xla|cuda|gpu|tpu|rocm)(?::(\d+))?")


class _Entered(threading.local):
    def __init__(self) -> None:
        self.blocks: list[AbstractContextManager[Any]] = []


_entered = _Entered()


class Device:
    """Where an array lives: `device("cpu")`, `device("xla")`, `device("cuda", 1)`, `device("meta")`.

    There is one object per device. It equals every string that names it. Inside `with device:`, as in PyTorch, it is
    the `default_device`.
    """

    __slots__ = ("type", "index", "_name", "_aliases", "_target", "_host", "_mesh")

    type: str
    index: int | None
    _name: str
    _aliases: frozenset[str]
    _target: Any  # what `jax.device_put` takes; None for cpu and meta
    _host: bool  # whether it is an XLA device on the host, whose arrays can be ndarrays as those of cpu are
    _mesh: Any  # JAX's mesh, if this is several devices
    # From the layer that has the modes.
    _as_default: ClassVar[Callable[[Device], AbstractContextManager[Any]]]

    def __new__(cls, name: DeviceLike, index: int | None = None) -> Device:
        return as_device(name if index is None else f"{name}:{index}", "device")

    @property
    def _platform(self) -> str:
        """JAX's name for the kind of an XLA device: cpu, gpu or tpu."""
        return str((self._target if self._mesh is None else self._mesh.devices.flat[0]).platform)

    @property
    def _is_accelerator(self) -> bool:
        return self._target is not None and not self._host

    @property
    def _is_split(self) -> bool:
        """Whether it is several devices. A mesh of one is an accelerator like any other, even on the host."""
        return self._mesh is not None and self._mesh.size > 1

    def _agreed(self, fingerprint: Callable[[], int], held: tuple[int, ...]) -> tuple[int, ...]:
        """The nodes of a graph that any process sharing this device holds."""
        return held

    def __enter__(self) -> Device:
        (block := self._as_default()).__enter__()
        _entered.blocks.append(block)
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.blocks.pop().__exit__(None, None, None)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str) and other in self._aliases)

    def __hash__(self) -> int:
        return hash(self._name)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"device({self._name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self._name,)


DeviceLike: TypeAlias = Device | str
D = TypeVar("D", bound=Device)

_by_name: dict[str, Device] = {}
# (name, its kind, operation) -> the XLA device. The back end adds it, since finding one starts JAX.
finders: list[Callable[[str, str, str], Device]] = []


def register(
    kind: str, index: int | None, aliases: set[str], target: Any = None, host: bool = False
) -> Device:
    device = object.__new__(Device)
    device.type, device.index, device._target, device._host = kind, index, target, host
    device._mesh = None
    device._name = kind if index is None else f"{kind}:{index}"
    device._aliases = frozenset({device._name, *aliases})
    _by_name.update(dict.fromkeys(device._aliases, device))
    return device


CPU = register("cpu", None, {"cpu:0"})
META = register("meta", None, set())


def named(name: str) -> Device | None:
    return _by_name.get(name)


def interned(device: D) -> D:
    """The one object for the device of this name."""
    return _by_name.setdefault(device._name, device)  # type: ignore[return-value]


def as_device(device: object, op: str) -> Device:
    """Read a `device=` argument."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise TypeError(f"{op}: {device!r} is not a device; use a name such as 'cpu' or 'xla', or x.device")
    if device in _by_name:
        return _by_name[device]
    match = _NAME.fullmatch(device)
    if match is None:
        raise ValueError(
            f"{op}: unknown device {device!r}; use 'cpu', 'meta', 'xla[:N]', 'cuda[:N]' or 'tpu[:N]'"
        )
    return finders[0](device, match[1], op)
