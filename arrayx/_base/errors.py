"""NumPy's floating-point errors: silencing its warnings, and noticing that `errstate` asks for more."""

from __future__ import annotations

import contextvars

import numpy as np


class Underflows:
    count = 0  # of the kernels, in any thread, that have had a result too small to be normal

    @staticmethod
    def note(kind: str, flag: int) -> None:
        Underflows.count += 1


_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore", under="call")
_quiet.run(np.seterrcall, Underflows.note)

# `quiet().run(kernel, ...)` costs a tenth of `np.errstate`. A context can be entered only once at a time,
# so each call takes a copy, which is O(1).
quiet = _quiet.copy

(_state,) = _quiet  # the one variable that `seterr` has set
_last: tuple[object, bool] = (None, False)


def is_strict() -> bool:
    """Whether `errstate` or `seterr` asks for more than NumPy's usual warnings."""
    global _last
    state, (seen, answer) = _state.get(None), _last
    if state is not seen:
        asked = np.geterr()
        answer = asked["under"] == "warn" or not {"warn", "ignore"}.issuperset(asked.values())
        _last = state, answer
    return answer
