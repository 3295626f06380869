"""Vectors for indices."""

from __future__ import annotations

from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn import init
from arrayx.nn._module import Module, new_parameter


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


class Embedding(Module):
    """A table of vectors, looked up by index. Row `padding_idx` starts at zero and gets no gradient."""

    _shown = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the table again, from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return embedding(input, self.weight, self.padding_idx)
