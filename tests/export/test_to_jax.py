"""arrayx's functions under JAX's transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import arrayx as ax
from arrayx.xla import from_jax, to_jax

X = np.array([0.3, -1.2, 0.7, 2.0])


def energy(x):
    y = x * 2
    y[1:] += x[:-1].sin()
    return scipy.special.logsumexp(y) * x[0]


@pytest.mark.usefixtures("dispatch")
def test_writes_and_scipy_under_every_transform(x64):
    f, x, rows = to_jax(energy), ax.asarray(X), np.stack([X, 2 * X, -X], axis=1)
    gradient, hessian = ax.grad(energy)(x), ax.hessian(energy)(x)
    assert_allclose(f(X), energy(x), 1e-13)
    assert_allclose(jax.jit(jax.grad(f))(X), gradient, 1e-12)
    assert_allclose(jax.jvp(f, (X,), (X,))[1], gradient @ x, 1e-12)
    assert_allclose(jax.jit(jax.hessian(f))(X), hessian, 1e-11)
    assert_allclose(jax.jit(jax.jacrev(jax.jacfwd(f)))(X), hessian, 1e-11)
    by_row = ax.vmap(ax.grad(energy), 1)(ax.asarray(rows))
    assert_allclose(jax.jit(jax.vmap(jax.grad(f), 1))(rows), by_row, 1e-12)
    assert_allclose(jax.jit(jax.grad(lambda r: jax.vmap(f, 1)(r).sum()))(rows).T, by_row, 1e-12)


def test_inside_a_loop_of_jax_s(x64):
    def steps(step):
        return jax.grad(lambda x: jax.lax.scan(lambda c, _: (step(c), c), x, length=3)[1].sum())(X)

    assert_allclose(steps(to_jax(lambda x: x.sin() * x.sum())), steps(lambda x: jnp.sin(x) * x.sum()), 1e-12)


def test_under_shard_map():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ["rows"])
    f, x = to_jax(lambda w, x: (w * x[x.argmax()] * x).cumsum(0).sum()), jnp.arange(1.0 * mesh.size)
    total = jax.shard_map(
        lambda w, x: jax.lax.psum(f(w, x), "rows"),
        mesh=mesh,
        in_specs=(jax.P(), jax.P("rows")),
        out_specs=jax.P(),
    )
    assert mesh.size > 1 and jax.jit(jax.grad(total))(2.0, x) == x @ x


def test_derivatives_are_arrayx_s_own(x64):
    def f(x):
        with ax.no_grad():
            scale = x.sum()
        return (ax.where(x > 0, ax.sqrt(x), 0) * scale + x.detach() * x).sum()

    assert_allclose(jax.grad(to_jax(f))(X), ax.grad(f)(ax.asarray(X)), 1e-13, equal_nan=False)


def test_complex_cotangents_follow_jax(x64):
    z = X + 1j * X[::-1]
    expected = jax.grad(lambda z: (z * z * (1 + 2j)).real.sum())(z)
    square = to_jax(lambda z: z * z)
    assert_allclose(jax.grad(lambda z: (square(z) * (1 + 2j)).real.sum())(z), expected, 1e-13)


def test_trees_other_arguments_and_weak_numbers(x64):
    def f(pair, scale, *, power, name):
        pair["a"] += 1
        return {name: pair["a"] ** power * scale, "index": pair["b"].argmax(), "label": name}

    a = jnp.ones(2, "f4")
    found = to_jax(f)({"a": a, "b": X}, 0.5, power=3, name="y")
    assert found["y"].dtype == np.float32 and found["y"].tolist() == [4, 4] and a.tolist() == [1, 1]
    assert found["index"] == 3 and found["label"] == "y"


@pytest.mark.not_for_meshes("JAX's arrays are on one device here")
def test_a_module_s_parameters_are_read_at_each_trace(device):
    layer = ax.nn.Linear(4, 2).to(device, ax.float32)
    # With small integers, the sums are exact in any order.
    layer.load_state_dict({"weight": ax.arange(8.0).reshape(2, 4) - 2, "bias": ax.asarray([1.0, -2.0])})
    f, x = to_jax(lambda x: layer(x + ax.ones(4, dtype=x.dtype, device=x.device))), np.arange(4, dtype="f4")
    for _ in range(2):
        expected = layer(ax.asarray(x + 1, device=device)).tolist()
        assert jax.jit(lambda x: f(x))(x).tolist() == expected
        with ax.no_grad():
            layer.weight *= 2


def test_float32_code_may_use_64_bits_inside():
    wide = ax.asarray(X)

    def f(a):
        b = ax.linalg.solve(a, a[[1, 0]] + 1) + ax.special.gammaln(a).mean()
        return (b.double() * wide[:2]).sum().float() + ax.sort(a)[0, 0]

    a = np.array([[3, 1], [0.5, 2]], "f4")
    value, gradient = jax.jit(jax.vmap(jax.value_and_grad(to_jax(f))))(a[None])
    assert not jax.config.jax_enable_x64 and gradient.dtype == np.float32
    assert_allclose(value[0], f(ax.asarray(a)), 1e-6)
    assert_allclose(gradient[0], ax.grad(f)(ax.asarray(a)), 1e-5)


def test_each_product_is_rounded():
    a, b = np.random.default_rng(0).random((2, 4096), "f4")
    assert_array_equal(jax.jit(to_jax(lambda a, b: a * b + a / b / a))(a, b), a * b + a / b / a)


def test_64_bits_at_the_border_need_x64():
    with pytest.raises(TypeError, match=r"result\[1\] is float64.*jax_enable_x64"):
        to_jax(lambda x: (x, x.double()))(jnp.ones(2))
    with pytest.raises(TypeError, match=r"args\[0\] is float64.*jax_enable_x64"):
        to_jax(ax.sin)(X)


def test_an_index_out_of_range_raises():
    pick = jax.jit(jax.vmap(to_jax(lambda x, i: x[i] > 0), (None, 0)))
    assert pick(jnp.array(X), jnp.array([0, -3])).tolist() == [True, False]
    with pytest.raises(Exception, match="index 7 is out of bounds"):
        pick(jnp.array(X), jnp.array([0, 7])).block_until_ready()


def test_there_and_back(x64):
    f = from_jax(to_jax(lambda x: from_jax(jnp.cumsum)(x.sin()).sum()))
    assert_allclose(ax.grad(f)(ax.asarray(X)), np.cos(X) * [4, 3, 2, 1], 1e-13)


def test_what_cannot_cross_is_refused():
    total, x = ax.zeros(2, dtype=ax.float32), jnp.ones(2)
    with pytest.raises(RuntimeError, match="changes an outside array"):
        to_jax(lambda x: total.add_(x))(x)
    assert total.tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="draws random numbers"):
        to_jax(ax.nn.Dropout())(x)
    with pytest.raises(TypeError, match="inside to_jax values are not known"):
        to_jax(lambda x: x if x[0] > 0 else -x)(x)
    with pytest.raises(RuntimeError, match="closes over an array of a transform"):
        ax.grad(lambda w: to_jax(lambda x: x * w)(x))(total)
    with pytest.raises(TypeError, match="is an arrayx Array"):
        to_jax(ax.sin)(total)
    with pytest.raises(TypeError, match="key_data"):
        to_jax(ax.sin)(jax.random.key(0))
