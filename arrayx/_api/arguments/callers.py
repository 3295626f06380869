"""Telling a user's call from one that arrayx makes itself.

The default dtype and autocast apply to the first kind only. Derivative rules, `linalg` and `arrayx.numpy` use the
same operators, and count on the dtypes that they chose.
"""

from __future__ import annotations

import sys
from types import FrameType

# These act for their caller, and have no arithmetic of their own that either setting would harm.
_AGENTS = (
    "arrayx._api.arguments.",
    "arrayx._api.extensions.einsum",
    "arrayx._api.extensions.torch_products",
    "arrayx._api.interop.conversion",
    "arrayx._api.operators",
    "arrayx._api.standard.creation",
    "arrayx._api.standard.data_types",
    "arrayx._api.standard.elementwise",
    "arrayx._api.standard.linear_algebra",
    "arrayx._api.standard.searching",
    "arrayx._shorthands",
    "arrayx.fft._frequencies",
    "arrayx.random._draws",
)
# These call the user's function, which may be a public one, as in `vmap(matmul)`.
_RUNNERS = ("arrayx._transforms.", "arrayx.autograd._checkpoint")


def called_by_user() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and (module := str(frame.f_globals.get("__name__"))).startswith(_AGENTS):
        frame = frame.f_back
    return not module.startswith("arrayx.") or module.startswith(_RUNNERS)
