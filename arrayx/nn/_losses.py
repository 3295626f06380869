"""Loss functions, and their modules."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._activations import logsigmoid as logsigmoid  # old pickles name it here
from arrayx.nn._errors import not_an_array
from arrayx.nn._module import Module
from arrayx.nn._precision import average, is_moderate, narrowed, shrinkage, widened


def _reduced(op: str, losses: Array, reduction: str) -> Array:
    if reduction == "mean":
        return average(losses)
    if reduction not in ("sum", "none"):
        raise ValueError(f"{op}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return losses.sum() if reduction == "sum" else losses


def _weighted(share: Array, terms: Array) -> Array:
    """`share * terms`, in which a share of zero leaves out even an infinite term."""
    return share * ax.where(terms.isinf() & (share == 0), 0, terms)


def _check_same(op: str, input: Array, target: Array) -> None:
    # Shapes (n, 1) and (n,) would broadcast to every pair, and train on the wrong loss without a sign.
    try:
        if input.shape != target.shape:
            raise ValueError(
                f"{op}: the input has shape {input.shape} and the target {target.shape}; reshape one"
            )
    except AttributeError as error:
        raise AttributeError(f"{op}: {not_an_array(error.obj)}") from None


def _of_differences(op: str, input: Array, target: Array, reduction: str, squared: bool) -> Array:
    _check_same(op, input, target)
    errors, size = widened(input) - widened(target), ax.square if squared else ax.abs
    if reduction != "mean" or input.dtype is target.dtype is ax.float16 or is_moderate(errors):
        return narrowed(_reduced(op, size(errors), reduction), input, target)
    factor = shrinkage(errors, None).reshape(())  # a mean may fit where a square or the sum does not
    mean = average(size(errors * factor)) / factor
    return narrowed(mean / factor if squared else mean, input, target)


def mse_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """Squared differences of two arrays of one shape."""
    return _of_differences("mse_loss", input, target, reduction, squared=True)


def l1_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """Absolute differences of two arrays of one shape."""
    return _of_differences("l1_loss", input, target, reduction, squared=False)


def huber_loss(
    input: Array, target: Array, reduction: str = "mean", delta: float = 1.0, weight: Array | None = None
) -> Array:
    """Half the squared differences up to `delta`, and beyond it a line of that slope. `weight` scales each term."""
    op = "huber_loss"
    _check_same(op, input, target)
    if not delta > 0:
        raise ValueError(f"{op}: delta must be positive, not {delta}")
    errors = widened(input) - widened(target)
    sizes = abs(errors)
    losses = ax.where(sizes < delta, errors / 2 * errors, delta * (sizes - delta / 2))
    if weight is not None:
        if weight.shape != input.shape:
            raise ValueError(f"{op}: the input has shape {input.shape} and the weight {weight.shape}")
        losses = _weighted(widened(weight), losses)
    return narrowed(_reduced(op, losses, reduction), input, target, weight)


def smooth_l1_loss(input: Array, target: Array, *, reduction: str = "mean", beta: float = 1.0) -> Array:
    """`huber_loss` with a `delta` of `beta`, divided by that. A `beta` of 0 gives `l1_loss`."""
    op = "smooth_l1_loss"
    _check_same(op, input, target)
    if not beta >= 0:
        raise ValueError(f"{op}: beta must be at least 0, not {beta}")
    errors = widened(input) - widened(target)
    sizes = abs(errors)
    losses = sizes - beta / 2
    if beta:
        losses = ax.where(sizes < beta, errors / beta * errors / 2, losses)
    return narrowed(_reduced(op, losses, reduction), input, target)


def kl_div(input: Array, target: Array, *, reduction: str = "mean", log_target: bool = False) -> Array:
    """`target * (log(target) - input)`, for log-probabilities as input, and with `log_target` as target too.

    The reduction "batchmean" divides the sum by the length of the first axis, and so gives the mean divergence.
    """
    op = "kl_div"
    if reduction not in ("mean", "batchmean", "sum", "none"):
        raise ValueError(f"{op}: reduction must be 'mean', 'batchmean', 'sum' or 'none', not {reduction!r}")
    if target.ndim > input.ndim or any(
        n not in (1, m) for n, m in zip(target.shape[::-1], input.shape[::-1])
    ):
        raise ValueError(
            f"{op}: the target's shape {target.shape} does not broadcast to the input's {input.shape}"
        )
    x, given = widened(input), widened(target)
    shares, logs = (given.exp(), given) if log_target else (given, given.log())
    losses = ax.where(logs == -math.inf, 0, shares * (logs - x))
    if reduction == "batchmean":
        return narrowed((losses / max(x.shape[0] if x.ndim else 1, 1)).sum(), input, target)
    return narrowed(_reduced(op, losses, reduction), input, target)


def _class_axis(op: str, input: Array, weight: Array | None) -> int:
    if not input.ndim:
        raise ValueError(f"{op}: the input needs an axis of classes, and is 0-d")
    axis = min(input.ndim - 1, 1)
    if weight is not None and weight.shape != (input.shape[axis],):
        raise ValueError(f"{op}: weight has shape {weight.shape}, and there are {input.shape[axis]} classes")
    return axis


def _by_class(weight: Array, logs: Array) -> Array:
    return weight.to(logs.dtype).reshape(-1, *(1,) * (logs.ndim - 2))


def _of_labels(
    op: str,
    logs: Array,
    target: Array,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Array:
    if not isinstance(target, Array):
        raise AttributeError(f"{op}: {not_an_array(target)}")
    axis = _class_axis(op, logs, weight)
    if target.shape != logs.shape[:axis] + logs.shape[axis + 1 :] or not ax.isdtype(target.dtype, "integral"):
        way = f"give it shape {logs.shape[:axis] + logs.shape[axis + 1 :]}, and the dtype int64 with .long()"
        raise ValueError(
            f"{op}: for an input of shape {logs.shape}, with classes along axis {axis}, the target must hold one "
            f"integer for each sample, and is {target.dtype.name} of shape {target.shape}; {way}"
        )
    counted = target != ignore_index
    labels = target * counted
    picked, shares = logs.gather(axis, labels.unsqueeze(axis)).squeeze(axis), counted
    if weight is not None:
        weight = weight.to(logs.dtype)
        shares = weight.index_select(0, labels) * counted
        picked = _weighted(shares, picked)
    if smoothing:
        spread = average(logs if weight is None else _weighted(_by_class(weight, logs), logs), axis)
        picked = spread if smoothing == 1 else (1 - smoothing) * picked + smoothing * spread
    picked = ax.where(counted, picked, 0)
    if reduction != "mean":
        return _reduced(op, -picked, reduction)
    return average(picked) / -shares.to(logs.dtype).mean()  # the sum may not fit


def nll_loss(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """Minus the log-probability, along axis 1 of `input`, of each sample's class."""
    return narrowed(
        _of_labels("nll_loss", widened(input), target, weight, ignore_index, reduction, 0.0), input
    )


