"""`scipy.signal`: the filters, by the signal, the coefficients and the state."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import scipy.signal

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, host, linear_map
from arrayx._implicit.formulas import NoRule, floating, needs_formula
from arrayx.scipy._convolving import along, convolved, extended, recursion
from arrayx.scipy._rules import formula

_formula = functools.partial(formula, "signal")
_BOUNDARIES = {"fill": "constant", "symm": "reflect", "wrap": "wrap"}


def _lengthened(x: Array, n: int) -> Array:
    return extended(x, -1, 0, n - x.shape[-1])


def _normalised(b: Array, a: Array) -> tuple[Array, Array]:
    b, a = b.reshape(-1), a.reshape(-1)
    return b / a[0], a / a[0]


@_formula()
def lfilter(b: Array, a: Array, x: Array, axis: int, zi: Array | None) -> Any:
    (b, a), x = _normalised(b, a), ax.moveaxis(x, axis, -1)
    n = x.shape[-1]
    total = n + max(len(a), len(b)) - 1
    drive = convolved(x, along(b, -1, x.ndim), "full")
    if zi is None:
        return ax.moveaxis(recursion(a, drive[..., :n]), -1, axis)
    drive = _lengthened(drive, total) + _lengthened(ax.moveaxis(zi, axis, -1), total)
    y = recursion(a, drive[..., :n])
    state = (drive - _lengthened(convolved(y, along(a, -1, x.ndim), "full"), total))[..., n:]
    return ax.moveaxis(y, -1, axis), ax.moveaxis(state, -1, axis)


@_formula()
def sosfilt(sos: Array, x: Array, axis: int, zi: Array | None) -> Any:
    if zi is None and not needs_formula([sos]):
        run, sections = functools.partial(scipy.signal.sosfilt, axis=axis), host(sos)
        return linear_map(
            functools.partial(run, sections),
            lambda g: np.flip(run(sections.conj(), np.flip(g, axis)), axis),
            x,
        )
    states = []
    for k, section in enumerate(sos.reshape(-1, 6)):
        x = lfilter(section[:3], section[3:], x, axis, None if zi is None else zi[k])
        if zi is not None:
            x, state = x
            states.append(state)
    return (x, ax.stack(states)) if states else x


@_formula()
def lfilter_zi(b: Array, a: Array) -> Array:
    n = max(a.size, b.size)
    b, a = (_lengthened(part, n) for part in _normalised(b, a))
    return ax.flip(ax.cumulative_sum(ax.flip((b - a * b.sum() / a.sum())[1:])))


@_formula()
def sosfilt_zi(sos: Array) -> Array:
    gains = ax.cumulative_prod(sos[:, :3].sum(1) / sos[:, 3:].sum(1), include_initial=True)
    return ax.stack([gain * lfilter_zi(section[:3], section[3:]) for gain, section in zip(gains, sos)])


def _both_ways(run: Any, state: Array, x: Array, axis: int, padtype: str | None, padlen: int) -> Array:
    x, edge = ax.moveaxis(x, axis, -1), 0 if padtype is None else padlen
    y = extended(x, -1, edge, edge, "nearest" if padtype == "constant" else "mirror")
    if padtype == "odd":
        y = 2 * extended(x, -1, edge, edge, "nearest") - y
    state = state.reshape(*state.shape[:-1], *[1] * (x.ndim - 1), state.shape[-1])
    for _ in range(2):
        y = ax.flip(run(y, -1, state * y[..., :1])[0], axis=-1)
    return ax.moveaxis(y[..., edge : y.shape[-1] - edge], -1, axis)


@_formula()
def filtfilt(b: Array, a: Array, x: Array, axis: int, padtype: str | None, padlen: int | None) -> Array:
    padlen = 3 * max(a.size, b.size) if padlen is None else padlen
    return _both_ways(functools.partial(lfilter, b, a), lfilter_zi(b, a), x, axis, padtype, padlen)


@_formula()
def sosfiltfilt(sos: Array, x: Array, axis: int, padtype: str | None, padlen: int | None) -> Array:
    sos = sos.reshape(-1, 6)
    if padlen is None:
        padlen = 3 * (2 * len(sos) + 1 - int((host(sos)[:, [2, 5]] == 0).sum(0).min()))
    return _both_ways(functools.partial(sosfilt, sos), sosfilt_zi(sos), x, axis, padtype, padlen)


def _cropped(full: Array, first: Any, second: Any, mode: str) -> Array:
    """The middle that a mode keeps, given the shapes of the operands."""
    sizes = {"full": full.shape, "same": first, "valid": [abs(m - n) + 1 for m, n in zip(first, second)]}[
        mode
    ]
    return full[tuple(slice((n - size) // 2, (n - size) // 2 + size) for n, size in zip(full.shape, sizes))]


@_formula("convolve fftconvolve oaconvolve")
def _convolve(in1: Array, in2: Array, mode: str, method: str = "auto", axes: Any = None) -> Array:
    if axes is None:
        return _cropped(convolved(in1, in2, "full"), in1.shape, in2.shape, mode)
    axes = [int(axis) % in1.ndim for axis in np.atleast_1d(axes)]
    sizes = [in1.shape[axis] + in2.shape[axis] - 1 for axis in axes]
    full = ax.fft.ifftn(
        ax.fft.fftn(in1, s=sizes, axes=axes) * ax.fft.fftn(in2, s=sizes, axes=axes), axes=axes
    )
    first = [in1.shape[k] if k in axes else n for k, n in enumerate(full.shape)]
    second = [n if k in axes else 1 for k, n in enumerate(in2.shape)]
    return _cropped(full if "c" in (in1.dtype.kind, in2.dtype.kind) else full.real, first, second, mode)


@_formula()
def correlate(in1: Array, in2: Array, mode: str, method: str) -> Array:
    return _convolve(in1, ax.flip(in2).conj(), mode)


@_formula()
def convolve2d(in1: Array, in2: Array, mode: str, boundary: str, fillvalue: Any) -> Array:
    wide = in1
    for axis, n in enumerate(in2.shape):
        wide = extended(wide, axis, n - 1, n - 1, _BOUNDARIES.get(boundary, boundary), fillvalue)
    return _cropped(convolved(wide, in2, "valid"), in1.shape, in2.shape, mode)


@_formula()
def correlate2d(in1: Array, in2: Array, mode: str, boundary: str, fillvalue: Any) -> Array:
    return ax.flip(convolve2d(ax.flip(in1), in2.conj(), mode, boundary, fillvalue))


@_formula()
def savgol_filter(
    x: Array, window_length: int, polyorder: int, deriv: int, delta: Any, axis: int, mode: str, cval: Any
) -> Array:
    x, half = ax.moveaxis(x, axis, -1), window_length // 2
    taps = beside(scipy.signal.savgol_coeffs(window_length, polyorder, deriv), x)
    wide = extended(x, -1, window_length - 1 - half, half, "constant" if mode == "interp" else mode, cval)
    y = convolved(wide, along(taps, -1, x.ndim), "valid")
    if mode == "interp" and half:
        ends = scipy.signal.savgol_filter(np.eye(window_length), window_length, polyorder, deriv)
        first, last = x[..., :window_length] @ ends[:, :half], x[..., -window_length:] @ ends[:, -half:]
        y = ax.concat([first, y[..., half:-half], last], axis=-1)
    return ax.moveaxis(y, -1, axis) / delta**deriv  # type: ignore[no-any-return]


@_formula()
def detrend(data: Array, axis: int, type: str, bp: Any) -> Array:
    projection = functools.partial(scipy.signal.detrend, axis=axis, type=type, bp=host(bp))
    return linear_map(projection, projection, data)


@_formula()
def upfirdn(h: Array, x: Array, up: int, down: int, axis: int) -> Array:
    x = ax.moveaxis(x, axis, -1)
    spread = _lengthened(x[..., None], up).reshape(*x.shape[:-1], -1)[..., : (x.shape[-1] - 1) * up + 1]
    return ax.moveaxis(convolved(spread, along(h, -1, x.ndim), "full")[..., ::down], -1, axis)


@_formula()
def resample_poly(x: Array, up: int, down: int, axis: int, window: Any) -> Array:
    up, down = up // (common := math.gcd(up, down)), down // common
    if up == down:
        return x
    if isinstance(window, str | tuple):
        window = scipy.signal.firwin(20 * max(up, down) + 1, 1 / max(up, down), window=window)
    taps, x = floating(window, x) * up, ax.moveaxis(x, axis, -1)
    start, count = (len(taps) - 1) // 2, -(-x.shape[-1] * up // down)
    y = extended(upfirdn(taps, x, up, 1, -1), -1, 0, up + down)
    return ax.moveaxis(y[..., start::down][..., :count], -1, axis)


@_formula()
def decimate(x: Array, q: int, n: int | None, ftype: Any, axis: int, zero_phase: bool) -> Array:
    x = ax.moveaxis(x, axis, -1)
    if ftype == "iir":
        sos = beside(scipy.signal.cheby1(8 if n is None else n, 0.05, 0.8 / q, output="sos"), x)
        y = (sosfiltfilt(sos, x, -1, "odd", None) if zero_phase else sosfilt(sos, x, -1, None))[..., ::q]
    elif ftype == "fir":
        taps = beside(scipy.signal.firwin((20 * q if n is None else n) + 1, 1 / q), x)
        y = (
            resample_poly(x, 1, q, -1, taps)
            if zero_phase
            else upfirdn(taps, x, 1, q, -1)[..., : -(-x.shape[-1] // q)]
        )
    else:
        raise NoRule("a filter object")
    return ax.moveaxis(y, -1, axis)
