"""The functions behind the layers that have parameters, and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._activations import dropout
from arrayx.nn._errors import not_an_array
from arrayx.nn._precision import is_moderate, narrowed, shrinkage, widened


def in_dtype_of(input: Array, weight: Array | None) -> Array:
    """Floating input, cast to the dtype of a layer's parameter."""
    if not isinstance(input, Array):
        raise TypeError(not_an_array(input))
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
    x = in_range(input, dim)
    return narrowed(x / ax.linalg.vector_norm(x, axis=dim, keepdims=True, ord=p).clip(eps), input)


def in_range(input: Array, axes: int | tuple[int, ...]) -> Array:
    """`input` widened, with its huge slices scaled down.

    Normalising undoes the factors, and the slices stay so large that an `eps` is still nothing beside them.
    """
    x = widened(input)
    return x if input.dtype is ax.float16 or is_moderate(x) else x * shrinkage(x, axes)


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
        raise ValueError(
            f"layer_norm: the input's shape {input.shape} must end in {shape}; give normalized_shape its last sizes"
        )
    out = ax.fused.standardize(input, tuple(range(-len(shape), 0)), weight, bias, eps)[0]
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
            raise ValueError(
                f"batch_norm: the input's shape {input.shape} must have {expected} along axis 1; "
                "make num_features that size, or move the channels there"
            )
    weight, bias = by_channel(weight, input), by_channel(bias, input)
    if training:
        count = math.prod(input.shape[:1] + input.shape[2:])
        if count < 2:
            raise ValueError(
                f"batch_norm: training needs more than one value per channel, and got shape {input.shape}; "
                "call eval() to predict, or give the loader drop_last=True"
            )
        out, mean, variance = ax.fused.standardize(input, (0, *range(2, input.ndim)), weight, bias, eps)
        with ax.no_grad():
            if running_mean is not None:
                running_mean.lerp_(mean.detach().reshape(-1), momentum)
            if running_var is not None:
                running_var.lerp_(variance.detach().reshape(-1) * (count / (count - 1)), momentum)
    elif running_mean is None or running_var is None:
        raise ValueError("batch_norm: outside training, running_mean and running_var are needed")
    else:
        out = by_known_moments(input, running_mean, running_var, weight, bias, eps)
    return out.to(input.dtype) if input.dtype.is_floating_point else out


def by_channel(x: Any, images: Array) -> Any:
    """A vector, widened and along axis 1 of `images`; or None."""
    return None if x is None else widened(x).reshape(-1, *(1,) * (images.ndim - 2))


def by_known_moments(
    input: Array, mean: Array, variance: Array, weight: Array | None, bias: Array | None, eps: float
) -> Array:
    """The channels normalised. `weight` and `bias` are `by_channel` already."""
    scale = ax.rsqrt(by_channel(variance, input) + eps)
    out: Array = (widened(input) - by_channel(mean, input)) * (scale if weight is None else scale * weight)
    return out if bias is None else out + bias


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
    factor: Any = 1
    if all(x.dtype.is_floating_point and x.size for x in (q, k)) and not (
        query.dtype is key.dtype is ax.float16 or (is_moderate(q) and is_moderate(k))
    ):
        # Scores that may overflow stay scaled down until the largest has been subtracted.
        by_query, by_key = shrinkage(q, -1), shrinkage(k, (-2, -1))
        factor = (by_query * by_key).clip(ax.finfo(ax.result_type(q, k)).smallest_normal)
        scores = (q * (by_query * scale)) @ (k * by_key).mT
    else:
        scores = (q * scale) @ k.mT
    if mask is not None and mask.dtype is not ax.bool:
        scores, mask = scores + mask.to(scores.dtype).clip(max=ax.finfo(scores.dtype).max) * factor, None
    return ax.fused.masked_softmax(scores, mask, is_causal, factor)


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
