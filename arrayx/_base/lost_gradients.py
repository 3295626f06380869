"""The warning that a gradient is lost, and the place that it names."""

from __future__ import annotations

import warnings
from typing import Any

from arrayx._base.call_sites import user_frame

# The standard library's frames between a call such as `deepcopy(model)` and the array that is copied.
_GO_BETWEENS = frozenset({"copy", "copyreg", "pickle"})

# Python forgets what it has shown whenever any code enters `catch_warnings`, as scikit-learn does in each call.
# So this has, for each place and message that is not to be repeated, the list of filters and its entries then.
_shown: dict[tuple[str, int, str], tuple[object, list[Any]]] = {}


class LostGradientWarning(UserWarning):
    """A tracked array became a Python number or a new leaf, so no gradient flows back through that use.

    It is shown once for each place. `warnings.simplefilter("error", LostGradientWarning)` makes it an error.
    """

    __module__ = "arrayx"

    def __init__(self, *args: object) -> None:  # gives the class a signature that tools can read
        super().__init__(*args)


def warn_of_lost_gradient(op: str, result: str, advice: str) -> None:
    """Warn at the caller's line that `op` turns a tracked array into `result`."""
    frame = user_frame(_GO_BETWEENS)
    message = f"{op}: a tracked array becomes {result}, so its gradient is lost; {advice}"
    file, line, filters = frame.f_code.co_filename, frame.f_lineno, warnings.filters
    before = _shown.get((file, line, message))
    if before is not None and before[0] is filters and before[1] == filters:
        return
    registry: dict[Any, Any] = {}
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(message, LostGradientWarning, file, line, module, registry)
    if (message, LostGradientWarning, line) in registry:  # as under every action but "always"
        _shown[file, line, message] = filters, list(filters)