def cross_entropy(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """The cross-entropy of logits, with classes along axis 1, and either class indices or probabilities."""
    op = "cross_entropy"
    if not isinstance(target, Array):
        raise AttributeError(f"{op}: {not_an_array(target)}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing must be between 0 and 1, not {label_smoothing}")
    if label_smoothing in (0, 1):  # the shortcuts for these drop an array's gradient, and float() says so
        label_smoothing = float(label_smoothing)
    if weight is None and reduction == "mean" and not label_smoothing and target.dtype is ax.int64:
        if input.ndim == 2 and target.shape == input.shape[:1]:
            return ax.fused.cross_entropy(input, target, ignore_index)
    axis = _class_axis(op, input, weight)
    logs = ax.special.log_softmax(widened(input), axis)
    if target.shape != input.shape or not target.is_floating_point():
        return narrowed(_of_labels(op, logs, target, weight, ignore_index, reduction, label_smoothing), input)
    shares = widened(target)
    if label_smoothing:
        shares = shares * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    if weight is not None:
        shares = shares * _by_class(weight, logs)
    return narrowed(_reduced(op, -_weighted(shares, logs).sum(axis), reduction), input, target)


class _BinaryCrossEntropy(ax.autograd.Function):
    """PyTorch's limits at probabilities of 0 and 1: logarithms stop at -100, and gradients at 1e12."""

    @staticmethod
    def forward(ctx: Any, p: Array, target: Array) -> Array:
        ctx.save_for_backward(p, target)
        return -(target * p.log().clip(-100) + (1 - target) * (-p).log1p().clip(-100))

    @staticmethod
    def backward(ctx: Any, g: Array) -> tuple[Array, Array | None]:
        p, target = ctx.saved_tensors
        by_target = g * ((-p).log1p().clip(-100) - p.log().clip(-100)) if ctx.needs_input_grad[1] else None
        return g * (p - target) / (p * (1 - p)).clip(1e-12), by_target


def binary_cross_entropy(
    input: Array, target: Array, weight: Array | None = None, *, reduction: str = "mean"
) -> Array:
    """The cross-entropy of probabilities and targets of one shape. An input outside [0, 1] is an error."""
    op = "binary_cross_entropy"
    _check_same(op, input, target)
    message = f"{op}: every input must be between 0 and 1; for logits, use {op}_with_logits"
    p = widened(input)
    losses = _BinaryCrossEntropy.apply(ax.require(p, (p >= 0) & (p <= 1), message), target.to(p.dtype))
    return narrowed(
        _reduced(op, losses if weight is None else losses * widened(weight), reduction), input, weight
    )


def binary_cross_entropy_with_logits(
    input: Array,
    target: Array,
    weight: Array | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Array:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow. `pos_weight` scales the positive term."""
    op = "binary_cross_entropy_with_logits"
    _check_same(op, input, target)
    x = widened(input)
    target, times = target.to(x.dtype), operator.mul if is_moderate(x) else _weighted
    positive = target if pos_weight is None else target * widened(pos_weight)
    losses = times(positive, ax.logaddexp(-x, 0)) + times(1 - target, ax.logaddexp(x, 0))
    losses = losses if weight is None else times(widened(weight), losses)
    return narrowed(_reduced(op, losses, reduction), input, weight, pos_weight)


class _Loss(Module):
    """A loss function with its options, which are the attributes named in `_shown`, and arrays of weights."""

    _function: Callable[..., Array]
    _shown: tuple[str, ...] = ("reduction",)

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, input: Array, target: Array) -> Array:
        """The loss of `input` against `target`."""
        return type(self)._function(
            input, target, **{name: getattr(self, name) for name in (*self._shown, *self._buffers)}
        )


class MSELoss(_Loss):
    """`mse_loss` as a module."""

    _function = mse_loss


class L1Loss(_Loss):
    """`l1_loss` as a module."""

    _function = l1_loss


class HuberLoss(_Loss):
    """`huber_loss` as a module."""

    _function, _shown = huber_loss, ("reduction", "delta")

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta


class SmoothL1Loss(_Loss):
    """`smooth_l1_loss` as a module."""

    _function, _shown = smooth_l1_loss, ("reduction", "beta")

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta


class KLDivLoss(_Loss):
    """`kl_div` as a module."""

    _function, _shown = kl_div, ("reduction", "log_target")

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.log_target = log_target


class NLLLoss(_Loss):
    """`nll_loss` as a module."""

    _function, _shown = nll_loss, ("reduction", "ignore_index")

    def __init__(
        self, weight: Array | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index


class CrossEntropyLoss(_Loss):
    """`cross_entropy` as a module."""

    _function, _shown = cross_entropy, ("reduction", "ignore_index", "label_smoothing")

    def __init__(
        self,
        weight: Array | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing


class BCELoss(_Loss):
    """`binary_cross_entropy` as a module."""

    _function = binary_cross_entropy

    def __init__(self, weight: Array | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)


class BCEWithLogitsLoss(_Loss):
    """`binary_cross_entropy_with_logits` as a module."""

    _function = binary_cross_entropy_with_logits

    def __init__(
        self, weight: Array | None = None, *, reduction: str = "mean", pos_weight: Array | None = None
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)
