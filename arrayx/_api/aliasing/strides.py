"""Finding how an array is laid out in memory, or how it would be on cpu."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from operator import index
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.estimates import as_a_rule
from arrayx._base.shapes import Shape, Spec
from arrayx._base.spans import is_symbolic, numbers_in, substituted
from arrayx._core.array import Array, Steps, ViewStep, alias_of
from arrayx._core.payloads import memory_of
from arrayx._core.storages import stored_value
from arrayx._prims.elementwise import casts
from arrayx._prims.structure import layout
from arrayx._prims.structure.slicing import select


class _Phantom(np.ndarray[Any, Any]):
    """Shape and strides over memory that does not exist. Its elements must never be touched."""

    def __repr__(self) -> str:
        return f"<layout {self.shape} {self.strides}>"

    __str__ = __repr__


PHANTOM_ORIGIN = np.empty(16, np.uint8)


def _phantom(x: Any) -> NDArray:
    dtype = np.dtype(x.dtype)
    strides, stride = [], dtype.itemsize
    for size in reversed(x.shape):
        strides.append(stride)
        stride *= max(index(size), 1)
    bits = PHANTOM_ORIGIN[: dtype.itemsize].view(f"V{dtype.itemsize}")
    return np.lib.stride_tricks.as_strided(bits, x.shape, strides[::-1]).view(dtype, _Phantom)


def memory_layout(x: Array) -> NDArray:
    """An ndarray laid out as `x` is, or as it would be on cpu. Use its shape, strides and flags only."""
    if (memory := memory_of(x)) is not None:
        return memory
    return _phantom(x) if x._alias is None else _laid_out(stored_value(x), x._alias.steps)


def _laid_out(source: Any, steps: Steps) -> NDArray:
    result = _phantom(source)
    for prim, params in steps:
        # These two kernels copy where they cannot alias. A storage that came from NumPy in another
        # order can lead there, and then counts as C-ordered from this step on.
        if (prim is layout.reshape and not _reshapes(result, params["shape"])) or (
            prim is casts.bitcast and not reinterprets(result, params["dtype"].itemsize)
        ):
            result = _phantom(result)
        result = prim.numpy(result, **params)
    return result


def layout_is(x: Array, test: Callable[..., bool], *shapes: Shape) -> bool:
    """`test(memory_layout(x), *shapes)`. With symbolic sizes, the answer for those that are not special."""
    try:
        return test(memory_layout(x), *shapes)
    except TypeError:
        source, steps = stored_value(x), alias_of(x).steps
        spec = Spec(source.shape, source.dtype)
        numbers = numbers_in((spec, shapes, *[tuple(params.values()) for _, params in steps]))
        if not numbers:
            raise

    def question(values: Mapping[str, int]) -> bool:
        fixed = partial(substituted, convert=lambda number: number.at(values))
        chain = tuple([ViewStep(prim, {k: fixed(v) for k, v in params.items()}) for prim, params in steps])
        return test(_laid_out(fixed(spec), chain), *fixed(shapes))

    return as_a_rule(question, numbers)


def _reshapes(memory: NDArray, shape: Shape) -> bool:
    try:
        memory.reshape(shape, copy=False)
    except ValueError:
        return False
    return True


def reinterprets(memory: NDArray, itemsize: int) -> bool:
    """Whether memory laid out like this can be read as elements of another size."""
    if itemsize == memory.itemsize or not memory.ndim or memory.shape[-1] < 2:
        return True
    return memory.strides[-1] == memory.itemsize


def can_view_as(x: Array, shape: Shape) -> bool:
    """Whether `x` can take a shape of the same size without a copy. The answer is the same on every device."""
    if (memory := memory_of(x)) is not None:
        return memory.flags.c_contiguous or _reshapes(memory, shape)
    steps = x._alias and x._alias.steps
    return not steps or all(step.prim is layout.reshape for step in steps) or layout_is(x, _reshapes, shape)


def without_cycle(steps: Steps, base: Any) -> Steps:
    """A chain, or the start of it that gives the same elements in the same places."""
    if is_symbolic((base.shape, *[tuple(params.values()) for _, params in steps])):
        return steps
    seen, result = [], _phantom(base)
    for prim, params in steps:
        if prim not in (select, layout.permute) and not (
            prim is layout.reshape and _reshapes(result, params["shape"])
        ):
            return steps
        result = prim.numpy(result, **params)
        seen.append((result.shape, result.strides, result.ctypes.data))
    return steps[: seen.index(seen[-1]) + 1]
