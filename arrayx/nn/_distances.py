"""The Huber, smooth L1 and Kullback-Leibler losses, and their modules."""

from __future__ import annotations

import math

import arrayx as ax
from arrayx import Array
from arrayx.nn._losses import _check_same, _Loss, _reduced, _weighted
from arrayx.nn._precision import narrowed, widened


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
