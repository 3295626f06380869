"""Moving data to XLA devices, and among those of a mesh."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from arrayx._base.counters import counters
from arrayx._base.devices import Device
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Shape
from arrayx._xla import faults
from arrayx._xla.options import configured, for_running, scoped_configuration
from arrayx._xla.runtime import forked_after_start, load_jax


def count_upload(value: NDArray) -> None:
    counters["uploads"] += 1
    counters["bytes_to_device"] += value.nbytes


def on_device(value: NDArray, device: Device, sharding: Any = None) -> Any:
    """An ndarray that nobody will write to, as a JAX array. A mesh replicates it, unless `sharding` is given."""
    jax = load_jax()
    if not device._host:
        count_upload(value)
    try:
        with for_running(), jax.ensure_compile_time_eval():  # the user's `jit` may be tracing
            if device._mesh is not None:
                return jax.make_array_from_callback(
                    value.shape, sharding or device._target, value.__getitem__
                )
            return jax.device_put(value, device._target)
    except faults.XLA_ERRORS as error:
        raise faults.translated(error) from None


def on_host(array: Any) -> NDArray:
    """The values of a JAX array that has been computed."""
    with nullcontext() if forked_after_start() else for_running():  # a child may still read the host's memory
        return np.asarray(array)


def duplicate(array: Any) -> Any:
    """A copy of a JAX array on its device, which is complete when this returns."""
    jax = load_jax()
    with for_running(), jax.ensure_compile_time_eval():
        return faults.awaited(jax.device_put(array, array.sharding, may_alias=False))


def through_dlpack(producer: Any, device: Device) -> Any:
    """Another library's array on this device, as a JAX array in its memory. JAX gives it the stream to wait for."""
    jax = load_jax()
    with scoped_configuration(), jax.ensure_compile_time_eval():
        array = jax.numpy.from_dlpack(producer)
        if list(array.format.layout.major_to_minor) != list(range(array.ndim)):
            raise BufferError("DLPack: the elements are not in C order")
        if device._mesh is None:
            return array
        return jax.make_array_from_single_device_arrays(array.shape, device._target, [array])


def _same(array: Any) -> Any:
    return array


def replicated(array: Any, mesh: Device) -> Any:
    """A JAX array, whole on every device. Each process of the mesh has to ask for it."""
    jax = load_jax()
    return configured(lambda: jax.jit(_same, out_shardings=mesh._target)(array))


def grid_of(targets: NDArray, names: tuple[str, ...]) -> Any:
    """JAX's mesh of these devices, on which the compiler chooses how intermediates are split."""
    sharding = load_jax().sharding
    return sharding.Mesh(targets, names, axis_types=(sharding.AxisType.Auto,) * len(names))


def split_over(grid: Any, names: Sequence[Any]) -> Any:
    """The layout that splits each axis over the named axes of JAX's mesh."""
    sharding = load_jax().sharding
    return sharding.NamedSharding(grid, sharding.PartitionSpec(*names))


def from_parts(local: NDArray, layout: Any, shape: Shape) -> Any:
    """One JAX array from the part that each process gives."""
    jax = load_jax()
    with scoped_configuration():
        return jax.make_array_from_process_local_data(layout, local, shape)


def _largest(rows: Any) -> Any:
    return rows.max(0)


def largest_of_all(row: NDArray, mesh: Device) -> NDArray:
    """For each element of a vector, the largest that any process of a mesh gives."""
    jax, grid = load_jax(), mesh._mesh
    layout = split_over(grid, [grid.axis_names])
    with scoped_configuration():
        rows = jax.make_array_from_callback((grid.size, row.size), layout, lambda _: row[None])
    return on_host(configured(lambda: jax.jit(_largest, out_shardings=mesh._target)(rows)))
