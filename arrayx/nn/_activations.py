"""Activations and dropout, and their modules. With `inplace`, the result is also stored in the input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._module import Module
from arrayx.nn._precision import narrowed, widened


def _stored(input: Array, result: Array, inplace: bool) -> Array:
    result = narrowed(result, input)
    return input.copy_(result) if inplace else result


def relu(input: Array, inplace: bool = False) -> Array:
    """Each element, or zero if it is negative."""
    return input.relu_() if inplace else ax.relu(input)


def leaky_relu(input: Array, negative_slope: float = 0.01, inplace: bool = False) -> Array:
    """Each element, times `negative_slope` unless it is positive."""
    x = widened(input)
    if isinstance(negative_slope, int | float) and not negative_slope and x.is_floating_point():
        return _stored(input, ax.relu(x), inplace)  # zero times -inf would be NaN
    return _stored(input, ax.where(x > 0, x, x * negative_slope), inplace)


def elu(input: Array, alpha: float = 1.0, inplace: bool = False) -> Array:
    """Each element if it is positive, else `alpha * expm1(x)`."""
    x = widened(input)
    return _stored(input, ax.where(x > 0, x, alpha * ax.expm1(x)), inplace)


def silu(input: Array, inplace: bool = False) -> Array:
    """`x * sigmoid(x)`."""
    return _stored(input, ax.fused.silu(input), inplace)


def gelu(input: Array, approximate: str = "none") -> Array:
    """Each element times the normal probability below it, or with "tanh" an approximation of that."""
    return ax.fused.gelu(input, approximate)


def softplus(input: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`."""
    x = widened(input)
    scaled = x * beta
    return narrowed(ax.where(scaled > threshold, x, ax.logaddexp(scaled, 0) / beta), input)


def logsigmoid(input: Array) -> Array:
    """The logarithm of `sigmoid`, without its underflow."""
    return narrowed(-ax.logaddexp(-widened(input), 0), input)


def tanh(x: Array, /) -> Array:
    """The hyperbolic tangent. For float16 and bfloat16, its slope comes from the result before rounding."""
    return narrowed(ax.tanh(widened(x)), x)


def _implicit(input: Array, dim: int | None) -> int:
    return (0 if input.ndim in (0, 1, 3) else 1) if dim is None else dim


def softmax(input: Array, dim: int | None = None, *, dtype: Any = None) -> Array:
    """`exp(x)`, scaled to add up to 1 along `dim`. As in PyTorch, that is 0 for one or three axes, else 1."""
    return ax.special.softmax(input, _implicit(input, dim), dtype=dtype)


def log_softmax(input: Array, dim: int | None = None, *, dtype: Any = None) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return ax.special.log_softmax(input, _implicit(input, dim), dtype=dtype)


def _check_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, not {p}")
    return p or float(p)  # the shortcut for 0 drops an array's gradient, and float() says so


def _dropped(input: Array, shape: tuple[int, ...], p: float, training: bool, inplace: bool) -> Array:
    if not _check_probability(p) or not training:
        return input
    x = widened(input)
    dtype = x.dtype if x.is_floating_point() else ax.float64
    keep = ax.rand_like(input.new_zeros((), dtype=ax.float32).expand(shape)) >= p
    return _stored(input, x * (keep.to(dtype) * (1 / (1 - p) if p < 1 else 0)), inplace)


def dropout(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """In training, zero each element with probability `p`, and scale the others to keep the mean."""
    return _dropped(input, input.shape, p, training, inplace)


def dropout2d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """`dropout` of whole channels of (batch, channels, ...)."""
    return _dropped(input, input.shape[:2] + (1,) * (input.ndim - 2), p, training, inplace)


class _Activation(Module):
    """A function of one array, whose other arguments are the attributes named in `_shown`."""

    _function: Callable[..., Array]

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return type(self)._function(input, *[getattr(self, name) for name in self._shown])


class Sigmoid(_Activation):
    """`sigmoid` as a module."""

    _function = ax.sigmoid


class LogSigmoid(_Activation):
    """`logsigmoid` as a module."""

    _function = logsigmoid


class Tanh(_Activation):
    """`tanh` as a module."""

    _function = tanh


class ReLU(_Activation):
    """`relu` as a module."""

    _function, _shown = relu, ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class SiLU(_Activation):
    """`silu` as a module."""

    _function, _shown = silu, ("inplace",)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class LeakyReLU(_Activation):
    """`leaky_relu` as a module."""

    _function, _shown = leaky_relu, ("negative_slope", "inplace")

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace


class ELU(_Activation):
    """`elu` as a module."""

    _function, _shown = elu, ("alpha", "inplace")

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace


class GELU(_Activation):
    """`gelu` as a module."""

    _function, _shown = gelu, ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate


class Softplus(_Activation):
    """`softplus` as a module."""

    _function, _shown = softplus, ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold


class Softmax(_Activation):
    """`softmax` as a module."""

    _function, _shown = softmax, ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class LogSoftmax(_Activation):
    """`log_softmax` as a module."""

    _function, _shown = log_softmax, ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Dropout(Module):
    """`dropout` as a module, which does nothing after `eval()`."""

    _shown = ("p", "inplace")

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = _check_probability(p), inplace

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return dropout(input, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """`dropout2d` as a module."""

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return dropout2d(input, self.p, self.training, self.inplace)
