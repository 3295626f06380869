"""Making arrays."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.aliasing.memory_order import laid_out_as, order_of
from arrayx._api.interop.elements import handed_out
from arrayx._api.interop.host_calls import is_borrowed, placed
from arrayx._base.call_sites import call_for_user
from arrayx.numpy._calls import (
    NUMBERS,
    ArrayLike,
    DTypeLike,
    Unsupported,
    as_array,
    as_dtype,
    as_own,
    by_formula,
    cast_to,
    converted,
    fusing,
    growing,
    is_foreign,
    native,
    operand,
    optional_dtype,
    sizes_of,
)

_FLAGS = (
    "C_CONTIGUOUS",
    "CONTIGUOUS",
    "F_CONTIGUOUS",
    "FORTRAN",
    "ALIGNED",
    "WRITEABLE",
    "OWNDATA",
    "ENSUREARRAY",
)
_REQUIREMENTS = {spelling: name[0] for name in _FLAGS for spelling in (name, name[0])}


def _axes_in(order: str | None, like: Array) -> Sequence[int] | None:
    """The axes of a new array, from the outermost in memory to the innermost. None stands for C order."""
    if order not in (None, *"KACFkacf"):
        raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}")
    order = (order or "K").upper()
    if order == "K" or like.ndim < 2:
        return order_of(like)
    return range(like.ndim)[::-1] if order == "F" or (order == "A" and like.flags.fnc) else None


def _made_in(order: str | None, like: Array, make: Callable[[Array], Array]) -> Array:
    """A new array that `make` computes from `like`, element by element, in one of NumPy's four orders."""
    axes = _axes_in(order, like)
    return make(like) if axes is None else laid_out_as(make(like.permute(tuple(axes))), axes)


def _lies_in(order: str | None, x: Array) -> bool:
    if order in (None, "K", "k", "A", "a"):
        return True
    return x.is_contiguous() if _axes_in(order, x) is None else x.T.is_contiguous()


def in_order(x: Array, order: str | None) -> Array:
    """`x` itself if its elements lie in memory in that order, else a copy whose elements do."""
    return x if _lies_in(order, x) else _made_in(order, x, Array.clone)


def _is_part_of_more(host: Any, source: Any) -> bool:
    """Whether an ndarray made from `source` is a view of what no device holds: a file, records or a subclass."""
    if host.base is None:
        return False
    owner = host.base if isinstance(host.base, np.ndarray) else host
    return is_borrowed(host) or type(source) is not np.ndarray or owner.dtype.kind in "VSUMm"


def _of_ndarray(data: Any, wanted: Any, order: Any, copy: bool | None, device: Any) -> Array:
    as_dtype(data.dtype if wanted is None else wanted)  # NumPy keeps the other byte order, too
    host = np.array(data, wanted, order=order, copy=copy)
    if not host.flags.aligned:
        raise Unsupported
    with ax.default_device("cpu"):
        x = ax.asarray(host)
    target = ax.asarray(False, device=device).device
    if device is None and (target == x.device or copy is False or _is_part_of_more(host, data)):
        return x  # a write has to arrive
    return (
        converted(x, copy=False, device=device)
        if copy is False
        else placed(host, target, device is not None, True)
    )


def _from(data: Any, dtype: DTypeLike, order: str | None, copy: bool | None, device: Any = None) -> Array:
    if isinstance(data, list | tuple) and dtype is not None and np.dtype(dtype) == object:
        # Arrays of different shapes stay its items.
        return np.array(data, object, order=order, copy=copy)  # type: ignore[arg-type, return-value, type-var]
    wanted = optional_dtype(dtype)
    if is_foreign(data):
        inside = getattr(data, "data", None) if hasattr(data, "dims") else None
        data = (
            inside
            if isinstance(inside, Array)
            else data
            if isinstance(data, np.ndarray)
            else np.asarray(data)
        )
    if isinstance(data, np.ndarray):
        return _of_ndarray(data, wanted, order, copy, device)
    if not isinstance(data, Array):
        return in_order(converted(data, wanted, copy=copy, device=device), order)
    if not copy and (wanted is None or wanted is data.dtype) and _lies_in(order, data):
        return data if device is None else converted(data, copy=copy, device=device)
    if copy is False:
        raise ValueError(f"copy=False, but dtype {wanted or data.dtype} in order {order!r} needs a copy")
    is_cast = wanted is not None and wanted is not data.dtype and data.dtype.kind != "c"  # `real` is a view
    return _made_in(
        order, data, lambda x: converted(cast_to(x, wanted), copy=not is_cast or None, device=device)
    )


