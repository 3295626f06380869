"""Rows for `fft`."""

import numpy as np

import arrayx as ax
from tests.table.row import ANY, FLOATING, REAL_FLOATING, Op


def along_one_axis(f, x):
    return f(x), f(x, n=5, axis=0, norm="ortho"), f(x, n=2, norm="forward")


def over_axes(f, x):
    return f(x), f(x, s=(2, 5), axes=(2, 0), norm="forward")


def row(function, call, shapes, dtypes=FLOATING):
    reference = getattr(np.fft, function.__name__)
    reason = "JAX cannot lower a transform of symbolic length" if call is over_axes else ""
    return Op(function, reference, dtypes, [[shape] for shape in shapes], call, no_symbolic=reason)


ROWS = [
    *(row(f, along_one_axis, [(3, 4)]) for f in (ax.fft.fft, ax.fft.ifft, ax.fft.irfft, ax.fft.hfft)),
    *(row(f, along_one_axis, [(3, 4)], REAL_FLOATING) for f in (ax.fft.rfft, ax.fft.ihfft)),
    *(row(f, over_axes, [(2, 2, 3), (2, 1, 2, 2, 3)]) for f in (ax.fft.fftn, ax.fft.ifftn, ax.fft.irfftn)),
    row(ax.fft.rfftn, over_axes, [(2, 2, 3), (2, 1, 2, 2, 3)], REAL_FLOATING),
    *(
        row(f, lambda f, x: (f(x), f(x, axes=1)), [(3, 4), (0, 3)], ANY)
        for f in (ax.fft.fftshift, ax.fft.ifftshift)
    ),
]

WITHOUT_ROW = dict.fromkeys([ax.fft.fftfreq, ax.fft.rfftfreq], "it makes an array from numbers")
