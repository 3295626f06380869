"""PyTorch's small methods, each a line or two on top of a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from arrayx._api.aliasing import rebinding, views
from arrayx._api.arguments.creation_options import Options, Request, ShapeLike, shape_from
from arrayx._api.arguments.operands import Operand, common_dtype
from arrayx._api.interop.conversion import as_tensor, tensor
from arrayx._api.standard import creation, elementwise, manipulation, searching
from arrayx._base import dtypes
from arrayx._base.devices import CPU, DeviceLike
from arrayx._base.dtypes import DType, DTypeLike
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.storages import as_instance
from arrayx._core.tracers import carries_derivative
from arrayx._kinds import torch_methods
from arrayx._prims.elementwise.casts import at_least_single, cast

A = TypeVar("A", bound=Array)


class TensorType:
    """One of PyTorch's names for a dtype, such as `FloatTensor`. Calling it makes an array from data or sizes."""

    __module__ = "arrayx"

    def __init__(self, name: str, dtype: DType) -> None:
        self._name, self.dtype = f"arrayx.{name}Tensor", dtype
        _TYPES[dtype] = self

    def __call__(self, *data: Any, device: DeviceLike | None = None) -> Array:
        if all(isinstance(size, int) for size in data):
            return as_tensor(creation.zeros(data or 0, dtype=self.dtype, device=device))
        if len(data) > 1:
            raise TypeError(f"{self}: expected one list or array, or sizes, not {len(data)} arguments")
        return tensor(data[0], self.dtype, device)

    def __instancecheck__(self, x: object) -> bool:
        return isinstance(x, Array) and x.dtype == self.dtype

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name.removeprefix("arrayx.")


_TYPES: dict[DType, TensorType] = {}
BoolTensor = TensorType("Bool", dtypes.bool)
ByteTensor = TensorType("Byte", dtypes.uint8)
CharTensor = TensorType("Char", dtypes.int8)
ShortTensor = TensorType("Short", dtypes.int16)
IntTensor = TensorType("Int", dtypes.int32)
LongTensor = TensorType("Long", dtypes.int64)
HalfTensor = TensorType("Half", dtypes.float16)
BFloat16Tensor = TensorType("BFloat16", dtypes.bfloat16)
FloatTensor = TensorType("Float", dtypes.float32)
DoubleTensor = TensorType("Double", dtypes.float64)


def typed(x: Array, /, dtype: DTypeLike | TensorType | None = None) -> Any:
    """This array in a dtype, or in that of `FloatTensor` and its kin. Without one, the name of its own."""
    if dtype is None:
        return repr(_TYPES.get(x.dtype, x.dtype))
    if isinstance(dtype, str):
        name = dtype.rpartition(".")[2]
        dtype = next((kind for kind in _TYPES.values() if repr(kind) == f"arrayx.{name}"), name)
    return torch_methods.to(x, dtype=dtype.dtype if isinstance(dtype, TensorType) else dtype)


def casting(dtype: DType) -> Callable[[Array], Array]:
    def method(x: Array, /) -> Array:
        return torch_methods.to(x, dtype=dtype)

    method.__doc__ = f"This array as {dtype.name}. It is itself if it has that dtype."
    return method


def type_as(x: Array, other: Array, /) -> Array:
    """This array with the dtype and device of `other`."""
    return torch_methods.to(x, other)


def view_as(x: Array, other: Array, /) -> Array:
    """A view in the shape of `other`."""
    return torch_methods.view(x, other.shape)


def reshape_as(x: Array, other: Array, /) -> Array:
    """The same elements in the shape of `other`."""
    return manipulation.reshape(x, other.shape)


def expand_as(x: Array, other: Array, /) -> Array:
    """A view that is broadcast to the shape of `other`, without copying."""
    return manipulation.broadcast_to(x, other.shape)


def numel(x: Array, /) -> int:
    """The number of elements."""
    return x.size


def dim(x: Array, /) -> int:
    """The number of axes."""
    return x.ndim


def element_size(x: Array, /) -> int:
    """The bytes that one element takes."""
    return x.dtype.itemsize


def is_tensor(x: object, /) -> bool:
    """Whether something is an `Array`."""
    return isinstance(x, Array)


