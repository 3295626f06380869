"""Methods of `Array` that take their arguments as PyTorch's do, and so differ from the functions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from arrayx._api.aliasing import views
from arrayx._api.aliasing.strides import can_view_as, layout_is, memory_layout, reinterprets
from arrayx._api.arguments.operands import as_array
from arrayx._api.interop.conversion import recast
from arrayx._api.standard import manipulation
from arrayx._base.devices import CPU, Device, DeviceLike, as_device
from arrayx._base.dtypes import INEXACT, DType, DTypeLike, as_dtype
from arrayx._base.shapes import Spec, as_axis, as_ints
from arrayx._base.traits import TORCH
from arrayx._base.wording import TorchError
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.subscripts import length as length
from arrayx._core.tracers import carries_derivative
from arrayx._prims.elementwise import casts
from arrayx._prims.structure import layout

Sizes = int | Sequence[int]


def _gathered(values: tuple[Any, ...]) -> Any:
    """Arguments that were given as one sequence or one by one."""
    return values[0] if len(values) == 1 else values


def to(
    x: Array,
    /,
    *targets: DeviceLike | DTypeLike | Array,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Array:
    """This array on a device, in a dtype, or with those of another array. It is itself if nothing changes."""
    for target in targets:
        if isinstance(target, Array):
            device, dtype = target.device, target.dtype
        elif isinstance(target, Device | str):
            device = target
        else:
            dtype = target
    wanted = None if dtype is None else as_dtype(dtype, "to")
    return recast(x, wanted, None if device is None else as_device(device, "to"), copy or None, "to")


def to_device(x: Array, device: DeviceLike, /, stream: Any = None) -> Array:
    """This array on a device."""
    if stream is not None:
        raise ValueError("to_device: XLA chooses its own streams, so stream must be None")
    return to(x, device=as_device(device, "to_device"))


def cpu(x: Array, /) -> Array:
    """This array on cpu."""
    return to(x, device=CPU)


def cuda(x: Array, /, device: DeviceLike | int | None = None, non_blocking: bool = False) -> Array:
    """This array on a GPU, by default the first."""
    name = "cuda" if device is None else f"cuda:{device}" if isinstance(device, int) else device
    return to(x, device=as_device(name, "cuda"))


def clone(x: Array, /) -> Array:
    """A copy in C order, through which gradients flow."""
    return layout.copy(as_array(x, "clone"))


def view(x: Array, /, *shape: Sizes | DTypeLike, dtype: DTypeLike | None = None) -> Array:
    """A view in another shape, or of the same bytes as another dtype. It never copies."""
    if (
        len(shape) == 1
        and not isinstance(shape[0], tuple | list)
        and not hasattr(type(shape[0]), "__index__")
    ):
        return _reinterpreted(x, as_dtype(shape[0], "view"))
    if dtype is not None and not shape:
        return _reinterpreted(x, as_dtype(dtype, "view"))
    sizes = manipulation.resolved_shape(x, _gathered(shape), "view")
    if not can_view_as(x, sizes):
        raise (TorchError if x._traits & TORCH == TORCH else ValueError)(
            f"view: this layout of shape {x.shape} cannot become {sizes} without a copy; use reshape()"
        )
    return views.view(x, layout.reshape, {"shape": sizes})


def _reinterpreted(x: Array, dtype: DType) -> Array:
    x = live(x)
    if dtype is x.dtype:
        return x[...]
    if carries_derivative(x) and dtype in INEXACT:
        raise RuntimeError(
            f"view: the gradient would be lost in a view as {dtype.name}; call .detach() first"
        )
    casts.bitcast.spec(Spec(x.shape, x.dtype), dtype)
    if not layout_is(x, lambda memory: reinterprets(memory, dtype.itemsize)):
        raise ValueError(
            f"view: the last axis must be contiguous to become {dtype.name}; call .contiguous() first"
        )
    return views.view(x, casts.bitcast, {"dtype": dtype})


def permute(x: Array, /, *dims: Sizes) -> Array:
    """A view with the axes in the given order."""
    return manipulation.permute_dims(x, _gathered(dims))


def transpose(x: Array, /, dim0: Sizes | None = None, dim1: int | None = None, *more: int) -> Array:
    """A view with two axes exchanged, as in PyTorch.

    Any other call is NumPy's: it takes the new order of all axes, or without one reverses them.
    """
    if dim1 is not None and not more:
        return manipulation.swapaxes(x, dim0, dim1)  # type: ignore[arg-type]
    if dim0 is None:
        return reversed_axes(x)
    return manipulation.permute_dims(x, (dim0, dim1, *more) if more else dim0)  # type: ignore[arg-type]


_REVERSED = [tuple(range(ndim))[::-1] for ndim in range(65)]


def reversed_axes(x: Array, /) -> Array:
    """A view with the axes in reverse order: for a matrix, its transpose."""
    return views.view(x, layout.permute, {"axes": _REVERSED[x.ndim]})


def squeeze(x: Array, /, dim: Sizes | None = None, *, axis: Sizes | None = None) -> Array:
    """A view without the given axes where they have size 1; by default, without all that have."""
    return manipulation.squeeze(x, axis, dim=dim)


def expand(x: Array, /, *sizes: Sizes) -> Array:
    """A view that repeats axes of size 1 without copying. A size of -1 keeps the axis as it is."""
    wanted = as_ints(_gathered(sizes), "expand", "each size")
    extra = len(wanted) - x.ndim
    return manipulation.broadcast_to(
        x, [x.shape[k - extra] if size == -1 and k >= extra >= 0 else size for k, size in enumerate(wanted)]
    )


def repeat(x: Array, /, *sizes: Sizes) -> Array:
    """Copies of the whole array side by side, as the function `tile` makes."""
    return manipulation.tile(x, _gathered(sizes))


def flatten(x: Array, /, start_dim: int = 0, end_dim: int = -1) -> Array:
    """The axes from `start_dim` to `end_dim` merged into one: a view where the layout allows."""
    shape = x.shape or (1,)
    first, last = as_axis(start_dim, len(shape), "flatten"), as_axis(end_dim, len(shape), "flatten")
    if first > last:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return manipulation.reshape(x, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def is_contiguous(x: Array, /) -> bool:
    """Whether the elements lie in C order with no gaps, or would on cpu."""
    return layout_is(x, lambda memory: memory.flags.c_contiguous)


def contiguous(x: Array, /) -> Array:
    """This array if it is contiguous, else a copy that is."""
    return x if is_contiguous(x) else layout.copy(x)


def stride(x: Array, /, dim: int | None = None) -> Any:
    """How many elements apart neighbours lie along each axis, or along one. It is the same on every device."""
    strides = tuple(step // x.dtype.itemsize for step in memory_layout(x).strides)
    return strides if dim is None else strides[as_axis(dim, x.ndim, "stride")]


def rows(x: Array, /) -> Iterator[Array]:
    if not x.shape:
        raise TypeError("iter: a 0-d array cannot be iterated over")
    return map(x.__getitem__, range(x.shape[0]))
