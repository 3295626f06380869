"""A Tensor's shape and size, as both the standard and PyTorch have them."""

from __future__ import annotations

import math
from typing import Any

from arrayx._base import sizes
from arrayx._base.shapes import Shape, as_axis


class Size(tuple[int, ...]):
    """A shape. It is a tuple, except that `Tensor(size)` and its kin read it as sizes, and not as data."""

    __slots__ = ()
    __module__ = "arrayx.torch"

    def __getitem__(self, key: Any) -> Any:
        return Size(tuple.__getitem__(self, key)) if type(key) is slice else tuple.__getitem__(self, key)

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def numel(self) -> int:
        """The number of elements of an array of this shape."""
        return math.prod(self)


def _sizes(shape: Shape, dim: int | None) -> Any:
    return shape if dim is None else tuple.__getitem__(shape, as_axis(dim, len(shape), "size"))


class Count(int):
    """The number of elements, as the standard has it. Called as PyTorch's method, it gives the shape or one size."""

    shape: Shape

    def __call__(self, dim: int | None = None) -> Any:
        return _sizes(self.shape, dim)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class SymbolicCount(sizes.Size):
    """The same for a symbolic shape."""

    __slots__ = ("_count", "shape")

    def __init__(self, count: sizes.Size, shape: Shape) -> None:
        self._count, self.shape = count, shape

    def __getattr__(self, name: str) -> Any:
        return getattr(self._count, name)

    def plain(self) -> Any:
        return self._count

    def __call__(self, dim: int | None = None) -> Any:
        return _sizes(self.shape, dim)
