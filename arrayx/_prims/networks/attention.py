"""The softmax of attention: along the last axis, over the keys that each query may see."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._base.dtypes import NDArray
from arrayx._base.primitive import Wants
from arrayx._base.shapes import Spec
from arrayx._base.tilings import Tiling, by_broadcasting
from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._host.networks import UFUNCS
from arrayx._prims.along_axes import reduction_kernels as kernels, reduction_lowerings as lowerings
from arrayx._prims.along_axes.reductions import kept, reduce_sum, spread_mask
from arrayx._prims.structure.layout import aligned, all_batched


def _weights(x: NDArray, visible: NDArray, divisor: NDArray, out: NDArray | None = None) -> Any:
    out, last = np.empty(x.shape, x.dtype) if out is None else out, (x.ndim - 1,)
    if x.dtype == np.float32 and divisor.shape[-1:] in ((), (1,)):
        keys = visible if visible.shape[-1:] == x.shape[-1:] else np.broadcast_to(visible, x.shape)
        return UFUNCS["masked_softmax"](x, keys, divisor[..., 0] if divisor.ndim else divisor, out)
    out[...] = x
    if not visible.all():
        np.copyto(out, -np.inf, where=~visible)
    out -= kernels.reduced(np.maximum, out, last, keepdims=True, initial=np.finfo(x.dtype).min)
    if (divisor != 1).any():
        out /= divisor
    np.exp(out, out=out)
    out /= np.maximum(kernels.total(out, last, keepdims=True), 1)  # the sum is 0 if no key is seen
    return out


def _lower_weights(j: Any, x: Any, visible: Any, divisor: Any) -> Any:
    x = j.np.where(visible, x, -np.inf)
    peak = j.np.max(x, -1, keepdims=True, initial=np.finfo(x.dtype).min)
    weights = j.np.exp((x - peak) * j.divide(j.np.ones_like(divisor), divisor))
    total = j.np.maximum(lowerings.total(j, weights, (x.ndim - 1,), keepdims=True), 1)
    return j.hidden(weights * j.divide(j.np.ones_like(total), total))


def _by_scores(g: Array, out: Array, visible: Array, divisor: Array) -> Array:
    """`visible` is named so that the tape saves it for the rule of the mask."""
    last, weighted = (g.ndim - 1,), g * out
    return (weighted - out * kept(reduce_sum(weighted, axes=last), g.shape, last)) / divisor


def _rows(result: Spec, *operands: Spec) -> list[Tiling]:
    return by_broadcasting(result, *operands)[:-1]


def _masked_softmax(name: str, selects: bool) -> Primitive:
    prim: Primitive = Primitive(
        name,
        operands=("x", "visible", "divisor"),
        spec=lambda x, visible, divisor: x,
        numpy=_weights,
        xla=_lower_weights,
        vjp=(_by_scores, None, None),
        mask=(lambda g, visible: spread_mask(g, (g.ndim - 1,), g.shape) & visible,),
        selects=selects,
        singular=True,
        uses=Wants.CHOSEN,
        batch=lambda args, batched: prim(
            *aligned([all_batched(args, batched)[0], *args[1:]], [True, *batched[1:]])
        ),
        tilings=_rows,
        takes_out=True,
        cost=3.0,
    )
    prim.starts = Wants.CHOSEN
    return prim


# `softmax(x / divisor)` of the `visible` elements, and zeros for the others. Both broadcast to `x`.
masked_softmax = _masked_softmax("masked_softmax", selects=True)
# The same where every key has a query and every query a key, so that the products before it need no mask.
covering_softmax = _masked_softmax("covering_softmax", selects=False)
