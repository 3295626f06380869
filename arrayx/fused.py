"""The steps that every training loop repeats, as few primitives. `nn` and `optim` are built on them."""

from arrayx._api.extensions.fused import adam_, cross_entropy, linear, max_pool, sum_pool

__all__ = ["adam_", "cross_entropy", "linear", "max_pool", "sum_pool"]
