"""Distributions to draw from, with their densities, entropies and divergences, all of which have gradients."""

import typing as _typing

from arrayx.torch import _names
from arrayx.torch.distributions import (
    _base,
    _continuous,
    _derived,
    _discrete,
    _divergences,
    _vectors,
    constraints,
    transforms,
)

__all__ = ["constraints", "transforms"]

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...


for _module in (_base, _continuous, _derived, _discrete, _vectors, transforms):
    _names.publish(
        __name__, {name: kind for name, kind in _names.defined_in(_module).items() if isinstance(kind, type)}
    )
_names.publish(__name__, _names.defined_in(_divergences))
_names.second_paths(
    __name__,
    """bernoulli beta binomial categorical cauchy chi2 dirichlet distribution exponential gamma geometric gumbel
    half_normal independent kl laplace log_normal mixture_same_family multinomial multivariate_normal normal
    one_hot_categorical poisson studentT transformed_distribution uniform""",
)
_names.submodule(
    __name__, "utils", "Helpers for distributions of your own.", broadcast_all=_base.broadcast_all
)
