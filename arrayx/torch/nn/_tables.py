"""Embeddings with all of PyTorch's options, and the bilinear map."""

from __future__ import annotations

import arrayx as ax
from arrayx import Array
from arrayx.nn import functional as shared


def embedding(
    input: Array,
    weight: Array,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    """The rows of `weight` at the indices. With `max_norm`, longer ones among those are first scaled down in place.

    `scale_grad_by_freq` divides a row's gradient by how often it is taken. The gradient is dense, even with `sparse`.
    """
    if max_norm is None and not scale_grad_by_freq:
        return shared.embedding(input, weight, padding_idx)
    counts = weight.new_zeros(len(weight)).index_add(0, input.reshape(-1), weight.new_ones(input.size))[
        :, None
    ]
    if max_norm is not None:
        sizes = ax.norm(weight.detach(), norm_type, 1, True)
        weight.detach().mul_(ax.where((sizes > max_norm) & (counts > 0), max_norm / (sizes + 1e-7), 1))
    if scale_grad_by_freq:
        weight = weight.detach() + (weight - weight.detach()) / counts.clip(1)
    return shared.embedding(input, weight, padding_idx)


def embedding_bag(
    input: Array,
    weight: Array,
    offsets: Array | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Array | None = None,
) -> Array:
    """The "sum", "mean" or "max" of the embeddings in each row of `input`, or in the parts that start at `offsets`."""
    if mode not in ("sum", "mean", "max") or (per_sample_weights is not None and mode != "sum"):
        raise ValueError(
            f"embedding_bag: mode must be 'sum', or without weights 'mean' or 'max', not {mode!r}"
        )
    if input.ndim != (2 if offsets is None else 1):
        raise ValueError(
            f"embedding_bag: expected a matrix, or a vector with offsets, not shape {input.shape}"
        )
    if offsets is None:
        offsets = ax.arange(len(input), device=input.device) * input.shape[1]
    rows = shared.embedding(input.reshape(-1), weight)
    rows = rows if per_sample_weights is None else rows * per_sample_weights.reshape(-1, 1)
    bags = ax.searchsorted(offsets, ax.arange(len(rows), device=input.device), side="right") - 1
    zeros, reduce = rows.new_zeros(len(offsets), rows.shape[1]), "amax" if mode == "max" else mode
    return zeros.scatter_reduce(0, bags[:, None].expand_as(rows), rows, reduce, include_self=False)  # type: ignore[arg-type]


def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""
    out = ax.einsum("...i,kij,...j->...k", input1, weight, input2)
    return out if bias is None else out + bias
