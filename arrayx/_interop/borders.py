"""Taking the arrays of one call to NumPy or to a device, and its results back."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from arrayx._api.aliasing.views import in_dialect
from arrayx._api.interop.conversion import from_data, placed
from arrayx._api.interop.elements import element
from arrayx._api.interop.to_numpy import loses_gradient, shares, to_ndarray
from arrayx._base.devices import Device
from arrayx._base.traits import COMMITTED, DIALECT, NDARRAY, NUMPY
from arrayx._core.array import CLASSES, Array
from arrayx._core.dispatch import live
from arrayx._core.payloads import has_values
from arrayx._core.tracers import set_traits
from arrayx._interop.contents import is_numeric


def is_bound_to_arrayx(x: Array) -> bool:
    """Whether NumPy cannot stand in for this array: it has a gradient to keep, or no values."""
    return loses_gradient(x) or not has_values(live(x))


class Border:
    """It converts each array once, so that what was one object stays one, and knows the way back."""

    def __init__(self, device: Device | None, traits: int = COMMITTED | NDARRAY) -> None:
        self.device, self._traits = device, traits
        self.bytes_to_numpy = self.bytes_to_device = 0
        self._other: dict[int, tuple[Any, Any]] = {}  # by the id of either side: that side and the other
        self._copies: list[tuple[Array, Any, Any]] = []

    def _paired(self, given: Any, made: Any) -> Any:
        self._other[id(given)], self._other[id(made)] = (given, made), (made, given)
        return made

    def to_numpy(self, value: Any) -> Any:
        """An argument for NumPy: the array's own memory where it can be. A 0-d array is a number."""
        if value is sys.modules["arrayx"]:  # SciPy's results keep their namespace
            return np
        if not isinstance(value, Array):
            return value
        if id(value) in self._other:
            return self._other[id(value)][1]
        host = to_ndarray(value)
        self.bytes_to_numpy += host.nbytes
        if not host.ndim:
            return host[()]
        if not host.flags.writeable and not shares(value):
            snapshot, host = host, host.copy()
            self._copies.append((value, snapshot, host))
        return self._paired(value, host)

    def constants_to_numpy(self, value: Any) -> Any:
        """`to_numpy`, which leaves what NumPy cannot stand in for to the call that uses it."""
        return value if isinstance(value, Array) and is_bound_to_arrayx(value) else self.to_numpy(value)

    def result_to_numpy(self, value: Any) -> Any:
        """An ndarray that the caller owns. Lent memory would turn read-only when another alias is used."""
        if isinstance(value, Array) and live(value)._version:  # it no longer holds what it was made from
            self._other.pop(id(value), None)
        if isinstance(value, Array) and id(value) not in self._other:
            if is_bound_to_arrayx(value):
                return value
            if value.ndim and not shares(value) and value._alias is not None:
                self.bytes_to_numpy += value.nbytes
                return self._paired(value, to_ndarray(value, copy=True))
        return self.to_numpy(value)

    def to_device(self, value: Any) -> Any:
        if isinstance(value, Array):
            return placed(value, self.device or value.device)
        if not is_numeric(value):
            return value
        if id(value) in self._other:
            return self._other[id(value)][1]
        x = set_traits(from_data(value, None, self.device, None, "dispatch"), self._traits)
        self.bytes_to_device += value.nbytes
        return self._paired(value, x)

    def as_ndarray(self, value: Any) -> Any:
        """An argument with NumPy's methods, which the parts of a library that are not ported may call."""
        if not isinstance(value, Array) or CLASSES[value._traits] is CLASSES[NDARRAY]:
            return value
        return self._paired(value, in_dialect(value, NDARRAY))

    def in_its_kind(self, value: Any) -> Any:
        """A result of the kind that the data had."""
        if not isinstance(value, Array):
            return value
        given = self._other.get(id(value), (None, None))[1]
        if isinstance(given, Array):
            return given
        out = in_dialect(value, self._traits & DIALECT)
        return out if out.ndim or self._traits & DIALECT != NUMPY else element(out[...])

    def write_back(self) -> None:
        """Pass on what the library wrote into an array whose memory it could not be given."""
        for x, snapshot, host in self._copies:
            bits = f"u{min(host.itemsize, 8)}"
            if not np.array_equal(snapshot.ravel().view(bits), host.ravel().view(bits)):
                x.detach()[...] = host
