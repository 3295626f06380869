"""Limits on gradients, normalised weights, and in `rnn` the packing of sequences."""

from typing import Any as _Any

import arrayx as _ax
from arrayx._kinds.tensor.dialect import as_torch as _as_torch
from arrayx.torch import _names
from arrayx.torch.nn import _weights


def _clip_grad_norm_(
    parameters: _Any,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: object = None,
) -> _Any:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Returns the norm before."""
    return _as_torch(_ax.nn.utils.clip_grad_norm_(parameters, max_norm, norm_type, error_if_nonfinite))


_RNN = _ax.nn.utils.rnn
_names.publish(
    __name__,
    {
        **_names.defined_in(_weights),
        **dict.fromkeys(("clip_grad_norm_", "clip_grad_norm"), _clip_grad_norm_),
        "clip_grad_value_": _ax.nn.utils.clip_grad_value_,
    },
)
_names.second_paths(__name__, "clip_grad convert_parameters")
_names.submodule(
    __name__,
    "rnn",
    str(_RNN.__doc__),
    PackedSequence=_RNN.PackedSequence,
    **_names.functions(
        f"{__name__}.rnn", {name: getattr(_RNN, name) for name in _RNN.__all__ if name.islower()}
    ),
)
_names.submodule(
    __name__,
    "parametrizations",
    "Not available: `nn.utils` has the older forms.",
    **_names.lacking(
        f"{__name__}.parametrizations",
        "weight_norm spectral_norm",
        "nn.utils has the older form of this name",
    ),
)
