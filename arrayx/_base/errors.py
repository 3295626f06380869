"""Silencing NumPy's floating-point warnings, and pointing errors at the user's code."""

from __future__ import annotations

import contextvars
import os
import sys
from types import FrameType

import numpy as np

_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")

# `quiet().run(kernel, ...)` costs a tenth of `np.errstate`. A context can be entered only once at a time,
# so each call takes a copy, which is O(1).
quiet = _quiet.copy

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_line() -> str:
    """The innermost line on the stack that is outside arrayx, as `file:line`."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
