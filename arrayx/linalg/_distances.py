"""PyTorch's `norm` and `cdist`, which live at the top level."""

from __future__ import annotations

from arrayx._api.arguments.operands import as_array, converted, either, promoted
from arrayx._base import dtypes
from arrayx._base.dtypes import DTypeLike, as_dtype
from arrayx._base.shapes import Axes, as_axes, with_ones
from arrayx._base.sizes import at_most
from arrayx._core.array import Array
from arrayx._prims.elementwise.casts import at_least_single, cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import REAL_FLOATING
from arrayx.linalg._norms import matrix_norm, vector_norm

# From how many rows on each of PyTorch's modes takes a matrix product.
_LEAST_ROWS = {
    "use_mm_for_euclid_dist": 0,
    "use_mm_for_euclid_dist_if_necessary": 26,
    "donot_use_mm_for_euclid_dist": float("inf"),
}


def norm(
    x: Array,
    /,
    p: float | str | None = 2,
    dim: Axes = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> Array:
    """The `p`-norm of the elements over the given axes, or over all. "fro" is 2, and "nuc" adds singular values."""
    x, dim, keepdim = as_array(x, "norm"), either("norm", dim, axis, None), keepdim or keepdims
    if dtype is not None:
        x = converted(x, as_dtype(dtype, "norm"), "norm")
    if p != "nuc":
        return vector_norm(x, axis=dim, keepdims=keepdim, ord=2 if p is None or p == "fro" else float(p))
    axes = as_axes(dim, x.ndim, "norm")
    if len(axes) != 2:
        raise ValueError(f"norm: 'nuc' is over two axes, not over {axes} of shape {x.shape}")
    result = matrix_norm(x.moveaxis(axes, (-2, -1)), ord="nuc")
    return result.reshape(with_ones(x.shape, axes)) if keepdim else result


def cdist(
    x1: Array, x2: Array, /, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Array:
    """The `p`-norm of the difference of each row of `x1` from each of `x2`. Leading axes broadcast.

    For `p=2` and more than 25 rows it takes a matrix product in float64, which needs far less memory, and is off
    by up to 1e-7 of the rows' lengths. `compute_mode="donot_use_mm_for_euclid_dist"` always takes the differences.
    """
    x, y = promoted("cdist", as_array(x1, "cdist"), as_array(x2, "cdist"), domain=REAL_FLOATING)
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"cdist: expected matrices with rows of one length, not shapes {x.shape} and {y.shape}"
        )
    if not p >= 0:
        raise ValueError(f"cdist: p must be zero or more, not {p}")
    if compute_mode not in _LEAST_ROWS:
        raise ValueError(f"cdist: compute_mode must be one of {', '.join(_LEAST_ROWS)}, not {compute_mode!r}")
    if p != 2 or all(at_most(z.shape[-2], _LEAST_ROWS[compute_mode] - 1) for z in (x, y)):
        differences = at_least_single(x)[..., :, None, :] - at_least_single(y)[..., None, :, :]
        return cast(vector_norm(differences, axis=-1, ord=p), x.dtype)
    a, b = cast(x, dtypes.float64), cast(y, dtypes.float64)
    squares = (a * a).sum(-1)[..., :, None] + (b * b).sum(-1)[..., None, :] - 2 * (a @ b.mT)
    return cast(choose(squares <= 0, 0, squares.sqrt()), x.dtype)
