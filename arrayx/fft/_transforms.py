"""The transforms.

`n` and `s` are the lengths of the signal along the transformed axes: the input is cut or padded with zeros to
fit. `norm` says where the factor 1 / n goes: on the "backward" (inverse) transform, on the "forward" one, or
as its root on both ("ortho"). Integers are transformed in double precision, and half precision in single.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from arrayx._api.arguments.operands import as_array, either
from arrayx._base import dtypes
from arrayx._base.shapes import as_axes, as_axis, as_int, as_ints
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.pointwise import QUOTIENT
from arrayx._prims.signals import fourier
from arrayx._prims.structure import layout

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None


class _Call(NamedTuple):
    """The checked arguments of a transform. A size is None where the caller left it open."""

    op: str
    x: Array
    axes: tuple[int, ...]
    sizes: Sequence[int | None]
    norm: str

    def fitted(self, count: int) -> Array:
        """The input at its sizes along the first `count` axes."""
        x = self.x
        for axis, size in zip(self.axes[:count], self.sizes):
            x = fourier.resized(x, axis, self.length(axis, x.shape[axis] if size is None else size))
        return x

    def length(self, axis: int, size: int) -> int:
        if size < 1:
            raise ValueError(
                f"{self.op}: invalid number of data points ({size}) along axis {axis} of shape {self.x.shape}"
            )
        return size

    def mirrored(self) -> _Call:
        return self._replace(norm=fourier.OPPOSITE[self.norm])


def _call(op: str, x: Array, axes: tuple[int, ...], sizes: Sequence[int | None], norm: Norm) -> _Call:
    if norm not in (None, *fourier.OPPOSITE):
        raise ValueError(f"{op}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    x = cast(x, dtypes.promote(QUOTIENT[x.dtype], dtypes.float32))
    return _Call(op, x, axes, sizes, norm or "backward")


def _along(op: str, x: Any, n: int | None, axis: int, dim: int | None, norm: Norm) -> _Call:
    x = as_array(x, op)
    axis = as_axis(either(op, axis, dim, -1), x.ndim, op)
    return _call(op, x, (axis,), (None if n is None else as_int(n, op, "n"),), norm)


def _over(op: str, x: Any, s: Any, axes: Any, dim: Any, norm: Norm) -> _Call:
    x = as_array(x, op)
    axes = either(op, axes, dim, None, "axes and dim")
    given = None if s is None else as_ints(s, op, "each size in s")
    if axes is None and given is not None:
        if len(given) > x.ndim:
            raise ValueError(f"{op}: s {given} has more sizes than shape {x.shape} has axes")
        axes = range(-len(given), 0)
    axes = as_axes(axes, x.ndim, op)
    if given is None:
        return _call(op, x, axes, (None,) * len(axes), norm)
    if len(given) != len(axes):
        raise ValueError(f"{op}: s {given} and axes {axes} differ in length")
    return _call(
        op, x, axes, [x.shape[axis] if size == -1 else size for axis, size in zip(axes, given)], norm
    )


def _over_axes(x: Array, axes: tuple[int, ...], inverse: bool, norm: str) -> Array:
    x = cast(x, dtypes.complex_of(x.dtype))
    return fourier.fft(x, axes=axes, inverse=inverse, norm=norm) if axes else x


def _complex(call: _Call, inverse: bool) -> Array:
    result = _over_axes(call.fitted(len(call.axes)), call.axes, inverse, call.norm)
    return result if call.axes else layout.copy(result)


def _last_axis(call: _Call) -> int:
    if not call.axes:
        raise ValueError(f"{call.op}: there must be at least one axis to transform")
    return call.axes[-1]


def _from_real(call: _Call) -> Array:
    if call.x.dtype.kind == "c":
        raise TypeError(
            f"{call.op}: the input must be real, not {call.x.dtype.name}; use fft(), or take real()"
        )
    half = fourier.rfft(call.fitted(len(call.axes)), axis=_last_axis(call), norm=call.norm)
    return _over_axes(half, call.axes[:-1], False, call.norm)


def _to_real(call: _Call, conjugate: bool = False) -> Array:
    axis, size = _last_axis(call), call.sizes[-1]
    n = call.length(axis, 2 * (call.x.shape[axis] - 1) if size is None else size)
    half = fourier.resized(call.fitted(len(call.axes) - 1), axis, n // 2 + 1)
    half = _over_axes(half.conj() if conjugate else half, call.axes[:-1], True, call.norm)
    return fourier.irfft(half, axis=axis, n=n, norm=call.norm)


def fft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: Norm = "backward", *, dim: int | None = None
) -> Array:
    """The discrete Fourier transform along one axis."""
    return _complex(_along("fft", x, n, axis, dim, norm), inverse=False)


def ifft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: Norm = "backward", *, dim: int | None = None
) -> Array:
    """The inverse of `fft`."""
    return _complex(_along("ifft", x, n, axis, dim, norm), inverse=True)


def fftn(
    x: Array,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    *,
    dim: Sequence[int] | None = None,
) -> Array:
    """`fft` along several axes: by default all, or the last `len(s)`. A size of -1 keeps the axis as it is."""
    return _complex(_over("fftn", x, s, axes, dim, norm), inverse=False)


def ifftn(
    x: Array,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    *,
    dim: Sequence[int] | None = None,
) -> Array:
    """The inverse of `fftn`."""
    return _complex(_over("ifftn", x, s, axes, dim, norm), inverse=True)


def rfft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: Norm = "backward", *, dim: int | None = None
) -> Array:
    """The `n // 2 + 1` terms of non-negative frequency in the `fft` of a real signal."""
    return _from_real(_along("rfft", x, n, axis, dim, norm))


def irfft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: Norm = "backward", *, dim: int | None = None
) -> Array:
    """The real signal of length `n` with this `rfft`. By default `n` is `2 * (terms - 1)`."""
    return _to_real(_along("irfft", x, n, axis, dim, norm))


def rfftn(
    x: Array,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    *,
    dim: Sequence[int] | None = None,
) -> Array:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return _from_real(_over("rfftn", x, s, axes, dim, norm))


def irfftn(
    x: Array,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: Norm = "backward",
    *,
    dim: Sequence[int] | None = None,
) -> Array:
    """The real signal of sizes `s` with this `rfftn`."""
    return _to_real(_over("irfftn", x, s, axes, dim, norm))


def hfft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: Norm = "backward", *, dim: int | None = None
) -> Array:
    """The real `fft`, of length `n`, of a signal with Hermitian symmetry, given by its first half."""
    return _to_real(_along("hfft", x, n, axis, dim, norm).mirrored(), conjugate=True)


def ihfft(
    x: Array, /, n: int | None = None, axis: int = -1, norm: Norm = "backward", *, dim: int | None = None
) -> Array:
    """The inverse of `hfft`."""
    return _from_real(_along("ihfft", x, n, axis, dim, norm).mirrored()).conj()
