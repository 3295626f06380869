"""Distributions, as functions of random words."""

from __future__ import annotations

import math
from typing import Any, Unpack

from arrayx._api.arguments.creation_options import Options, Request, ShapeLike, shape_from
from arrayx._api.arguments.default_dtype import defaulted
from arrayx._api.arguments.operands import Operand, as_array, common_dtype
from arrayx._api.standard.sorting import argsort
from arrayx._base import dtypes, shapes
from arrayx._base.devices import DeviceLike
from arrayx._base.dtypes import DType, DTypeLike
from arrayx._base.shapes import Shape, as_int, as_shape
from arrayx._base.traits import TENSOR
from arrayx._core.array import Array
from arrayx._core.dispatch import common_device
from arrayx._prims.along_axes import reductions, sorting
from arrayx._prims.checks import require
from arrayx._prims.elementwise import casts
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.random import high_product
from arrayx._prims.structure import layout, slicing
from arrayx.random._generator import Generator, words

_DIGITS = {dtypes.float16: 11, dtypes.bfloat16: 8, dtypes.float32: 24, dtypes.float64: 53}


def _words(request: Request, shape: Shape, generator: Generator | None) -> Array:
    request.check_fits(shape, dtypes.uint64)
    return words(shape, request.device, generator)


def _fraction(bits: Array, dtype: DType = dtypes.float64) -> Array:
    """Words as numbers in [0, 1), with as many of their leading bits as the dtype holds exactly."""
    digits = _DIGITS[dtype]
    return cast(cast(bits >> (64 - digits), dtypes.int64), dtype) * 2.0**-digits


def _floating(request: Request) -> DType:
    dtype = request.dtype or defaulted()
    if dtype not in dtypes.INEXACT:
        raise TypeError(
            f"{request.op}: the dtype must be floating, not {dtype.name}; randint() draws integers"
        )
    return dtype


def _uniform(request: Request, shape: Shape, generator: Generator | None) -> Array:
    dtype = _floating(request)
    if dtype.kind == "c":
        parts = _fraction(_words(request, (2, *shape), generator), dtypes.real_of(dtype))
        return casts.make_complex(parts[0], parts[1])
    return _fraction(_words(request, shape, generator), dtype)


