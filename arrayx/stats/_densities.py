"""What the distributions share: their operands, and their values outside the support and the parameters' range."""

from __future__ import annotations

import math
from typing import Any

from arrayx._api.arguments.operands import Operand, promoted
from arrayx._base import dtypes
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._prims.elementwise.casts import cast
from arrayx._prims.elementwise.logic import choose
from arrayx._prims.elementwise.pointwise import REAL_FLOATING
from arrayx._prims.elementwise.transcendental import log

# Counts of any width are computed as float64, so that a narrow one does not lower the precision.
_DOMAIN = {dtype: dtype if dtype in dtypes.INEXACT else dtypes.float64 for dtype in REAL_FLOATING}


class Distribution:
    """A namespace for one distribution's functions."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        cls = type(self)
        function = "logpdf" if hasattr(cls, "logpdf") else "logpmf"
        raise TypeError(
            f"stats.{cls.__name__} cannot be frozen; pass its parameters to each call, "
            f"as in {cls.__name__}.{function}(x, ...)"
        )


class Evaluation:
    """One call's operands, in the precision to work in, and which of its parameters are valid.

    With `double` that is float64, for formulas whose logarithms of gamma functions cancel.
    """

    def __init__(self, name: str, *operands: Operand, double: bool = False) -> None:
        arrays = promoted(f"stats.{name}", *operands, domain=_DOMAIN)
        self._dtype = arrays[0].dtype
        working = dtypes.float64 if double else dtypes.promote(self._dtype, dtypes.float32)
        self.operands = [cast(x, working) for x in arrays]
        self._valid: Array | None = None

    def require(self, valid: Array) -> None:
        self._valid = valid if self._valid is None else self._valid & valid

    def finish(self, value: Array) -> Array:
        """The result. Where a parameter is invalid it is NaN, by a product so that its gradient is NaN too."""
        if self._valid is not None:
            value = value * choose(self._valid, scalar(1, value.dtype, value), math.nan)
        return cast(value, self._dtype)

    def log_density(self, value: Array, outside: Array | None = None) -> Array:
        """`finish` for a logarithm, which is a constant -inf wherever the density is zero."""
        impossible = value == -math.inf if outside is None else outside | (value == -math.inf)
        if self._valid is not None:
            impossible = impossible & self._valid
        return self.finish(choose(impossible, -math.inf, value))


class Standardised(Evaluation):
    """A call with a location, a scale and positive shape parameters. `z` is `(x - loc) / scale`."""

    def __init__(
        self, name: str, x: Operand, loc: Operand, scale: Operand, *shapes: Operand, double: bool = False
    ) -> None:
        super().__init__(name, x, loc, scale, *shapes, double=double)
        point, centre, self._scale, *self.shapes = self.operands
        self.z = (point - centre) / self._scale
        for parameter in (self._scale, *self.shapes):
            self.require(parameter > 0)

    def scaled_density(self, standard: Array, outside: Array | None = None) -> Array:
        """The log-density of `x`, from that of `z`."""
        infinite = abs(self.z) == math.inf
        return self.log_density(
            standard - log(self._scale), infinite if outside is None else outside | infinite
        )

    def log_probability(self, value: Array, zero: Array, one: Array) -> Array:
        """The logarithm of a tail's probability, given where that is exactly zero and exactly one."""
        if self._valid is not None:
            one = one & self._valid
        return self.log_density(choose(one, 0, value), zero)


def is_count(k: Array) -> Array:
    return (k >= 0) & (k % 1 == 0)


def is_no_count(k: Array) -> Array:
    """The opposite of `is_count`, except that NaN is neither, and so stays NaN."""
    return ~is_count(k) & (k == k)
