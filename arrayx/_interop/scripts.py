"""Running an unchanged script, with its calls into scikit-learn and SciPy or its own imports taken over."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Sequence

from arrayx._interop.redirecting.sitecustomize import redirect
from arrayx._interop.routing import Offload, Process, Scope
from arrayx._interop.switching import enable_dispatch


def run_script(path: str, arguments: list[str], offload: Offload | None, redirected: Sequence[str]) -> None:
    """As `python path arguments` would. All stays on afterwards, for the script's threads and exit handlers."""
    enable_dispatch()
    if offload is not None:
        Process.scope = Scope(offload=offload)
    sys.argv, folder = [path, *arguments], os.path.dirname(os.path.realpath(path))
    if not sys.flags.safe_path:
        sys.path[0] = folder
    if redirected:
        redirect(redirected, folder)
    runpy.run_path(os.path.abspath(path), run_name="__main__")
