"""Silencing NumPy's floating-point warnings, and pointing errors at the user's code."""

from __future__ import annotations

import contextvars
import os
import sys
from collections.abc import Container
from types import FrameType

import numpy as np

_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")

# `quiet().run(kernel, ...)` costs a tenth of `np.errstate`. A context can be entered only once at a time,
# so each call takes a copy, which is O(1).
quiet = _quiet.copy

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_frame(skipped: Container[str] = ()) -> FrameType:
    """The innermost frame on the stack that is outside arrayx and the `skipped` modules."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(PACKAGE) or frame.f_globals.get("__name__", "") in skipped
    ):
        frame = frame.f_back
    return frame


def user_line() -> str:
    """The innermost line on the stack that is outside arrayx, as `file:line`."""
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
