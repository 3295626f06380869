"""NumPy's Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.direct_calls import FUSES
from arrayx.numpy._calls import (
    ArrayLike,
    Axes,
    Unsupported,
    as_array,
    axis_of,
    inexact,
    native_in,
    operand,
)

_native = native_in(np.fft, casting="same_kind")
_fusing = native_in(np.fft, FUSES)


def _along_one(
    function: Callable[..., Array], a: ArrayLike, n: int | None, axis: int, norm: str | None
) -> Array:
    return function(inexact(a), n, axis, norm or "backward")


def _along_several(
    function: Callable[..., Array], a: ArrayLike, s: Any, axes: Any, norm: str | None
) -> Array:
    x = inexact(a)
    if s is not None and any(size is None for size in s):  # NumPy deprecates it
        raise Unsupported
    if axes is None and s is not None:
        axes = range(-len(s), 0)
    if axes is not None and len({axis_of(x, axis) for axis in axes}) < len(axes):
        raise Unsupported
    return function(x, s, axes, norm or "backward")


@_native
def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Array:
    return _along_one(ax.fft.fft, a, n, axis, norm)


@_native
def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Array:
    return _along_one(ax.fft.ifft, a, n, axis, norm)


@_native
def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Array:
    return _along_one(ax.fft.rfft, a, n, axis, norm)


@_native
def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Array:
    return _along_one(ax.fft.irfft, a, n, axis, norm)


@_native
def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Array:
    return _along_one(ax.fft.hfft, a, n, axis, norm)


@_native
def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Array:
    return _along_one(ax.fft.ihfft, a, n, axis, norm)


@_native
def fft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Array:
    return _along_several(ax.fft.fftn, a, s, axes, norm)


@_native
def fftn(a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    return _along_several(ax.fft.fftn, a, s, axes, norm)


@_native
def ifft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Array:
    return _along_several(ax.fft.ifftn, a, s, axes, norm)


@_native
def ifftn(a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    return _along_several(ax.fft.ifftn, a, s, axes, norm)


@_native
def rfft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Array:
    return _along_several(ax.fft.rfftn, a, s, axes, norm)


@_native
def rfftn(a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    return _along_several(ax.fft.rfftn, a, s, axes, norm)


@_native
def irfft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Array:
    return _along_several(ax.fft.irfftn, a, s, axes, norm)


@_native
def irfftn(a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Array:
    return _along_several(ax.fft.irfftn, a, s, axes, norm)


@_fusing
def fftshift(x: ArrayLike, axes: Axes = None) -> Array:
    return ax.fft.fftshift(as_array(x), axes)


@_fusing
def ifftshift(x: ArrayLike, axes: Axes = None) -> Array:
    return ax.fft.ifftshift(as_array(x), axes)


@_native
def fftfreq(n: int, d: ArrayLike = 1.0, device: Any = None) -> Array:
    spacing = operand(d)
    if isinstance(spacing, Array):
        return ax.fft.fftfreq(n, device=device) / spacing
    return ax.fft.fftfreq(n, spacing, device=device)


@_native
def rfftfreq(n: int, d: ArrayLike = 1.0, device: Any = None) -> Array:
    spacing = operand(d)
    if isinstance(spacing, Array):
        return ax.fft.rfftfreq(n, device=device) / spacing
    return ax.fft.rfftfreq(n, spacing, device=device)
