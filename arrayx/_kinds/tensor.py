"""The kind of array that has PyTorch's methods."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, NamedTuple

from arrayx import _shorthands as shorthands
from arrayx._api.arguments.operands import either
from arrayx._api.extensions import torch_methods
from arrayx._api.standard import elementwise, indexing, manipulation, searching, sorting, statistics
from arrayx._base.shapes import Shape, as_axis
from arrayx._base.sizes import Size
from arrayx._base.traits import TENSOR, TORCH
from arrayx._core.array import ArrayState, construct_as
from arrayx._kinds.array import Array


class ValuesAndIndices(NamedTuple):
    """Elements, and their places along an axis."""

    values: Array
    indices: Array


def _sizes(shape: Shape, dim: int | None) -> Any:
    return shape if dim is None else shape[as_axis(dim, len(shape), "size")]


class _Count(int):
    """The number of elements, as the standard has it. Called as PyTorch's method, it gives the shape or one size."""

    shape: Shape

    def __call__(self, dim: int | None = None) -> Any:
        return _sizes(self.shape, dim)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _SymbolicCount(Size):
    """The same for a symbolic shape."""

    __slots__ = ("_count", "shape")

    def __init__(self, count: Size, shape: Shape) -> None:
        self._count, self.shape = count, shape

    def __getattr__(self, name: str) -> Any:
        return getattr(self._count, name)

    def plain(self) -> Any:
        return self._count

    def __call__(self, dim: int | None = None) -> Any:
        return _sizes(self.shape, dim)


def _picked(x: Array, indices: Array, dim: int, keepdim: bool) -> ValuesAndIndices:
    values = indexing.take_along_axis(x, indices, axis=dim)
    return ValuesAndIndices(*[y if keepdim else manipulation.squeeze(y, dim) for y in (values, indices)])


def _extreme(whole: Callable[..., Array], place: Callable[..., Array], pairwise: Any) -> Callable[..., Any]:
    name = whole.__name__

    def method(
        x: Array, /, dim: Any = None, keepdim: bool = False, *, axis: Any = None, keepdims: bool = False
    ) -> Any:
        dim, keepdim = either(name, dim, axis, None), keepdim or keepdims
        if isinstance(dim, Array):
            return pairwise(x, dim)
        if dim is None or isinstance(dim, tuple):
            return whole(x, dim, keepdims=keepdim)
        if not x.ndim:
            x, keepdim = x[None], False
        return _picked(x, place(x, dim, keepdims=True), dim, keepdim)

    method.__name__ = name
    method.__doc__ = (
        f"`{name}` of all elements; along `dim`, values and indices; with another array, of each pair."
    )
    return method


def _spread(function: Callable[..., Array]) -> Callable[..., Array]:
    def method(
        x: Array, /, dim: Any = None, unbiased: Any = None, keepdim: bool = False, **options: Any
    ) -> Array:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        if options.keys().isdisjoint(("correction", "ddof")):
            options["correction"] = unbiased is None or bool(unbiased)
        return function(x, dim=dim, keepdim=keepdim, **options)

    method.__name__ = function.__name__
    method.__doc__ = f"`{function.__name__}`, by default with a correction of 1."
    return method


class Tensor(Array):
    """An `Array` with PyTorch's methods. `tensor`, `from_numpy`, `randn`, modules and loaders make them."""

    __slots__ = ()
    __module__ = "arrayx"

    @property
    def size(self) -> Any:  # type: ignore[override]
        """The number of elements, which can also be called: `size()` is the shape, and `size(0)` its first entry."""
        count = ArrayState.size.__get__(self)  # type: ignore[attr-defined]
        if type(count) is builtins.int:
            count = _Count(count)
            count.shape = self.shape
            return count
        return _SymbolicCount(count, self.shape)

    max = _extreme(statistics.max, searching.argmax, elementwise.maximum)
    min = _extreme(statistics.min, searching.argmin, elementwise.minimum)
    var = _spread(statistics.var)
    std = _spread(statistics.std)
    transpose = torch_methods.transpose
    nonzero = shorthands.nonzero  # type: ignore[assignment]

    def median(self, /, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Any:
        """The lower of the middle elements, or NaN if there is one. Along `dim`, values and indices."""
        x, axis = (manipulation.flat(self), 0) if dim is None or not self.ndim else (self, dim)
        middle = sorting.argsort(x, axis).narrow(axis, (x.shape[axis] - 1) // 2, 1)
        is_nan = x.isnan()
        places = searching.where(is_nan.any(axis, keepdims=True), is_nan.argmax(axis, keepdims=True), middle)
        found = _picked(x, places, axis, keepdim and x is self)
        return found.values if dim is None else found

    def sort(  # type: ignore[override]
        self,
        /,
        dim: builtins.int = -1,
        descending: builtins.bool = False,
        *,
        stable: Any = None,
        axis: Any = None,
    ) -> ValuesAndIndices:
        """The elements in order along an axis, and where each came from. Equal ones keep their order."""
        x, dim = self if self.ndim else self[None], either("sort", dim, axis, -1)
        return _picked(x, sorting.argsort(x, dim, descending=descending), dim, bool(self.ndim))

    def put(self, /, index: Array, source: Array, accumulate: builtins.bool = False) -> Array:  # type: ignore[override]
        """A copy with the elements of `source` at the flat positions `index`."""
        flat, places = manipulation.flat(self), manipulation.flat(index)
        scatter = flat.scatter_add if accumulate else flat.scatter
        return scatter(0, places + (places < 0) * len(flat), manipulation.flat(source)).reshape(self.shape)

    def repeat(self, /, *sizes: Any, **keywords: Any) -> Array:
        """Copies of the whole array side by side."""
        return Array.repeat(self, *sizes, **keywords) if keywords else torch_methods.repeat(self, *sizes)

    def flatten(self, /, *args: Any, **options: Any) -> Array:
        """The axes from `start_dim` to `end_dim` merged into one: a view where the layout allows."""
        return Array.flatten(self, *(args if args or options else [0]), **options)


construct_as(Tensor, TENSOR, TORCH)
