"""What `arrayx.numpy` leaves to NumPy, its random numbers, and NumPy's dtypes."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import arrayx as ax
import arrayx.numpy as anp
from tests.helpers import close, counted, leaf


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda xp, x: xp.emath.sqrt(x - 2), r"numpy.lib.scimath.sqrt"),
        (lambda xp, x: xp.polynomial.legendre.legval(x, [1, 2]), "legval"),
        (lambda xp, x: xp.histogram(x, "sturges")[1], "numpy.histogram"),
        (lambda xp, x: xp.quantile(x, [0.5], weights=[1, 1, 5], method="inverted_cdf"), "numpy.quantile"),
        (lambda xp, x: xp.maximum(x * 1j, 0), "numpy.maximum"),
    ],
)
def test_a_call_on_the_host_gives_an_array_is_counted_and_refuses_a_tracked_one(call, name, device, formulas):
    data = np.array([1.0, 2.0, 4.0])
    with counted() as moved:
        result = call(anp, ax.tensor(data, device=device))
    assert (
        isinstance(result, ax.Array) and result.device == ax.device(device) and moved["host_fallbacks"] == 1
    )
    close(result, call(np, data))
    with pytest.raises(RuntimeError, match=f"{name} runs on the host"):
        call(anp, leaf(data, device))
    with pytest.raises(RuntimeError, match=name):
        ax.jvp(lambda x: call(anp, x), (ax.tensor(data),), (ax.ones(3),))


def test_every_name_of_numpy_is_there():
    for ours, theirs in [(anp, np), (anp.linalg, np.linalg), (anp.fft, np.fft), (anp.random, np.random)]:
        assert not [name for name in theirs.__all__ if name[0] != "_" and not hasattr(ours, name)]
    assert anp.pi == np.pi and anp.float32 is np.float32 and anp.linalg.LinAlgError is ax.linalg.LinAlgError
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = anp.no_such_name


def test_files_round_trip(tmp_path):
    x = anp.hanning(4).reshape(2, 2)
    anp.save(tmp_path / "x.npy", x)
    anp.savetxt(tmp_path / "x.txt", x)
    for loaded in (anp.load(tmp_path / "x.npy"), anp.loadtxt(tmp_path / "x.txt")):
        assert isinstance(loaded, ax.Array) and loaded.tolist() == x.tolist()


def test_strings_dates_and_objects_stay_ndarrays():
    names = anp.array(["b", "a", "b"])
    values, inverse = anp.unique(names, return_inverse=True)
    assert type(names) is type(values) is np.ndarray and inverse.tolist() == [1, 0, 1]
    assert anp.where(anp.arange(2) > 0, "yes", "no").tolist() == ["no", "yes"]
    assert anp.zeros(2, object).dtype == object and anp.array([2**70])[0] == 2**70
    assert anp.diff(anp.arange("2020-01", "2020-03", dtype="datetime64[M]")).tolist() == [1]
    assert names[anp.argsort(anp.array([3, 1, 2]))].tolist() == ["a", "b", "b"]


def test_other_libraries_keep_their_meaning():
    series, masked = pd.Series([1.0, np.nan, 4.0]), np.ma.masked_array([1.0, 9.0], [False, True])
    assert anp.mean(series) == 2.5 and type(anp.sqrt(series)) is pd.Series
    assert anp.sum(masked) == 1 and anp.exp(masked).mask.tolist() == [False, True]
    close(ax.grad(lambda x: anp.dot(series.dropna(), x))(ax.ones(2)), [1, 4])


def test_an_ndarray_can_be_written_to():
    host, x = np.zeros(2), ax.tensor([1.0, 2.0], device="xla")
    assert anp.add(x, 1, out=host) is host and host.tolist() == [2, 3]
    anp.add.at(host, [0, 0], x)
    anp.copyto(host[1:], x[:1])
    assert host.tolist() == [5, 1]
    with pytest.raises(RuntimeError, match="add into an ndarray"):
        anp.add(leaf([1.0, 2.0], "cpu"), 1, out=host)


def test_a_refused_write_changes_nothing(formulas):
    whole = anp.arange(3)
    with pytest.raises(TypeError, match="cannot cast float64 to int64"):
        anp.add(whole, 0.5, out=whole)
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        anp.add(anp.ones((2, 1), int), whole, out=whole)
    with pytest.raises(IndexError):
        anp.put(whole, [0, 7], 5)
    assert whole.tolist() == [0, 1, 2]


def test_views_are_views(device):
    x = ax.zeros((2, 2), device=device)
    anp.ravel(x)[0] = 1
    anp.split(anp.atleast_3d(anp.rot90(x)), 2)[0][...] += 2
    flat = x[...]
    flat.shape = -1
    flat[2] = 5
    assert x.tolist() == [[1, 2], [5, 2]] and flat.base is not None and not flat.flags.owndata
    with pytest.raises(ValueError, match="without a copy"):
        x.T.shape = 4


def test_vectorize_passes_gradients():
    ramp = anp.vectorize(lambda t, k: t * k if t > 0 else 0 * t)
    assert ramp([-1, 2], k=3).tolist() == [0, 6]
    close(ax.grad(lambda x: ramp(x, k=[[1], [2]]).sum())(ax.tensor([-1.0, 2.0])), [0, 3])
    close(ax.grad(lambda k: anp.vectorize(lambda t: t * k)([1.0, 2.0]).sum())(ax.tensor(1.0)), 3)
    both = anp.vectorize(signature="(n)->(),(n)")(lambda row: (row.sum(), row * row))
    close(
        ax.grad(lambda x: both(x)[0].sum() + both(x)[1].sum())(ax.ones(2, 3)),
        np.full((2, 3), 3),
        dtype=ax.float64,
    )


def draws(xp):
    xp.random.seed(3)
    rng, legacy, x = xp.random.default_rng(5), xp.random.RandomState(7), xp.arange(12.0).reshape(4, 3)
    results = [
        xp.random.randn(3),
        xp.random.choice(x[0], 5, p=xp.array([0.2, 0.3, 0.5])),
        xp.random.permutation(x),
    ]
    results += [
        legacy.normal(x, 2),
        legacy.randint(5, size=3),
        rng.choice(x, 2, axis=1),
        rng.choice(x, 2, True, None, 1),
        rng.permutation(x, 1),
    ]
    results += [
        rng.spawn(1)[0].random(2),
        rng.multivariate_normal([0, 1], xp.eye(2)),
        rng.permuted(x, axis=1),
    ]
    results += [copy.deepcopy(rng).integers(9, size=2), pickle.loads(pickle.dumps(legacy)).randn(2)]
    rng.shuffle(x)
    xp.random.shuffle(items := [1, 2, 3, 4])
    return [*results, x, xp.array(items), rng.random(out=xp.empty(2)), xp.array(rng.random())]


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_random_numbers_are_numpy_s(place):
    with ax.default_device(place):
        ours = draws(anp)
    for got, expected in zip(ours, draws(np), strict=True):
        assert got.device.type == place and got.dtype == expected.dtype and got.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["normal", "lognormal", "uniform", "exponential"])
def test_a_draw_has_a_gradient_in_its_parameters(name):
    def draw(xp, p):
        return getattr(xp.random.default_rng(0), name)(*[p, 2 * p][name == "exponential" :], size=4).sum()

    value, slope = ax.value_and_grad(lambda p: draw(anp, p))(ax.tensor(0.5))
    close(value, draw(np, 0.5))
    close(slope, (draw(np, 0.5 + 1e-6) - draw(np, 0.5 - 1e-6)) / 2e-6, rtol=1e-6)


def test_a_compiled_function_draws_anew():
    rng = anp.random.default_rng(0)
    for noisy in (lambda x: x + anp.random.rand(2), lambda x: x + rng.random(2)):
        f = ax.compile(noisy, pure=True)
        assert len({tuple(f(ax.zeros(2)).tolist()) for _ in range(3)}) == 3


def test_scipy_takes_a_generator():
    assert (
        stats.norm.rvs(size=2, random_state=anp.random.default_rng(1)).tolist()
        == np.random.default_rng(1).normal(size=2).tolist()
    )


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
def test_dtypes_are_numpy_s_own(name, device):
    dtype = np.dtype(name)
    assert getattr(ax, name) is dtype and ax.ones(2, dtype=name, device=device).dtype is dtype
    for equal in (pickle.loads(pickle.dumps(dtype)), copy.deepcopy(dtype), dtype.newbyteorder()):
        assert ax.zeros(2, dtype=equal, device=device).dtype is dtype


def test_an_unpickled_meta_array_has_the_one_dtype():
    for dtype in (ax.float32, ax.bfloat16):
        assert pickle.loads(pickle.dumps(ax.empty(2, dtype=dtype, device="meta"))).dtype is dtype


def test_float64_is_not_taken_for_no_dtype():
    """NumPy's float64 equals None."""
    low, high = ax.asarray([0.1, 0.7], dtype=ax.float32)
    assert ax.linspace(low, high, 3, dtype=ax.float64)[1].item() == (low.item() + high.item()) / 2


def test_a_list_keeps_its_own_operators():
    items = [0]
    items += ax.tensor([1, 2])
    assert len(items) == 3 and ax.ones(3) != [] and ax.ones(1) != ["a"]


def test_flags_compare_by_value():
    x = ax.ones((2, 3))
    assert x.flags == ax.zeros((4, 2)).flags == np.ones((2, 3)).flags
    assert x.flags != x.T.flags and x.flags != "C"
