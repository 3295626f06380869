"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.aliasing.strided_views import strided_view
from arrayx._api.interop.direct_calls import FUSES, GROWS
from arrayx._api.interop.numpy_operators import dot_in_front_of
from arrayx.numpy._calls import (
    ArrayLike,
    DTypeLike,
    Unsupported,
    as_array,
    as_dtype,
    cast_to,
    check_cast,
    fusing,
    growing,
    native_in,
    optional_dtype,
)
from arrayx.numpy._creation import in_order
from arrayx.numpy._shapes import diagonal


@dot_in_front_of
@native_in(np, FUSES, "no")
def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    x, y = as_array(a), as_array(b)
    if not x.shape or not (shape := y.shape):
        return x * y
    return x @ y if len(shape) <= 2 else ax.tensordot(x, y, ([-1], [-2]))


@fusing
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    x = as_array(a).reshape(-1)
    return (x.conj() if x.dtype.kind == "c" else x) @ as_array(b).reshape(-1)


@fusing
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    x, y = as_array(a), as_array(b)
    return ax.tensordot(x, y, ([-1], [-1])) if x.ndim and y.ndim else x * y


@native_in(np, GROWS, "same_kind")
def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    return ax.linalg.outer(as_array(a).reshape(-1), as_array(b).reshape(-1))


@fusing
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    return ax.tensordot(as_array(a), as_array(b), tuple(axes) if np.iterable(axes) else axes)


@growing
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    x, y = as_array(a), as_array(b)
    pairs = list(itertools.zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1))[::-1]
    x, y = x.reshape([k for m, _ in pairs for k in (m, 1)]), y.reshape([k for _, n in pairs for k in (1, n)])
    return (x * y).reshape([m * n for m, n in pairs])


@fusing
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y = ax.moveaxis(as_array(a), axisa, -1), ax.moveaxis(as_array(b), axisb, -1)
    product = ax.linalg.cross(*[ax.pad(part, (0, 1)) if part.shape[-1] == 2 else part for part in (x, y)])
    return product[..., 2] if x.shape[-1] == y.shape[-1] == 2 else ax.moveaxis(product, -1, axisc)


@fusing
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None, out: Any = None
) -> Array:
    return diagonal(as_array(a), offset, axis1, axis2).sum(-1, dtype=optional_dtype(dtype))


def _labels(item: Any) -> Any:
    return item.tolist() if isinstance(item, Array | np.ndarray) else item


def _with_operands(arguments: Sequence[Any], convert: Callable[[Any], Any]) -> list[Any]:
    if arguments and isinstance(arguments[0], str):
        return [arguments[0], *map(convert, arguments[1:])]
    pairs = len(arguments) // 2 * 2
    return [convert(item) if k < pairs and not k % 2 else _labels(item) for k, item in enumerate(arguments)]


def _einsum_view(arguments: list[Any], order: Any) -> Array | None:
    """The result, if it only rearranges one operand. NumPy shows how on an array whose strides are single bits."""
    arrays = [item for item in arguments if isinstance(item, Array)]
    if len(arrays) != 1 or not 0 < (x := arrays[0]).ndim <= 24:
        return None
    probe = np.zeros((2,) * x.ndim, bool)
    found = np.einsum(*_with_operands(arguments, lambda _: probe), order=order)
    if getattr(found, "base", None) is not probe:
        return None
    moves = [[int(bool(stride & bit)) for bit in probe.strides] for stride in found.strides]
    sizes = [{size for size, step in zip(x.shape, move) if step} for move in moves]
    if any(len(equal) > 1 for equal in sizes):
        raise ValueError(f"einsum: shape {x.shape} has different sizes for a repeated subscript")
    if len(moves) == x.ndim:
        return x.permute([move.index(1) for move in moves])
    return strided_view(x, [size for (size,) in sizes], moves)


@native_in(np, GROWS, "safe")  # NumPy's does not order the products, and so is slow on all but the least
def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: DTypeLike = None,
    order: str = "K",
    casting: str = "safe",
) -> Array:
    """`numpy.einsum`, on any device. It gives a view where it only rearranges one operand."""
    if not operands:
        raise ValueError("einsum: there must be at least one operand")
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise ValueError(f"einsum: {casting!r} is not one of the casting rules, such as 'safe' or 'unsafe'")
    arrays = [x for x in operands if isinstance(x, Array | np.ndarray)]
    if len(operands) <= 3 and len(arrays) == 1 and isinstance(arrays[0], np.ndarray):
        raise Unsupported  # a view would have to reach it
    arguments = _with_operands(operands, as_array)
    if dtype is None and (view := _einsum_view(arguments, order)) is not None:
        return view
    if dtype is not None:
        _with_operands(arguments, lambda x: check_cast("einsum", x.dtype, as_dtype(dtype), casting))
        arguments = _with_operands(arguments, lambda x: cast_to(x, dtype))
    return in_order(ax.einsum(*arguments, dtype=optional_dtype(dtype), optimize=optimize), order)


@fusing
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    return np.einsum_path(
        *_with_operands(operands, lambda x: np.broadcast_to(0.0, as_array(x).shape)), optimize=optimize
    )
