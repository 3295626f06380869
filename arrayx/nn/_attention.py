"""Attention, on its own and with several heads between projections."""

from __future__ import annotations

import math
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn import init
from arrayx.nn._activations import _check_probability, dropout
from arrayx.nn._linear import Linear, linear
from arrayx.nn._module import Module, Parameter, new_parameter
from arrayx.nn._precision import is_moderate, narrowed, shrinkage, widened

_OP = "multi-head attention"


def _attention_weights(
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
    if all(x.is_floating_point() and x.size for x in (q, k)) and not (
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
    weights = dropout(_attention_weights(query, key, attn_mask, is_causal, scale, by_key), dropout_p)
    return narrowed(weights @ _repeated_heads(widened(value), by_value), query, key, value)


def _check_inputs(query: Array, key: Array, value: Array, embed_dim: int, num_heads: int, along: int) -> None:
    """`along` is the axis of positions in a batch."""
    if not query.ndim == key.ndim == value.ndim or query.ndim not in (2, 3):
        raise ValueError(
            f"{_OP}: the query, the key and the value must all have 3 axes, or 2 without a batch, and have shapes "
            f"{query.shape}, {key.shape} and {value.shape}"
        )
    if query.shape[-1] != embed_dim:
        raise ValueError(
            f"{_OP}: the query's shape {query.shape} must end in embed_dim, {embed_dim}; "
            "project it to that size with a Linear, or change embed_dim"
        )
    if num_heads < 1 or embed_dim % num_heads:
        raise ValueError(f"{_OP}: {num_heads} heads do not divide embed_dim, {embed_dim}")
    if key.shape[:-1] != value.shape[:-1]:
        raise ValueError(f"{_OP}: the key's shape {key.shape} and the value's {value.shape} must begin alike")
    if query.ndim == 3 and query.shape[1 - along] != key.shape[1 - along]:
        raise ValueError(
            f"{_OP}: the query's shape {query.shape} and the key's {key.shape} differ in the size of the batch, "
            f"along axis {1 - along}; see batch_first"
        )


def _check_mask(name: str, mask: Array | None, *shapes: tuple[int, ...]) -> None:
    if mask is None:
        return
    if not (mask.dtype is ax.bool or mask.is_floating_point()):
        raise TypeError(f"{_OP}: {name} must be boolean or floating, not {mask.dtype.name}")
    if mask.shape not in shapes:
        raise ValueError(f"{_OP}: {name} must have shape {' or '.join(map(str, shapes))}, not {mask.shape}")


def _joined(first: Array | None, second: Array | None) -> Array | None:
    """One mask that hides what either does, where True hides a key and a number is added to its score."""
    if first is None or second is None:
        return second if first is None else first
    if first.dtype is ax.bool:
        return first | second if second.dtype is ax.bool else ax.where(first, -math.inf, second)
    return _joined(second, first) if second.dtype is ax.bool else widened(first) + widened(second)


def _mask(
    attn_mask: Array | None,
    padding: Array | None,
    shape: tuple[int, int, int, int],
    batched: bool,
    added: int,
) -> Array | None:
    """Both masks as `_attention_weights` takes one, for scores of `shape` and `added` keys that all may see."""
    batch, heads, queries, keys = shape
    _check_mask("attn_mask", attn_mask, (queries, keys), (batch * heads, queries, keys))
    _check_mask("key_padding_mask", padding, (batch, keys) if batched else (keys,))
    if attn_mask is not None and attn_mask.ndim == 3:
        attn_mask = attn_mask.reshape(shape)
    mask = _joined(attn_mask, None if padding is None else padding.reshape(batch, 1, 1, keys))
    if mask is None:
        return None
    mask = ax.pad(mask, (0, added)) if added else mask
    return ~mask if mask.dtype is ax.bool else mask


def _static(name: str, given: Array, like: Array) -> Array:
    batch, heads, _, width = like.shape
    if given.ndim != 3 or (given.shape[0], given.shape[2]) != (batch * heads, width):
        raise ValueError(f"{_OP}: {name} must have shape ({batch * heads}, keys, {width}), not {given.shape}")
    return given.reshape(batch, heads, *given.shape[1:])


def _appended(x: Array, row: Array) -> Array:
    """Heads of shape (batch, heads, positions, width) with one more position, from a vector of all heads."""
    batch, heads, _, width = x.shape
    return ax.concat([x, row.reshape(1, heads, 1, width).expand(batch, heads, 1, width)], 2)


def _attend(
    projected: list[Array],
    num_heads: int,
    along: int,
    extra: tuple[Array | None, Array | None],
    add_zero_attn: bool,
    dropout_p: float,
    masks: tuple[Array | None, Array | None],
    is_causal: bool,
    static: tuple[Array | None, Array | None] = (None, None),
) -> tuple[Array, Array]:
    """The heads' results side by side, in the layout of the query, and the weights as ([batch,] heads, ...)."""
    query, (attn_mask, padding) = projected[0], masks
    batched = query.ndim == 3
    order = (1, 2, 0, 3) if batched and not along else (0, 2, 1, 3)
    q, k, v = (
        x.reshape(
            *(x.shape[:2] if batched else (1, x.shape[0])), num_heads, x.shape[-1] // num_heads
        ).permute(order)
        for x in projected
    )
    k = k if static[0] is None else _static("static_k", static[0], k)
    v = v if static[1] is None else _static("static_v", static[1], v)
    queries, keys = q.shape[2], k.shape[2]
    if v.shape[2] != keys:
        raise ValueError(f"{_OP}: there are {keys} keys and {v.shape[2]} values")
    if extra[0] is not None and extra[1] is not None:
        k, v = _appended(k, extra[0]), _appended(v, extra[1])
    if add_zero_attn:
        k, v = ax.pad(k, (0, 0, 0, 1)), ax.pad(v, (0, 0, 0, 1))
    added, is_causal = k.shape[2] - keys, is_causal and attn_mask is None
    if is_causal and added:
        attn_mask, is_causal = ax.triu(q.new_ones((queries, keys), dtype=ax.bool), 1), False
    mask = _mask(attn_mask, padding, (q.shape[0], num_heads, queries, keys), batched, added)
    weights = dropout(_attention_weights(q, k, mask, is_causal), dropout_p)
    out = narrowed(weights @ widened(v), v).permute(*map(order.index, range(4))).reshape(query.shape)
    return out, weights if batched else weights.squeeze(0)


def _projected(
    inputs: tuple[Array, Array, Array], joint: Array | None, separate: list[Any], bias: Array | None
) -> list[Array]:
    weights = separate if joint is None else _thirds(joint)
    biases = [None] * 3 if bias is None else _thirds(bias)
    for name, x, weight in zip(("query", "key", "value"), inputs, weights):
        if x.shape[-1] != weight.shape[-1]:
            raise ValueError(f"{_OP}: the {name}'s shape {x.shape} must end in {weight.shape[-1]}")
    return list(map(linear, inputs, weights, biases))


def _thirds(x: Array) -> list[Any]:
    return list(x.chunk(3))


def _reported(weights: Array, like: Array, need_weights: bool, average: bool) -> Array | None:
    return narrowed(weights.mean(-3) if average else weights, like) if need_weights else None


def multi_head_attention_forward(
    query: Array,
    key: Array,
    value: Array,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Array | None,
    in_proj_bias: Array | None,
    bias_k: Array | None,
    bias_v: Array | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Array,
    out_proj_bias: Array | None,
    training: bool = True,
    key_padding_mask: Array | None = None,
    need_weights: bool = True,
    attn_mask: Array | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Array | None = None,
    k_proj_weight: Array | None = None,
    v_proj_weight: Array | None = None,
    static_k: Array | None = None,
    static_v: Array | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Array, Array | None]:
    """`MultiheadAttention` with its parameters as arguments, for inputs of shape (positions, [batch,] features).

    `static_k` and `static_v`, of shape (batch * heads, keys, width), replace the projected keys and values.
    """
    _check_inputs(query, key, value, embed_dim_to_check, num_heads, 0)
    separate = [q_proj_weight, k_proj_weight, v_proj_weight]
    if any(x is None for x in (separate if use_separate_proj_weight else [in_proj_weight])):
        raise ValueError(
            f"{_OP}: it needs in_proj_weight, or with use_separate_proj_weight the weights of q, k and v"
        )
    if (bias_k is None) != (bias_v is None):
        raise ValueError(f"{_OP}: give both of bias_k and bias_v, or neither")
    if bias_k is not None and not (static_k is None and static_v is None):
        raise ValueError(f"{_OP}: bias_k and bias_v cannot be added to static keys or values")
    joint = None if use_separate_proj_weight else in_proj_weight
    heads, weights = _attend(
        _projected((query, key, value), joint, separate, in_proj_bias),
        num_heads,
        0,
        (bias_k, bias_v),
        add_zero_attn,
        dropout_p if training else 0.0,
        (attn_mask, key_padding_mask),
        is_causal,
        (static_k, static_v),
    )
    out = linear(heads, out_proj_weight, out_proj_bias)
    return out, _reported(weights, heads, need_weights, average_attn_weights)


class MultiheadAttention(Module):
    """Attention of `num_heads` heads, for inputs of shape (positions, [batch,] features), or with the batch first.

    `add_bias_kv` appends a learned key and value to each sequence, and `add_zero_attn` a key and value of zeros.
    """

    _shown = ("embed_dim", "num_heads", "dropout", "batch_first")
    in_proj_weight: Parameter | None
    q_proj_weight: Parameter | None
    k_proj_weight: Parameter | None
    v_proj_weight: Parameter | None
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: embed_dim, {embed_dim}, must be a positive multiple of num_heads, {num_heads}"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.batch_first = _check_probability(dropout), batch_first
        self.add_zero_attn = add_zero_attn
        alike = self.kdim == self.vdim == embed_dim
        for name, shape, present in [
            ("in_proj_weight", (3 * embed_dim, embed_dim), alike),
            ("q_proj_weight", (embed_dim, embed_dim), not alike),
            ("k_proj_weight", (embed_dim, self.kdim), not alike),
            ("v_proj_weight", (embed_dim, self.vdim), not alike),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ]:
            self.register_parameter(name, new_parameter(shape, device, dtype) if present else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for fill, parameters in [
            (init.xavier_uniform_, (self.in_proj_weight, *self._separate())),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ]:
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def _separate(self) -> list[Parameter | None]:
        return [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        key_padding_mask: Array | None = None,
        need_weights: bool = True,
        attn_mask: Array | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Array, Array | None]:
        """The result, and if they are needed the weights as `([batch,] [heads,] queries, keys)`.

        `key_padding_mask` has shape `([batch,] keys)`, and `attn_mask` `([batch * heads,] queries, keys)`. True hides
        a key, and a number is added to its score. `is_causal` hides later keys, unless there is an `attn_mask`.
        """
        along = int(self.batch_first)
        _check_inputs(query, key, value, self.embed_dim, self.num_heads, along)
        heads, weights = _attend(
            _projected((query, key, value), self.in_proj_weight, self._separate(), self.in_proj_bias),
            self.num_heads,
            along,
            (self.bias_k, self.bias_v),
            self.add_zero_attn,
            self.dropout if self.training else 0.0,
            (attn_mask, key_padding_mask),
            is_causal,
        )
        return self.out_proj(heads), _reported(weights, heads, need_weights, average_attn_weights)
