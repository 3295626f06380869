"""What sets the arrays of `arrayx.torch` apart from other Tensors: PyTorch's default dtype and its promotion."""

from __future__ import annotations

from typing import Any, TypeVar, cast

import numpy as np

from arrayx._api.aliasing.views import in_dialect
from arrayx._api.arguments.operands import as_array, converted, number_dtype
from arrayx._base import dtypes
from arrayx._base.dtypes import INEXACT, RANK, DType
from arrayx._base.traits import DIALECT, TENSOR, TORCH
from arrayx._core.array import Array
from arrayx._core.tracers import set_dialect
from arrayx._transforms.compiled.following import compile_guard

T = TypeVar("T")

OWN = TORCH & ~TENSOR  # the bit that only this dialect has


class Default:
    dtype = dtypes.float32  # of all threads


def default_dtype() -> DType:
    compile_guard(Default, "dtype")
    return Default.dtype


def is_torch(x: object) -> bool:
    return isinstance(x, Array) and bool(x._traits & OWN)


def as_torch(x: T) -> T:
    """An array in this dialect, through a view if it is in another. Anything else stays as it is."""
    return cast(T, in_dialect(x, TORCH)) if isinstance(x, Array) and not x._traits & OWN else x


def made_torch(x: T) -> T:
    """The same for an array that nothing else holds, which needs no view."""
    return cast(T, set_dialect(x, TORCH)) if isinstance(x, Array) else x


def made_like(x: Array, model: Array) -> Array:
    """An array that nothing else holds, in the dialect of another."""
    return set_dialect(x, model._traits & DIALECT)


def promote_types(type1: DType, type2: DType) -> DType:
    """The dtype for two others. Unlike in NumPy, an integer never widens a float."""
    low, high = sorted(
        (dtypes.as_dtype(type1, "promote_types"), dtypes.as_dtype(type2, "promote_types")),
        key=RANK.__getitem__,
    )
    return high if low not in INEXACT and RANK[low] < RANK[high] else dtypes.promote(low, high)


def _tier(x: Any) -> tuple[int, DType]:
    """0 for an array with axes, 1 for one without, and 2 for a number; and the dtype that it stands for."""
    dtype = number_dtype(x.item() if isinstance(x, np.generic) else x)
    if dtype is None:
        x = as_array(x, "result_type")
        return int(not x.ndim), x.dtype
    if dtype in INEXACT:
        dtype = dtypes.complex_of(default_dtype()) if dtype.kind == "c" else default_dtype()
    return 2, dtype


def result_type(*operands: Any) -> DType:
    """The dtype of an operation's result. A 0-d array, and after it a number, counts only if it is of a higher kind."""
    tiers: dict[int, DType] = {}
    for tier, dtype in map(_tier, operands):
        tiers[tier] = promote_types(tiers[tier], dtype) if tiers.get(tier, dtype) is not dtype else dtype
    result, *weaker = (tiers[tier] for tier in sorted(tiers))
    for dtype in weaker:
        if RANK[dtype] > RANK[result]:
            result = dtypes.complex_of(result) if result in INEXACT else dtype
    return result


def in_dtype(x: Any, dtype: DType) -> Any:
    """An operand in the dtype of its operation. Numbers are left to that, and None to its default."""
    if isinstance(x, Array | np.ndarray):
        return converted(as_array(x, "to"), dtype, "to")
    return x.item() if isinstance(x, np.generic) else x


def promoted(*operands: Any, floating: bool = False) -> tuple[Any, ...]:
    """The operands in PyTorch's dtype for them, if any is in this dialect. `floating` takes integers to floats."""
    if not any(map(is_torch, operands)):
        return operands
    dtype = result_type(*[x for x in operands if x is not None])
    dtype = default_dtype() if floating and dtype not in INEXACT else dtype
    return tuple([in_dtype(x, dtype) for x in operands])


def inexact(x: Any) -> Any:
    """The one operand of a function that gives floats."""
    is_whole = isinstance(x, Array) and x._traits & OWN and x.dtype not in INEXACT
    return in_dtype(x, default_dtype()) if is_whole else x
