"""Sample the posterior of a linear regression, written with arrayx, by BlackJAX's NUTS. Needs `blackjax`."""

import blackjax
import jax
import numpy as np

import arrayx as ax

jax.config.update("jax_enable_x64", True)
NOISE, PRIOR = 0.5, 3.0

rng = np.random.default_rng(0)
features = ax.asarray(rng.normal(size=(100, 3)))
targets = features @ ax.asarray([1.0, -2.0, 0.5]) + ax.asarray(rng.normal(0, NOISE, 100))


@ax.xla.to_jax
def log_density(weights):
    residuals = targets.clone()
    residuals -= features @ weights
    return ax.stats.norm.logpdf(residuals, 0, NOISE).sum() + ax.stats.norm.logpdf(weights, 0, PRIOR).sum()


warm_up, keys = jax.random.key(0), jax.random.split(jax.random.key(1), 4000)
(start, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_density).run(
    warm_up, jax.numpy.zeros(3), 500
)
sampler = blackjax.nuts(log_density, **tuned)


def step(state, key):
    state, _ = sampler.step(key, state)
    return state, state.position


_, samples = jax.lax.scan(step, start, keys)

covariance = ax.linalg.inv(features.T @ features / NOISE**2 + ax.eye(3) / PRIOR**2)
mean = covariance @ features.T @ targets / NOISE**2
with np.printoptions(precision=3):
    print("sampled:", np.mean(samples, 0), "+-", np.std(samples, 0))
    print("exact:  ", mean.numpy(), "+-", covariance.diagonal().sqrt().numpy())