def _standard_normal(request: Request, shape: Shape, dtype: DType, generator: Generator | None) -> Array:
    """Box and Muller's transform: each pair of words gives a point of the plane."""
    size = math.prod(shape)
    work = dtypes.promote(dtypes.real_of(dtype), dtypes.float32)
    fractions = _fraction(_words(request, (2, size if dtype.kind == "c" else -(-size // 2)), generator))
    radius = (cast(1 - fractions[0], work).log() * (-1 if dtype.kind == "c" else -2)).sqrt()
    angle = cast(fractions[1], work) * math.tau
    x, y = radius * angle.cos(), radius * angle.sin()
    if dtype.kind == "c":
        return layout.reshape(casts.make_complex(x, y), shape=shape)
    return cast(layout.reshape(layout.concat(x, y[: size // 2], axis=0), shape=shape), dtype)


def _size(op: str, shape: Any, more: tuple[int, ...], size: Any) -> Shape:
    if (shape is None) == (size is None):
        raise TypeError(f"{op}: give the size once, as a tuple or as separate integers")
    return shape_from(size if shape is None else shape, more, op)


def rand(
    shape: ShapeLike | None = None,
    *more: int,
    size: ShapeLike | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """Uniform numbers in [0, 1). The shape is a tuple or separate integers."""
    request = Request("rand", dtype, device, options, dialect=TENSOR)
    return request.finish(_uniform(request, _size("rand", shape, more, size), generator))


def randn(
    shape: ShapeLike | None = None,
    *more: int,
    size: ShapeLike | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """Normal numbers of mean 0 and variance 1. The shape is a tuple or separate integers."""
    request = Request("randn", dtype, device, options, dialect=TENSOR)
    sizes = _size("randn", shape, more, size)
    return request.finish(_standard_normal(request, sizes, _floating(request), generator))


def rand_like(
    x: Array,
    /,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """`rand` with the shape of `x` and, by default, its dtype and device."""
    request = Request("rand_like", dtype, device, options, as_array(x, "rand_like"))
    return request.finish(_uniform(request, x.shape, generator))


def randn_like(
    x: Array,
    /,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """`randn` with the shape of `x` and, by default, its dtype and device."""
    request = Request("randn_like", dtype, device, options, as_array(x, "randn_like"))
    return request.finish(_standard_normal(request, x.shape, _floating(request), generator))


def _normal(
    request: Request, mean: Any, std: Any, shape: Shape, dtype: DType, generator: Generator | None
) -> Array:
    noise = _standard_normal(request, shape, dtype, generator)
    if isinstance(std, Array):
        noise = require(noise, std >= 0, message=f"{request.op}: every std must be zero or more")
    elif not std >= 0:
        raise ValueError(f"{request.op}: std must be zero or more, not {std}")
    return cast(noise * std + mean, dtype)


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: ShapeLike | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """Normal numbers. `mean` and `std` are numbers or arrays, which broadcast to `size` and get gradients."""
    given = [x if dtypes.scalar_dtype(x) else as_array(x, "normal") for x in (mean, std)]
    arrays = [x for x in given if isinstance(x, Array)]
    like = next((x for x in arrays if x.device is common_device("normal", arrays)), None)
    request = Request("normal", dtype, device, options, like, TENSOR)
    request.committed |= any(x._committed for x in arrays)
    if dtype is None and options.get("out") is None:
        natural = common_dtype("normal", given)
        request.dtype = defaulted(natural if natural in dtypes.INEXACT else dtypes.float64, given)
    shape = shapes.broadcast("normal", *(x.shape for x in arrays))
    if size is not None:
        shapes.check_broadcasts_to(shape, shape := as_shape(size, "normal"), "normal")
    elif not arrays and (out := options.get("out")) is not None and out.size:
        shape = out.shape
    mean, std = (x.to(request.device) if isinstance(x, Array) else x for x in given)
    return request.finish(_normal(request, mean, std, shape, _floating(request), generator))


def whole_numbers(dtype: DType) -> tuple[int, int]:
    """The ends of the range of integers that a dtype holds without gaps."""
    if dtype in dtypes.INEXACT:
        most = 2 ** _DIGITS[dtypes.real_of(dtype)]
        return -most, most
    return dtypes.LIMITS.get(dtype, (0, 1))


def _integers(request: Request, low: Any, high: Any, shape: Shape, generator: Generator | None) -> Array:
    op, dtype = request.op, request.dtype or dtypes.int64
    if high is None:
        low, high = 0, low
    low, high = as_int(low, op, "low"), as_int(high, op, "high")
    least, most = whole_numbers(dtype)
    if not least <= low < high <= most + 1:
        raise ValueError(f"{op}: cannot draw {dtype.name} from {low} up to but without {high}")
    span = request.number((high - low) % 2**64, dtypes.uint64)
    if high - low <= 2**32:
        offsets = _words(request, shape, generator) % span
    else:  # a fraction of 128 bits, times the span, so that no value is noticeably favoured
        upper, lower = _words(request, (2, *shape), generator)
        rest = upper * span
        offsets = high_product(upper, span) + (rest + high_product(lower, span) < rest)
        offsets = upper if high - low == 2**64 else offsets
    return request.finish(cast(cast(offsets + low % 2**64, dtypes.int64), dtype))


def randint(
    low: int = 0,
    high: int | ShapeLike | None = None,
    size: ShapeLike | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """Uniform integers in [low, high), int64 by default: `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        if not isinstance(high, tuple | list):
            raise TypeError("randint: the size is missing; give it as a tuple, as in randint(0, 10, (3,))")
        high, size = None, high
    return _integers(
        Request("randint", dtype, device, options, dialect=TENSOR),
        low,
        high,
        as_shape(size, "randint"),
        generator,
    )


def randint_like(
    x: Array,
    /,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """`randint` with the shape of `x` and, by default, its dtype and device. One bound alone is `high`."""
    request = Request("randint_like", dtype, device, options, as_array(x, "randint_like"))
    return _integers(request, low, high, x.shape, generator)


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    **options: Unpack[Options],
) -> Array:
    """The integers from 0 to `n - 1` in random order, int64 by default."""
    request = Request("randperm", dtype, device, options, dialect=TENSOR)
    shape, wanted = as_shape(as_int(n, "randperm", "n"), "randperm"), request.dtype or dtypes.int64
    if shape[0] - 1 > whole_numbers(wanted)[1]:
        raise ValueError(f"randperm: {wanted.name} cannot hold the integers below {n}")
    return request.finish(cast(argsort(_words(request, shape, generator)), wanted))


def _coins(request: Request, p: Operand, shape: Shape, generator: Generator | None) -> Array:
    assert request.dtype is not None
    fractions = _fraction(_words(request, shape, generator))
    if isinstance(p, int | float):
        if not 0 <= p <= 1:
            raise ValueError(f"{request.op}: the probability must be between 0 and 1, not {p}")
        return cast(fractions < p, request.dtype)
    p = as_array(p, request.op).to(request.device)
    message = f"{request.op}: every probability must be between 0 and 1"
    return cast(require(fractions < p, (p >= 0) & (p <= 1), message=message), request.dtype)


def bernoulli(
    x: Array, /, p: float | None = None, *, generator: Generator | None = None, out: Array | None = None
) -> Array:
    """Ones with probability `x`, or `p` if that is given, and otherwise zeros, in the shape and dtype of `x`."""
    request = Request("bernoulli", None, None, {"out": out}, x := as_array(x, "bernoulli"))
    return request.finish(_coins(request, x if p is None else p, x.shape, generator))


def multinomial(
    weights: Array,
    /,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Array | None = None,
) -> Array:
    """Positions along the last axis, drawn in proportion to `weights`, separately for each row."""
    weights = as_array(weights, "multinomial")
    request = Request("multinomial", dtypes.int64, None, {"out": out}, weights)
    count = as_int(num_samples, "multinomial", "num_samples")
    if weights.dtype.kind == "c":
        raise TypeError(f"multinomial: the weights must be real, not {weights.dtype.name}")
    if not weights.ndim or count < 1 or weights.shape[-1] < (1 if replacement else count):
        how = "with" if replacement else "without"
        raise ValueError(f"multinomial: cannot draw {count} {how} replacement from shape {weights.shape}")
    w, last = cast(weights.detach(), dtypes.float64).to(request.device), weights.ndim - 1
    needed = 1 if replacement else count
    valid = ((w >= 0) & w.isfinite()).all(last) & ((w > 0).sum(last) >= needed)
    message = (
        f"multinomial: the weights must be finite and not negative, and {needed} or more in each row positive"
    )
    if replacement:
        totals = reductions.cumulative_sum(w / w.amax(last, keepdims=True), axis=last)
        points = (1 - _fraction(_words(request, (*w.shape[:-1], count), generator))) * totals[..., -1:]
        chosen = sorting.searchsorted(totals, points, side="left")
    else:  # the order in which exponential clocks of these rates ring
        waits = (-(-_fraction(_words(request, w.shape, generator))).log1p()).log() - w.log()
        chosen = slicing.slice_along(argsort(choose(w > 0, waits, math.inf)), last, slice(count))
    return request.finish(require(chosen, valid, message=message))


def uniform_(
    x: Array, /, low: float = 0.0, high: float = 1.0, *, generator: Generator | None = None
) -> Array:
    """Fill this array with uniform numbers in [low, high). Returns this array."""
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"uniform_: cannot draw from {low} up to {high}")
    fractions = _uniform(Request("uniform_", None, None, {}, x), x.shape, generator)
    if x.dtype.kind == "c":
        return x.copy_(fractions * (high - low) + complex(low, low))
    wide = cast(fractions, dtypes.float64)
    values = cast((1 - wide) * low + wide * high, x.dtype)
    return x.copy_(choose((values < high) & (values > low), values, low))  # rounding may have reached `high`


def normal_(x: Array, /, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Array:
    """Fill this array with normal numbers. Returns this array."""
    request = Request("normal_", None, None, {}, x)
    return x.copy_(_normal(request, mean, std, x.shape, _floating(request), generator))


def bernoulli_(x: Array, /, p: Operand = 0.5, *, generator: Generator | None = None) -> Array:
    """Fill this array with ones, with probability `p`, and zeros. Returns this array."""
    return x.copy_(_coins(Request("bernoulli_", None, None, {}, x), p, x.shape, generator))


def random_(x: Array, /, low: int, high: int | None = None, *, generator: Generator | None = None) -> Array:
    """Fill this array with uniform integers in [low, high). One bound alone is `high`. Returns this array."""
    return x.copy_(_integers(Request("random_", None, None, {}, x), low, high, x.shape, generator))
