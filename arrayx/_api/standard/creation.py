"""Functions that create arrays from a shape or a rule."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, Unpack

import numpy as np

from arrayx._api.arguments.creation_options import Options, Request, ShapeLike, shape_from
from arrayx._api.arguments.default_dtype import defaulted
from arrayx._api.arguments.operands import Operand, as_array, common_dtype, converted, either
from arrayx._api.extensions.sparse import SparseArray
from arrayx._api.interop.conversion import placed
from arrayx._base import dtypes
from arrayx._base.devices import Device, DeviceLike
from arrayx._base.dtypes import DTypeLike
from arrayx._base.layouts import sparse_coo
from arrayx._base.shapes import Shape, as_int, as_shape
from arrayx._base.sizes import Size, at_most, most
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.tracers import carries_derivative
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure import layout
from arrayx._prims.structure.ranges import iota, positions


def zeros(
    shape: ShapeLike,
    *more: int,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """An array of zeros, of the default dtype unless one is given. The shape is a tuple or separate integers."""
    return Request("zeros", dtype, device, options).filled(shape_from(shape, more, "zeros"), 0, defaulted())


def ones(
    shape: ShapeLike,
    *more: int,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """An array of ones, of the default dtype unless one is given. The shape is a tuple or separate integers."""
    return Request("ones", dtype, device, options).filled(shape_from(shape, more, "ones"), 1, defaulted())


def empty(
    shape: ShapeLike,
    *more: int,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """An array to be written to before it is read."""
    return Request("empty", dtype, device, options).filled(shape_from(shape, more, "empty"), 0, defaulted())


def full(
    shape: ShapeLike,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """An array with `fill_value` everywhere. That may be an array, which passes on its device and history."""
    request = Request("full", dtype, device, options, fill_value if isinstance(fill_value, Array) else None)
    natural = defaulted(common_dtype("full", [fill_value]), [fill_value])
    return request.filled(as_shape(shape, "full"), fill_value, natural)


def _like(
    op: str, x: Array, value: Any, dtype: DTypeLike | None, device: DeviceLike | None, options: Options
) -> Array:
    like = x.values() if isinstance(x, SparseArray) else as_array(x, op)
    if isinstance(x, SparseArray):
        options = {"layout": sparse_coo, **options}
    return Request(op, dtype, device, options, like).filled(getattr(x, "shape", ()), value, like.dtype)


def zeros_like(
    x: Array,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """Zeros with the shape of `x` and, by default, its dtype and device."""
    return _like("zeros_like", x, 0, dtype, device, options)


def ones_like(
    x: Array,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """Ones with the shape of `x` and, by default, its dtype and device."""
    return _like("ones_like", x, 1, dtype, device, options)


def empty_like(
    x: Array,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """`empty` with the shape of `x` and, by default, its dtype and device."""
    return _like("empty_like", x, 0, dtype, device, options)


def full_like(
    x: Array,
    /,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """`full` with the shape of `x` and, by default, its dtype and device."""
    return _like("full_like", x, fill_value, dtype, device, options)


def _first_array(*values: Any) -> Array | None:
    return next((value for value in values if isinstance(value, Array)), None)


def _real_number(value: Any) -> int | float:
    number = value.item() if isinstance(value, Array | np.generic | np.ndarray) else value
    if not isinstance(number, int | float):
        raise TypeError(f"arange: start, stop and step must be real numbers, not {value!r}")
    return number


def arange(
    start: Operand,
    stop: Operand | None = None,
    step: Operand = 1,
    *,
    end: Operand | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """The values from `start` up to but without `stop`, `step` apart. One argument alone is `stop`."""
    stop = either("arange", stop, end, None, "stop and end")
    request = Request("arange", dtype, device, options, _first_array(start, stop, step))
    if stop is None:
        start, stop = 0, start
    first, last, stride = map(_real_number, (start, stop, step))
    if stride == 0 or not all(isinstance(n, int) or math.isfinite(n) for n in (first, last, stride)):
        raise ValueError(
            f"arange: cannot count from {first} to {last} in steps of {stride}; "
            "all three must be finite, and the step not 0"
        )
    whole = all(isinstance(number, int) for number in (first, last, stride))
    if whole:
        count = (last - first + stride - (1 if stride > 0 else -1)) // stride
    else:
        count = math.ceil((last - first) / stride)
    shape = as_shape(most(count, 0), "arange")
    wanted = dtypes.int64 if whole else defaulted()
    if dtype is not None or options.get("out") is not None:
        wanted = request.dtype or wanted
    request.check_fits(shape, wanted)

    exact = whole and wanted not in dtypes.INEXACT
    if exact:
        for value in (first, first + (count - 1) * stride) if not at_most(count, 0) else ():
            request.number(value, wanted)  # raises if it does not fit
        # Arithmetic modulo 2**64 is right for every integer dtype, uint64 included.
        first, stride = (
            n if isinstance(n, Size) else (int(n) + 2**63) % 2**64 - 2**63 for n in (first, stride)
        )
    work = dtypes.int64 if exact else dtypes.float64
    result = iota(shape[0], request.device, work)
    if not exact:
        stride = (first + stride) - first or stride  # the spacing that NumPy uses
    for value, given, neutral, apply in ((stride, step, 1, operator.mul), (first, start, 0, operator.add)):
        if isinstance(given, Array) and carries_derivative(live(given)):
            result = apply(result, cast(given, work))
        elif value != neutral:
            result = apply(result, request.number(value, work))
    return request.finish(cast(result, wanted))


def _spaced(request: Request, start: Operand, stop: Operand, num: Any, endpoint: bool) -> Array:
    """Evenly spaced values along a new first axis. As in NumPy, only ends in single precision are kept so."""
    if num is None:
        raise TypeError(f"{request.op}: the number of values, num, is missing")
    (count,) = as_shape(as_int(num, request.op, "num"), request.op)
    request.check_fits((count,), dtypes.float64)
    natural = common_dtype(request.op, [start, stop])
    single = natural in (dtypes.float32, dtypes.complex64) and (request.dtype or natural) is natural
    work = natural if single else dtypes.promote(natural, dtypes.float64)
    first, last = (
        request.number(end, work)
        if dtypes.scalar_dtype(end)
        else placed(cast(as_array(end, request.op), work), request.device)
        for end in (start, stop)
    )
    places = positions(count, 0, 1 + max(first.ndim, last.ndim), first)
    index = cast(places, dtypes.real_of(work))
    divisions = most(count - endpoint, 1)
    span = last - first
    # Where the span overflows, its halves do not.
    halves = (index * ((last / 2 - first / 2) / divisions) + first / 2) * 2
    result = choose(span.isinf(), halves, index * (span / divisions) + first)
    result = choose(places == 0, first, result)
    return choose(places == divisions, last, result) if endpoint and not at_most(count, 1) else result


def _finish_spaced(request: Request, result: Array, start: Operand, stop: Operand, explicit: bool) -> Array:
    natural = common_dtype(request.op, [start, stop])
    natural = defaulted(natural if natural in dtypes.INEXACT else dtypes.float64, [start, stop])
    wanted = request.dtype if explicit and request.dtype else natural
    return request.finish(
        converted(result if wanted in dtypes.INEXACT else result.floor(), wanted, request.op)
    )


def _stop(op: str, stop: Operand | None, end: Operand | None) -> Operand:
    if stop is None and end is None:
        raise TypeError(f"{op}: stop is missing")
    return either(op, stop, end, None, "stop and end")  # type: ignore[no-any-return]


def linspace(
    start: Operand,
    stop: Operand | None = None,
    num: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
    end: Operand | None = None,
    steps: int | None = None,
    **options: Unpack[Options],
) -> Array:
    """`num` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint`."""
    stop = _stop("linspace", stop, end)
    request = Request("linspace", dtype, device, options, _first_array(start, stop))
    result = _spaced(request, start, stop, either("linspace", num, steps, None, "num and steps"), endpoint)
    return _finish_spaced(request, result, start, stop, dtype is not None or options.get("out") is not None)


def logspace(
    start: Operand,
    stop: Operand | None = None,
    num: int | None = None,
    base: float = 10.0,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
    end: Operand | None = None,
    steps: int | None = None,
    **options: Unpack[Options],
) -> Array:
    """`base` to the power of each value of `linspace(start, stop, num)`."""
    stop = _stop("logspace", stop, end)
    request = Request("logspace", dtype, device, options, _first_array(start, stop))
    count = either("logspace", num, steps, None, "num and steps")
    result = base ** _spaced(request, start, stop, 50 if count is None else count, endpoint)
    return _finish_spaced(request, result, start, stop, dtype is not None or options.get("out") is not None)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """A matrix with ones on diagonal `k` (above the main one if positive) and zeros elsewhere."""
    request = Request("eye", dtype, device, options)
    shape = as_shape((n_rows, n_rows if n_cols is None else n_cols), "eye")
    wanted = request.dtype or defaulted()
    if request.sparse:
        start = max(-as_int(k, "eye", "k"), 0), max(k, 0)
        count = max(min(shape[0] - start[0], shape[1] - start[1]), 0)
        return request.diagonal(shape, start, count, wanted)
    request.check_fits(shape, wanted)
    rows, columns = _rows_and_columns(shape, as_int(k, "eye", "k"), request.device)
    return request.finish(cast(rows == columns, wanted))


def _rows_and_columns(shape: Shape, k: int, device: Device) -> tuple[Array, Array]:
    """Two arrays that broadcast to a matrix, and are equal on its diagonal `k`."""
    k = k if isinstance(k, Size) else max(-(2**62), min(k, 2**62))
    return positions(shape[-2], 0, 2, device) + k, positions(shape[-1], 1, 2, device)


def _triangle(op: str, x: Array, k: int, lower: bool) -> Array:
    x = as_array(x, op)
    if x.ndim < 2:
        raise ValueError(f"{op}: expected matrices, but the array has shape {x.shape}")
    rows, columns = _rows_and_columns(x.shape, as_int(k, op, "k"), x.device)
    return choose(columns <= rows if lower else columns >= rows, x, 0)


def tril(x: Array, /, k: int = 0, *, diagonal: int | None = None) -> Array:
    """Each matrix with zeros above diagonal `k`."""
    return _triangle("tril", x, either("tril", k, diagonal, 0, "k and diagonal"), lower=True)


def triu(x: Array, /, k: int = 0, *, diagonal: int | None = None) -> Array:
    """Each matrix with zeros below diagonal `k`."""
    return _triangle("triu", x, either("triu", k, diagonal, 0, "k and diagonal"), lower=False)


def meshgrid(*arrays: Array, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """The coordinates of a grid, one array for each vector. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    vectors = [as_array(x, "meshgrid") for x in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = tuple(vectors[axis].size for axis in axes)
    return tuple(
        layout.fill(
            layout.reshape(x, shape=tuple(n if k == axis else 1 for k, n in enumerate(shape))), shape=shape
        )
        for x, axis in zip(vectors, axes)
    )
