"""Short chains of arithmetic that training runs so often that each is worth one primitive."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Forward, Routine, Wants
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes import reduction_kernels as kernels, reduction_lowerings as lowerings
from arrayx._prims.along_axes.softmax import below_peak, lower_below_peak, softmax
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import (
    FLOATING,
    QUOTIENT,
    REAL,
    REAL_FLOATING,
    Pointwise,
    as_ufunc,
    binary,
    pointwise,
    unary,
)
from arrayx._prims.linear_algebra.products import (
    lower_matmul,
    matmul,
    matmul_kernel,
    stacked_rows,
    transposed,
    used_rows,
    vjp_left,
)
from arrayx._prims.structure.layout import all_batched, broadcast, padded


def _gate(x: NDArray, y: NDArray) -> Any:
    # `where` branches on each element, which is several times slower for the random signs of activations.
    bits = np.dtype(f"i{x.itemsize}")
    return (x.view(bits) * ~(y <= 0)).view(x.dtype)


# `x`, and zero where `y` is not positive.
gate: Pointwise = binary(
    "gate",
    numpy=as_ufunc(_gate),
    rounds=False,
    xla=lambda j, x, y: j.np.where(y <= 0, 0, x),
    domain=REAL,
    vjp=(lambda g, y: gate(g, y), None),
    forward=Forward.POINTWISE,
    mask=(lambda g, y: g & ~(y <= 0), None),
    selects=True,
    singular=False,
)

relu = unary(
    "relu",
    numpy=lambda x, **options: np.maximum(x, x.dtype.type(0), **options),
    rounds=False,
    xla=lambda j, x: j.np.maximum(x, np.zeros((), x.dtype)),
    domain=REAL,
    derivative=lambda g, out: gate(g, out),
    mask=(lambda g, out: g & ~(out <= 0),),
    selects=True,
    singular=False,
)

lerp = pointwise(
    "lerp",
    ("start", "end", "weight"),
    numpy=lambda start, end, weight, **options: np.add(start, (end - start) * weight, **options),
    xla=lambda j, start, end, weight: start + j.hidden((end - start) * weight),
    domain=FLOATING,
    derivatives=(lambda weight: 1 - weight, lambda weight: weight, lambda start, end: end - start),
    cost=1.0,
)

# x + scale * y / z
add_quotient = pointwise(
    "addcdiv",
    ("x", "y", "z", "scale"),
    numpy=lambda x, y, z, scale, **options: np.add(x, scale * y / z, **options),
    xla=lambda j, x, y, z, scale: x + j.divide(j.hidden(scale * y), z),
    domain=QUOTIENT,
    derivatives=(
        lambda g: g,
        lambda z, scale: scale / z,
        lambda y, z, scale: -scale * (y / z) / z,
        lambda y, z: y / z,
    ),
    cost=1.0,
)


def _blend_square(mean: NDArray, x: NDArray, weight: NDArray, **options: Any) -> Any:
    return np.add(mean * (1 - weight), weight * x * x, **options)


# lerp(mean, x * x, weight), of real numbers. The square is weighted first, so it need not fit itself.
lerp_square = pointwise(
    "lerp_square",
    ("mean", "x", "weight"),
    numpy=_blend_square,
    xla=lambda j, mean, x, weight: j.hidden(mean * (1 - weight)) + j.hidden(j.hidden(weight * x) * x),
    domain=REAL_FLOATING,
    derivatives=(lambda weight: 1 - weight, lambda x, weight: 2 * weight * x, lambda mean, x: x * x - mean),
    cost=1.2,
)

# x + size * mean / (sqrt(square) + eps)
add_scaled = pointwise(
    "add_scaled",
    ("x", "mean", "square", "size", "eps"),
    numpy=lambda x, mean, square, size, eps, **options: np.add(
        x, size * mean / (np.sqrt(square) + eps), **options
    ),
    xla=lambda j, x, mean, square, size, eps: x + j.divide(j.hidden(size * mean), j.sqrt(square) + eps),
    domain=REAL_FLOATING,
    derivatives=(
        lambda g: g,
        lambda square, size, eps: size / (square.sqrt() + eps),
        lambda mean, square, size, eps: -size * mean / (2 * square.sqrt() * (square.sqrt() + eps) ** 2),
        lambda mean, square, eps: mean / (square.sqrt() + eps),
        lambda mean, square, size, eps: -size * mean / (square.sqrt() + eps) ** 2,
    ),
    cost=1.5,
)


def _linear(x: NDArray, w: NDArray, b: NDArray, out: NDArray | None = None) -> Any:
    out = matmul_kernel(x, w.T, out)
    out += b
    return out


def _linear_by_weight(g: Array, x: Array, used: Array | None) -> Array:
    g, x, used = stacked_rows(g), stacked_rows(x), None if used is None else stacked_rows(used)
    return (
        matmul(transposed(g), x) if used is None else vjp_left(transposed(g), transposed(x), transposed(used))
    )


def _batch_linear(args: Sequence[Array], batched: Sequence[bool]) -> Array:
    x, w, b = args
    ndim = x.ndim - batched[0]
    return matmul(x, transposed(padded(w, ndim) if batched[1] else w)) + (
        padded(b, ndim) if batched[2] else b
    )


# x @ w.T + b, for rows, a matrix and a vector of float32 or float64.
linear = Primitive(
    "linear",
    operands=("x", "w", "b"),
    spec=lambda x, w, b: Spec((*x.shape[:-1], w.shape[0]), x.dtype),
    numpy=_linear,
    xla=lambda j, x, w, b: lower_matmul(j, x, j.layouts.transpose(w)) + b,
    vjp=(
        lambda g, w, used: matmul(g, w) if used is None else vjp_left(g, transposed(w), used),
        _linear_by_weight,
        lambda g: g,
    ),
    mask=(
        used_rows,
        lambda g, operand_shape: used_rows(transposed(stacked_rows(g)), operand_shape),
        lambda g: g,
    ),
    uses=Wants.CHOSEN,
    batch=_batch_linear,
    takes_out=True,
    cost=1.0,
    prefers_numpy=lambda x, w, b: min(*w.shape, x.size // max(w.shape[1], 1)) >= 256,
)


def _bad_label(classes: int) -> str:
    return (
        f"cross_entropy: index {{}} is out of bounds; it must be at least 0 and less than {classes}, "
        "the number of classes in the input"
    )


def _labelled(logits: NDArray, labels: NDArray, ignore: int) -> tuple[NDArray, NDArray, NDArray, Any]:
    """The logits less each row's largest; which rows count; where their labels are; and how many they are."""
    classes, counted = logits.shape[-1], labels != ignore
    if (bad := counted & ((labels < 0) | (labels >= classes))).any():
        raise IndexError(_bad_label(classes).format(labels[bad][0]))
    shifted = below_peak(logits, (logits.ndim - 1,))
    return shifted, counted, (labels * counted)[..., None], np.add.reduce(counted, -1).astype(logits.dtype)


