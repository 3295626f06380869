"""The objects that are indexed to make arrays: `r_`, `c_`, `mgrid` and `ogrid`."""

from __future__ import annotations

from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.direct_calls import FUSES, directly
from arrayx._api.interop.host_calls import on_host
from arrayx.numpy._calls import (
    Unsupported,
    cast_to,
    operand,
    public,
)
from arrayx.numpy._creation import arange, linspace, meshgrid


def _spanned(span: slice) -> Array:
    """The numbers that a slice stands for. An imaginary step is their count, and then the stop is one of them."""
    start = 0 if span.start is None else span.start
    if isinstance(span.step, complex | np.complexfloating):
        return linspace(start, span.stop, int(abs(complex(span.step))))  # type: ignore[no-any-return]
    return arange(start, span.stop, span.step)


class _Grid:
    """Indexing this with slices gives the coordinates of a grid."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    @public
    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        name = "ogrid" if self._sparse else "mgrid"
        original = getattr(np, name).__getitem__
        if (result := directly(original, (key,), {}, FUSES)) is not NotImplemented:
            return result
        try:
            return _spanned(key) if isinstance(key, slice) else self._spread(key)
        except Unsupported:
            return on_host(original, f"numpy.{name}", (key,), {})

    def _spread(self, key: tuple[slice, ...]) -> Any:
        numbers = [operand(n) for span in key for n in (span.start, span.stop, span.step) if n is not None]
        dtype = ax.result_type(0, *map(abs, numbers))
        vectors = [cast_to(_spanned(span), dtype) for span in key]
        grids = meshgrid(*vectors, copy=self._sparse, sparse=self._sparse, indexing="ij")
        return grids if self._sparse else ax.stack(grids)


class _Joiner:
    """Indexing this with arrays, numbers and slices joins them."""

    def __init__(self, name: str, *settings: int) -> None:
        self._name, self._settings = name, settings

    @public
    def __getitem__(self, key: Any) -> Any:
        original = getattr(np, self._name).__getitem__
        if (result := directly(original, (key,), {}, FUSES)) is not NotImplemented:
            return result
        try:
            return self._joined(list(key) if isinstance(key, tuple) else [key])
        except Unsupported:
            return on_host(original, f"numpy.{self._name}", (key,), {})

    def _joined(self, items: list[Any]) -> Array:
        axis, ndim, place = self._settings
        if isinstance(items[0], str):
            if not items[0].replace(",", "").replace("-", "").replace(" ", "").isdecimal():
                raise Unsupported
            given = [int(number) for number in items.pop(0).split(",")]
            axis, ndim, place = *given, *self._settings[len(given) :]
        values = [_spanned(item) if isinstance(item, slice) else operand(item) for item in items]
        parts = []
        for value in values:
            x = ax.asarray(value, dtype=ax.result_type(*values))
            if (extra := ndim - x.ndim) > 0:  # `place` is where the array's own axes go among the new ones
                before = place if place >= 0 else extra + place + 1
                x = x.reshape((1,) * before + x.shape + (1,) * (extra - before))
            parts.append(x)
        return ax.concat(parts, axis)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner("r_", 0, 1, -1), _Joiner("c_", -1, 2, 0)
