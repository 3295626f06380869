"""Fourier transforms with PyTorch's arguments."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

import arrayx as _ax
from arrayx._kinds.tensor.dialect import default_dtype as _default_dtype, inexact as _inexact
from arrayx.torch import _names

_Function = _Callable[..., _ax.Array]


def _along_one(function: _Function) -> _Function:
    def transform(
        input: _ax.Array, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> _ax.Array:
        return function(_inexact(input), n, dim, norm or "backward")

    transform.__doc__ = function.__doc__
    return transform


def _along_several(function: _Function, usual: tuple[int, ...] | None) -> _Function:
    def transform(input: _ax.Array, s: _Any = None, dim: _Any = usual, norm: str | None = None) -> _ax.Array:
        axes = (dim,) if isinstance(dim, int) else range(-len(s), 0) if dim is None and s is not None else dim
        return function(_inexact(input), s, axes, norm or "backward")

    transform.__doc__ = function.__doc__
    return transform


def _frequencies(function: _Function) -> _Function:
    def make(n: int, d: float = 1.0, *, dtype: _Any = None, device: _Any = None) -> _ax.Array:
        return function(n, d, dtype=dtype or _default_dtype(), device=device)

    make.__doc__ = function.__doc__
    return make


_TABLE = {
    **{name: _along_one(f) for name, f in _names.taken(_ax.fft, "fft ifft rfft irfft hfft ihfft").items()},
    **{name: _frequencies(f) for name, f in _names.taken(_ax.fft, "fftfreq rfftfreq").items()},
    **_names.taken(_ax.fft, "fftshift ifftshift"),
}
for _name, _function in _names.taken(_ax.fft, "fftn ifftn rfftn irfftn").items():
    _TABLE |= {_name: _along_several(_function, None), f"{_name[:-1]}2": _along_several(_function, (-2, -1))}
_names.publish(__name__, _names.functions(__name__, _TABLE))
