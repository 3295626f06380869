"""Running an unchanged script, whose large calls into scikit-learn and SciPy go to a device."""

from __future__ import annotations

import os
import runpy
import sys

from arrayx._interop.routing import Offload, Process, Scope
from arrayx._interop.switching import enable_dispatch


def run_script(path: str, arguments: list[str], offload: Offload) -> None:
    """As `python path arguments` would. Dispatch stays on afterwards, for the script's threads and exit handlers."""
    enable_dispatch()
    Process.scope = Scope(offload=offload)
    sys.argv = [path, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    runpy.run_path(os.path.abspath(path), run_name="__main__")
