"""The kind of array that has PyTorch's methods. The other files of this package enter them in `table`."""

from __future__ import annotations

import builtins
import sys
from typing import TYPE_CHECKING, Any, Self

from arrayx._api.interop import pickling
from arrayx._base.call_sites import PACKAGE
from arrayx._base.traits import TENSOR, TORCH
from arrayx._core.array import ArrayState, construct_as
from arrayx._core.modes import wants_dialect
from arrayx._kinds.array import Array
from arrayx._kinds.tensor import (
    memory,
    operators,
    ordering,
    pointwise,
    products,
    reductions,
    sampling,
    selecting,
    shapes,
)
from arrayx._kinds.tensor.dialect import OWN, default_dtype, made_torch
from arrayx._kinds.tensor.sizes import Count, Size, SymbolicCount
from arrayx._kinds.tensor.table import METHODS, as_method

__all__ = [
    "Tensor",
    "memory",
    "ordering",
    "pointwise",
    "products",
    "reductions",
    "sampling",
    "selecting",
    "shapes",
]

# What `Array` refuses, so that no caller can have meant `Array`'s.
_AMBIGUOUS = frozenset(
    {"max", "min", "var", "std", "median", "sort", "put", "nonzero", "transpose", "repeat", "flatten"}
)
_shape, _size = vars(ArrayState)["shape"].__get__, vars(ArrayState)["size"].__get__


class Tensor(Array):
    """An `Array` with PyTorch's methods. `arrayx.torch`, `tensor`, `randn`, modules and loaders make them.

    Calling the class is PyTorch's old way to make one of float32, from sizes or from data.
    """

    __slots__ = ()
    __module__ = "arrayx"

    def __new__(cls, *data: Any, device: Any = None) -> Self:
        made = made_torch(memory.constructed(data, default_dtype(), device, "Tensor"))
        return made if cls is Tensor else made.as_subclass(cls)  # type: ignore[return-value]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in sorted({"__torch_function__", "__torch_dispatch__"} & vars(cls).keys()):
            raise NotImplementedError(
                f"{cls.__name__}: arrayx does not call {name}; arrayx.dispatch_hook sees and replaces operations"
            )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    else:

        @Array.shape.getter
        def shape(self):
            """The size of each axis. For an array of `arrayx.torch`, the tuple is a `Size`."""
            return Size(_shape(self)) if self._traits & OWN and wants_dialect() else _shape(self)

    @property
    def size(self) -> Any:  # type: ignore[override]
        """The number of elements, which can also be called: `size()` is the shape, and `size(0)` its first entry."""
        count, shape = _size(self), Size(_shape(self)) if self._traits & OWN else _shape(self)
        if sys._getframe(1).f_code.co_filename.startswith(PACKAGE):  # a `Count` must not get into a shape
            return count
        if type(count) is not builtins.int:
            return SymbolicCount(count, shape)
        count = Count(count)
        count.shape = shape
        return count

    @property
    def mH(self) -> Array:
        """The conjugate of `mT`."""
        return shapes.adjoint(self)

    H = mH

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the device is cpu."""
        return self.device.type == "cpu"

    @property
    def is_meta(self) -> builtins.bool:
        """Whether the device is meta, so that there are no values."""
        return self.device.type == "meta"

    is_mps = is_xpu = is_nested = is_quantized = False

    __copy__ = pickling.shallow_copy
    __deepcopy__ = property(pickling.deep_copier)

    def __index__(self) -> builtins.int:
        is_single = self._traits & OWN and self.ndim and self.size == 1 and wants_dialect()
        return Array.__index__(self.reshape(()) if is_single else self)

    def __pos__(self) -> Array:
        return self if self._traits & OWN and wants_dialect() else Array.__pos__(self)

    def __reversed__(self) -> Any:
        return shapes.flipud(self) if self._traits & OWN and wants_dialect() else reversed(list(self))

    def _operate(self, name: str, other: Any) -> Any:
        """An operator on a user's behalf."""
        return operators.OPERATORS[name.strip("_")](self, other, is_for_user="matmul" not in name)


for _name, _method in METHODS.items():
    setattr(Tensor, _name, as_method(_name, _method, getattr(Array, _name, None), _name in _AMBIGUOUS))
construct_as(Tensor, TENSOR, TORCH)
operators.install()
