"""Switching dispatch on and off."""

from __future__ import annotations

import importlib
import importlib.util

from arrayx._base.settings import Options
from arrayx._interop import diverting, report, scipy_calls, sklearn_calls, workers

_imports = diverting.ImportWatch(
    {"scipy": scipy_calls.loaded, "sklearn": sklearn_calls.loaded, "joblib": workers.loaded}
)


def _is_on() -> bool:
    return Options.library_ufunc is not None


class _Before:
    """The settings before an `enable_dispatch`, which the end of its `with` block brings back."""

    def __init__(self) -> None:
        self._was_on, self._numpy = _is_on(), Options.numpy_dispatch

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if not self._was_on:
            disable_dispatch()
        Options.numpy_dispatch = self._numpy

    def __repr__(self) -> str:
        return "<arrayx dispatch>"


def enable_dispatch(*, numpy: bool | None = None) -> _Before:
    """Let scikit-learn, SciPy and einops take arrayx arrays wherever they take ndarrays, in every thread.

    What they can compute with arrayx's arrays stays on their device, with gradients. The rest runs on NumPy, and its
    results come back. A call without such arrays is left as it is. `dispatch_report` shows what ran where.

    Call it at any time, before or after the libraries are imported. It lasts until `disable_dispatch`, or as the head
    of a `with` block, until the end of that.

    With `numpy=True`, NumPy's own functions and ufuncs, given an Array, run as those of `arrayx.numpy`.
    `numpy=False` switches that off again.
    """
    before = _Before()
    if numpy is not None:
        Options.numpy_dispatch = bool(numpy)
    if not _is_on():
        if importlib.util.find_spec("einops") is not None:
            importlib.import_module("arrayx._interop.einops_backend")
        report.dispatch_report(clear=True)
        Options.library_ufunc = scipy_calls.ufunc_call
        _imports.start()
    return before


def disable_dispatch() -> None:
    """Put scikit-learn, SciPy and NumPy's functions back as they were before `enable_dispatch`."""
    Options.numpy_dispatch = False
    if _is_on():
        Options.library_ufunc = None
        _imports.stop()
        diverting.restore_all()
        sklearn_calls.forget()
        scipy_calls.forget()
