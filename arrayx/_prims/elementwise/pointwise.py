"""Constructors for primitives that work element by element."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._base import dtypes, shapes
from arrayx._base.dtypes import DType, NDArray
from arrayx._base.primitive import Forward, Routine
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._host.kernels import Kernels
from arrayx._host.networks import UFUNCS
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.structure.layout import batch_by_broadcasting, zeros_for

# Domains: the dtype in which operands of each promoted dtype are computed. Others are refused.
Domain = dict[DType, DType]


def _domain(kinds: str, convert: Callable[[DType], DType] = lambda dtype: dtype) -> Domain:
    return {dtype: convert(dtype) for dtype in dtypes.ALL if dtypes.KIND[dtype] in kinds}


def _bool_as_int8(dtype: DType) -> DType:
    return dtypes.int8 if dtype is dtypes.bool else dtype


ANY: Domain = _domain("biufc")
REAL: Domain = _domain("biuf")
SIGNED: Domain = _domain("iufc")
NUMERIC: Domain = _domain("biufc", _bool_as_int8)
REAL_NUMERIC: Domain = _domain("biuf", _bool_as_int8)
BITS: Domain = _domain("biu")
INTEGRAL: Domain = _domain("biu", _bool_as_int8)
FLOATING: Domain = _domain("biufc", dtypes.floating_of)
REAL_FLOATING: Domain = _domain("biuf", dtypes.floating_of)
QUOTIENT: Domain = _domain("biufc", lambda dtype: dtype if dtype in dtypes.INEXACT else dtypes.float64)
LOGICAL: Domain = _domain("biufc", lambda dtype: dtypes.bool)


class Pointwise(Primitive):
    """A primitive whose operands have one dtype and broadcast together."""

    domain: Domain
    unconverted: frozenset[DType]


def as_ufunc(function: Routine) -> Routine:
    """Give a plain NumPy function the `out=` and `order=` of a ufunc."""

    def kernel(*operands: Any, out: NDArray | None = None, order: str = "C", **params: Any) -> Any:
        result = function(*operands, **params)
        if out is None:
            return np.asarray(result, order="C")
        out[...] = result
        return out

    return kernel


def vectorised(name: str, otherwise: Routine) -> Routine:
    """The executor's own ufunc of this name, and another kernel for the dtypes that it lacks."""
    ufunc = UFUNCS[name]
    codes = {types[0] for types in ufunc.types}

    def kernel(*operands: Any, **options: Any) -> Any:
        return (ufunc if operands[0].dtype.char in codes else otherwise)(*operands, **options)

    kernel.on_real = ufunc  # type: ignore[attr-defined]
    return kernel


def flat(g: Array) -> Array:
    """The derivative of a function that is constant wherever it is continuous."""
    return zeros_for(g)


def _rounded_once(xla: Routine) -> Routine:
    """A lowering that computes half precision in float32, as NumPy's kernels do, and hides its result."""

    def lower(j: Any, *operands: Any, **params: Any) -> Any:
        dtype = operands[0].dtype
        if dtypes.BY_NUMPY[dtype] in dtypes.HALVES:
            return lower(j, *[x.astype(np.float32) for x in operands], **params).astype(dtype)
        result = xla(j, *operands, **params)
        return result if result is NotImplemented else j.hidden(result)

    return lower


def _as_vjp(derivative: Routine, rounds: bool) -> Routine:
    """The reverse rule for a derivative, given as a factor or, if it takes `g`, as that factor times `g`."""
    signature = inspect.signature(derivative)
    linear = "g" in signature.parameters

    def vjp(g: Array, *values: Any) -> Any:
        dtype = g.dtype
        if dtype.kind == "c":  # with PyTorch's convention, the cotangent takes the conjugate derivative
            return derivative(g.conj(), *values).conj() if linear else g * derivative(*values).conj()
        if rounds and dtype in dtypes.HALVES:
            return cast(
                vjp(*[at_least_single(x) if isinstance(x, Array) else x for x in (g, *values)]), dtype
            )
        return derivative(g, *values) if linear else g * derivative(*values)

    names = ["g", *(name for name in signature.parameters if name != "g")]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    vjp.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return derivative if len(names) == 1 and linear else vjp


def pointwise(
    name: str,
    operands: Sequence[str],
    *,
    numpy: Routine,
    xla: Routine,
    rounds: bool = True,
    derivatives: Sequence[Routine | None] = (),
    domain: Domain = FLOATING,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    **fields: Any,
) -> Pointwise:
    """A pointwise primitive. Unless it is holomorphic, it gives `vjp` in place of `derivatives`.

    `rounds` is false for one that only selects, compares, adds or changes signs. Those need no wider dtype, and the
    compiler's rewrites leave their results alone.
    """

    def spec(*specs: Spec, **params: Any) -> Spec:
        return Spec(shapes.broadcast(name, *[operand.shape for operand in specs]), result(specs[-1].dtype))

    if derivatives:
        fields = {
            "vjp": [rule and _as_vjp(rule, rounds) for rule in derivatives],
            "forward": Forward.POINTWISE,
            **fields,
        }
    if flat in derivatives:
        fields = {"mask": [(lambda g: g) if rule is not flat else flat for rule in derivatives], **fields}
        fields = {"selects": True, "singular": any(rule is not flat for rule in derivatives), **fields}
    if "vjp" in fields:
        fields = {"mask": (lambda g: g,), "singular": True, **fields}
    unconverted = frozenset(dtype for dtype in domain if domain[dtype] is dtype)
    if hasattr(numpy, "on_real"):
        fields["kernels"] = Kernels(numpy.on_real, unconverted - {dtypes.complex64, dtypes.complex128})
    elif isinstance(numpy, np.ufunc):
        fields["kernels"] = Kernels(numpy, unconverted)
    prim: Pointwise = Pointwise(
        name,
        operands=operands,
        spec=spec,
        numpy=numpy,
        xla=_rounded_once(xla) if rounds else xla,
        batch=batch_by_broadcasting(lambda: prim),
        **{"ufunc": True, "elementwise": True, **fields},
    )
    prim.domain, prim.unconverted = domain, unconverted
    return prim


def unary(name: str, *, derivative: Routine | None = None, **fields: Any) -> Pointwise:
    """A pointwise primitive of `x`."""
    return pointwise(name, ("x",), derivatives=(derivative,) if derivative else (), **fields)


def binary(name: str, **fields: Any) -> Pointwise:
    """A pointwise primitive of `x` and `y`."""
    return pointwise(name, ("x", "y"), **fields)
