"""`numpy.linalg`, on any device and with gradients."""

import numpy as _np

from arrayx._base.stable_names import publish as _publish
from arrayx.numpy._host import other_names as _other_names
from arrayx.numpy._linalg import (
    cholesky as cholesky,
    cond as cond,
    cross as cross,
    det as det,
    diagonal as diagonal,
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    inv as inv,
    lstsq as lstsq,
    matmul as matmul,
    matrix_norm as matrix_norm,
    matrix_power as matrix_power,
    matrix_rank as matrix_rank,
    matrix_transpose as matrix_transpose,
    multi_dot as multi_dot,
    norm as norm,
    outer as outer,
    pinv as pinv,
    qr as qr,
    slogdet as slogdet,
    solve as solve,
    svd as svd,
    svdvals as svdvals,
    tensordot as tensordot,
    tensorinv as tensorinv,
    tensorsolve as tensorsolve,
    trace as trace,
    vecdot as vecdot,
    vector_norm as vector_norm,
)

__all__ = sorted({*_np.linalg.__all__, *(name for name in globals() if not name.startswith("_"))})
__getattr__, __dir__ = _other_names(_np.linalg, globals())

_publish(__name__)
