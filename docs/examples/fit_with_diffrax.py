"""Fit a damped oscillator that Diffrax solves, on arrayx's tape and with its optimiser. Needs `diffrax`."""

import diffrax
import jax
import jax.numpy as jnp

import arrayx as ax

jax.config.update("jax_enable_x64", True)


def field(t, state, parameters):
    (position, velocity), (stiffness, damping) = state, parameters
    return jnp.stack([velocity, -stiffness * position - damping * velocity])


@ax.xla.from_jax
def positions(parameters, times):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        t0=times[0],
        t1=times[-1],
        dt0=None,
        y0=jnp.array([1.0, 0.0]),
        args=parameters,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-8),
    )
    return solution.ys[:, 0]


times = ax.linspace(0, 5, 40)
observed = positions(ax.asarray([4.0, 0.3]), times)
logarithms = ax.log(ax.asarray([3.0, 1.0])).requires_grad_()
optimizer = ax.optim.LBFGS([logarithms], max_iter=50, line_search_fn="strong_wolfe")


def loss():
    optimizer.zero_grad()
    value = ((positions(logarithms.exp(), times) - observed) ** 2).mean()
    value.backward()
    return value


optimizer.step(loss)
print("stiffness {:.3f} and damping {:.3f}, for 4 and 0.3".format(*logarithms.exp().tolist()))
