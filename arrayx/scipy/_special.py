"""`scipy.special`: the functions that are not element-wise. Dispatch gives the others to `arrayx.special`."""

from __future__ import annotations

from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.scipy._rules import formula


@formula("special")
def logsumexp(a: Array, axis: Any, b: Array | None, keepdims: bool, return_sign: bool) -> Any:
    if b is None and not return_sign:
        return ax.logsumexp(a, axis, keepdims=keepdims)
    a, b = ax.broadcast_arrays(a, ax.ones_like(a) if b is None else b)
    top = ax.max(ax.where((b != 0) & ax.isfinite(a), a.detach(), a.detach().amin()), axis=axis, keepdims=True)
    total = ax.sum(b * ax.exp(a - top), axis=axis, keepdims=keepdims)
    value = ax.log(abs(total) if return_sign else total) + top.reshape(total.shape)
    return (value, ax.sign(total)) if return_sign else value


@formula("special")
def softmax(x: Array, axis: Any) -> Array:
    return ax.exp(log_softmax(x, axis))


@formula("special")
def log_softmax(x: Array, axis: Any) -> Array:
    return x - ax.logsumexp(x, axis, keepdims=True)
