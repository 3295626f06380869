"""The matrix exponential, and its derivative in a direction."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._base import shapes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims import host_loops
from arrayx._prims.along_axes.reduction_kernels import double_of
from arrayx._prims.host_loops import Loop
from arrayx._prims.linear_algebra.matrices import finite_matrices, matrix_primitive
from arrayx._prims.linear_algebra.products import adjoint
from arrayx._prims.structure import layout
from arrayx._prims.structure.layout import zeros_for

# The Padé approximant of degree 13: its numerator, the first term of its error, and the size of matrix up to
# which that error is below double precision (Al-Mohy and Higham, 2009).
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_PADE_ERROR = 1 / (math.comb(26, 13) * math.factorial(27))
_PADE_REACH = 4.25


def _norm(x: Any) -> Any:
    return abs(x).sum(-2, keepdims=True).max((-1,), keepdims=True)


def _halvings(xp: Any, loop: Loop, x: Any) -> Any:
    """How often to halve each matrix. Its norm would ask for too many if it is far from normal."""

    def needed(size: Any) -> Any:
        return xp.maximum(xp.ceil(xp.log2(size / _PADE_REACH)), 0)

    x2 = x @ x
    x4 = x2 @ x2
    x6 = x4 @ x2
    d6, d8, d10 = (_norm(power) ** (1 / k) for k, power in ((6, x6), (8, x4 @ x4), (10, x6 @ x4)))
    count = needed(xp.maximum(d8, xp.minimum(d6, d10)))
    # Powers that are small by cancellation still leave rounding errors, which the magnitudes bound.
    sizes = abs(x) * 2.0**-count
    ones = xp.ones_like(sizes[..., :1, :])
    _, sums = loop(lambda state: state[0] < 27, lambda state: (state[0] + 1, state[1] @ sizes), (0, ones))
    error = _PADE_ERROR * _norm(sums) / _norm(sizes)
    count += xp.maximum(xp.ceil((xp.log2(error) + 53) / 26), 0)
    return xp.fmin(count, needed(_norm(x)))  # which also takes over where the powers overflow


def _scaled_and_squared(xp: Any, loop: Loop, x: Any) -> Any:
    """The exponential, for NumPy and for JAX, whose own gives NaN beyond a fixed number of squarings."""
    finite = finite_matrices(xp, x)
    x = xp.where(finite, x, 0)
    count = xp.minimum(_halvings(xp, loop, x), 1022)
    x = x * xp.ldexp(xp.ones_like(count), -count.astype(np.int32))
    eye = xp.eye(x.shape[-1], dtype=x.dtype)
    x2 = x @ x
    x4 = x2 @ x2
    x6 = x4 @ x2

    def in_even_powers(c: list[float]) -> Any:
        return x6 @ (c[6] * x6 + c[5] * x4 + c[4] * x2) + c[3] * x6 + c[2] * x4 + c[1] * x2 + c[0] * eye

    even, odd = in_even_powers(_PADE[::2]), x @ in_even_powers(_PADE[1::2])

    # The matrix is `diag(ones) + rest`. Holding a diagonal element that is near 1 as its distance from 1 keeps
    # the slow modes of a stiff matrix from being rounded away.
    def squared(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        step, ones, rest = state
        near = (abs(xp.diagonal(rest, 0, -2, -1)[..., None] + (ones - 1)) < 0.5).astype(x.dtype)
        rest = rest + (ones - near) * eye
        return step + 1, near, xp.where(step < count, (near + near.mT) * rest + rest @ rest, rest)

    start = xp.zeros((), count.dtype), xp.ones_like(x[..., :1]), xp.linalg.solve(even - odd, 2 * odd)
    _, ones, rest = loop(lambda state: state[0] < count.max(), squared, start)
    return xp.where(finite, rest + ones * eye, np.nan)


def _lower_expm(j: Any, x: Any) -> Any:
    return _scaled_and_squared(j.np, j.while_loop, x)


def _expm(x: NDArray) -> Any:
    if not x.size:
        return x.copy()
    from scipy.linalg import expm

    wide = x.astype(double_of(x.dtype), copy=False)
    # SciPy's is quicker, but over many squarings it loses the slow modes, and from about 1e40 it gives NaN.
    small, result = (_norm(wide) < 100)[..., 0, 0], np.empty(x.shape, x.dtype)
    if small.any():
        result[small] = expm(wide[small])
    if not small.all():
        result[~small] = _scaled_and_squared(np, host_loops.while_loop, wide[~small])
    return result


def _directional(xp: Any, exponential: Callable[[Any], Any], x: Any, direction: Any) -> Any:
    """The upper right block of the exponential of [[x, direction], [0, x]]."""
    x, direction = xp.broadcast_arrays(x, direction)
    if not x.size:
        return xp.zeros_like(x)
    n, size = x.shape[-1], abs(direction).max((-2, -1), keepdims=True)
    unit = direction / xp.where(size > 0, size, 1)  # so that its size adds no squarings
    return exponential(xp.block([[x, unit], [xp.zeros_like(x), x]]))[..., :n, n:] * size


def _blocks(diagonal: Array, corner: Array) -> Array:
    last, zero = corner.ndim - 1, zeros_for(corner)
    diagonal = layout.broadcast(diagonal, shape=corner.shape)
    rows = layout.concat(diagonal, corner, axis=last), layout.concat(zero, diagonal, axis=last)
    return layout.concat(*rows, axis=last - 1)


def _directional_by_matrix(g: Array, x: Array, direction: Array) -> Array:
    n, joint = g.shape[-1], _blocks(x, layout.broadcast(direction, shape=g.shape))
    back = _expm_directional(adjoint(joint), _blocks(zeros_for(g), g))
    return back[..., :n, :n] + back[..., n:, n:]


# The Fréchet derivative. Being a primitive, it costs forward mode what it costs reverse mode.
_expm_directional: Primitive = matrix_primitive(
    "expm_directional",
    operands=("x", "direction"),
    spec=lambda x, direction: Spec(shapes.broadcast("expm", x.shape, direction.shape), x.dtype),
    numpy=lambda x, direction: _directional(np, _expm, x, direction),
    xla=lambda j, x, direction: _directional(j.np, lambda joint: _lower_expm(j, joint), x, direction),
    vjp=(_directional_by_matrix, lambda g, x: _expm_directional(adjoint(x), g)),
)

expm = matrix_primitive(
    "expm",
    spec=lambda x: x,
    numpy=_expm,
    xla=_lower_expm,
    vjp=(lambda g, x: _expm_directional(adjoint(x), g),),
)
