"""JAX's functions on arrayx's tape and under its transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arrayx as ax
from arrayx.xla import from_jax
from tests.helpers import close, counted, leaf

X = np.array([0.3, -1.2, 0.7, 2.0])


def energy(x, y):
    return jnp.sum(jnp.sin(x * y) * jnp.cumsum(x))


def test_the_tape_and_every_transform(kernel_device, x64):
    f, x, y = from_jax(energy), leaf(X, kernel_device), ax.asarray(X[::-1].copy(), device=kernel_device)
    gradient = jax.jit(jax.grad(energy))(X, X[::-1])
    value = f(x, y)
    value.backward()
    assert value.device == x.device
    close(value, energy(X, X[::-1]))
    close(x.grad, gradient)
    x = x.detach()
    close(ax.jvp(lambda x: f(x, y), (x,), (y,))[1], gradient @ X[::-1])
    close(ax.compile(ax.hessian(f), pure=True)(x, y), jax.jit(jax.hessian(energy))(X, X[::-1]))
    close(ax.vmap(ax.grad(f), (None, 0))(x, ax.stack([y, y])), [gradient] * 2)


def test_it_is_one_program_with_its_neighbours(compiled, x64):
    x = ax.asarray(X, device=compiled)
    with counted() as moved:
        y = from_jax(jnp.cumsum)(x.sin()) + 1
        ax.sync(y)
    assert moved["compiled_runs"] == 1 and not moved["host_fallbacks"] and not moved["interpreted_runs"]
    close(y, np.sin(X).cumsum() + 1)


def test_results_are_arrays_of_their_own(device):
    x = ax.ones(1 << 18, dtype=ax.bfloat16, device=device)
    both = from_jax(lambda x: (x, x))
    first, second = both(x)
    first += 1
    third, _ = both(x * 5)
    assert [y[-1].item() for y in (x, first, second, third)] == [1, 2, 1, 5] and first.dtype == ax.bfloat16


def test_trees_other_arguments_and_shapes_alone(x64):
    traced = []

    @from_jax
    def f(pair, *, scale):
        traced.append(scale)
        return {"y": pair[0] * scale + pair[1], "index": jnp.argmax(pair[0]), "label": "y"}

    whole = ax.arange(4)
    for scale in (2, 2, 2.0):
        found = f((whole, jnp.ones(4, int)), scale=scale)
        assert found["y"].tolist() == [1, 3, 5, 7] and found["index"].item() == 3 and found["label"] == "y"
    assert traced == [2, 2.0] and found["y"].dtype == ax.float64
    y = f((ax.empty(3, 5, device="meta"), np.ones(5)), scale=1)["y"]
    assert y.shape == (3, 5) and y.device == "meta"
    assert from_jax(jnp.eye)(2).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError, match="must be hashable"):
        f((whole, whole), scale={1})


def test_only_what_is_wanted_is_differentiated(x64):
    @from_jax
    def f(x, limit):
        return x * jax.lax.while_loop(lambda y: y > 1, lambda y: y / 2, limit), jnp.argmax(x)

    close(ax.grad(lambda x: f(x, ax.asarray(3.0))[0].sum())(ax.asarray(X)), [0.75] * 4)


def test_complex_cotangents_follow_pytorch(x64):
    def loss(square):
        return ax.grad(lambda z: (square(z) * (1 + 2j)).real.sum())(ax.asarray(X + 1j * X[::-1]))

    close(loss(from_jax(lambda z: z * z)), loss(lambda z: z * z).tolist())


def test_the_function_sees_the_caller_s_configuration(kernel_device):
    def noisy(x):
        assert not jax.config.jax_enable_x64
        return x * jnp.linspace(0, 1, 4) + jax.random.normal(jax.random.key(0), (4,)), jnp.argsort(x)

    x = leaf(X.astype("f4"), kernel_device)
    y, order = from_jax(noisy)(x)
    y.sum().backward()
    assert (y.dtype, order.dtype, order.tolist()) == (ax.float32, ax.int32, [1, 0, 2, 3])
    close(y, noisy(X.astype("f4"))[0], 1e-6)
    close(x.grad, np.linspace(0, 1, 4), 1e-6, dtype=ax.float32)
    with pytest.raises(TypeError, match=r"kwargs\['x'\] is float64.*jax_enable_x64"):
        from_jax(noisy)(x=x.double())


def test_long_sums_are_as_accurate_as_under_jit(kernel_device):
    x, total = ax.full((10**7,), 0.1, dtype=ax.float32, device=kernel_device), from_jax(jnp.sum)
    close(total(x), 1e6, 1e-6, dtype=ax.float32)
    close(ax.export(total, vjp_order=0)(x)(x), 1e6, 1e-6, dtype=ax.float32)


def test_compile_records_it_once():
    runs, sine = [], from_jax(jnp.sin)

    @ax.compile(pure=True)
    def f(x):
        runs.append(None)
        return sine(x)

    for _ in range(3):
        close(f(ax.ones(2, dtype=ax.float32)), np.sin([1, 1]), 1e-6, dtype=ax.float32)
    assert len(runs) == 1


def test_it_sees_each_size_under_compile():
    signed = from_jax(lambda x: x if x.shape[0] % 2 else -x)
    f = ax.compile(lambda x: signed(x).sum(), pure=True)
    assert [f(ax.ones(n, dtype=ax.float32)).item() for n in range(2, 8)] == [-2, 3, -4, 5, -6, 7]


@pytest.mark.not_for_meshes("their programs are not kept on disk")
def test_the_disk_cache_tells_closures_apart(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("ARRAYX_CACHE_DIR", str(tmp_path))
    x = ax.asarray(np.ones(5000, "f4"), device=compiled)
    for value in (2, 3, 2):
        weights = np.ones(5000, "f4")
        weights[2500] = value
        assert from_jax(lambda x, weights=weights: x @ weights)(x).item() == 4999 + value
    for value, compiles in [(2, 1), (3, 1), (2, 0)]:
        with counted() as moved:
            assert from_jax(lambda x, value=value: x.sum() * value)(x).item() == 5000 * value
        assert moved["compiles"] == compiles
