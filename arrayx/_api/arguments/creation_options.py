"""What the functions that create arrays have in common."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, TypedDict

from arrayx._api.aliasing import rebinding, writes
from arrayx._api.arguments.operands import as_array, converted
from arrayx._api.extensions.sparse import SparseArray, to_sparse
from arrayx._api.interop.conversion import placed
from arrayx._base import dtypes
from arrayx._base.devices import CPU, META, Device, DeviceLike, as_device
from arrayx._base.dtypes import DType, DTypeLike, as_dtype
from arrayx._base.layouts import Layout, needs_dense, sparse_coo, strided
from arrayx._base.memory import PHYSICAL_MEMORY
from arrayx._base.shapes import Shape, as_shape
from arrayx._base.traits import BASE, DIALECT
from arrayx._base.wording import unexpected_keyword
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.modes import current_device, modes
from arrayx._core.tracers import set_traits
from arrayx._prims.structure import layout
from arrayx._prims.structure.ranges import iota

ShapeLike = int | Sequence[int]


class Options(TypedDict, total=False):
    """PyTorch's arguments to creation functions."""

    out: Array | None
    layout: Layout  # with `sparse_coo`, the result is a SparseArray
    requires_grad: bool


class Request:
    """The dtype, device and options that a creation function was called with."""

    def __init__(
        self,
        op: str,
        dtype: DTypeLike | None,
        device: DeviceLike | None,
        options: Options,
        like: Array | None = None,
        dialect: int = BASE,
    ) -> None:
        for name in options.keys() - Options.__optional_keys__:
            raise unexpected_keyword(op, name, Options.__optional_keys__)
        self.op, self.options = op, options
        out = options.get("out")
        if out is not None and not isinstance(out, Array):
            raise TypeError(f"{op}: out must be an Array, not {type(out).__name__}")
        if options.get("layout") not in (None, strided, sparse_coo):
            raise TypeError(
                f"{op}: layout must be arrayx.strided or arrayx.sparse_coo, not {options['layout']!r}"
            )
        self.sparse = options.get("layout") is sparse_coo
        if self.sparse and out is not None:
            raise needs_dense(f"{op} with out")
        like = like if out is None else out
        self.dtype: DType | None = (
            as_dtype(dtype, op) if dtype is not None else None if like is None else like.dtype
        )
        self.device: Device = (
            as_device(device, op) if device is not None else current_device() if like is None else like.device
        )
        self.committed = device is not None or (like is not None and like._committed)
        self.dialect = dialect if like is None else dialect | like._traits & DIALECT
        if out is not None and (self.dtype is not out.dtype or self.device is not out.device):
            raise TypeError(
                f"{op}: out is {out.dtype.name} on {out.device}, which dtype or device contradicts"
            )

    def number(self, value: Any, dtype: DType) -> Array:
        """A scalar on the requested device."""
        return scalar(value, dtype, self.device, self.op)

    def check_fits(self, shape: Shape, dtype: DType) -> None:
        needed = math.prod(shape) * dtype.itemsize
        if type(needed) is not int:
            if self.device is not META and modes.trace is None:
                raise TypeError(
                    f"{self.op}: shape {shape} has symbolic sizes, which only the meta device takes, not {self.device}"
                )
        elif needed > PHYSICAL_MEMORY * 64 and (self.device is CPU or self.device._host):
            raise MemoryError(f"{self.op}: {dtype.name} of shape {shape} does not fit in memory")

    def filled(self, shape: Shape, value: Any, default: DType) -> Array:
        dtype = self.dtype or default
        if self.sparse and shape and dtypes.scalar_dtype(value) and value == 0:
            return self.diagonal(shape, [0] * len(shape), 0, dtype)
        self.check_fits(shape, dtype)
        if dtypes.scalar_dtype(value) is not None:
            value = self.number(value, dtype)
        else:
            value = placed(converted(as_array(value, self.op), dtype, self.op), self.device)
        return self.finish(layout.fill(value, shape=shape))

    def diagonal(self, shape: Shape, start: Sequence[int], count: int, dtype: DType) -> Array:
        """A sparse array of `count` ones in a diagonal line, made without the dense one."""
        ones = layout.fill(self.number(1, dtype), shape=(count,))
        ones._committed = self.committed
        coords = [iota(count, self.device) + first for first in start]
        result = SparseArray(coords, ones, shape, True).requires_grad_(
            self.options.get("requires_grad", False)
        )
        return result  # type: ignore[return-value]

    def finish(self, result: Array) -> Array:
        """Hand over a fresh result that has the requested dtype and device."""
        set_traits(result, result._traits & DIALECT | self.dialect | self.committed)
        if self.sparse:
            result = to_sparse(result)  # type: ignore[assignment]
        out = self.options.get("out")
        if out is not None:
            if out.shape == result.shape:
                writes.assign(out, result, self.op)
            elif out.requires_grad:
                raise RuntimeError(
                    f"{self.op}: out requires grad, so it cannot take the new shape {result.shape}"
                )
            else:
                if out.size:
                    message = (
                        f"{self.op}: out is resized from {out.shape} to {result.shape}, apart from its views"
                    )
                    warnings.warn(message, stacklevel=3)
                rebinding.rebind(out, result)
            result = out
        return result.requires_grad_() if self.options.get("requires_grad") else result


def shape_from(shape: Any, more: tuple[int, ...], op: str) -> Shape:
    """A shape given as one sequence or as separate integers."""
    return as_shape((shape, *more) if more else shape, op)
