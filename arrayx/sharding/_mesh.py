"""A grid of XLA devices that acts as one device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from arrayx._base.devices import Device, as_device, interned
from arrayx._core.lazy.programs import MAX_PROGRAM_NODES
from arrayx._xla import discovery, transfers
from arrayx.sharding import _processes


class Mesh(Device):
    """Several devices as one: `Mesh(["xla:0", "xla:1"])`, or `Mesh()` for all those of all processes.

    Its one axis is called "data". For more, give `axis_names` with nested lists of devices, or as a mapping from
    each name to its size. `x.to(mesh)` gives each device a copy, and `shard` gives each a part.
    """

    __slots__ = ("devices", "axis_names", "_sizes")

    devices: tuple[Device, ...]
    axis_names: tuple[str, ...]
    _sizes: tuple[int, ...]

    def __new__(
        cls,
        devices: Sequence[Any] | None = None,
        axis_names: str | Sequence[str] | Mapping[str, int] = "data",
    ) -> Mesh:
        known = _processes.devices()
        grid = np.array(known if devices is None else devices, object)
        by_target = {device._target: device for device in known}
        given = [by_target.get(item, item) if discovery.is_target(item) else item for item in grid.flat]
        members = tuple(as_device(item, "Mesh") for item in given)
        names = (axis_names,) if isinstance(axis_names, str) else tuple(axis_names)
        sizes = tuple(axis_names.values()) if isinstance(axis_names, Mapping) else grid.shape
        if not members or len(set(members)) != len(members) or any(member not in known for member in members):
            raise ValueError(
                f"Mesh: expected distinct XLA devices, not {[str(member) for member in members]}"
            )
        if len(set(names)) != len(sizes) or math.prod(sizes) != len(members) or min(sizes, default=0) < 1:
            raise ValueError(f"Mesh: {len(members)} devices in shape {sizes} do not fit the axes {names}")
        if not any(member._target.process_index == _processes.process_index() for member in members):
            raise ValueError("Mesh: none of these devices belongs to this process")

        mesh = object.__new__(cls)
        mesh.devices, mesh.axis_names, mesh._sizes = members, names, sizes
        targets = np.array([member._target for member in members], object).reshape(sizes)
        mesh._mesh = transfers.grid_of(targets, names)
        mesh._target = transfers.split_over(mesh._mesh, ())
        mesh.type, mesh.index, mesh._host = "mesh", None, False
        axes = ", ".join(f"{name}={size}" for name, size in zip(names, sizes))
        mesh._name = f"mesh({axes}; {' '.join(map(str, members))})"
        mesh._aliases = frozenset({mesh._name})
        return interned(mesh)

    @property
    def shape(self) -> dict[str, int]:
        """The number of devices along each axis."""
        return dict(zip(self.axis_names, self._sizes))

    def __repr__(self) -> str:
        return f"Mesh({[str(device) for device in self.devices]}, {self.shape})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.devices, self.shape)

    def _agreed(self, fingerprint: Callable[[], int], held: tuple[int, ...]) -> tuple[int, ...]:
        # Garbage that one process has not collected yet would otherwise give it another program.
        if not self._mesh.is_multi_process:
            return held
        row = np.zeros(2 + 2 * MAX_PROGRAM_NODES, np.int32)
        row[0] = fingerprint() >> 1
        row[1] = -row[0]
        row[[2 + position for position in held]] = 1
        merged = transfers.largest_of_all(row, self)
        if merged[0] != -merged[1]:
            raise RuntimeError(
                "mesh: the processes are running different programs; each must do the same operations on "
                "arrays of the same shapes, and read the same values, in the same order"
            )
        return tuple(np.flatnonzero(merged[2:]).tolist())
