"""Draws, their gradients and the checks. calls.txt compares the formulas with PyTorch's."""

import pytest

import arrayx as ax
import arrayx.torch as torch
from arrayx.torch import distributions as D

COUNT = 20_000
FAMILIES = {
    "Normal": lambda a: D.Normal(a, a),
    "Laplace": lambda a: D.Laplace(a, a),
    "Gumbel": lambda a: D.Gumbel(a, a),
    "Uniform": lambda a: D.Uniform(a, 3 * a),
    "Exponential": D.Exponential,
    "Gamma": lambda a: D.Gamma(a, 2.0),
    "Beta": lambda a: D.Beta(a, 2.0),
    "StudentT": lambda a: D.StudentT(9 + a, a),
    "LogNormal": lambda a: D.LogNormal(a, 0.3),
    "HalfNormal": D.HalfNormal,
    "Dirichlet": D.Dirichlet,
    "MultivariateNormal": lambda a: D.MultivariateNormal(a, a.diag() + 0.5),
    "Bernoulli": lambda a: D.Bernoulli(logits=a),
    "Geometric": lambda a: D.Geometric(a / 8),
    "Binomial": lambda a: D.Binomial(7, a / 8),
    "Poisson": D.Poisson,
    "OneHotCategorical": D.OneHotCategoricalStraightThrough,
    "Multinomial": lambda a: D.Multinomial(5, a),
    "Mixture": lambda a: D.MixtureSameFamily(D.Categorical(a), D.Normal(a, 1)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_have_the_moments_and_their_mean_has_its_gradient(name):
    a = torch.tensor([0.4, 5.0], requires_grad=True)
    law = FAMILIES[name](a)
    draws = law.rsample((COUNT,)) if law.has_rsample else law.sample((COUNT,))
    assert draws.dtype == torch.float32 and not law.sample().requires_grad
    assert ((draws.mean(0) - law.mean).abs() < 5 * law.stddev / COUNT**0.5).all()
    assert torch.allclose(draws.var(0), law.variance, rtol=0.15)
    if law.has_rsample:
        for k in range(2):
            (found,), (exact,) = (
                torch.autograd.grad(y[k], a, retain_graph=True) for y in (draws.mean(0), law.mean)
            )
            assert torch.allclose(found, exact, rtol=0.1, atol=0.01)


def test_bad_parameters_and_values_are_refused_unless_the_checks_are_off(device):
    minus = torch.tensor(-1.0, device=device)
    for call, words in [
        (lambda: D.Normal(0, minus), "scale must be above 0"),
        (lambda: D.Categorical(logits=minus.sqrt()[None]), "logits must be a number"),
        (lambda: D.Exponential(1).log_prob(minus), "each value must be at least 0"),
        (lambda: D.Bernoulli(), "either probs or logits"),
        (
            lambda: ax.compile(lambda x: D.Normal(0, x).entropy(), pure=True)(minus).item(),
            "scale must be above 0",
        ),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert D.Normal(0, minus, validate_args=False).entropy().isnan()
    with pytest.raises(NotImplementedError, match="register_kl"):
        D.kl_divergence(D.Normal(0, 1), D.Poisson(1))


def test_a_cached_transform_keeps_the_density_of_a_saturated_draw():
    law = D.TransformedDistribution(D.Normal(20.0, 1.0), D.TanhTransform(cache_size=1))
    assert law.log_prob(law.rsample()).isfinite()
