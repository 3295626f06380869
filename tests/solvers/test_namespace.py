"""`arrayx.scipy` as a stand-in for SciPy: its names, its objects, and calls in which nothing is tracked."""

import copy
import inspect
import pickle

import arrayx.scipy.sparse.linalg
import numpy as np
import pytest
import scipy.interpolate
import scipy.optimize
import scipy.sparse
import scipy.stats
from arrayx.scipy.spatial.transform import Rotation

import arrayx as ax
from arrayx.scipy import integrate, interpolate, linalg, ndimage, optimize, signal, sparse, special, stats
from tests.solvers.checking import normal

LINE = np.linspace(0, 1, 6)


def valley(w, a=1.0):
    return 100 * (w[1] - w[0] ** 2) ** 2 + (a - w[0]) ** 2


@pytest.mark.parametrize(
    "name", [*arrayx.scipy.__all__, "sparse.linalg", "spatial.distance", "signal.windows"]
)
def test_every_name_is_there_with_its_signature(name):
    ours, theirs = (pytest.importorskip(f"{package}.{name}") for package in ("arrayx.scipy", "scipy"))
    assert ours.__all__ == theirs.__all__
    for key in theirs.__all__:
        found, expected = getattr(ours, key), getattr(theirs, key)
        if inspect.isfunction(expected):
            assert (
                str(inspect.signature(found)) == str(inspect.signature(expected))
                and found.__doc__ == expected.__doc__
            )


def test_a_missing_name_is_missing():
    with pytest.raises(ImportError):
        from arrayx.scipy import nothing  # noqa: F401
    assert not hasattr(linalg, "nothing") and Rotation is scipy.spatial.transform.Rotation


def test_a_call_without_arrays_is_scipy_s_own():
    calls = []
    found = optimize.minimize(lambda w: calls.append(type(w)) or valley(w), [-1.2, 1])
    expected = scipy.optimize.minimize(valley, [-1.2, 1])
    assert type(found.x) is np.ndarray and found.x.tolist() == expected.x.tolist()
    assert calls == [np.ndarray] * expected.nfev
    assert type(sparse.csr_array(np.eye(2))) is scipy.sparse.csr_array


def test_a_name_without_a_rule_gives_arrays_back(device):
    x = ax.asarray(normal(4, 4))
    for found, expected in [
        (ndimage.median_filter(x, 3), scipy.ndimage.median_filter(x.numpy(), 3)),
        (special.jv(2, x), scipy.special.jv(2, x.numpy())),
        (stats.zscore(x), scipy.stats.zscore(x.numpy())),
        (
            interpolate.CubicSpline(LINE[:4], x)(LINE),
            scipy.interpolate.CubicSpline(LINE[:4], x.numpy())(LINE),
        ),
    ]:
        assert found.device == x.device
        np.testing.assert_allclose(found, expected)


def test_objects_pass_for_scipy_s():
    spline, law = interpolate.CubicSpline(LINE, LINE**2), stats.gamma(2.0, scale=3)
    assert isinstance(spline, scipy.interpolate.PPoly) and isinstance(spline, interpolate.CubicSpline)
    assert isinstance(stats.norm, stats.rv_continuous) and law.args == (2.0,) and law.dist.name == "gamma"
    np.testing.assert_allclose(spline.solve(0.25, extrapolate=False), [0.5])
    for again in (copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))):
        assert again(spline)(0.3) == spline(0.3) and again(law).cdf(1) == law.cdf(1)
        assert again(linalg.expm) is linalg.expm
    assert stats.fit(stats.poisson, [1, 2, 3], {"mu": (0, 9)}).params.mu == pytest.approx(2, abs=0.01)

    class Doubled(interpolate.CubicSpline):
        def __call__(self, x):
            return 2 * super().__call__(x)

    assert Doubled(LINE, LINE)(0.3) == pytest.approx(0.6)


def test_an_exact_jacobian_is_supplied():
    start, plain = ax.asarray([-1.2, 1.0]), scipy.optimize.minimize(valley, [-1.2, 1])
    found = optimize.minimize(valley, start)
    assert found.nfev == found.njev < plain.nfev / 2 and abs(found.x - 1).max() < abs(plain.x - 1).max() / 10
    assert "njev" in optimize.root(lambda w: w**3 + w - 1, start)
    slopes = optimize.least_squares(lambda w: ax.exp(w) - 2, start).jac
    np.testing.assert_allclose(slopes, 2 * np.eye(2), rtol=1e-9)


