"""XLA lowerings of complex functions, with the special values that the standard lists."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_complex(x: Any) -> bool:
    return bool(x.dtype.kind == "c")


def absolute(j: Any, z: Any) -> Any:
    return j.np.where(j.np.isinf(z), np.inf, j.lax.abs(z))


def sign(j: Any, z: Any) -> Any:
    size = absolute(j, z)
    unit = j.lax.complex(z.real / size, z.imag / size)
    return j.np.where(z == 0, 0, j.np.where(j.np.isnan(z), complex(np.nan, np.nan), unit))


def sqrt(j: Any, z: Any) -> Any:
    return j.lax.sqrt(z)