def _lower_labelled(j: Any, logits: Any, labels: Any, ignore: int) -> tuple[Any, Any, Any, Any]:
    classes, counted = logits.shape[-1], labels != ignore
    j.check(counted & ((labels < 0) | (labels >= classes)), IndexError, _bad_label(classes), labels)
    return (
        lower_below_peak(j, logits, (logits.ndim - 1,)),
        counted,
        j.np.clip(labels, 0, classes - 1)[..., None],
        counted.sum(-1).astype(logits.dtype),
    )


def _loss(xp: Any, total: Routine, shifted: Any, counted: Any, places: Any, count: Any) -> Any:
    picked = xp.take_along_axis(shifted, places, -1)[..., 0]
    weights = np.exp(shifted, out=shifted) if xp is np else xp.exp(shifted)
    losses = xp.log(total(weights, (shifted.ndim - 1,))) - picked
    return (xp.sum(xp.where(counted, losses, 0), -1, np.float64) / count).astype(shifted.dtype)


def _slope(xp: Any, total: Routine, shifted: Any, counted: Any, places: Any, count: Any) -> Any:
    errors = np.exp(shifted, out=shifted) if xp is np else xp.exp(shifted)
    errors /= total(errors, (shifted.ndim - 1,), keepdims=True)
    if xp is not np:  # the comparison is fused, and takes no memory
        errors -= places == xp.arange(shifted.shape[-1])
        return xp.where(counted[..., None], errors / count[..., None, None], 0)
    np.put_along_axis(errors, places, np.take_along_axis(errors, places, -1) - 1, -1)
    errors /= count[..., None, None]
    errors[~counted] = 0
    return errors


def _curvature(g: Array, logits: Array, labels: Array, ignore: int) -> Array:
    p, counted = softmax(logits, axes=(logits.ndim - 1,)), (labels != ignore)[..., None]
    change = p * (g - (g * p).sum(-1, keepdims=True))
    return choose(counted, change / counted.sum(-2, dtype=g.dtype, keepdims=True), 0)


def _of_labels(name: str, formula: Routine, keeps_shape: bool, vjp: Routine, **fields: Any) -> Primitive:
    """Logits are (..., rows, classes), and labels int64 of (..., rows). A row labelled `ignore` does not count."""
    prim: Primitive = Primitive(
        name,
        operands=("logits", "labels"),
        spec=lambda logits, labels, ignore: logits if keeps_shape else Spec(logits.shape[:-2], logits.dtype),
        numpy=lambda logits, labels, ignore: formula(np, kernels.total, *_labelled(logits, labels, ignore)),
        xla=lambda j, logits, labels, ignore: formula(
            j.np, partial(lowerings.total, j), *_lower_labelled(j, logits, labels, ignore)
        ),
        failures=lambda logits, labels, ignore: [_bad_label(logits.shape[-1])],
        vjp=(vjp, None),
        batch=lambda args, batched, ignore: prim(*all_batched(args, batched), ignore=ignore),
        cost=4.0,
        **fields,
    )
    return prim


def _cross_entropy_vjp(g: Array, logits: Array, labels: Array, ignore: int) -> Array:
    return cross_entropy_slope(logits, labels, ignore=ignore) * (g[..., None, None] if g.ndim else g)


def _used_logits(g: Array, operand_shape: Shape) -> Array:
    return broadcast(g[..., None, None], shape=operand_shape)


# The mean over the rows, and its gradient.
cross_entropy = _of_labels(
    "cross_entropy", _loss, False, _cross_entropy_vjp, mask=(_used_logits,), singular=True
)
cross_entropy_slope = _of_labels("cross_entropy_slope", _slope, True, _curvature)
