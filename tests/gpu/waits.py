"""Counting the times that the host waits for a device, and naming the call that asked."""

import contextlib
import sys
from unittest import mock

import arrayx as ax
from arrayx._base.call_sites import user_frame
from arrayx._xla import faults


@contextlib.contextmanager
def counted_waits():
    """Yields a list that gets the arrayx function behind each wait. Waits with no program between them are one."""
    seen, real, runs = [], faults.awaited, ax.xla.stats()["compiled_runs"]

    def awaited(array):
        nonlocal runs
        if runs != (runs := ax.xla.stats()["compiled_runs"]):
            frame, caller = sys._getframe(1), user_frame([__name__])
            while frame.f_back is not caller:
                frame = frame.f_back
            seen.append(frame.f_code.co_name)
        return real(array)

    with mock.patch.object(faults, "awaited", awaited):
        yield seen
