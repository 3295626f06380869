"""Convolutions, recursions and borders, of which the filters are made."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, is_tracked, on_host, with_adjoint
from arrayx._implicit.formulas import NoRule

_SHORT = 128  # taps, up to which a direct sum beats the Fourier transform


def _kernel(mode: str, x: Any, w: Any) -> Any:
    axis, taps = int(np.argmax(w.shape)), w.size
    if taps != w.shape[axis] or taps > _SHORT or np.iscomplexobj(w):
        return scipy.signal.convolve(x, w, mode)
    x = np.moveaxis(x.astype(np.result_type(x, w), copy=False), axis, -1)
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(taps - 1, taps - 1)]) if mode == "full" else x
    # Scaled, since ndimage takes weights that differ by less than 2e-16 for symmetric.
    scale = np.abs(w).max() or 1
    y = scipy.ndimage.correlate1d(x, w.ravel()[::-1] / scale, mode="constant", origin=-(taps // 2)) * scale
    return np.moveaxis(y[..., : x.shape[-1] - taps + 1], -1, axis)


def convolved(x: Array, w: Array, mode: str) -> Array:
    """The "full" convolution of arrays with as many axes, or the "valid" one if `w` is nowhere longer."""
    by_x, by_w = is_tracked(x), is_tracked(w)

    def adjoint(g: Array, _: Array, x: Array, w: Array) -> list[Array | None]:
        for_x = convolved(g, ax.flip(w).conj(), "valid" if mode == "full" else "full") if by_x else None
        if not by_w:
            return [for_x, None]
        pair = g, ax.flip(x).conj()
        return [for_x, convolved(*(pair if mode == "full" else pair[::-1]), "valid")]

    return with_adjoint(on_host(functools.partial(_kernel, mode), x, w), [x, w], adjoint)


def along(w: Array, axis: int, ndim: int) -> Array:
    return w.reshape([-1 if k == axis % ndim else 1 for k in range(ndim)])


def recursion(a: Array, u: Array) -> Array:
    """The `y` whose convolution with `a` along the last axis begins as `u` does."""
    by_a = is_tracked(a)

    def adjoint(g: Array, y: Array, a: Array, _: Array) -> list[Array | None]:
        v = ax.flip(recursion(a.conj(), ax.flip(g, axis=-1)), axis=-1)
        n = y.shape[-1]
        lags = [-(v[..., k:] * y[..., : max(n - k, 0)].conj()).sum() for k in range(len(a) * by_a)]
        return [ax.stack(lags) if by_a else None, v]

    return with_adjoint(
        on_host(lambda a, u: scipy.signal.lfilter(np.ones(1, a.dtype), a, u), a, u), [a, u], adjoint
    )


def folded(places: Any, n: int, mode: str) -> Any:
    """The element of an axis that each place repeats, in one of ndimage's modes."""
    if mode == "nearest" or n == 1:
        return np.clip(places, 0, n - 1)
    if mode in ("wrap", "grid-wrap"):
        return places % n
    if mode not in ("mirror", "reflect", "grid-mirror"):
        raise NoRule(f"mode={mode!r}")
    period = 2 * n - 2 * (mode == "mirror")
    return np.minimum(places % period, period - (mode != "mirror") - places % period)


def extended(x: Array, axis: int, before: int, after: int, mode: str = "constant", cval: Any = 0) -> Array:
    if not before and not after:
        return x
    n, ends = x.shape[axis], []
    for places in (np.arange(-before, 0), n + np.arange(after)):
        if mode.endswith("constant"):
            shape = [len(places) if k == axis % x.ndim else size for k, size in enumerate(x.shape)]
            ends.append(beside(np.zeros(shape, x.dtype), x) + cval)
        else:
            ends.append(ax.take(x, beside(folded(places, n, mode), x), axis=axis))
    return ax.concat([ends[0], x, ends[1]], axis=axis)