def is_floating_point(x: Array, /) -> bool:
    """Whether the dtype is real and floating."""
    return x.dtype in dtypes.FLOATING


def is_complex(x: Array, /) -> bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c"


def to_dense(x: Array, /) -> Array:
    """This array itself, which is dense."""
    return x


def pin_memory(x: Array, /) -> Array:
    """This cpu array itself: XLA stages transfers in pinned memory of its own."""
    if x.device is not CPU:
        raise ValueError(f"pin_memory: only cpu arrays can be pinned, and this one is on {x.device}")
    return x


def _with_scaled(combine: Callable[[Any, Any], Array], x: Array, other: Any, alpha: Any) -> Array:
    if not isinstance(alpha, Array) and alpha == 1:
        return combine(x, other)
    is_half = isinstance(other, Array) and other.dtype in dtypes.HALVES
    if is_half and common_dtype(combine.__name__, (x, other, alpha)) is other.dtype:
        return cast(combine(x, at_least_single(other) * alpha), other.dtype)
    return combine(x, other * alpha)


def add(x: Array, /, other: Operand, *, alpha: complex = 1) -> Array:
    """This array plus `alpha` times `other`."""
    return _with_scaled(elementwise.add, x, other, alpha)


def sub(x: Array, /, other: Operand, *, alpha: complex = 1) -> Array:
    """This array minus `alpha` times `other`."""
    return _with_scaled(elementwise.subtract, x, other, alpha)


def nonzero(x: Array, /, *, as_tuple: bool = False) -> Any:
    """The index of each non-zero element as a row; or, with `as_tuple`, what the function `nonzero` gives."""
    indices = searching.nonzero(x)
    return indices if as_tuple else manipulation.stack(indices, axis=1)


def flipped(x: Array, /, *dims: Any, **options: Any) -> Array:
    """A copy with the order reversed along the given axes, or along all."""
    axes = options.pop("dims", dims[0] if len(dims) == 1 else dims or None)
    return torch_methods.clone(manipulation.flip(x, axes, **options))


def t_(x: Array, /) -> Array:
    """Reverse the order of this array's own axes. No data moves. Returns this array."""
    return rebinding.become_view(x, torch_methods.reversed_axes, "t_")


def transpose_(x: Array, /, dim0: int, dim1: int) -> Array:
    """Exchange two of this array's own axes. Returns this array."""
    return rebinding.become_view(x, lambda old: torch_methods.transpose(old, dim0, dim1), "transpose_")


def squeeze_(x: Array, /, dim: int | None = None) -> Array:
    """`squeeze` in place. Returns this array."""
    return rebinding.become_view(x, lambda old: torch_methods.squeeze(old, dim), "squeeze_")


def unsqueeze_(x: Array, /, dim: int) -> Array:
    """`unsqueeze` in place. Returns this array."""
    return rebinding.become_view(x, lambda old: manipulation.expand_dims(old, dim), "unsqueeze_")


def as_subclass(x: Array, cls: type[A], /) -> A:
    """An instance of a subclass of `Array` that shares this array's data and history."""
    if not (isinstance(cls, type) and issubclass(cls, Array)):
        raise TypeError(f"as_subclass: expected a subclass of Array, not {cls!r}")
    return as_instance(live(x[...] if carries_derivative(live(x)) else views.detached(x)), cls)


def new_full(
    x: Array,
    /,
    size: ShapeLike,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """`full` with, by default, this array's dtype and device."""
    return Request("new_full", dtype, device, options, x).filled(
        shape_from(size, (), "new_full"), fill_value, x.dtype
    )


def new_zeros(x: Array, /, size: ShapeLike, *more: int, **options: Any) -> Array:
    """`zeros` with, by default, this array's dtype and device."""
    return new_full(x, shape_from(size, more, "new_zeros"), 0, **options)


def new_ones(x: Array, /, size: ShapeLike, *more: int, **options: Any) -> Array:
    """`ones` with, by default, this array's dtype and device."""
    return new_full(x, shape_from(size, more, "new_ones"), 1, **options)


def new_tensor(
    x: Array,
    /,
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Array:
    """`tensor` with, by default, this array's dtype and device."""
    return tensor(data, x.dtype if dtype is None else dtype, device or x.device, requires_grad)
