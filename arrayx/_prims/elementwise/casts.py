"""Primitives that change the dtype: casts, the parts of complex numbers, and reinterpreted bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base import dtypes, shapes
from arrayx._base.dtypes import DType, NDArray
from arrayx._base.primitive import Forward, View
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import Primitive
from arrayx._host.kernels import CASTS
from arrayx._prims.structure.layout import batch_by_broadcasting


def _linear(name: str, **fields: Any) -> Primitive:
    prim: Primitive = Primitive(
        name,
        elementwise=True,
        forward=Forward.LINEAR,
        mask=(lambda g: g,),
        batch=batch_by_broadcasting(lambda: prim),
        **fields,
    )
    return prim


def _lower_cast(j: Any, x: Any, dtype: DType, source: DType) -> Any:
    if dtype is dtypes.bool:
        return x != 0
    if source in dtypes.FLOATING and dtype.kind in "iu" and dtype is not dtypes.int64:
        # XLA saturates, where NumPy goes through a wider signed integer and wraps.
        wrapped = x.astype(np.int64).astype(dtype)
        return j.np.where(x < 0, wrapped, x.astype(np.uint64)) if dtype is dtypes.uint64 else wrapped
    result = j.lax.convert_element_type(x, dtype)
    # A product with converted booleans would become a selection, in which zero times NaN is zero.
    return j.hidden(result) if source is dtypes.bool else result


def _converted(
    x: NDArray, dtype: DType, source: DType, out: NDArray | None = None, order: str = "C"
) -> NDArray:
    if out is None:
        return x.astype(dtype, order="C")
    np.copyto(out, x, "unsafe")
    return out


_cast = _linear(
    "cast",
    spec=lambda x, dtype, source: Spec(x.shape, dtype),
    numpy=_converted,
    kernels=("dtype", CASTS),
    ufunc=True,
    xla=_lower_cast,
    vjp=(lambda g, source: cast(real(g) if g.dtype.kind == "c" and source.kind != "c" else g, source),),
)


def cast(x: Array, dtype: DType) -> Array:
    """`x` in another dtype, or `x` itself. Complex numbers go only to complex types and to bool."""
    source = x.dtype
    return x if source is dtype else _cast(x, dtype=dtype, source=source)


def at_least_single(x: Array) -> Array:
    """`x`, in float32 if it has half precision."""
    return cast(x, dtypes.float32) if x.dtype in dtypes.HALVES else x


def rounded_once(function: Callable[..., Array], *operands: Array) -> Array:
    """`function` of operands of one dtype, computed in float32 if that is half precision."""
    return cast(function(*map(at_least_single, operands)), operands[0].dtype)


def _complex(re: NDArray, im: NDArray) -> NDArray:
    out = np.empty(np.broadcast_shapes(re.shape, im.shape), np.result_type(re.dtype, np.complex64))
    out.real, out.imag = re, im
    return out


make_complex: Primitive = _linear(
    "complex",
    operands=("re", "im"),
    spec=lambda re, im: Spec(shapes.broadcast("complex", re.shape, im.shape), dtypes.complex_of(re.dtype)),
    numpy=_complex,
    xla=lambda j, re, im: j.lax.complex(*j.np.broadcast_arrays(re, im)),
    vjp=(lambda g: real(g), lambda g: imag(g)),
)

real: Primitive = _linear(
    "real",
    spec=lambda x: Spec(x.shape, dtypes.real_of(x.dtype)),
    numpy=lambda x: x.real,
    xla=lambda j, x: j.lax.real(x),
    view=View(lambda old, new: make_complex(new, imag(old))),
    vjp=(lambda g: make_complex(g, scalar(0, g.dtype, g)),),
)

imag: Primitive = _linear(
    "imag",
    spec=lambda x: Spec(x.shape, dtypes.real_of(x.dtype)),
    numpy=lambda x: x.imag,
    xla=lambda j, x: j.lax.imag(x),
    view=View(lambda old, new: make_complex(real(old), new)),
    vjp=(lambda g: make_complex(scalar(0, g.dtype, g), g),),
)


def conjugate(x: Array) -> Array:
    """The complex conjugate, or a real `x` itself."""
    return x.conj() if x.dtype.kind == "c" else x


def _bitcast_spec(x: Spec, dtype: DType) -> Spec:
    if dtype.itemsize == x.dtype.itemsize:
        return Spec(x.shape, dtype)
    if not x.shape or x.shape[-1] * x.dtype.itemsize % dtype.itemsize:
        raise ValueError(
            f"view: the last axis of {x.dtype.name} shape {x.shape} does not divide into {dtype.name}"
        )
    return Spec((*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize), dtype)


def _bitcast(x: NDArray, dtype: DType) -> NDArray:
    if x.itemsize != dtype.itemsize and x.ndim and x.shape[-1] > 1 and x.strides[-1] != x.itemsize:
        x = x.copy()  # only for values inside the engine: `view` refuses such a layout
    return x.view(dtype)


def _lower_bitcast(j: Any, x: Any, dtype: DType) -> Any:
    shape = _bitcast_spec(Spec(x.shape, dtypes.BY_NUMPY[x.dtype]), dtype).shape
    if x.dtype.kind == "c":
        x = j.np.stack([x.real, x.imag], axis=-1)
    parts = x.reshape(-1).view(dtypes.real_of(dtype))
    return (j.lax.complex(parts[::2], parts[1::2]) if dtype.kind == "c" else parts).reshape(shape)


bitcast: Primitive = Primitive(
    "bitcast",
    spec=_bitcast_spec,
    numpy=_bitcast,
    xla=_lower_bitcast,
    view=View(lambda old, new, dtype: bitcast(new, dtype=old.dtype)),
    batch=batch_by_broadcasting(lambda: bitcast),
)
