"""The frequencies of a transform's terms, and putting them in ascending order."""

from __future__ import annotations

from arrayx._api.arguments.creation_options import Request
from arrayx._api.arguments.default_dtype import defaulted
from arrayx._api.arguments.operands import as_array, either
from arrayx._api.standard.manipulation import roll
from arrayx._base import dtypes
from arrayx._base.devices import DeviceLike
from arrayx._base.dtypes import DTypeLike
from arrayx._base.shapes import Axes, as_axis, as_int, as_ints
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure import layout
from arrayx._prims.structure.ranges import iota


def _frequencies(
    op: str, n: int, d: float | Array, dtype: DTypeLike | None, device: DeviceLike | None, one_sided: bool
) -> Array:
    n = as_int(n, op, "n")
    if n < 1:
        raise ValueError(f"{op}: n must be positive, not {n}")
    spacing = as_array(d, op)
    if spacing.ndim or spacing.dtype.kind == "c":
        raise TypeError(f"{op}: d must be one real number, not {spacing.dtype.name} of shape {spacing.shape}")
    request = Request(
        op, defaulted() if dtype is None else dtype, device, {}, d if isinstance(d, Array) else None
    )
    if request.dtype is None or request.dtype not in dtypes.FLOATING:
        raise TypeError(f"{op}: dtype must be real floating, not {dtype}")
    cycles = iota(n // 2 + 1 if one_sided else n, request.device)
    if not one_sided:
        cycles = choose(cycles > (n - 1) // 2, cycles - n, cycles)
    step = 1 / (n * cast(spacing, dtypes.float64).to(request.device))
    return request.finish(cast(cycles * step, request.dtype))


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each term of `fft`, in cycles per unit, for `n` samples that are `d` units apart."""
    return _frequencies("fftfreq", n, d, dtype, device, one_sided=False)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """The frequency of each term of `rfft`, in cycles per unit, for `n` samples that are `d` units apart."""
    return _frequencies("rfftfreq", n, d, dtype, device, one_sided=True)


def _shift(op: str, x: Array, axes: Axes, dim: Axes, direction: int) -> Array:
    x = as_array(x, op)
    axes = either(op, axes, dim, None, "axes and dim")
    chosen = (
        range(x.ndim) if axes is None else [as_axis(axis, x.ndim, op) for axis in as_ints(axes, op, "axis")]
    )
    return (
        roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], tuple(chosen))
        if chosen
        else layout.copy(x)
    )


def fftshift(x: Array, /, axes: Axes = None, *, dim: Axes = None) -> Array:
    """A spectrum rolled so that frequency zero is in the middle of the given axes, or of all."""
    return _shift("fftshift", x, axes, dim, 1)


def ifftshift(x: Array, /, axes: Axes = None, *, dim: Axes = None) -> Array:
    """The inverse of `fftshift`, which differs from it on axes of odd length."""
    return _shift("ifftshift", x, axes, dim, -1)
