"""`numpy.lib`."""

import numpy as _np

from arrayx.numpy._host import other_names as _other_names
from arrayx.numpy.lib import stride_tricks as stride_tricks

__all__ = sorted({*_np.lib.__all__, *(name for name in globals() if not name.startswith("_"))})
__getattr__, __dir__ = _other_names(_np.lib, globals())
