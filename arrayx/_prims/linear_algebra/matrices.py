"""What the primitives of linear algebra share. They work on the last two axes, in single or double precision."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.primitive import Forward, Routine
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive, live, without_derivatives
from arrayx._prims.along_axes.reductions import reduce_any
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import Pointwise, as_ufunc, binary
from arrayx._prims.linear_algebra.products import adjoint
from arrayx._prims.structure import layout
from arrayx._prims.structure.ranges import positions


def _used_matrices(g: Any, shapes: Sequence[Shape], i: int) -> Array:
    """The mask of an operand: all of each matrix, unless nothing of its results is used."""
    stack = max(map(len, shapes)) - 2
    masks = [mask for mask in (g if type(g) is tuple else (g,)) if mask is not None]
    used = reduce(operator.or_, [reduce_any(mask, axes=tuple(range(stack, mask.ndim))) for mask in masks])
    return layout.broadcast(per_matrix(used), shape=(*used.shape, *shapes[i][-2:]))


def _all_used_matrices(g: Any, shapes: Sequence[Shape]) -> list[Array | None]:
    return [_used_matrices(g, shapes, i) if len(shape) > 1 else None for i, shape in enumerate(shapes)]


def matrix_primitive(name: str, *, spec: Routine, numpy: Routine, xla: Routine, **fields: Any) -> Primitive:
    """A primitive that LAPACK computes, on the host for XLA as for NumPy."""

    def lower(j: Any, *operands: Any, **params: Any) -> Any:
        results: Any
        if not all(x.size for x in operands):  # then the results do not depend on any value
            results = numpy(*[np.zeros(x.shape, x.dtype) for x in operands], **params)
        else:
            # NumPy factors in double precision. In single, small values of a graded matrix lose every digit.
            least = np.float32 if j.platform == "tpu" else np.float64
            wide = [x.astype(np.promote_types(x.dtype, least)) for x in operands]
            with j.jax.default_matmul_precision("highest"):
                results = xla(j, *wide, **params)
            if results is NotImplemented:
                return results
        specs = spec(
            *[Spec((1,) * x.ndim, dtypes.BY_NUMPY[x.dtype]) for x in operands], **params
        )  # for the dtypes
        if isinstance(specs, Spec):
            return j.np.asarray(results, specs.dtype)
        return [j.np.asarray(result, part.dtype) for result, part in zip(results, specs)]

    fields = {"batch": layout.batch_by_broadcasting(lambda: prim), "cost": 30.0, **fields}
    fields["failures"] = lambda *specs, op=name, **params: [f"{op}: "]
    mask = _all_used_matrices if fields.get("joint") else _used_matrices
    prim: Primitive = Primitive(
        name, spec=spec, numpy=numpy, xla=lower, mask=(mask,), singular=True, **fields
    )
    return prim


def host_adjoint(x: Any) -> Any:
    """The conjugate transpose of NumPy's or JAX's matrices."""
    return x.swapaxes(-1, -2).conj()


def finite_matrices(xp: Any, x: Any) -> Any:
    """Which of NumPy's or JAX's matrices hold only finite numbers, with both axes kept."""
    return xp.isfinite(x).all((-2, -1), keepdims=True)


def _divide_or_zero(x: Any, y: Any) -> Any:
    return np.divide(x, np.where((x == 0) & (y == 0), np.ones_like(y), y))


# x / y, with 0 / 0 = 0: a singular point that no cotangent reaches adds nothing. A `where` on the cotangent
# would not do, because forward mode differentiates a reverse rule at a cotangent of zero.
_quotient: Pointwise = binary(
    "divide_or_zero",
    numpy=as_ufunc(_divide_or_zero),
    xla=lambda j, x, y: j.divide(x, j.np.where((x == 0) & (y == 0), 1, y)),
    derivatives=(lambda g, y: _quotient(g, y), lambda g, y, out: -_quotient(g * out, y)),
    forward=Forward.POINTWISE,
)


def divide_or_zero(x: Array, y: Array) -> Array:
    return _quotient(x, cast(y, x.dtype))


def constant(x: Array) -> Array:
    """The value of `x`, with no derivative."""
    return without_derivatives(live(x))


def epsilon(x: Array) -> float:
    return float(np.finfo(x.dtype).eps)


def as_row(x: Array) -> Array:
    return layout.reshape(x, shape=(*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Array) -> Array:
    return layout.reshape(x, shape=(*x.shape, 1))


def per_matrix(x: Array) -> Array:
    """One number for each matrix, shaped to broadcast against them."""
    return layout.reshape(x, shape=(*x.shape, 1, 1))


def diagonal_offsets(x: Array) -> Array:
    """For each place in the matrices, its column less its row."""
    return positions(x.shape[-1], 1, 2, x) - positions(x.shape[-2], 0, 2, x)


def identity_like(x: Array) -> Array:
    return cast(diagonal_offsets(x) == 0, x.dtype)


def triangle(x: Array, lower: bool, strict: bool = False) -> Array:
    offsets = diagonal_offsets(x)
    return choose(offsets <= -strict if lower else offsets >= int(strict), x, 0)


def hermitian_part(x: Array) -> Array:
    return (x + adjoint(x)) * 0.5
