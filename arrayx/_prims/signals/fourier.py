"""Discrete Fourier transforms. `norm` is the standard's: it says which direction carries the factor 1 / n."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from arrayx._base import dtypes, keys
from arrayx._base.dtypes import NDArray
from arrayx._base.memory import LARGE
from arrayx._base.primitive import Forward, Routine
from arrayx._base.shapes import Shape, Spec, with_size
from arrayx._base.sizes import at_most, most
from arrayx._base.tilings import beside_axes
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes.reductions import spread_mask
from arrayx._prims.elementwise.casts import real
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure import layout
from arrayx._prims.structure.ranges import positions
from arrayx._prims.structure.slicing import select, slice_along

# The adjoint of a transform is the other direction with this norm.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _library(x: NDArray) -> Any:
    """SciPy's transforms keep their plans and are up to seven times faster, but importing them takes 0.3 s."""
    return np.fft if x.nbytes < LARGE else importlib.import_module("scipy.fft")


def _fft(x: NDArray, axes: tuple[int, ...], inverse: bool, norm: str) -> Any:
    library = _library(x)
    if len(axes) == 1:
        return (library.ifft if inverse else library.fft)(x, None, axes[0], norm)
    return (library.ifftn if inverse else library.fftn)(x, axes=axes, norm=norm)


def _along_axis(g: Array, operand_shape: Shape, axis: int) -> Array:
    return spread_mask(g, (axis,), operand_shape)


def _transform(name: str, mask: Routine = _along_axis, **fields: Any) -> Primitive:
    prim: Primitive = Primitive(
        name,
        mask=(mask,),
        forward=Forward.LINEAR,
        batch=layout.batch_by_shifting(lambda: prim),
        tilings=beside_axes,
        cost=7.0,
        **fields,
    )
    return prim


def resized(x: Array, axis: int, size: int) -> Array:
    """`x` cut to `size` along an axis, or padded with zeros at the end."""
    missing = size - x.shape[axis]
    if at_most(missing, 0):
        return slice_along(x, axis, slice(size)) if missing else x
    zeros = layout.uniform(0, with_size(x.shape, axis, most(missing, 0)), x.dtype, x)
    padded = layout.concat(x, zeros, axis=axis)
    return (
        padded
        if padded.shape[axis] == size
        else select(padded, key=keys.whole(with_size(x.shape, axis, size)))
    )


def _lower_fft(j: Any, x: Any, axes: tuple[int, ...], inverse: bool, norm: str) -> Any:
    if not inverse and len(axes) < 3 and (made := j.operands[0].made_by(rfft)):
        params, (signal,) = made
        if params["norm"] == norm and params["axis"] not in axes:  # one transform spares two transpositions
            return j.np.fft.rfftn(signal.value, axes=(*axes, params["axis"]), norm=norm)
    for start in range(0, len(axes), 3):  # XLA takes three axes at a time
        x = (j.np.fft.ifftn if inverse else j.np.fft.fftn)(x, axes=axes[start : start + 3], norm=norm)
    return x


# Complex to complex, over at least one axis.
fft: Primitive = _transform(
    "fft",
    spec=lambda x, axes, inverse, norm: x,
    numpy=_fft,
    xla=_lower_fft,
    mask=lambda g, axes: spread_mask(g, tuple(sorted(axes)), g.shape),
    vjp=(lambda g, axes, inverse, norm: fft(g, axes=axes, inverse=not inverse, norm=OPPOSITE[norm]),),
)


def _rfft_vjp(g: Array, operand_shape: Shape, axis: int, norm: str) -> Array:
    return real(fft(resized(g, axis, operand_shape[axis]), axes=(axis,), inverse=True, norm=OPPOSITE[norm]))


rfft: Primitive = _transform(
    "rfft",
    spec=lambda x, axis, norm: Spec(
        with_size(x.shape, axis, x.shape[axis] // 2 + 1), dtypes.complex_of(x.dtype)
    ),
    numpy=lambda x, axis, norm: _library(x).rfft(x, None, axis, norm),
    xla=lambda j, x, axis, norm: j.np.fft.rfft(x, axis=axis, norm=norm),
    vjp=(_rfft_vjp,),
)


def _lower_irfft(j: Any, x: Any, axis: int, n: int, norm: str) -> Any:
    if not math.prod(x.shape):
        return j.np.zeros(with_size(x.shape, axis, n), x.real.dtype)
    if not j.host:  # cuFFT leaves the result undefined unless the terms that have no mirror image are real
        frequency = j.lax.broadcasted_iota(np.int32, x.shape, axis)
        x = j.np.where((frequency == 0) | (2 * frequency == n), x.real.astype(x.dtype), x)
    return j.np.fft.irfft(x, n, axis, norm)


def _irfft_vjp(g: Array, axis: int, n: int, norm: str) -> Array:
    spectrum = rfft(g, axis=axis, norm=OPPOSITE[norm])
    frequency = positions(n // 2 + 1, axis, g.ndim, g)
    return choose((frequency == 0) | (2 * frequency == n), spectrum, spectrum * 2)


# The operand has n // 2 + 1 terms along the axis.
irfft = _transform(
    "irfft",
    spec=lambda x, axis, n, norm: Spec(with_size(x.shape, axis, n), dtypes.real_of(x.dtype)),
    numpy=lambda x, axis, n, norm: _library(x).irfft(x, n, axis, norm),
    xla=_lower_irfft,
    vjp=(_irfft_vjp,),
)
