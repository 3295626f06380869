"""Ways to fill a parameter in place, outside autograd. Each returns its argument."""

import math as _math

import arrayx as _ax
from arrayx.torch import _names

__all__ = ["eye_", "orthogonal_"]


def eye_(tensor: _ax.Array) -> _ax.Array:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, not shape {tensor.shape}")
    with _ax.no_grad():
        return tensor.copy_(_ax.eye(*tensor.shape, device=tensor.device))


def orthogonal_(tensor: _ax.Array, gain: float = 1, generator: _ax.Generator | None = None) -> _ax.Array:
    """Fill with a random matrix whose rows, or columns if those are fewer, are orthogonal and of length `gain`."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_: a weight needs at least two axes, and this has shape {tensor.shape}")
    rows, columns = len(tensor), _math.prod(tensor.shape[1:])
    size = max(rows, columns), min(rows, columns)
    q, r = _ax.linalg.qr(_ax.randn(size, dtype=_ax.float64, device=tensor.device, generator=generator))
    q = q * _ax.sign(_ax.linalg.diagonal(r))  # which makes all such matrices equally likely
    with _ax.no_grad():
        return tensor.copy_(gain * (q.T if rows < columns else q).reshape(tensor.shape))


def _calculate_fan_in_and_fan_out(tensor: _ax.Array) -> tuple[int, int]:
    """The numbers of inputs and outputs of a weight. PyTorch's programs call this, though it is private there."""
    window = _math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


_names.publish(__name__, _names.taken(_ax.nn.init, " ".join(_ax.nn.init.__all__)))
# Their older names.
_OLDER = "uniform normal constant eye orthogonal xavier_uniform xavier_normal kaiming_uniform kaiming_normal"
_names.publish(__name__, {name: globals()[f"{name}_"] for name in _OLDER.split()})
