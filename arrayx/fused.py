"""The steps that every training loop repeats, as few primitives. `nn` and `optim` are built on them."""

from arrayx._api.arguments.autocasting import autocasting as _autocasting
from arrayx._api.extensions import fused as _fused
from arrayx._api.extensions.fused import adam_, gelu, masked_softmax, max_pool, silu, standardize, sum_pool
from arrayx._base.dtypes import float32 as _float32

__all__ = [
    "adam_",
    "cross_entropy",
    "gelu",
    "linear",
    "masked_softmax",
    "max_pool",
    "silu",
    "standardize",
    "sum_pool",
]

linear = _autocasting(_fused.linear)
cross_entropy = _autocasting(_fused.cross_entropy, _float32)
