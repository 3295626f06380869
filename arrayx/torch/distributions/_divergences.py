"""The Kullback-Leibler divergence, in closed form for pairs of classes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import arrayx as ax
from arrayx import Array, special
from arrayx.nn.functional import logsigmoid
from arrayx.torch.distributions._base import Distribution, sum_rightmost
from arrayx.torch.distributions._continuous import Exponential, Gamma, Laplace, Normal, Uniform
from arrayx.torch.distributions._derived import HalfNormal, Independent, LogNormal, TransformedDistribution
from arrayx.torch.distributions._discrete import Bernoulli, Categorical, OneHotCategorical, Poisson
from arrayx.torch.distributions._vectors import Beta, Dirichlet, MultivariateNormal, log_beta, mean_logs

_Rule = Callable[[Any, Any], Array]
_RULES: dict[tuple[type, type], _Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Rule], _Rule]:
    """Decorates the function that `kl_divergence` calls for two classes, and for their subclasses."""

    def register(rule: _Rule) -> _Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Array:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over the draws of `p`, for each entry of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _RULES:
                return _RULES[first, second](p, q)
    raise NotImplementedError(
        f"kl_divergence: there is no formula for {type(p).__name__} and {type(q).__name__}; add one with "
        "register_kl, or average the difference of log_prob over samples"
    )


@register_kl(Normal, Normal)
def _of_normals(p: Normal, q: Normal) -> Array:
    ratio = (p.scale / q.scale) ** 2
    return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2


@register_kl(MultivariateNormal, MultivariateNormal)
def _of_normal_vectors(p: MultivariateNormal, q: MultivariateNormal) -> Array:
    spread = q._whitened(p.scale_tril).square().sum((-2, -1))
    return spread / 2 - q.log_prob(p.loc) - p.entropy()


@register_kl(Laplace, Laplace)
def _of_laplaces(p: Laplace, q: Laplace) -> Array:
    ratio, distance = p.scale / q.scale, abs(p.loc - q.loc)
    return distance / q.scale + ratio * (-distance / p.scale).exp() - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _of_uniforms(p: Uniform, q: Uniform) -> Array:
    return ax.where((q.low > p.low) | (q.high < p.high), math.inf, q.entropy() - p.entropy())


@register_kl(Exponential, Exponential)
def _of_exponentials(p: Exponential, q: Exponential) -> Array:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _of_gammas(p: Gamma, q: Gamma) -> Array:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (
        (a - b) * special.digamma(a)
        + special.gammaln(b)
        - special.gammaln(a)
        - b * ratio.log()
        + a * (ratio - 1)
    )


@register_kl(Dirichlet, Dirichlet)
def _of_dirichlets(p: Dirichlet, q: Dirichlet) -> Array:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * mean_logs(a)).sum(-1)


@register_kl(Beta, Beta)
def _of_betas(p: Beta, q: Beta) -> Array:
    return _of_dirichlets(p._dirichlet, q._dirichlet)


@register_kl(Poisson, Poisson)
def _of_poissons(p: Poisson, q: Poisson) -> Array:
    return special.xlogy(p.rate, p.rate) - special.xlogy(p.rate, q.rate) + q.rate - p.rate


def _terms(p: Array, q: Array, log_ratio: Array) -> Array:
    return ax.where(p == 0, 0, ax.where(q == 0, math.inf, p * log_ratio))


@register_kl(Bernoulli, Bernoulli)
def _of_coins(p: Bernoulli, q: Bernoulli) -> Array:
    heads = _terms(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return heads + _terms(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _of_categories(p: Categorical, q: Categorical) -> Array:
    return _terms(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(LogNormal, LogNormal)
@register_kl(HalfNormal, HalfNormal)
def _of_bases(p: Any, q: Any) -> Array:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(TransformedDistribution, TransformedDistribution)
def _of_transformed(p: TransformedDistribution, q: TransformedDistribution) -> Array:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: both distributions must have the very same transforms")
    return _of_bases(p, q)


@register_kl(Independent, Independent)
def _of_independent(p: Independent, q: Independent) -> Array:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: both distributions must count as many axes as one draw")
    return sum_rightmost(_of_bases(p, q), p.reinterpreted_batch_ndims)
