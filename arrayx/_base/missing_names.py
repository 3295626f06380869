"""What to write in the place of a name that `arrayx` does not have."""

from __future__ import annotations

import sys

import numpy as np

_INSTEAD = {
    "array": "asarray()",
    "ndarray": "Array",
    "jit": "compile()",
    "jacrev": "jacobian()",
    "jacfwd": "jacobian()",
    "custom_vjp": "autograd.Function",
    "stop_gradient": "x.detach()",
    "device_put": "x.to(device)",
    "block_until_ready": "sync()",
    "lax": "cond(), scan() and while_loop() of arrayx itself",
    "Variable": "x.requires_grad_()",
    "Size": "a tuple",
    "float": "float32",
    "int": "int32",
    "unique": "unique_values(), or arrayx.numpy.unique()",
    "inverse": "linalg.inv()",
    "seed": "manual_seed()",
    "utils": "arrayx.data and arrayx.tensorboard",
    "func": "grad() and vmap() of arrayx itself",
    "distributions": "arrayx.stats",
}


def no_such_name(name: str) -> AttributeError:
    """Libraries probe the namespace with `hasattr`, so this imports nothing."""
    message = f"module 'arrayx' has no attribute {name!r}"
    way = None if name.startswith("_") else _INSTEAD.get(name) or _elsewhere(name)
    # Given the name but no object, Python adds no guess of its own.
    return AttributeError(f"{message}; use {way}", name=name) if way else AttributeError(message)


def _elsewhere(name: str) -> str | None:
    for part in ("linalg", "special", "random", "nn.functional", "nn", "optim"):
        if name in getattr(sys.modules.get(f"arrayx.{part}"), "__dict__", ()):
            return f"arrayx.{part}.{name}"
    if name in vars(np):
        return f"arrayx.numpy.{name}"
    return f"the method, x.{name}" if hasattr(vars(sys.modules["arrayx"]).get("Array"), name) else None