@pytest.mark.parametrize("hidden", [lambda w: w.tolist(), lambda w: [w[0], w[1].item()], np.asarray])
def test_a_function_that_arrayx_cannot_follow_gets_differences(hidden):
    found = optimize.minimize(lambda w: valley(hidden(w)) + 0 * w.sum(), ax.asarray([-1.2, 1.0]))
    np.testing.assert_allclose(found.x, 1, atol=1e-4)


def test_a_module_s_parameters_get_gradients():
    layer = ax.nn.Linear(2, 2)
    root = optimize.fsolve(lambda w: layer(w) - 1, ax.tensor([0.0, 0.0]), xtol=1e-12)
    found = ax.autograd.grad(root.sum(), layer.weight)
    expected = ax.autograd.grad(ax.linalg.solve(layer.weight, 1 - layer.bias).sum(), layer.weight)
    assert type(root) is ax.Tensor
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-6)


def test_the_tape_does_not_grow_with_the_iterations():
    def nodes(y):
        found, waiting = set(), [y.grad_fn]
        while waiting:
            if (node := waiting.pop()) is not None and node not in found:
                found.add(node)
                waiting += [other for other, _ in node.next_functions]
        return len(found)

    a = ax.tensor(1.0, requires_grad=True)
    assert (
        len({nodes(optimize.minimize(valley, x0, (a,), tol=1e-10).x) for x0 in ([1.0, 1], [-30.0, 9])}) == 1
    )
    paths = [
        integrate.solve_ivp(lambda t, u: -a * u, (0, 1), [1.0], t_eval=[1], max_step=h) for h in (1, 1e-3)
    ]
    assert nodes(paths[0].y) == nodes(paths[1].y)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: signal.lfilter([1, 0.5], ax.concat([ax.ones(1), x[:2] / 4]), x),
        lambda x: ndimage.gaussian_filter(x, 1.0),
        lambda x: linalg.solve(ax.outer(x, x) + np.eye(6), x),
        lambda x: stats.t.cdf(x, 2 + x * x),
    ],
)
def test_formulas_can_be_batched(f):
    rows, slope = ax.asarray(normal(3, 6)), ax.grad(lambda x: (f(x) ** 2).sum())
    np.testing.assert_allclose(ax.vmap(slope)(rows), [slope(row).numpy() for row in rows], rtol=1e-9)


def test_a_solver_under_vmap_says_that_it_needs_values():
    with pytest.raises(TypeError, match="needs values"):
        ax.vmap(lambda a: optimize.brentq(lambda t, a: t - a, 0, 9, (a,)))(ax.ones(2))


def test_single_precision_gets_its_gradient(device):
    a = ax.asarray([2.0, 3.0], dtype=ax.float32)
    for f, expected in [
        (lambda a: optimize.brentq(lambda t: t * t - a[0], 0, 3), [0.5 / 2**0.5, 0]),
        (lambda a: integrate.solve_ivp(lambda t, u: -u, (0, 1), a, rtol=1e-7).y[0, -1], [np.exp(-1), 0]),
        (lambda a: integrate.quad(lambda t: a[0] * t, 0, a[1])[0], [4.5, 6]),
        (lambda a: ndimage.gaussian_filter(a, 1.0).sum() + signal.lfilter([1], [1, -0.5], a).sum(), [2.5, 2]),
        (lambda a: linalg.sqrtm(ax.diag(a))[0, 0], [0.5 / 2**0.5, 0]),
    ]:
        found = ax.grad(f)(a)
        assert found.dtype == ax.float32
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_a_function_keeps_its_own_numpy_while_scipy_runs_it():
    kinds = set()

    def condition(w, a):
        kinds.add((type(w), np.__name__))
        return np.array([w[0] ** 2 - a])

    slope = ax.grad(lambda a: optimize.root(condition, [1.0], (a,), tol=1e-12).x[0])(4.0)
    assert slope.item() == pytest.approx(0.25) and np.__name__ == "numpy"
    assert {name for kind, name in kinds if kind is np.ndarray} == {"numpy"}


calls = 0


def test_a_function_s_globals_stay_its_own():
    def counted(t, a):
        global calls
        calls += 1
        return t - a

    a = ax.tensor(2.0, requires_grad=True)
    found = optimize.root_scalar(lambda t: counted(t, a) + 0 * calls, bracket=(0, 9))
    found.root.backward()
    assert a.grad.item() == pytest.approx(1) and calls > found.function_calls