@fusing
def array(
    object: Any,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
    **more: Any,
) -> Array:
    if more or (subok and is_foreign(object)):
        raise Unsupported
    x = _from(object, dtype, order, copy)
    return x if ndmin <= x.ndim else x[(None,) * (ndmin - x.ndim)]


@by_formula
def asarray(
    a: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    return _from(a, dtype, order, copy, device)


@by_formula
def asanyarray(
    a: Any,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    if isinstance(a, np.ndarray) and is_foreign(a):
        raise Unsupported
    return _from(a, dtype, order, copy, device)


@by_formula
def asarray_chkfinite(a: Any, dtype: DTypeLike = None, order: str | None = None) -> Array:
    x = _from(a, dtype, order, None)
    if not ax.isfinite(x).all():
        raise ValueError("asarray_chkfinite: the array has infinities or NaN")
    return x


@by_formula
def ascontiguousarray(a: Any, dtype: DTypeLike = None, *, like: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@by_formula
def asfortranarray(a: Any, dtype: DTypeLike = None, *, like: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@by_formula
def require(a: Any, dtype: DTypeLike = None, requirements: Any = None, *, like: Any = None) -> Array:
    """An array with the dtype and the flags that are asked for: `a` itself if it has them."""
    is_one = isinstance(requirements, str) and requirements.upper() in _REQUIREMENTS
    wanted = {_REQUIREMENTS[name.upper()] for name in ([requirements] if is_one else requirements or ())}
    if wanted >= {"C", "F"}:
        raise ValueError("require: an array cannot be asked for in both orders, 'C' and 'F'")
    order = "F" if "F" in wanted else "C" if "C" in wanted else None
    x = (asarray if "E" in wanted else asanyarray)(a, dtype, order)
    if not isinstance(x, Array):
        raise Unsupported
    return x if all(x.flags[flag] for flag in wanted - {"E"}) else copy(x, order)


@fusing
def copy(a: Any, order: str | None = "K", subok: bool = False) -> Array:
    return array(a, order=order, subok=subok)


@fusing
def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> Array:
    return _from(as_array(x), np.dtype(dtype), None, copy or None, device)


@by_formula
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    return ax.from_dlpack(x, device=device, copy=copy)


def _made(make: Callable[..., Array], shape: Any, order: str | None, *args: Any, **options: Any) -> Array:
    sizes = sizes_of(shape)
    if order in ("F", "f") and not any(np.ndim(value) for value in args):
        return laid_out_as(make(sizes[::-1], *args, **options), range(len(sizes))[::-1])
    return in_order(make(sizes, *args, **options), order)


@fusing
def zeros(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Array:
    return _made(ax.zeros, shape, order, dtype=as_dtype(dtype), device=device)


@fusing
def ones(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Array:
    return _made(ax.ones, shape, order, dtype=as_dtype(dtype), device=device)


@fusing
def empty(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Array:
    return _made(ax.empty, shape, order, dtype=as_dtype(dtype), device=device)


def _fill_value(value: ArrayLike, dtype: ax.DType | None) -> Any:
    return (
        value
        if type(value) is int or (type(value) is float and math.isfinite(value))
        else cast_to(as_array(value), dtype)
    )


@fusing
def full(
    shape: Any,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    wanted = optional_dtype(dtype)
    return _made(ax.full, shape, order, _fill_value(fill_value, wanted), dtype=wanted, device=device)


def _like(a: ArrayLike, value: ArrayLike, dtype: DTypeLike, order: str, shape: Any, device: Any) -> Array:
    x = as_array(a)
    wanted = optional_dtype(dtype) or x.dtype
    if shape is not None:
        x = ax.broadcast_to(x.detach()[None][:0].sum(), sizes_of(shape))  # it has the device of `a`
    filler = _fill_value(value, wanted)
    if np.ndim(filler):
        return in_order(ax.full_like(x, filler, dtype=wanted, device=device), order)
    return _made_in(order, x, lambda like: ax.full_like(like, filler, dtype=wanted, device=device))


@fusing
def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return _like(a, 0, dtype, order, shape, device)


@fusing
def ones_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return _like(a, 1, dtype, order, shape, device)


@fusing
def empty_like(
    prototype: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return _like(prototype, 0, dtype, order, shape, device)


@fusing
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return _like(a, fill_value, dtype, order, shape, device)


@native
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    return in_order(ax.eye(N, M, k=k, dtype=as_dtype(dtype), device=device), order)


@native
def identity(n: int, dtype: DTypeLike = None, *, like: Any = None) -> Array:
    return eye(n, dtype=dtype)


@native
def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float, *, like: Any = None) -> Array:
    return ax.tril(ones((N, N if M is None else M), dtype), k)


@native
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    if start is None and stop is None:
        raise TypeError("arange: stop is missing")
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    ends = [operand(value) for value in (start, stop, 1 if step is None else step)]
    wanted, natural = optional_dtype(dtype), ax.result_type(*ends)
    if natural.kind == "c" or (
        wanted is not None and wanted.kind in "biu" and ax.isdtype(natural, "real floating")
    ):
        raise Unsupported
    if not isinstance(ends[2], Array) and ends[2] == 0:
        raise ZeroDivisionError("arange: the step is zero")
    given = [
        value if isinstance(value, Array) or type(end) in NUMBERS else end.item()
        for value, end in zip((start, stop, step), ends)
    ]
    return ax.arange(*[1 if value is None else value for value in given], dtype=wanted, device=device)


def _placed(samples: Array, dtype: DTypeLike, axis: int) -> Array:
    return cast_to(ax.moveaxis(samples, 0, axis) if axis else samples, dtype)


@native
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    first, last, num = operand(start), operand(stop), operator.index(num)
    samples = ax.linspace(first, last, num, endpoint=bool(endpoint), device=device)
    low, high = (ax.asarray(end, dtype=samples.dtype) for end in (first, last))
    stays = low.isinf() & (low == high)  # their difference is NaN
    samples = ax.where(stays, low, samples)
    if retstep:
        length = ax.where(stays, 0, high - low)
        step = length / (num - endpoint if num > endpoint else math.nan)
    is_whole = dtype is not None and as_dtype(dtype).kind in "iu"
    samples = _placed(samples.floor() if is_whole else samples, dtype, axis)
    return (samples, step) if retstep else samples


@native
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    base = operand(base)
    if np.ndim(base):
        start, stop, base = ax.broadcast_arrays(as_array(start), as_array(stop), base)
    return _placed(base ** linspace(start, stop, num, endpoint), dtype, axis)


@native
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    first, last = as_array(start), as_array(stop)
    work = ax.result_type(first, last, ax.float64, as_dtype(dtype))
    first, last = ax.broadcast_arrays(cast_to(first, work), cast_to(last, work))
    first = ax.require(first, (first != 0) & (last != 0), "geomspace: the sequence cannot include zero")
    direction = ax.sign(first)
    samples = direction * logspace(ax.log10(first / direction), ax.log10(last / direction), num, endpoint)
    samples[:1] = first
    if endpoint and num > 1:
        samples[-1] = last
    return _placed(samples, dtype, axis)


@growing
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        as_array(x).reshape([-1 if k == axis else 1 for k in range(len(xi))]) for x, axis in zip(xi, axes)
    ]
    return tuple(x.copy() if copy else x for x in (grids if sparse else ax.broadcast_arrays(*grids)))


@native
def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    grids = meshgrid(*[arange(n, dtype=dtype) for n in dimensions], copy=sparse, sparse=sparse, indexing="ij")
    return grids if sparse else ax.stack(grids) if grids else empty(0, dtype)


@by_formula
def fromfunction(
    function: Callable[..., Any],
    shape: Sequence[int],
    *,
    dtype: DTypeLike = float,
    like: Any = None,
    **kwargs: Any,
) -> Any:
    return as_own(call_for_user(function, *handed_out(tuple(indices(shape, dtype))), **kwargs))


@native
def fromiter(iter: Any, dtype: DTypeLike, count: int = -1, *, like: Any = None) -> Array:
    wanted = as_dtype(dtype)
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError(f"fromiter: the iterator has {len(items)} items, not {count}")
    return ax.asarray(items, dtype=wanted)
