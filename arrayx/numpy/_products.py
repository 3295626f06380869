"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx.numpy._calls import (
    ArrayLike,
    DTypeLike,
    as_array,
    as_dtype,
    cast_to,
    check_cast,
    native,
    native_in,
    native_with_safe_out,
    optional_dtype,
)
from arrayx.numpy._creation import in_order
from arrayx.numpy._shapes import diagonal


@native
def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    x, y = as_array(a), as_array(b)
    if not x.shape or not (shape := y.shape):
        return x * y
    return x @ y if len(shape) <= 2 else ax.tensordot(x, y, ([-1], [-2]))


@native
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    x = as_array(a).reshape(-1)
    return (x.conj() if x.dtype.kind == "c" else x) @ as_array(b).reshape(-1)


@native
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    x, y = as_array(a), as_array(b)
    return ax.tensordot(x, y, ([-1], [-1])) if x.ndim and y.ndim else x * y


@native_with_safe_out
def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    return ax.linalg.outer(as_array(a).reshape(-1), as_array(b).reshape(-1))


@native
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    return ax.tensordot(as_array(a), as_array(b), tuple(axes) if np.iterable(axes) else axes)


@native
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    x, y = as_array(a), as_array(b)
    pairs = list(itertools.zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1))[::-1]
    x, y = x.reshape([k for m, _ in pairs for k in (m, 1)]), y.reshape([k for _, n in pairs for k in (1, n)])
    return (x * y).reshape([m * n for m, n in pairs])


@native
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y = ax.moveaxis(as_array(a), axisa, -1), ax.moveaxis(as_array(b), axisb, -1)
    product = ax.linalg.cross(*[ax.pad(part, (0, 1)) if part.shape[-1] == 2 else part for part in (x, y)])
    return product[..., 2] if x.shape[-1] == y.shape[-1] == 2 else ax.moveaxis(product, -1, axisc)


@native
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


@native_in(np, "safe")
def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: DTypeLike = None,
    order: str = "K",
    casting: str = "safe",
) -> Array:
    """`numpy.einsum`, on any device. The result is never a view."""
    if not operands:
        raise ValueError("einsum: there must be at least one operand")
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise ValueError(f"einsum: {casting!r} is not one of the casting rules, such as 'safe' or 'unsafe'")
    arguments = _with_operands(operands, as_array)
    if dtype is not None:
        _with_operands(arguments, lambda x: check_cast("einsum", x.dtype, as_dtype(dtype), casting))
        arguments = _with_operands(arguments, lambda x: cast_to(x, dtype))
    return in_order(ax.einsum(*arguments, dtype=optional_dtype(dtype), optimize=optimize), order)


@native
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    return np.einsum_path(
        *_with_operands(operands, lambda x: np.broadcast_to(0.0, as_array(x).shape)), optimize=optimize
    )
