"""Invertible maps with the logarithms of their Jacobians' determinants, for `TransformedDistribution`."""

import math as _math
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import arrayx as _ax
from arrayx import Array as _Array
from arrayx.nn.functional import logsigmoid as _logsigmoid
from arrayx.torch.distributions import constraints as _constraints
from arrayx.torch.distributions._base import sum_rightmost as _sum_rightmost

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "SigmoidTransform",
    "TanhTransform",
    "Transform",
]


class Transform:
    """The base of transforms, which define `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` the last pair is kept, so that a result that has lost digits still has its exact inverse.
    """

    bijective = True
    domain: _Any = _constraints.real
    codomain: _Any = _constraints.real
    sign: _Any = 1

    def __init__(self, cache_size: int = 0) -> None:
        self._cache_size = cache_size
        self._last: tuple[_Any, _Any] = None, None

    @property
    def event_dim(self) -> int:
        """How many of the last axes are mapped together."""
        return int(self.domain.event_dim)

    @property
    def inv(self) -> "Transform":
        """The inverse transform."""
        return _Inverse(self)

    def _call(self, x: _Array) -> _Array:
        raise NotImplementedError(f"{type(self).__name__}: a transform must define _call()")

    def _inverse(self, y: _Array) -> _Array:
        raise NotImplementedError(f"{type(self).__name__}: a transform must define _inverse()")

    def __call__(self, x: _Array) -> _Array:
        y = self._last[1] if x is self._last[0] else self._call(x)
        self._last = (x, y) if self._cache_size else self._last
        return y

    def _inv_call(self, y: _Array) -> _Array:
        x = self._last[0] if y is self._last[1] else self._inverse(y)
        self._last = (x, y) if self._cache_size else self._last
        return x

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        """How much the map stretches volumes at `x`, where it gives `y`, as a logarithm."""
        raise NotImplementedError(f"{type(self).__name__}: a transform must define log_abs_det_jacobian()")


class _Inverse(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._of, self.domain, self.codomain, self.sign = (
            transform,
            transform.codomain,
            transform.domain,
            transform.sign,
        )

    def _call(self, x: _Array) -> _Array:
        return self._of._inv_call(x)

    def _inverse(self, y: _Array) -> _Array:
        return self._of(y)

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        return -self._of.log_abs_det_jacobian(y, x)


class ExpTransform(Transform):
    """`exp(x)`."""

    codomain = _constraints.positive

    def _call(self, x: _Array) -> _Array:
        return x.exp()

    def _inverse(self, y: _Array) -> _Array:
        return y.log()

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        return x


class SigmoidTransform(Transform):
    """`sigmoid(x)`, kept strictly between 0 and 1."""

    codomain = _constraints.unit_interval

    def _inside(self, y: _Array) -> _Array:
        info = _ax.finfo(y.dtype)
        return y.clip(info.smallest_normal, 1 - info.eps)

    def _call(self, x: _Array) -> _Array:
        return self._inside(x.sigmoid())

    def _inverse(self, y: _Array) -> _Array:
        return _ax.special.logit(self._inside(y))

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        return _logsigmoid(x) + _logsigmoid(-x)


class TanhTransform(Transform):
    """`tanh(x)`. Its results soon round to 1, so give it `cache_size=1`."""

    codomain = _constraints.interval(-1, 1)

    def _call(self, x: _Array) -> _Array:
        return x.tanh()

    def _inverse(self, y: _Array) -> _Array:
        return y.atanh()

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        return 2 * (_math.log(2) - x + _logsigmoid(2 * x))


class AffineTransform(Transform):
    """`loc + scale * x`."""

    def __init__(self, loc: _Any, scale: _Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.sign = _ax.sign(scale) if isinstance(scale, _Array) else _math.copysign(1, scale)
        self.domain = self.codomain = _constraints.independent(_constraints.real, event_dim)

    def _call(self, x: _Array) -> _Array:
        return _ax.add(x * self.scale, self.loc)

    def _inverse(self, y: _Array) -> _Array:
        return _ax.divide(y - self.loc, self.scale)

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        return _sum_rightmost(abs(_ax.zeros_like(y) + self.scale).log(), self.event_dim)


class ComposeTransform(Transform):
    """Several transforms, one after the other."""

    def __init__(self, parts: _Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts, self.sign = list(parts), _math.prod(getattr(part, "sign", 1) for part in parts)
        rank = max((part.event_dim for part in parts), default=0)
        ends = (parts[0].domain, parts[-1].codomain) if parts else (self.domain, self.codomain)
        self.domain, self.codomain = (_constraints.independent(end, rank - end.event_dim) for end in ends)

    def _call(self, x: _Array) -> _Array:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: _Array) -> _Array:
        for part in reversed(self.parts):
            y = part._inv_call(y)
        return y

    def log_abs_det_jacobian(self, x: _Array, y: _Array) -> _Array:
        total = _sum_rightmost(_ax.zeros_like(y), self.event_dim)
        for k, part in enumerate(self.parts, 1):
            after = y if k == len(self.parts) else part(x)
            total, x = (
                total + _sum_rightmost(part.log_abs_det_jacobian(x, after), self.event_dim - part.event_dim),
                after,
            )
        return total
