"""Ways to fill a parameter in place, outside autograd. Each returns its argument."""

import math as _math

import arrayx as _ax

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def constant_(tensor: _ax.Array, val: float) -> _ax.Array:
    """Fill with one value."""
    with _ax.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: _ax.Array) -> _ax.Array:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: _ax.Array) -> _ax.Array:
    """Fill with ones."""
    return constant_(tensor, 1)


def uniform_(
    tensor: _ax.Array, a: float = 0.0, b: float = 1.0, generator: _ax.Generator | None = None
) -> _ax.Array:
    """Fill with uniform numbers in [a, b)."""
    with _ax.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: _ax.Array, mean: float = 0.0, std: float = 1.0, generator: _ax.Generator | None = None
) -> _ax.Array:
    """Fill with normal numbers."""
    with _ax.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: _ax.Array,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: _ax.Generator | None = None,
) -> _ax.Array:
    """Fill with those normal numbers that lie in [a, b]. The bounds are values, not multiples of `std`."""
    if not (std > 0 and a <= b and tensor.is_floating_point()):
        raise ValueError(
            f"trunc_normal_: it needs std > 0, a <= b and a floating dtype, not {std}, {a}, {b} and {tensor.dtype.name}"
        )
    # The distribution function has all its digits only below the mean, so an interval above it is mirrored.
    scale = -std if a - mean > mean - b else std
    low, high = (_math.erfc((mean - end) / scale / _math.sqrt(2)) / 2 for end in (a, b))
    if max(low, high) < 1e-300:
        raise ValueError(f"trunc_normal_: [{a}, {b}] is too far from the mean {mean}, for a std of {std}")
    with _ax.no_grad():
        shares = _ax.rand_like(tensor, dtype=_ax.float64, generator=generator)
        chances = (low + (high - low) * shares).clip(1e-307, 1 - 2**-53)
        return tensor.copy_((mean + scale * _ax.special.ndtri(chances)).clip(a, b))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the deviation of weights that makes up for an activation. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else param
    convolutions = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
    gains = dict.fromkeys(("linear", *convolutions, "sigmoid"), 1.0)
    gains |= {
        "tanh": 5 / 3,
        "relu": _math.sqrt(2),
        "leaky_relu": _math.sqrt(2 / (1 + slope**2)),
        "selu": 0.75,
    }
    if nonlinearity not in gains:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of {', '.join(gains)}")
    return gains[nonlinearity]


def _deviation(tensor: _ax.Array, gain: float, mode: str) -> float:
    if tensor.ndim < 2:
        raise ValueError(f"init: a weight needs at least two axes, and this has shape {tensor.shape}")
    fan_out, fan_in = (size * _math.prod(tensor.shape[2:]) for size in tensor.shape[:2])
    fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    if mode not in fans:
        raise ValueError(f"init: mode must be one of {', '.join(fans)}, not {mode!r}")
    return gain / _math.sqrt(fans[mode] or 1)


def xavier_uniform_(
    tensor: _ax.Array, gain: float = 1.0, generator: _ax.Generator | None = None
) -> _ax.Array:
    """Fill with uniform numbers of variance `gain**2` over the mean of the numbers of inputs and outputs."""
    bound = _math.sqrt(3) * _deviation(tensor, gain, "fan_avg")
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: _ax.Array, gain: float = 1.0, generator: _ax.Generator | None = None) -> _ax.Array:
    """Fill with normal numbers of the variance that `xavier_uniform_` has."""
    return normal_(tensor, 0.0, _deviation(tensor, gain, "fan_avg"), generator)


def kaiming_uniform_(
    tensor: _ax.Array,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _ax.Generator | None = None,
) -> _ax.Array:
    """Fill with uniform numbers whose variance is the activation's squared gain over the number of inputs."""
    bound = _math.sqrt(3) * _deviation(tensor, calculate_gain(nonlinearity, a), mode)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: _ax.Array,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _ax.Generator | None = None,
) -> _ax.Array:
    """Fill with normal numbers of the variance that `kaiming_uniform_` has."""
    return normal_(tensor, 0.0, _deviation(tensor, calculate_gain(nonlinearity, a), mode), generator)
