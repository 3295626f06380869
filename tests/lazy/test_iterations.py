"""A time-stepping loop without a decorator runs as one program, however many steps lie between two reads."""

import numpy as np
import pytest

import arrayx as ax


def diffuse(xp, state, k):
    a, b = state
    b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
    b[0, :] = b[1, :] + 0.001 * k
    return b, a


def advect(xp, state, k):
    u, v = state
    return u + 0.1 * (v - u) * u - 0.01 * u * u + 1e-4 * k, v * 0.99 + 0.01 * u


@pytest.mark.parametrize("step", [diffuse, advect])
def test_one_program_serves_any_number_of_steps(step, compiled):
    expected = tuple(np.random.default_rng(0).uniform(size=(2, 30, 30)))
    state = tuple(ax.tensor(x, device=compiled) for x in expected)
    seen = []
    for steps in (200, 331, 47, 120, 63):
        before, frames = ax.xla.stats(), []
        for k in range(steps):
            state, expected = step(ax, state, k), step(np, expected, k)
            frames += [(state[0] * 1, expected[0] * 1)] if (steps, k) == (331, 170) else []
        for found, wanted in (*frames, *zip(state, expected)):
            np.testing.assert_allclose(found.numpy(force=True).copy(), wanted, rtol=1e-12)
        seen.append({name: count - before[name] for name, count in ax.xla.stats().items()})
    assert all(moved["compiled_runs"] >= 5 for moved in seen)
    assert sum(moved["compiles"] for moved in seen[2:]) == 0
