"""Arrays as text."""

from __future__ import annotations

import numpy as np

from arrayx._api.interop.to_python import values
from arrayx._base import dtypes
from arrayx._base.errors import quiet
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.lazy.evaluation import settle
from arrayx._core.payloads import has_values, node_of
from arrayx._core.tracers import level_of


def in_full(x: Array, /) -> str:
    x = live(x) if (level := level_of(x)) is None or level.alive else x
    prefix = f"{type(x).__name__}("
    details = [f"dtype={x.dtype.name}", f"device='{x.device}'"]
    if has_values(x):
        host = values(x, "repr")
        host = host.astype(np.float32) if x.dtype is dtypes.bfloat16 else host
        body = quiet().run(np.array2string, host, separator=", ", prefix=prefix)
        if "..." in body or (not host.size and host.ndim != 1):
            details.insert(0, f"shape={x.shape}")
    else:
        body = "..."
        details.insert(0, f"shape={x.shape}")
    if (level := level_of(x)) is not None:
        details.append(f"inside={level.name}")
    elif x.grad_fn is not None:
        details.append(f"grad_fn={x.grad_fn!r}")
    elif x.requires_grad:
        details.append("requires_grad=True")
    return f"{prefix}{body}, {', '.join(details)})"


def describe(x: Array, /) -> str:
    """`in_full`, but with a deferred error as text. Debuggers and pools call `repr` to report errors."""
    try:
        return in_full(x)
    except (IndexError, ValueError, ArithmeticError) as error:
        return f"{type(x).__name__}(<{type(error).__name__}: {error}>, shape={x.shape}, device='{x.device}')"


def text(x: Array, /) -> str:
    """The `repr`, which a subclass may define, or else the deferred error."""
    if level_of(x) is None and (node := node_of(live(x))) is not None:
        settle(node)
    return repr(x)


def formatted(x: Array, spec: str, /) -> str:
    """A 0-d array formats as its number does, and any other as its `repr`."""
    if not x.shape and (spec or has_values(live(x))):
        return format(x.item(), spec)
    if spec:
        raise TypeError(f"format: {spec!r} applies to one number, and this array has shape {x.shape}")
    return in_full(x)
