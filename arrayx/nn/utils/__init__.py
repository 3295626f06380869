"""Limits on gradients, and in `rnn` the packing of sequences."""

from collections.abc import Iterable as _Iterable

import arrayx as _ax
from arrayx.nn._precision import is_moderate as _is_moderate, narrowed as _narrowed, widened as _widened
from arrayx.nn.utils import rnn

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]


def _gradients(parameters: _ax.Array | _Iterable[_ax.Array]) -> list[_ax.Array]:
    unique = dict.fromkeys([parameters] if isinstance(parameters, _ax.Array) else parameters)
    return [grad for parameter in unique if (grad := parameter.grad) is not None]


def _joint_norm(parts: list[_ax.Array], order: float) -> _ax.Array:
    norms = [_ax.linalg.vector_norm(part, ord=order).to(parts[0].device) for part in parts]
    return _ax.linalg.vector_norm(_ax.stack(norms), ord=order)


def _in_units(parts: list[_ax.Array], total: _ax.Array, order: float) -> tuple[_ax.Array, _ax.Array]:
    """A power of two that keeps a norm and its inverse in range, and the norm times that, as float64."""
    if total.dtype is _ax.float64:
        unit = _ax.where(total > 2.0**900, 2.0**-128, _ax.ones_like(total))
        return unit, _joint_norm([part * unit.to(part.device) for part in parts], order)
    wide = _joint_norm([part.to(_ax.result_type(part, _ax.float64)) for part in parts], order)
    unit = _ax.where(wide > 2.0**64, 2.0**-64, _ax.ones_like(wide))
    return unit, wide * unit


@_ax.no_grad()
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
    order, parts = float(norm_type), list(map(_widened, gradients))
    total = measured = _joint_norm(parts, order)
    unit = None
    if not _is_moderate(total):
        unit, measured = _in_units(parts, total, order)
        total = (measured / unit).to(total.dtype)
    if error_if_nonfinite and not measured.isfinite():
        raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is {total.item()}")
    if unit is None:
        scale = (max_norm / (total + 1e-6)).clip(max=1)
        for g in gradients:
            g *= scale.to(g.device)
    else:
        clips = ~(measured + 1e-6 <= max_norm * unit)
        unit, scale = (_ax.where(clips, x, 1).to(total.dtype) for x in (unit, max_norm / (measured + 1e-6)))
        for g, part in zip(gradients, parts):
            g.copy_(part * unit.to(g.device) * scale.to(g.device))
    return _narrowed(total, *gradients)


@_ax.no_grad()
def clip_grad_value_(parameters: _ax.Array | _Iterable[_ax.Array], clip_value: float) -> None:
    """Hold each element of the gradients within `[-clip_value, clip_value]`, in place."""
    for g in _gradients(parameters):
        g.clip_(-clip_value, clip_value)
