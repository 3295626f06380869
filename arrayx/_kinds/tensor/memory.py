"""PyTorch's operations on dtypes, devices and memory, and those that make arrays like a given one."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._api.aliasing import rebinding, views
from arrayx._api.aliasing.strided_views import strided_view
from arrayx._api.aliasing.strides import memory_layout
from arrayx._api.interop import conversion
from arrayx._api.interop.to_python import values
from arrayx._api.standard import creation, manipulation
from arrayx._base import dtypes
from arrayx._base.dtypes import DType, NDArray
from arrayx._base.shapes import as_axis
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import live
from arrayx._core.storages import stored_value
from arrayx._kinds import shorthands as shorthands, torch_methods
from arrayx._kinds.tensor.dialect import is_torch, made_like
from arrayx._kinds.tensor.sizes import Size
from arrayx._kinds.tensor.table import METHODS, only_method, operation
from arrayx._prims.structure import layout


def as_place(device: Any) -> Any:
    """PyTorch reads a number as that of a GPU."""
    return f"cuda:{device}" if type(device) is int else device


def read_only(x: Array) -> Array:
    """A copy that stands in for a view, so that a write to it raises instead of being lost."""
    return views.view(x, layout.broadcast, {"shape": x.shape})


# A `memory_format` changes no value, and the layout is arrayx's to choose.


@only_method
def to(
    input: Array,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Array:
    """This array on a device, in a dtype, or with those of another array. It is itself if nothing changes."""
    flags = [target for target in targets if type(target) is bool]  # non_blocking, and copy
    given = [as_place(target) for target in targets if type(target) is not bool and target is not None]
    return torch_methods.to(input, *given, device=as_place(device), dtype=dtype, copy=copy or any(flags[1:]))


@operation()
def clone(input: Array, *, memory_format: Any = None) -> Array:
    """A copy in C order, through which gradients flow."""
    return torch_methods.clone(input)


@only_method
def contiguous(input: Array, memory_format: Any = None) -> Array:
    """This array if it is contiguous, else a copy that is."""
    return torch_methods.contiguous(input)


def typed(input: Array, dtype: Any = None, non_blocking: bool = False) -> Any:
    """This array in a dtype, or in that of `FloatTensor` and its kin. Without one, the name of its own."""
    found = shorthands.typed(input, dtype)
    return found.replace("arrayx.", "torch.") if dtype is None and is_torch(input) else found


only_method(typed, "type")
only_method(shorthands.casting(dtypes.complex64), "cfloat")
only_method(shorthands.casting(dtypes.complex128), "cdouble")
only_method(shorthands.dim, "ndimension")
only_method(shorthands.numel, "nelement")


@only_method
def is_signed(input: Array) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.kind not in "bu"


@only_method
def get_device(input: Array) -> int:
    """The number of this array's GPU, or -1 on the host."""
    return -1 if input.device.index is None or input.device._host else input.device.index


@operation("resolve_conj resolve_neg")
def resolve_conj(input: Array) -> Array:
    """The array itself: no conjugation or negation is ever left for later."""
    return input


def constructed(data: Sequence[Any], dtype: DType, device: Any, op: str) -> Array:
    """What PyTorch's old constructors make of their arguments, which are sizes or one piece of data."""
    sizes = data[0] if len(data) == 1 and isinstance(data[0], Size) else data or (0,)
    if all(isinstance(size, numbers.Integral) for size in sizes):
        return creation.zeros(tuple(sizes), dtype=dtype, device=as_place(device))
    if len(data) > 1 or isinstance(data[0], numbers.Number):
        raise TypeError(f"{op}: expected sizes, or one list or array; tensor() takes a number")
    if isinstance(data[0], Array):
        return conversion.as_tensor(data[0], dtype, as_place(device))[...]
    if isinstance(data[0], np.ndarray):
        return conversion.as_tensor(data[0], dtype, as_place(device))
    return conversion.from_data(numbers_in(data[0]), dtype, as_place(device), True, op)


def numbers_in(data: Any) -> Any:
    """Nested lists in which each array of one element has become 0-d and lost its history, as in PyTorch."""
    if isinstance(data, list | tuple) and any(isinstance(item, list | tuple | Array) for item in data):
        return [
            item.detach().reshape(()) if isinstance(item, Array) and item.size == 1 else numbers_in(item)
            for item in data
        ]
    return data


