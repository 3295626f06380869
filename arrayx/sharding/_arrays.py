"""Arrays that are split over a mesh."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import Any

from arrayx._api.arguments.operands import as_array
from arrayx._api.extensions.execution import sync
from arrayx._api.interop.conversion import from_data, placed
from arrayx._api.interop.to_python import values
from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._base.shapes import Shape, Spec, as_axis, with_size
from arrayx._core.array import Array, wrap
from arrayx._core.dispatch import Primitive, live
from arrayx._core.lazy import buffers, evaluation
from arrayx._core.lazy.graph import Node, leaf
from arrayx._core.payloads import node_of
from arrayx._core.tracers import carries_derivative, set_committed
from arrayx._host.values import copied
from arrayx._prims.structure.layout import routing
from arrayx._xla import transfers
from arrayx.sharding._mesh import Mesh

Over = str | Sequence[str] | None


def _holding(array: Any, spec: Spec, mesh: Mesh) -> Node:
    node = leaf(spec, mesh)
    node.buffer = buffers.buffer_for(node, array)
    return node


def _straight_from_host(prim: PrimitiveDef, args: Sequence[Node], params: Params) -> Node | None:
    """Sends each device its part alone, where a program would first give each the whole."""
    (x,) = args
    if x.value is None or not isinstance(x.device, Mesh):
        return None
    layout = transfers.split_over(x.device._mesh, params["names"])
    return _holding(transfers.on_device(x.value, x.device, layout), x.spec, x.device)


# `names` has, for each axis, the axes of the mesh that it is split over, or None.
_split: Primitive = routing(
    "shard",
    spec=lambda x, names: x,
    numpy=lambda x, names: x.copy(),
    xla=lambda j, x, names: j.split(x, names),
    rewrite=_straight_from_host,
    vjp=(lambda g: g,),
    batch=lambda args, batched, names: _split(*args, names=(None, *names)),
)


def _mesh_axes(mesh: Mesh, over: Over, op: str, count: int = 1) -> tuple[str, ...]:
    if not isinstance(mesh, Mesh):
        raise TypeError(f"{op}: expected a Mesh, not {mesh!r}")
    names = mesh.axis_names[:count] if over is None else (over,) if isinstance(over, str) else tuple(over)
    if not set(names) <= set(mesh.axis_names) or len(set(names)) != len(names):
        raise ValueError(
            f"{op}: {over!r} does not name distinct axes of the mesh, which has {mesh.axis_names}"
        )
    return names


def _check_divides(length: int, parts: int, axis: int, op: str) -> None:
    if length % parts:
        raise ValueError(
            f"{op}: axis {axis} of length {length} does not divide among {parts} devices; pad it with "
            f"{-length % parts} more to {length + -length % parts}, with arrayx.pad or concat, and mask those out"
        )


def shard(x: Array, mesh: Mesh, axis: int | Sequence[int] = 0, *, over: Over = None) -> Array:
    """A copy of `x` on the mesh, with `axis` split over the mesh's first axis, or over those that `over` names.

    Several axes are split over one axis of the mesh each, in order. Gradients flow back to `x`.
    """
    x = as_array(x, "shard")
    if isinstance(axis, Sequence):
        names = _mesh_axes(mesh, over, "shard", len(axis))
        splits: dict[int, tuple[str, ...]] = {
            as_axis(k, x.ndim, "shard"): (name,) for k, name in zip(axis, names)
        }
        if not len(splits) == len(axis) == len(names):
            raise ValueError(f"shard: the axes {tuple(axis)} do not pair up with the mesh's {names}")
    else:
        splits = {as_axis(axis, x.ndim, "shard"): _mesh_axes(mesh, over, "shard")}
    for k, group in splits.items():
        _check_divides(x.shape[k], math.prod(mesh.shape[name] for name in group), k, "shard")
    out = _split(placed(x, mesh), names=tuple(splits.get(k) for k in range(x.ndim)))
    set_committed(out, True)
    sync(out, wait=False)
    return out


def from_local(part: Any, mesh: Mesh, axis: int = 0) -> Array:
    """One array from each process's rows, which stay with that process. All parts must have one shape and dtype.

    The rows are split over the mesh's first axis, in the order of its devices.
    """
    names = _mesh_axes(mesh, None, "from_local")
    local = live(from_data(part, None, "cpu", None, "from_local"))
    if carries_derivative(local):
        raise RuntimeError(
            "from_local: this array requires grad, and its gradient would be lost; call .detach()"
        )
    axis = as_axis(axis, local.ndim, "from_local")
    mesh._agreed(lambda: zlib.crc32(repr((local.shape, local.dtype, axis)).encode()), ())
    here = mesh._mesh.local_mesh.shape[names[0]]
    _check_divides(local.shape[axis], here, axis, "from_local")
    shape = with_size(local.shape, axis, local.shape[axis] // here * mesh.shape[names[0]])
    layout = transfers.split_over(mesh._mesh, [None] * axis + [names])
    array = transfers.from_parts(copied(values(local, "from_local")), layout, shape)
    return wrap(_holding(array, Spec(shape, local.dtype), mesh), True, mesh)


def local_shapes(x: Array, /) -> list[Shape]:
    """The shape of what each of this process's devices holds of `x`. A pending array is computed."""
    x = live(as_array(x, "local_shapes"))
    if not isinstance(x.device, Mesh):
        return [x.shape]
    if (node := node_of(x)) is None:
        raise TypeError("local_shapes: inside a transform or compile, the split is not decided yet")
    evaluation.settle(node)
    return [part.data.shape for part in buffers.device_value(node).addressable_shards]
