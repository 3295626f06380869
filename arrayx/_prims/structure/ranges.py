"""Evenly spaced values."""

from __future__ import annotations

import sys

import numpy as np

from arrayx._base import dtypes
from arrayx._base.devices import Device
from arrayx._base.dtypes import DType
from arrayx._base.shapes import Spec
from arrayx._base.wording import named
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive
from arrayx._prims.structure.layout import reshape

# 0, 1, ..., n - 1. The operand is a scalar that only gives the dtype and the device.
counting = Primitive(
    "iota",
    spec=lambda x, n: Spec((n,), x.dtype),
    numpy=lambda x, n: np.arange(n, dtype=x.dtype),
    xla=lambda j, x, n: j.lax.iota(x.dtype, n),
    free=True,
)


def iota(n: int, like: Array | Device, dtype: DType = dtypes.int64) -> Array:
    """0, 1, ..., n - 1, uncommitted on the device of `like`."""
    if type(n) is int and n > sys.maxsize // dtype.itemsize:  # `numpy.arange` gives nothing for the largest
        raise named(ValueError(f"arange: {n} elements are more than can be indexed"))
    return counting(scalar(0, dtype, like), n=n)


def positions(n: int, axis: int, ndim: int, like: Array | Device) -> Array:
    """`iota` laid along one of `ndim` axes."""
    return reshape(iota(n, like), shape=tuple(n if k == axis else 1 for k in range(ndim)))
