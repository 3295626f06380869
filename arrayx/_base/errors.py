"""Silencing NumPy's floating-point errors, which it reports as warnings."""

from __future__ import annotations

import contextvars

import numpy as np

_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")

# `quiet().run(kernel, ...)` costs a tenth of `np.errstate`. A context can be entered only once at a time,
# so each call takes a copy, which is O(1).
quiet = _quiet.copy
