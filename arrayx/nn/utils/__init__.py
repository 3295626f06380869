"""Limits on gradients, and in `rnn` the packing of sequences."""

from collections.abc import Iterable as _Iterable

import arrayx as _ax
from arrayx.nn._precision import narrowed as _narrowed, widened as _widened
from arrayx.nn.utils import rnn

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]


def _gradients(parameters: _ax.Array | _Iterable[_ax.Array]) -> list[_ax.Array]:
    unique = dict.fromkeys([parameters] if isinstance(parameters, _ax.Array) else parameters)
    return [grad for parameter in unique if (grad := parameter.grad) is not None]


def clip_grad_norm_(
    parameters: _ax.Array | _Iterable[_ax.Array],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> _ax.Array:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Returns the norm before."""
    gradients = _gradients(parameters)
    if not gradients:
        return _ax.zeros(())
    with _ax.no_grad():
        order, device = float(norm_type), gradients[0].device
        norms = [_ax.linalg.vector_norm(_widened(g), ord=order).to(device) for g in gradients]
        total = _ax.linalg.vector_norm(_ax.stack(norms), ord=order)
        if error_if_nonfinite and not total.isfinite():
            raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is {total.item()}")
        scale = (max_norm / (total + 1e-6)).clip(max=1)
        for g in gradients:
            g *= scale.to(g.device)
    return _narrowed(total, *gradients)


def clip_grad_value_(parameters: _ax.Array | _Iterable[_ax.Array], clip_value: float) -> None:
    """Hold each element of the gradients within `[-clip_value, clip_value]`, in place."""
    with _ax.no_grad():
        for g in _gradients(parameters):
            g.clip_(-clip_value, clip_value)
