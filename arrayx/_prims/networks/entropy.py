"""The mean cross entropy of logits and class labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Routine
from arrayx._base.shapes import Shape, Spec
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._prims.along_axes.reduction_lowerings import total
from arrayx._prims.along_axes.softmax import log_softmax, lower_below_peak, softmax
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.structure.layout import all_batched, broadcast


def _bad_label(classes: int) -> str:
    return (
        f"cross_entropy: index {{}} is out of bounds; it must be at least 0 and less than {classes}, "
        "the number of classes in the input"
    )


def _labelled(logits: NDArray, labels: NDArray, ignore: int) -> tuple[Any, Any, Any]:
    """Which rows count; where their labels are among all the logits; and how many they are."""
    classes, counted = logits.shape[-1], labels != ignore
    labels = labels * counted
    if (bad := labels.view(np.uint64) >= classes).any():
        raise IndexError(_bad_label(classes).format(labels[bad][0]))
    places = labels + np.arange(labels.size).reshape(labels.shape) * classes
    return counted, places, np.add.reduce(counted, -1).astype(logits.dtype)


def _loss(logits: NDArray, labels: NDArray, ignore: int) -> Any:
    counted, places, count = _labelled(logits, labels, ignore)
    picked = log_softmax.numpy(logits, axes=(logits.ndim - 1,)).take(places)
    return (np.add.reduce(0 - picked, -1, np.float64, where=counted) / count).astype(logits.dtype)


def _slope(logits: NDArray, labels: NDArray, ignore: int) -> Any:
    counted, places, count = _labelled(logits, labels, ignore)
    errors = np.ascontiguousarray(softmax.numpy(logits, axes=(logits.ndim - 1,)))
    errors.ravel()[places] -= 1
    errors /= count[..., None, None]
    errors[~counted] = 0
    return errors


def _lower_labelled(j: Any, logits: Any, labels: Any, ignore: int) -> tuple[Any, Any, Any, Any]:
    classes, counted = logits.shape[-1], labels != ignore
    j.check(counted & ((labels < 0) | (labels >= classes)), IndexError, _bad_label(classes), labels)
    return (
        lower_below_peak(j, logits, (logits.ndim - 1,)),
        counted,
        j.np.clip(labels, 0, classes - 1)[..., None],
        counted.sum(-1).astype(logits.dtype),
    )


def _lower_loss(j: Any, logits: Any, labels: Any, ignore: int) -> Any:
    shifted, counted, places, count = _lower_labelled(j, logits, labels, ignore)
    picked = j.np.take_along_axis(shifted, places, -1)[..., 0]
    losses = j.np.log(total(j, j.np.exp(shifted), (shifted.ndim - 1,))) - picked
    return (j.np.sum(j.np.where(counted, losses, 0), -1, np.float64) / count).astype(shifted.dtype)


def _lower_slope(j: Any, logits: Any, labels: Any, ignore: int) -> Any:
    shifted, counted, places, count = _lower_labelled(j, logits, labels, ignore)
    errors = j.np.exp(shifted)
    errors /= total(j, errors, (shifted.ndim - 1,), keepdims=True)
    errors -= places == j.np.arange(shifted.shape[-1])  # the comparison is fused, and takes no memory
    return j.np.where(counted[..., None], errors / count[..., None, None], 0)


def _curvature(g: Array, logits: Array, labels: Array, ignore: int) -> Array:
    p, counted = softmax(logits, axes=(logits.ndim - 1,)), (labels != ignore)[..., None]
    change = p * (g - (g * p).sum(-1, keepdims=True))
    return choose(counted, change / counted.sum(-2, dtype=g.dtype, keepdims=True), 0)


def _of_labels(name: str, keeps_shape: bool, vjp: Routine, **fields: Any) -> Primitive:
    """Logits are (..., rows, classes), and labels int64 of (..., rows). A row labelled `ignore` does not count."""
    prim: Primitive = Primitive(
        name,
        operands=("logits", "labels"),
        spec=lambda logits, labels, ignore: logits if keeps_shape else Spec(logits.shape[:-2], logits.dtype),
        failures=lambda logits, labels, ignore: [_bad_label(logits.shape[-1])],
        accepts=lambda logits, labels, ignore: {
            1: lambda y: (((y >= 0) & (y < logits.shape[-1])) | (y == ignore)).all()
        },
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
    "cross_entropy",
    False,
    _cross_entropy_vjp,
    numpy=_loss,
    xla=_lower_loss,
    mask=(_used_logits,),
    singular=True,
)
cross_entropy_slope = _of_labels("cross_entropy_slope", True, _curvature, numpy=_slope, xla=_lower_slope)
