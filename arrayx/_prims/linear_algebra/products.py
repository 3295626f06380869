"""The matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayx._base import dtypes, shapes
from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward, Routine, Wants
from arrayx._base.settings import BLOCK_BYTES
from arrayx._base.shapes import Shape, Spec
from arrayx._base.sizes import at_most
from arrayx._base.tilings import Merging, Tiling
from arrayx._base.wording import named
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes import reduction_kernels as kernels
from arrayx._prims.along_axes.reduction_kernels import SHORT_SUM
from arrayx._prims.along_axes.reduction_lowerings import total
from arrayx._prims.along_axes.reductions import spread_mask
from arrayx._prims.elementwise.casts import conjugate
from arrayx._prims.structure.layout import all_batched, batch_by_broadcasting, broadcast, permute, reshape


def transposed(x: Array) -> Array:
    """The last two axes swapped."""
    n = x.ndim
    return permute(x, axes=(*range(n - 2), n - 1, n - 2))


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return transposed(conjugate(x))


def misaligned(x: Shape, y: Shape, inner: int, outer: int) -> ValueError:
    way = "the first's rows must be as long as the second's columns, so transpose or reshape one"
    return named(ValueError(f"matmul: shapes {x} and {y} do not align ({inner} != {outer}); {way}"))


def _matmul_spec(x: Spec, y: Spec) -> Spec:
    if x.shape[-1] != y.shape[-2]:
        raise misaligned(x.shape, y.shape, x.shape[-1], y.shape[-2])
    return Spec((*shapes.broadcast("matmul", x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]), x.dtype)


# Beyond this many terms, XLA and the vector routines of BLAS add too many of them in turn.
LONG_PRODUCT = 4 * SHORT_SUM


def _is_long_and_thin(x: Any, y: Any) -> bool:
    return bool(x.shape[-1] > LONG_PRODUCT and min(x.shape[-2], y.shape[-1]) < 32 and x.size and y.size)


def _in_runs(product: Routine, total: Routine, x: Any, y: Any, run: int = SHORT_SUM) -> Any:
    """The product of NumPy's or JAX's matrices, as the `total` of shorter ones."""
    runs = x.shape[-1] // run
    end = runs * run
    parts = product(
        x[..., :end].reshape(*x.shape[:-1], runs, run).swapaxes(-2, -3),
        y[..., :end, :].reshape(*y.shape[:-2], runs, run, y.shape[-1]),
    )
    result = total(parts, (parts.ndim - 3,))
    return result + product(x[..., end:], y[..., end:, :]) if end < x.shape[-1] else result


# With more products than this in one call, BLAS wakes threads of its own.
_FOR_ONE_THREAD = 1 << 18
_SMALL_MATRIX = 2048  # elements; with a larger one, BLAS alone does better


def _matmul_tilings(result: Spec, x: Spec, y: Spec) -> list[Tiling]:
    """A tall matrix by a small one, by rows; and a wide one by a tall one, along the sums."""
    if len(result.shape) != 2 or x.dtype not in (dtypes.float32, dtypes.float64):
        return []
    if y.size <= _SMALL_MATRIX and x.shape[0] >= x.shape[1]:
        return [Tiling(0, (0, None))]
    return [Tiling(None, (1, 0), _ALONG_SUMS)] if result.size <= _SMALL_MATRIX else []


def by_small(x: NDArray, y: NDArray, out: NDArray | None) -> NDArray:
    rows, y = _FOR_ONE_THREAD // y.size, np.ascontiguousarray(y)
    out, end = np.empty((len(x), y.shape[1]), x.dtype) if out is None else out, len(x) - len(x) % rows
    np.matmul(x[:end].reshape(-1, rows, len(y)), y, out[:end].reshape(-1, rows, y.shape[1]))
    np.matmul(x[end:], y, out[end:])
    return out


def _along_sums(x: NDArray, y: NDArray) -> Any:
    run = min(_FOR_ONE_THREAD // (len(x) * y.shape[1]), SHORT_SUM)
    return np.matmul(x, y) if len(y) < run else _in_runs(np.matmul, kernels.total, x, y, run)


_ALONG_SUMS = Merging(_along_sums, lambda parts: kernels.total(parts, (0,)))


def matmul_kernel(x: NDArray, y: NDArray, out: NDArray | None = None) -> Any:
    if x.itemsize == 2 and x.dtype in kernels.HALF:
        return matmul_kernel(x.astype(np.float32), y.astype(np.float32)).astype(x.dtype)
    if (
        x.ndim > 2
        and y.ndim == 2
        and x.size
        and x.flags.c_contiguous
        and (out is None or out.flags.c_contiguous)
    ):
        rows = x.reshape(-1, len(y))  # NumPy would call BLAS for each matrix of the stack
        return matmul_kernel(rows, y, None if out is None else out.reshape(len(rows), y.shape[1])).reshape(
            *x.shape[:-1], y.shape[1]
        )
    if x.size > LONG_PRODUCT and _is_long_and_thin(x, y) and x.dtype in kernels.SINGLE:
        return _in_runs(np.matmul, kernels.total, x, y)
    if x.size * y.shape[-1] > _FOR_ONE_THREAD and x.ndim == y.ndim == 2 and y.size <= _SMALL_MATRIX:
        if x.nbytes <= BLOCK_BYTES and x.dtype.kind == "f":
            return by_small(x, y, out)
    return np.matmul(x, y, out)


def _lower_product(j: Any, x: Any, y: Any) -> Any:
    wide = np.float32 if x.dtype in kernels.HALF else x.dtype
    return j.np.matmul(x, y, precision=j.precision, preferred_element_type=wide)


def _lower_by_vector(j: Any, matrix: Any, vector: Any) -> Any:
    """`matrix @ vector` on the host, whose loop needs the matrix first, and would have a transposed one copied."""
    source = j.layouts.transposed_source(matrix)
    if len(vector) > (
        LONG_PRODUCT if source is not None and vector.dtype in kernels.SINGLE else 8 * LONG_PRODUCT
    ):
        # That loop adds its terms in turn. The product of two matrices adds them in stages, as BLAS does.
        return j.stored(_lower_product(j, j.np.stack([vector, vector]), j.layouts.transpose(matrix)))[0]
    matrix, axis = (matrix, 1) if source is None else (source, 0)
    return j.lax.dot_general(matrix, vector, (((axis,), (0,)), ((), ())))


def _lower_in_runs(j: Any, x: Any, y: Any) -> Any:
    run = SHORT_SUM // 4  # JAX 0.10 adds all the terms of a run in turn
    return _in_runs(
        partial(_lower_product, j), lambda parts, axes: total(j, j.hidden(parts), axes), x, y, run
    )


def _lower_for_any_size(j: Any, x: Any, y: Any) -> Any:
    """A product of matrices with a symbolic size. It is accurate even if that size makes it long and thin."""
    terms, sides = x.shape[-1], (x.shape[-2], y.shape[-1])
    wide = [size == terms or at_most(32, size) for size in sides]
    may_be_one = [size == 1 or not (is_wide or at_most(2, size)) for size, is_wide in zip(sides, wide)]
    if at_most(terms, LONG_PRODUCT) or (any(wide) and not any(may_be_one)):
        return _lower_product(j, x, y)
    if at_most(terms, math.inf):
        return _lower_in_runs(j, x, y)
    wider = kernels.double_of(x.dtype) if x.dtype in kernels.SINGLE else x.dtype
    return _lower_product(j, x.astype(wider), y.astype(wider))


def lower_matmul(j: Any, x: Any, y: Any) -> Any:
    dtype = dtypes.BY_NUMPY[x.dtype]
    if not (x.size and y.size):  # the GPU compiler aborts on these
        return j.np.zeros(_matmul_spec(Spec(x.shape, dtype), Spec(y.shape, dtype)).shape, x.dtype)
    if dtype is dtypes.bool:
        return j.np.matmul(x.astype(np.int32), y.astype(np.int32)) != 0
    product = partial(_lower_product, j)
    if j.mesh is not None or dtype not in dtypes.INEXACT:
        return product(x, y).astype(x.dtype)
    if y.ndim == 2 and x.ndim > 2:
        return lower_matmul(j, x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    if not all(at_most(size, math.inf) for size in (*x.shape[-2:], y.shape[-1])):
        return _lower_for_any_size(j, x, y).astype(x.dtype)
    narrow, wide = sorted((x.shape[-2], y.shape[-1]))
    if j.host and x.ndim == y.ndim == 2 and narrow == 1 and wide >= 32 and dtype not in dtypes.HALVES:
        if len(x) == 1:
            return _lower_by_vector(j, j.layouts.transpose(y), x[0])[None]
        return _lower_by_vector(j, x, y[:, 0])[:, None]
    if _is_long_and_thin(x, y) and (narrow == 1 or wide < 32):
        return _lower_in_runs(j, x, y).astype(x.dtype)
    return product(x, y).astype(x.dtype)


def _sides(g: Any, x: Any, left: bool) -> tuple[Any, Any]:
    return (g, x.mT) if left else (x.mT, g)


def _without_unused(xp: Any, product: Routine, plain: Any, g: Any, x: Any, used: Any, left: bool) -> Any:
    finite = xp.isfinite(x)
    reached = product(*_sides(used.astype(np.float32), (~finite).astype(np.float32), left)) > 0
    return xp.where(reached, plain, product(*_sides(g, xp.where(finite, x, xp.zeros((), x.dtype)), left)))


def _masked_product(g: NDArray, x: NDArray, used: NDArray, left: bool) -> Any:
    plain = matmul_kernel(*_sides(g, x, left))
    return plain if np.isfinite(plain).all() else _without_unused(np, matmul_kernel, plain, g, x, used, left)


def _lower_masked_product(j: Any, g: Any, x: Any, used: Any, left: bool) -> Any:
    product = partial(lower_matmul, j)
    plain = product(*_sides(g, x, left))
    return j.lax.cond(
        j.np.isfinite(plain).all(),
        lambda: plain,
        lambda: _without_unused(j.np, product, plain, g, x, used, left),
    )


def _spec_sides(g: Spec, x: Spec, left: bool) -> tuple[Spec, Spec]:
    turned = Spec((*x.shape[:-2], x.shape[-1], x.shape[-2]), x.dtype)
    return (g, turned) if left else (turned, g)


def _masked_by_x(g: Array, cotangent: Array, left: bool) -> Array:
    return (
        matmul(transposed(g), conjugate(cotangent)) if left else matmul(conjugate(cotangent), transposed(g))
    )


# `cotangent @ x.mT` if `left`, else `x.mT @ cotangent`. The cotangent is zero where it is not `used`, and adds
# nothing from there even if `x` is infinite or NaN.
_masked: Primitive = Primitive(
    "masked_matmul",
    operands=("cotangent", "x", "mask"),
    spec=lambda g, x, used, left: _matmul_spec(*_spec_sides(g, x, left)),
    numpy=_masked_product,
    xla=_lower_masked_product,
    vjp=(
        lambda g, x, left: matmul(g, conjugate(x)) if left else matmul(conjugate(x), g),
        _masked_by_x,
        None,
    ),
    forward=Forward.MULTILINEAR,
    batch=batch_by_broadcasting(lambda: _masked),
    cost=1.0,
)


def vjp_left(g: Array, y: Array, used: Array | None) -> Array:
    return matmul(g, adjoint(y)) if used is None else _masked(g, conjugate(y), used, left=True)


def stacked_rows(x: Array) -> Array:
    return x if x.ndim == 2 else reshape(x, shape=(math.prod(x.shape[:-1]), x.shape[-1]))


def vjp_right(g: Array, x: Array, operand_shape: Shape, used: Array | None) -> Array:
    if len(operand_shape) == 2 and g.ndim > 2 and g.size and x.size:
        # One product over all rows, rather than a matrix for each batch and then their sum.
        x, g, used = stacked_rows(x), stacked_rows(g), None if used is None else stacked_rows(used)
    return matmul(adjoint(x), g) if used is None else _masked(g, conjugate(x), used, left=False)


def used_rows(g: Array, operand_shape: Shape) -> Array:
    return spread_mask(g, (g.ndim - 1,), (*g.shape[:-1], operand_shape[-1]))


def _used_columns(g: Array, operand_shape: Shape) -> Array:
    return spread_mask(g, (g.ndim - 2,), (*g.shape[:-2], *operand_shape[-2:]))


# Both operands have at least two axes.
matmul: Primitive = Primitive(
    "matmul",
    operands=("x", "y"),
    spec=_matmul_spec,
    numpy=matmul_kernel,
    xla=lower_matmul,
    vjp=(vjp_left, vjp_right),
    mask=(used_rows, _used_columns),
    uses=Wants.CHOSEN,
    forward=Forward.MULTILINEAR,
    batch=batch_by_broadcasting(lambda: matmul),
    takes_out=True,
    tilings=_matmul_tilings,
    stored=True,
    cost=1.0,
)


def _batch_dot(args: Sequence[Array], batched: Sequence[bool]) -> Array:
    x, y = all_batched(args, batched)
    rows, columns = reshape(x, shape=(x.shape[0], 1, x.shape[1])), reshape(y, shape=(*y.shape, 1))
    return reshape(matmul(rows, columns), shape=x.shape[:1])


# `matmul` of two vectors that are neither long nor of half precision, in one step. Loops over rows are full of them.
dot: Primitive = Primitive(
    "dot",
    operands=("x", "y"),
    spec=lambda x, y: Spec((), x.dtype),
    numpy=np.ndarray.dot,
    xla=lambda j, x, y: lower_matmul(j, x[None], y[:, None])[0, 0],
    vjp=(lambda g, y: g * conjugate(y), lambda g, x: g * conjugate(x)),
    mask=(lambda g, operand_shape: broadcast(g, shape=operand_shape),),
    singular=True,
    forward=Forward.MULTILINEAR,
    batch=_batch_dot,
    cost=1.0,
)
