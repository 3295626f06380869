"""Special functions with PyTorch's arguments."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

import arrayx as _ax
from arrayx._kinds.tensor.dialect import promoted as _promoted
from arrayx._kinds.tensor.table import FUNCTIONS as _FUNCTIONS
from arrayx.torch import _names


def _of_floats(function: _Callable[..., _ax.Array]) -> _Callable[..., _ax.Array]:
    def apply(*operands: _Any) -> _ax.Array:
        floats = _promoted(*operands, floating=True)
        return function(*floats).to(_ax.result_type(*floats))

    apply.__doc__ = function.__doc__
    return apply


def _multigammaln(input: _ax.Array, p: int) -> _ax.Array:
    """The logarithm of the gamma function of `p` dimensions."""
    return _of_floats(lambda x: _ax.special.multigammaln(x, p))(input)


_ALIKE = "digamma erf erfc erfinv exp2 expm1 i0 log1p log_softmax logit logsumexp polygamma round sinc softmax xlogy"
_RENAMED = {
    "expit": "sigmoid",
    "gammaln": "lgamma",
    "psi": "digamma",
    "gammainc": "igamma",
    "gammaincc": "igammac",
}
_OWN = _names.taken(_ax.special, "entr erfcx i0e i1 i1e log_ndtr ndtr ndtri xlog1py zeta")
_OWN |= {f"bessel_{name}": f for name, f in _names.taken(_ax.special, "j0 j1 y0 y1").items()}
_OWN |= {f"modified_bessel_{name}": f for name, f in _names.taken(_ax.special, "i0 i1 k0 k1").items()}

_names.publish(
    __name__,
    _names.functions(
        __name__,
        {
            **{name: _FUNCTIONS[_RENAMED.get(name, name)] for name in (*_ALIKE.split(), *_RENAMED)},
            **{name: _of_floats(function) for name, function in _OWN.items()},
            "multigammaln": _multigammaln,
        },
    ),
)
