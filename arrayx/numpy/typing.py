"""`numpy.typing`, whose `NDArray` also admits the arrays of `arrayx.numpy`."""

import typing as _typing

import numpy as _np
import numpy.typing as _npt

from arrayx._kinds.ndarray import ndarray as _ndarray
from arrayx.numpy._host import other_names as _other_names

__all__ = ["ArrayLike", "DTypeLike", "NDArray"]

_Scalar = _typing.TypeVar("_Scalar", bound=_np.generic)

ArrayLike: _typing.TypeAlias = _npt.ArrayLike
DTypeLike: _typing.TypeAlias = _npt.DTypeLike
NDArray: _typing.TypeAlias = _ndarray | _np.ndarray[_typing.Any, _np.dtype[_Scalar]]

__getattr__, __dir__ = _other_names(_npt, globals())
