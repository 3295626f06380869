"""The steps that every training loop repeats, as few primitives. `nn` and `optim` are built on them."""

from arrayx._api.extensions.fused import (
    adam_,
    cross_entropy,
    gelu,
    linear,
    max_pool,
    silu,
    standardize,
    sum_pool,
)

__all__ = ["adam_", "cross_entropy", "gelu", "linear", "max_pool", "silu", "standardize", "sum_pool"]