@only_method
def new(input: Array, *data: Any, device: Any = None) -> Array:
    """An array of this one's dtype and device, from sizes or from data."""
    return made_like(constructed(data, input.dtype, device or input.device, "new"), input)


only_method(shorthands.new_zeros, "new_empty")


@only_method
def new_tensor(
    input: Array, data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Array:
    """`tensor` with, by default, this array's dtype and device."""
    if is_torch(input):
        data = data.detach() if isinstance(data, Array) else numbers_in(data)
    return made_like(shorthands.new_tensor(input, data, dtype, as_place(device), requires_grad), input)


@only_method
def resize_(input: Array, *sizes: Any) -> Array:
    """Give this array another shape in place, from the same storage as far as that reaches. Returns this array."""
    shape = tuple(sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes)
    count = math.prod(shape)
    if shape == input.shape:
        return input
    if count <= input.size and input.is_contiguous():
        return rebinding.become_view(input, lambda old: old.view(-1)[:count].view(shape), "resize_")
    if input.requires_grad:
        raise RuntimeError("resize_: an array that requires grad cannot grow; make a new one")
    rest = _storage(input)[storage_offset(input) :][:count]
    rebinding.rebind(input, manipulation.concat([rest, rest.new_zeros(count - len(rest))]).reshape(shape))
    return input


@only_method
def resize_as_(input: Array, tensor: Array) -> Array:
    """`resize_` to the shape of another array."""
    return resize_(input, tensor.shape)


def _storage(x: Array) -> Array:
    """All elements of the storage that `x` is a part of, without their history."""
    whole = stored_value(live(x))
    if whole.dtype is not x.dtype or not whole.is_contiguous():
        raise ValueError("storage: this array's memory has another dtype or order; call .clone() first")
    return manipulation.flat(whole)


@only_method
def storage_offset(input: Array) -> int:
    """How many elements lie in this array's storage before its first."""
    x = live(input)
    return int(memory_layout(x).ctypes.data - memory_layout(stored_value(x)).ctypes.data) // x.dtype.itemsize


def stored_parts(x: Array) -> tuple[object, NDArray, int, tuple[int, ...]]:
    """An array as PyTorch's files have it: what identifies a storage, its elements, an offset and strides."""
    x = live(x)
    whole = stored_value(x)
    if whole.dtype is x.dtype and whole.is_contiguous() and x.size and min(x.stride(), default=0) >= 0:
        return alias_of(x).storage, values(whole, "save").reshape(-1), storage_offset(x), x.stride()
    own = np.array(values(x, "save"), order="C")
    return own, own.reshape(-1), 0, tuple(math.prod(x.shape[k + 1 :]) for k in range(x.ndim))


@operation()
def as_strided(
    input: Array, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Array:
    """A view of the elements at these steps through the storage of a contiguous array."""
    start = 0 if storage_offset is None else storage_offset - METHODS["storage_offset"](input)
    last = start + sum((count - 1) * step for count, step in zip(size, stride, strict=True))
    if not input.is_contiguous() or min(start, *stride, 0) < 0 or (last >= input.size and all(size)):
        raise ValueError(
            f"as_strided: size {tuple(size)} with stride {tuple(stride)} must lie within a contiguous array"
        )
    return strided_view(input.view(-1), size, [(step,) for step in stride], (start,))


@only_method
def unfold(input: Array, dimension: int, size: int, step: int) -> Array:
    """A view of the windows of `size` along an axis, `step` apart, along a new last axis."""
    axis = as_axis(dimension, input.ndim, "unfold")
    if not 0 <= size <= input.shape[axis] or step < 1:
        raise ValueError(
            f"unfold: windows of {size}, {step} apart, do not fit axis {axis} of shape {input.shape}"
        )
    shape, moves = list(input.shape), np.eye(input.ndim, dtype=int).tolist()
    within = list(moves[axis])
    shape[axis], moves[axis][axis] = (shape[axis] - size) // step + 1, step
    return strided_view(input, (*shape, size), [*moves, within])


@only_method
def apply_(input: Array, callable: Any) -> Array:
    """Replace each element by what a Python function makes of it. Returns this array."""
    results = [callable(value) for value in manipulation.flat(input).tolist()]
    return input.copy_(conversion.tensor(results, input.dtype).reshape(input.shape))


@only_method
def share_memory_(input: Array) -> Array:
    """Refused: processes do not share arrays."""
    raise NotImplementedError(
        "share_memory_: processes do not share arrays; to train in several, use arrayx.sharding"
    )
