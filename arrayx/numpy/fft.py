"""`numpy.fft`, on any device and with gradients."""

import numpy as _np

from arrayx._base.stable_names import publish as _publish
from arrayx.numpy._fft import (
    fft as fft,
    fft2 as fft2,
    fftfreq as fftfreq,
    fftn as fftn,
    fftshift as fftshift,
    hfft as hfft,
    ifft as ifft,
    ifft2 as ifft2,
    ifftn as ifftn,
    ifftshift as ifftshift,
    ihfft as ihfft,
    irfft as irfft,
    irfft2 as irfft2,
    irfftn as irfftn,
    rfft as rfft,
    rfft2 as rfft2,
    rfftfreq as rfftfreq,
    rfftn as rfftn,
)
from arrayx.numpy._host import other_names as _other_names

__all__ = sorted({*_np.fft.__all__, *(name for name in globals() if not name.startswith("_"))})
__getattr__, __dir__ = _other_names(_np.fft, globals())

_publish(__name__)
