"""`numpy.random`: NumPy's numbers for NumPy's seeds, as Arrays. The functions share NumPy's global state."""

import numpy as _np

from arrayx._base.stable_names import publish as _publish
from arrayx.numpy._generators import Generator, RandomState, default_rng, shared as _shared
from arrayx.numpy._host import other_names as _other_names

__all__ = ["Generator", "RandomState", "default_rng"]
__all__ += [name for name in _np.random.__all__ if name not in __all__]

# They are bound methods, as NumPy's are.
globals().update({name: getattr(_shared, name) for name in __all__ if name in vars(RandomState)})

__getattr__, __dir__ = _other_names(_np.random, globals())

_publish(__name__)
