"""The functions behind the layers that have parameters, and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

import arrayx as ax
from arrayx import Array
from arrayx.nn._activations import dropout
from arrayx.nn._precision import average, is_moderate, narrowed, shrinkage, widened


def in_dtype_of(input: Array, weight: Array | None) -> Array:
    """Floating input, cast to the dtype of a layer's parameter."""
    if not isinstance(input, Array):
        raise TypeError(f"a layer takes an Array, not {type(input).__name__}; convert it with asarray()")
    dtype = input.dtype
    if weight is None or dtype is weight.dtype or dtype.is_complex:
        return input
    return input.to(weight.dtype)


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input @ weight.T + bias`."""
    return ax.fused.linear(in_dtype_of(input, weight), weight, bias)


def embedding(input: Array, weight: Array, padding_idx: int | None = None) -> Array:
    """The rows of `weight` at the indices. Row `padding_idx` gets no gradient."""
    rows = weight.index_select(0, input)
    if padding_idx is None:
        return rows
    if not -len(weight) <= padding_idx < len(weight):
        raise IndexError(f"embedding: padding_idx {padding_idx} is out of range for {len(weight)} rows")
    return ax.where((input == padding_idx % len(weight))[..., None], rows.detach(), rows)


def one_hot(input: Array, num_classes: int = -1) -> Array:
    """A new last axis of int64 zeros, with a one at each index. By default it is just long enough."""
    count = int(input.max()) + 1 if num_classes == -1 else num_classes
    classes = ax.arange(count, device=input.device)
    return (classes.index_select(0, input)[..., None] == classes).long()


def normalize(input: Array, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Array:
    """The vectors along `dim`, divided by their norm or by `eps` if that is larger."""
    x, _ = _in_range(input, dim)
    return narrowed(x / ax.linalg.vector_norm(x, axis=dim, keepdims=True, ord=p).clip(eps), input)


def _in_range(input: Array, axes: int | tuple[int, ...]) -> tuple[Array, Array | None]:
    """`input` widened, with its huge slices scaled down, and the factors if there may be any.

    Normalising undoes the factors, and the slices stay so large that an `eps` is still nothing beside them.
    """
    x = widened(input)
    if input.dtype is ax.float16 or is_moderate(x):
        return x, None
    factor = shrinkage(x, axes)
    return x * factor, factor


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The mean, the distances from it, and the variance."""
    mean = average(x, axes, keepdims=True)
    centred = x - mean
    return mean, centred, average(ax.square(centred), axes, keepdims=True)


def layer_norm(
    input: Array,
    normalized_shape: Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    """Give each sample mean 0 and variance 1 over the last axes, then scale and shift it."""
    input, shape = in_dtype_of(input, weight), tuple(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"layer_norm: the input's shape {input.shape} must end in {shape}")
    axes = tuple(range(-len(shape), 0))
    _, centred, variance = _moments(_in_range(input, axes)[0], axes)
    out = centred * ax.rsqrt(variance + eps)
    out = out if weight is None else out * widened(weight)
    out = out if bias is None else out + widened(bias)
    return out.to(input.dtype) if input.dtype.is_floating_point else out


def batch_norm(
    input: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float | Array = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Give each channel, along axis 1, mean 0 and variance 1, then scale and shift it.

    In training the moments are the batch's, and the running ones move toward them in place.
    """
    input = in_dtype_of(input, running_mean if weight is None else weight)
    for x in (running_mean, running_var, weight, bias):
        if input.ndim < 2 or (x is not None and x.shape != input.shape[1:2]):
            expected = "channels" if x is None else f"{x.size} channels"
            raise ValueError(f"batch_norm: the input's shape {input.shape} must have {expected} along axis 1")
    column = (-1, *(1,) * (input.ndim - 2))
    if training:
        count = math.prod(input.shape[:1] + input.shape[2:])
        if count < 2:
            raise ValueError(
                f"batch_norm: training needs more than one value per channel, and got shape {input.shape}"
            )
        axes = (0, *range(2, input.ndim))
        x, factor = _in_range(input, axes)
        mean, centred, variance = _moments(x, axes)
        with ax.no_grad():
            if running_mean is not None:
                seen = mean if factor is None else mean / factor
                running_mean.lerp_(seen.detach().reshape(-1), momentum)
            if running_var is not None:
                seen = variance if factor is None else variance / factor / factor
                running_var.lerp_(seen.detach().reshape(-1) * (count / (count - 1)), momentum)
    elif running_mean is None or running_var is None:
        raise ValueError("batch_norm: outside training, running_mean and running_var are needed")
    else:
        centred = widened(input) - widened(running_mean).reshape(column)
        variance = widened(running_var).reshape(column)
    scale = ax.rsqrt(variance + eps)
    out = centred * (scale if weight is None else scale * widened(weight).reshape(column))
    out = out if bias is None else out + widened(bias).reshape(column)
    return out.to(input.dtype) if input.dtype.is_floating_point else out


def _masked(scores: Array, mask: Array | None, is_causal: bool, factor: Array | None = None) -> Array:
    if is_causal:
        scores = ax.where(ax.tril(scores.new_ones(scores.shape[-2:], dtype=ax.bool)), scores, -math.inf)
    if mask is None:
        return scores
    if mask.dtype is ax.bool:
        return ax.where(mask, scores, -math.inf)
    offsets = mask.to(scores.dtype).clip(max=ax.finfo(scores.dtype).max)
    return scores + (offsets if factor is None else offsets * factor)


def _attention_weights(q: Array, k: Array, scale: float, mask: Array | None, is_causal: bool) -> Array:
    scores = _masked((q * scale) @ k.mT, mask, is_causal)
    if mask is None:
        return scores.softmax(-1)
    blind = (scores == -math.inf).all(-1, keepdims=True)
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)


def _guarded_attention_weights(
    q: Array, k: Array, scale: float, mask: Array | None, is_causal: bool
) -> Array:
    """The same for scores that may overflow. They stay scaled down until the largest has been subtracted."""
    by_query, by_key, limits = shrinkage(q, -1), shrinkage(k, (-2, -1)), ax.finfo(ax.result_type(q, k))
    factor = (by_query * by_key).clip(limits.smallest_normal)
    scores = _masked((q * (by_query * scale)) @ (k * by_key).mT, mask, is_causal, factor)
    top = scores.detach().max(-1, keepdims=True).clip(limits.min)
    weights = ax.exp((scores - top) * (1 / factor))
    return weights * (1 / weights.sum(-1, keepdims=True).clip(1))  # the sum is 0 if no key is seen


def attention_weights(
    query: Array,
    key: Array,
    mask: Array | None,
    is_causal: bool,
    scale: float | None = None,
    repeats: int = 1,
) -> Array:
    """The share of each key in each query's result, in float32 at least. Each head of `key` serves `repeats`."""
    q, k = widened(query), _repeated_heads(widened(key), repeats)
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale * 1.0
    may_overflow = all(x.dtype.is_floating_point and x.size for x in (q, k)) and not (
        query.dtype is key.dtype is ax.float16 or (is_moderate(q) and is_moderate(k))
    )
    return (_guarded_attention_weights if may_overflow else _attention_weights)(q, k, scale, mask, is_causal)


def _repeated_heads(x: Array, repeats: int) -> Array:
    if repeats == 1:
        return x
    return x.unsqueeze(-3).expand(*x.shape[:-2], repeats, *x.shape[-2:]).flatten(-4, -3)


def _heads_served(query: Array, x: Array) -> int:
    if min(query.ndim, x.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise ValueError(
            f"scaled_dot_product_attention: with enable_gqa, the number of heads, along axis -3, of shape {x.shape} "
            f"must divide that of the query's {query.shape}"
        )
    return query.shape[-3] // x.shape[-3]


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """`softmax(query @ key.mT * scale + mask) @ value`, for arrays of shape (..., positions, features).

    A boolean mask says which keys each query may see, and any other is added. A query that sees none gets zeros.
    With `enable_gqa`, the keys and the values may have fewer heads, along axis -3, each for a run of the query's.
    """
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise ValueError(
            f"scaled_dot_product_attention: shapes {query.shape}, {key.shape} and {value.shape} do not fit "
            "(..., queries, features), (..., keys, features) and (..., keys, outputs)"
        )
    by_key, by_value = (_heads_served(query, x) if enable_gqa else 1 for x in (key, value))
    weights = dropout(attention_weights(query, key, attn_mask, is_causal, scale, by_key), dropout_p)
    return narrowed(weights @ _repeated_heads(widened(value), by_value), query, key, value)
