"""The losses and distances that `arrayx.nn.functional` lacks, and PyTorch's looser reading of the others."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx._kinds.tensor.dialect import promoted
from arrayx.nn import functional as shared
from arrayx.nn._losses import _reduced


def with_reduction(options: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments with `reduction` in the place of the older `size_average` and `reduce`."""
    rest = dict(options)
    average, reduce = rest.pop("size_average", None), rest.pop("reduce", None)
    if average is not None or reduce is not None:
        rest["reduction"] = (
            "none" if reduce not in (None, True) else "mean" if average in (None, True) else "sum"
        )
    return rest


def as_loss(function: Callable[..., Array], broadcasts: bool = False) -> Callable[..., Array]:
    """A loss that takes the older arguments, and if it `broadcasts`, unequal shapes with a warning."""

    @functools.wraps(function)
    def loss(input: Array, *args: Any, **options: Any) -> Array:
        if broadcasts:
            target, *args = args or [options.pop("target")]  # type: ignore[assignment]
            if isinstance(target, Array) and input.shape != target.shape:
                message = f"{function.__name__}: shapes {input.shape} and {target.shape} are broadcast to every pair"
                warnings.warn(f"{message}; if that is not meant, reshape one", stacklevel=3)
                input, target = ax.broadcast_arrays(input, target)
            if isinstance(target, Array) and not target.is_floating_point():
                target = target.to(input.dtype)
            args = (target, *args)
        return function(input, *args, **with_reduction(options))

    return loss


def cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: float = 1e-8) -> Array:
    """The cosine of the angle between the vectors along an axis."""
    a, b = ax.broadcast_arrays(*promoted(x1, x2, floating=True))
    return (shared.normalize(a, 2, dim, eps) * shared.normalize(b, 2, dim, eps)).sum(dim)


def pairwise_distance(
    x1: Array, x2: Array, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Array:
    """The `p`-norm of `x1 - x2 + eps` along the last axis."""
    x1, x2 = promoted(x1, x2, floating=True)
    return ax.norm(x1 - x2 + eps, p, -1, keepdim)


def margin_ranking_loss(
    input1: Array, input2: Array, target: Array, margin: float = 0.0, *, reduction: str = "mean"
) -> Array:
    """How far `input1` is from leading by `margin` where the target is 1, and `input2` where it is -1."""
    return _reduced(
        "margin_ranking_loss", (margin - target.to(input1.dtype) * (input1 - input2)).clip(0), reduction
    )


def hinge_embedding_loss(
    input: Array, target: Array, margin: float = 1.0, *, reduction: str = "mean"
) -> Array:
    """The input where the target is 1, and how far it is below `margin` where that is -1."""
    losses = ax.where(target != -1, input, 0) + ax.where(target != 1, (margin - input).clip(0), 0)
    return _reduced("hinge_embedding_loss", losses, reduction)


def cosine_embedding_loss(
    input1: Array, input2: Array, target: Array, margin: float = 0.0, *, reduction: str = "mean"
) -> Array:
    """One minus the cosine where the target is 1, and how far it is above `margin` where that is -1."""
    squares = [(x * x).sum(-1) + 1e-12 for x in (input1, input2)]
    cosine = (input1 * input2).sum(-1) / (squares[0] * squares[1]).sqrt()
    losses = ax.where(target == 1, 1 - cosine, 0) + ax.where(target == -1, (cosine - margin).clip(0), 0)
    return _reduced("cosine_embedding_loss", losses, reduction)


def triplet_margin_loss(
    anchor: Array,
    positive: Array,
    negative: Array,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Array:
    """How far `positive` is from being nearer to `anchor` than `negative` is, by `margin`."""
    far = pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = ax.minimum(far, pairwise_distance(positive, negative, p, eps))
    return _reduced(
        "triplet_margin_loss", (margin + pairwise_distance(anchor, positive, p, eps) - far).clip(0), reduction
    )


def soft_margin_loss(input: Array, target: Array, *, reduction: str = "mean") -> Array:
    """The logistic loss for targets of 1 and -1."""
    return _reduced("soft_margin_loss", -shared.logsigmoid(input * target.to(input.dtype)), reduction)


def multilabel_soft_margin_loss(
    input: Array, target: Array, weight: Array | None = None, *, reduction: str = "mean"
) -> Array:
    """`binary_cross_entropy_with_logits`, averaged over the last axis."""
    losses = shared.binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return _reduced("multilabel_soft_margin_loss", losses.mean(-1), reduction)


def poisson_nll_loss(
    input: Array,
    target: Array,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Array:
    """Minus the log-likelihood of counts. Only with `full` does it have Stirling's term for their factorials."""
    counts = target.to(input.dtype)
    losses = input.exp() - counts * input if log_input else input - counts * (input + eps).log()
    if full:
        losses = losses + ax.where(
            counts > 1, counts * counts.log() - counts + (math.tau * counts).log() / 2, 0
        )
    return _reduced("poisson_nll_loss", losses, reduction)


def gaussian_nll_loss(
    input: Array, target: Array, var: Any, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Array:
    """Minus the log-likelihood under normal distributions. Only with `full` does it have the constant."""
    var = var if isinstance(var, Array) else ax.full_like(input, var)
    var = ax.require(var, var >= 0, "gaussian_nll_loss: no variance may be negative")
    var = var[..., None] if var.shape == input.shape[:-1] else var
    var = var.detach().clip(eps) + (var - var.detach())  # the floor takes no gradient away
    losses = (var.log() + (input - target) ** 2 / var + full * math.log(math.tau)) / 2
    return _reduced("gaussian_nll_loss", losses, reduction)
