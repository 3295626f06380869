"""`numpy.lib.stride_tricks`, on any device and with gradients."""

import numpy as _np

from arrayx._base.stable_names import publish as _publish
from arrayx.numpy._host import other_names as _other_names
from arrayx.numpy._windows import as_strided as as_strided, sliding_window_view as sliding_window_view

__all__ = sorted(name for name in globals() if not name.startswith("_"))
__getattr__, __dir__ = _other_names(_np.lib.stride_tricks, globals())

_publish(__name__)
