"""The methods of the base `Array` that NumPy and PyTorch both have, with other meanings.

A call that only one of the two reads has that meaning. One that they read differently is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from arrayx._api.aliasing.memory_order import read_only
from arrayx._api.arguments.default_dtype import as_written
from arrayx._api.standard import linear_algebra, manipulation, statistics
from arrayx._core.array import Array
from arrayx._kinds import shorthands as shorthands, torch_methods
from arrayx._kinds.formulas import of_numpy, or_numpy


def refuse(name: str, numpy: str, torch: str) -> NoReturn:
    raise TypeError(
        f"{name}: NumPy and PyTorch read this call differently, and this is a plain Array. For NumPy's meaning write "
        f"{numpy}; for PyTorch's, {torch}"
    )


def extreme(function: Callable[..., Array]) -> Callable[..., Array]:
    name = function.__name__
    general = or_numpy(function, name, "out initial where")

    def method(x: Array, /, axis: Any = None, *args: Any, **options: Any) -> Array:
        if "dim" in options or not (axis is None or isinstance(axis, tuple)):
            refuse(
                name,
                f"x.a{name}(axis), which gives the values",
                f"arrayx.as_tensor(x).{name}(dim)",
            )
        return general(x, axis, *args, **options)

    method.__name__ = name
    method.__doc__ = f"`{name}` over all axes, or over a tuple of them. For one axis, use `a{name}`."
    return method


def spread(function: Callable[..., Array]) -> Callable[..., Array]:
    name = function.__name__
    general = or_numpy(function, name, "dtype out where mean")

    def method(x: Array, /, *args: Any, **options: Any) -> Array:
        if options.keys().isdisjoint(("ddof", "correction", "unbiased")) and len(args) < 4:
            refuse(name, f"x.{name}(correction=0), which divides by n", f"x.{name}(correction=1)")
        return general(x, *args, **options)

    method.__name__ = name
    method.__doc__ = f"`{name}`, for which `correction`, `ddof` or `unbiased` has to be given."
    return method


max: Callable[..., Array] = extreme(statistics.max)
min: Callable[..., Array] = extreme(statistics.min)
var: Callable[..., Array] = spread(statistics.var)
std: Callable[..., Array] = spread(statistics.std)


def median(x: Array, /, *args: Any, **options: Any) -> NoReturn:
    """Refused: NumPy takes the mean of the middle two, and PyTorch the lower."""
    refuse("median", "arrayx.median(x)", "arrayx.as_tensor(x).median()")


def sort(x: Array, /, *args: Any, **options: Any) -> NoReturn:
    """Refused: NumPy sorts in place, and PyTorch returns values and indices."""
    refuse(
        "sort", "x[...] = arrayx.sort(x)", "arrayx.as_tensor(x).sort(). arrayx.sort(x) gives a sorted copy"
    )


def put(x: Array, /, *args: Any, **options: Any) -> NoReturn:
    """Refused: NumPy writes in place, and PyTorch returns a copy."""
    refuse("put", "arrayx.numpy.put(x, indices, values)", "arrayx.as_tensor(x).put(indices, values)")


def nonzero(x: Array, /, *, as_tuple: bool | None = None) -> Any:
    """The index of each non-zero element as a row; or, with `as_tuple=True`, an array of them for each axis."""
    if as_tuple is None:
        refuse("nonzero", "arrayx.nonzero(x), an array for each axis", "x.nonzero(as_tuple=False)")
    return shorthands.nonzero(x, as_tuple=as_tuple)


def transpose(x: Array, /, *axes: Any, **dims: Any) -> Array:
    """A view with two axes exchanged, with all in the given order, or without any, reversed."""
    if x.ndim == len(axes) == 2 and axes[0] in (0, -2) and axes[1] in (1, -1):
        refuse("transpose", "x.permute(0, 1), which changes nothing", "x.swapaxes(0, 1)")
    return torch_methods.transpose(x, *axes, **dims)


def repeat(x: Array, /, *sizes: Any, **keywords: Any) -> Array:
    """With `axis` or `repeats`, each element repeated. With a count for each axis, the whole array."""
    is_one_count = len(sizes) == 1 and not isinstance(sizes[0], tuple | list)
    if keywords or (is_one_count and x.ndim > 1):
        return of_numpy("repeat")(x, *sizes, **keywords)  # type: ignore[no-any-return]
    if (
        is_one_count
        or (len(sizes) == 2 and sizes[1] < x.ndim)
        or (len(sizes) == 1 and len(sizes[0]) in (1, x.size))
    ):
        refuse("repeat", "arrayx.repeat(x, count), which repeats each element", "x.tile(counts)")
    return torch_methods.repeat(x, *sizes)


def flatten(x: Array, /, *args: Any, **options: Any) -> Array:
    """With `start_dim` or `end_dim`, a view with those axes merged. With NumPy's `order`, a flat copy.

    Without either it is read-only, since a write would reach this array in PyTorch, and not in NumPy.
    """
    if "order" in options or (args and isinstance(args[0], str)):
        return torch_methods.clone(of_numpy("ravel")(x, *args, **options))
    if args or options:
        return torch_methods.flatten(x, *args, **options)
    return read_only(manipulation.flat(x))


@as_written
def dot(x1: Array, x2: Any, /, out: Any = None) -> Array:
    """NumPy's `dot`, which for vectors is PyTorch's."""
    if out is None and x1.ndim > 0 and 0 < getattr(x2, "ndim", 0) <= 2:
        return linear_algebra.matmul(x1, x2)
    return of_numpy("dot")(x1, x2, out)  # type: ignore[no-any-return]
