"""Where pandas would read an array in silence otherwise than it does NumPy's.

It tests for NumPy's class, and has no protocol for another. So these answers depend on who asks.
"""

from __future__ import annotations

import sys
from typing import Any

from arrayx._api.interop import to_numpy
from arrayx._base.dtypes import NDArray
from arrayx._core.array import Array

# The class of its own that each of these functions treats as it does an ndarray.
_TAGS = {
    "is_bool_indexer": "series",  # or a mask would select the rows 0 and 1
    "maybe_convert_ix": "series",  # or the positions of rows and columns would be taken in pairs
    "length_of_indexer": "series",
    "is_array_like_deprecate_non_pandas": "series",
    "extract_array": "npy_extension",  # or `&` of integers would give booleans
}


def _asker() -> str:
    """The function of pandas that has asked this one's caller, or the empty string."""
    frame: Any = sys._getframe(1).f_back
    while frame is not None and frame.f_globals.get("__name__") == "pandas.core.dtypes.generic":
        frame = frame.f_back
    is_pandas = frame is not None and str(frame.f_globals.get("__name__")).startswith("pandas.core.")
    return frame.f_code.co_name if is_pandas else ""


def tag(x: Array) -> str:
    """The `_typ` by which pandas knows its own arrays."""
    if found := _TAGS.get(_asker()):
        return found
    raise AttributeError(f"{type(x).__name__!r} object has no attribute '_typ'")


def to_ndarray(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
    """The array as NumPy's. A Series copies one of those, but would keep the memory that it gets from any other."""
    if copy is None and _asker():
        copy = True
    if x.device._is_accelerator and x.ndim:
        to_numpy.taken_from_accelerator(x, sys._getframe(1))
    return to_numpy.to_ndarray(x, dtype, copy)
