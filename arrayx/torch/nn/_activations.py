"""The activations and dropouts that `arrayx.nn.functional` lacks."""

from __future__ import annotations

import math

import arrayx as ax
from arrayx import Array
from arrayx.nn import functional as shared

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _stored(input: Array, result: Array, inplace: bool) -> Array:
    return input.copy_(result) if inplace else result


def threshold(input: Array, threshold: float, value: float, inplace: bool = False) -> Array:
    """`value` in the place of each element up to `threshold`."""
    return _stored(input, ax.where(input <= threshold, value, input), inplace)


def hardtanh(input: Array, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Array:
    """Each element held within two bounds. The gradient at a bound is zero."""
    return _stored(input, ax.where(input >= max_val, max_val, threshold(input, min_val, min_val)), inplace)


def relu6(input: Array, inplace: bool = False) -> Array:
    """`hardtanh` between 0 and 6."""
    return hardtanh(input, 0.0, 6.0, inplace)


def hardsigmoid(input: Array, inplace: bool = False) -> Array:
    """`relu6(x + 3) / 6`."""
    return _stored(input, relu6(input + 3) / 6, inplace)


def hardswish(input: Array, inplace: bool = False) -> Array:
    """`x * hardsigmoid(x)`."""
    return _stored(input, input * hardsigmoid(input), inplace)


def celu(input: Array, alpha: float = 1.0, inplace: bool = False) -> Array:
    """Each element if it is positive, else `alpha * expm1(x / alpha)`."""
    return _stored(input, ax.where(input > 0, input, alpha * ax.expm1(input / alpha)), inplace)


def selu(input: Array, inplace: bool = False) -> Array:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1."""
    return _stored(input, _SELU_SCALE * shared.elu(input, _SELU_ALPHA), inplace)


def mish(input: Array, inplace: bool = False) -> Array:
    """`x * tanh(softplus(x))`."""
    return _stored(input, input * shared.softplus(input).tanh(), inplace)


def prelu(input: Array, weight: Array) -> Array:
    """`leaky_relu` with a slope for each channel along axis 1, or one for all."""
    slopes = weight.reshape(()) if weight.size == 1 else weight.reshape(-1, *[1] * (input.ndim - 2))
    return ax.where(input > 0, input, input * slopes)


def softsign(input: Array) -> Array:
    """`x / (1 + abs(x))`."""
    return input / (1 + abs(input))


def tanhshrink(input: Array) -> Array:
    """`x - tanh(x)`."""
    return input - input.tanh()


def hardshrink(input: Array, lambd: float = 0.5) -> Array:
    """Zero in the place of each element whose size is at most `lambd`."""
    return ax.where(abs(input) <= lambd, 0, input)


def softshrink(input: Array, lambd: float = 0.5) -> Array:
    """Each element moved toward zero by up to `lambd`."""
    return ax.where(abs(input) <= lambd, 0, input - lambd * ax.sign(input))


def glu(input: Array, dim: int = -1) -> Array:
    """The first half along an axis, times the sigmoid of the second."""
    if input.shape[dim] % 2:
        raise ValueError(f"glu: axis {dim} of shape {input.shape} has no two halves")
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


def softmin(input: Array, dim: int | None = None) -> Array:
    """`softmax` of the negated elements."""
    return shared.softmax(-input, dim)


def gumbel_softmax(logits: Array, tau: float = 1, hard: bool = False, *, dim: int = -1) -> Array:
    """`softmax` of logits with Gumbel noise. With `hard` it is one-hot, and keeps the gradient of the soft one."""
    noise = -(-ax.rand_like(logits, dtype=ax.float64).clip(2.0**-54).log()).log()
    soft = ((logits + noise.to(logits.dtype)) / tau).softmax(dim)
    if not hard:
        return soft
    return ax.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdims=True), 1) + (soft - soft.detach())


def _channels_dropped(input: Array, rank: int, p: float, training: bool, inplace: bool) -> Array:
    if input.ndim == rank + 2:
        return shared.dropout2d(input, p, training, inplace)
    return shared.dropout2d(input[None], p, training, inplace)[0]


def dropout1d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """`dropout` of whole channels of ([batch,] channels, length)."""
    return _channels_dropped(input, 1, p, training, inplace)


def dropout3d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """`dropout` of whole channels of ([batch,] channels, depth, height, width)."""
    return _channels_dropped(input, 3, p, training, inplace)


def alpha_dropout(input: Array, p: float = 0.5, training: bool = False, inplace: bool = False) -> Array:
    """`dropout` for `selu`: dropped elements take its lowest value, and the mean and the variance are kept."""
    kept = shared.dropout(ax.ones_like(input), p, training) != 0
    if not (training and p):
        return input
    lowest = -_SELU_ALPHA * _SELU_SCALE
    scale = 1 / math.sqrt((1 - p) * (1 + p * lowest**2)) if p < 1 else 0.0
    return _stored(input, (ax.where(kept, input, lowest) - p * lowest) * scale, inplace)
