"""The compiled executor gives NumPy's bits, and nobody can tell that it puts work off."""

import copy
import ctypes
import gc
import operator
import os
import pickle
import random
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import arrayx as ax
import arrayx.numpy as anp

UFUNCS = sorted(
    {
        f
        for f in vars(np).values()
        if isinstance(f, np.ufunc) and f.nout == 1 and f.nin < 3 and not f.signature
    },
    key=lambda f: f.__name__,
)
DTYPES = [
    "bool",
    "int8",
    "uint16",
    "int32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
SHAPES = [(), (5,), (15, 4), (40, 3), (3, 40), (2, 1, 9), (0, 3), (9000,), (5000, 2), (70, 130)]


def laid_out(rng, shape, dtype):
    """The same values in the same layout, for NumPy and for arrayx."""
    steps = [rng.choice([1, 1, 1, 2, 8, -1]) for _ in shape]
    shape = [1 if rng.random() < 0.1 else size for size in shape]
    values = np.random.uniform(0, 3, [size * abs(step) + 1 for size, step in zip(shape, steps)])
    values = np.asarray(
        values * (1 + 0.5j) if dtype[0] == "c" else values > 1 if dtype == "bool" else values, dtype
    )
    key = (*[slice(None, None, step) for step in steps], ...), (*map(slice, shape), ...)
    return values[key[0]][key[1]], anp.array(values)[key[0]][key[1]]


def same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_every_ufunc_gives_numpy_s_bits_in_any_layout(ufunc):
    rng, ours = random.Random(0), getattr(anp, ufunc.__name__)
    for dtype in DTYPES:
        for shape in SHAPES if dtype[0] == "f" else rng.sample(SHAPES, 3):
            theirs, given = zip(*[laid_out(rng, shape, dtype) for _ in range(ufunc.nin)])
            with np.errstate(all="ignore"):
                try:
                    expected = ufunc(*theirs)
                except TypeError:
                    break
                same_bits(ours(*given), expected)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_short_rows_and_strided_targets(dtype):
    a = np.arange(1, 16_001).reshape(2000, 8).astype(dtype)
    for f in (operator.neg, abs, operator.pos, lambda x: x**2, lambda x: x * x - x, lambda x: x > 99):
        x, target = anp.array(a), anp.zeros((2000, 8), dtype)
        same_bits(f(x[:, :3]), f(a[:, :3].copy()))
        target[:, :3] = f(x[:, :3])
        same_bits(target[:, :3], f(a[:, :3].copy()).astype(dtype))


def random_program(xp, seed, side):
    """Chains, names that outlive a write, writes through overlapping views, and memory that goes out."""
    rng = random.Random(seed)
    arrays = [xp.array(np.random.default_rng([seed, k]).random((side + 2, side + 2))) for k in range(3)]
    named, outside = [], []

    def view():
        i, j = rng.randrange(3), rng.randrange(3)
        x = rng.choice(arrays)[i : i + side, j : j + side]
        return x[::-1] if rng.random() < 0.1 else x.T if rng.random() < 0.05 else x

    def value(depth):
        if not depth or rng.random() < 0.15:
            return rng.choice(named) if named and rng.random() < 0.4 else view()
        if rng.random() < 0.3:
            return rng.choice(
                [abs, operator.neg, lambda x: 0.5 * x, lambda x: x - x[0], lambda x: x * x / 9]
            )(value(depth - 1))
        return rng.choice([operator.add, operator.sub, xp.maximum])(value(depth - 1), value(depth - 1)) / 2

    for _ in range(25):
        kind = rng.randrange(8)
        if kind < 3:
            named.append(value(rng.randrange(6)))
        elif kind == 3:
            view()[...] = value(rng.randrange(6))
        elif kind == 4:
            target = view() if rng.random() < 0.7 or not named else rng.choice(named)
            target -= value(rng.randrange(4)) * 0.5
        elif kind == 5:
            rng.choice(arrays)[rng.randrange(side), 1] = rng.random()
        elif kind == 6 and named:
            del named[rng.randrange(len(named))]
        elif rng.random() < 0.3:
            outside[:] = [np.asarray(rng.choice(arrays))]
        elif outside:
            outside[0] *= 0.9
    return [*named, *arrays]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("side", [4, 70, 150])
def test_random_programs_give_numpy_s_bits(side, threads, use_threads):
    use_threads(threads)
    for seed in range(40):
        with np.errstate(all="ignore"):
            for found, expected in zip(
                random_program(anp, seed, side), random_program(np, seed, side), strict=True
            ):
                same_bits(found, expected)


WRITES = {
    "element": lambda x: x.__setitem__(0, 9.0),
    "mask": lambda x: x.__setitem__(x > 0, 9.0),
    "indices": lambda x: x.__setitem__([0], 9.0),
    "another dtype": lambda x: x.__iadd__(anp.ones(len(x), int)),
    "out": lambda x: anp.add(x, 8, out=x),
    "NumPy's out": lambda x: np.add(x, 8, out=x),
    "at": lambda x: anp.add.at(x, [0], 8),
    "fill": lambda x: x.fill(9),
    "copy_": lambda x: x.copy_(x * 9),
    "ndarray": lambda x: x.numpy().fill(9),
    "DLPack": lambda x: np.from_dlpack(x).fill(9),
    "buffer": lambda x: x.data.__setitem__(0, 9.0),
    "compile": lambda x: ax.compile(lambda x: x.mul_(9), pure=True)(x),
    "tracked": lambda x: x.mul_(ax.full((), 9.0, requires_grad=True)),
    "generator": lambda x: anp.random.default_rng(0).random(out=x),
}


@pytest.mark.parametrize("write", WRITES)
def test_no_later_write_reaches_a_result(write):
    x = anp.ones(10_000)
    y = (x + 1) * 2
    WRITES[write](x)
    assert x[0] != 1 and y.min() == y.max() == 4


def test_memory_that_others_hold_is_read_at_once():
    theirs, x = np.ones(10_000), anp.ones(10_000)
    lent = x.numpy()
    results = [anp.asarray(theirs) + 1, x + 1]
    theirs[:] = lent[:] = 9
    assert [y.max() for y in results] == [2, 2]


@pytest.mark.parametrize("address_of", [lambda x: x.data_ptr(), lambda x: x.ctypes.data])
def test_a_write_through_an_address_reaches_no_earlier_result(address_of):
    x = anp.ones(10_000)
    before, address, after = x + 1, address_of(x), x + 2
    ctypes.memset(address, 0, x.nbytes)
    assert (x.max(), before.min(), after.min()) == (0, 2, 3)


def test_a_pending_array_is_an_array_like_any_other():
    def pending():
        return anp.ones((100, 100), np.float32) * 2

    x = pending()
    assert (x.shape, x.ndim, x.size, len(x), x.dtype, x.device) == (
        (100, 100),
        2,
        10_000,
        100,
        np.float32,
        "cpu",
    )
    for use in (
        copy.deepcopy,
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: x.to("xla"),
        ax.Array.detach,
    ):
        assert use(pending()).sum() == 20_000
    pending().requires_grad_().sum().backward()


def test_errstate_is_obeyed_at_the_call():
    x = anp.zeros(10_000)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        1 / x
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in divide"):
        1 / x[:5]


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_chain_stores_nothing_on_its_way_into_a_target():
    u, v = anp.ones((500, 500)), anp.zeros((500, 500))

    def step():
        v[1:-1] = 0.25 * (u[2:] + u[:-2]) + u[1:-1] * u[1:-1]

    assert peak_of(step) < u.nbytes / 10 and v[1, 1] == 1.5


def test_waiting_keeps_no_pile_of_operands_alive():
    def summing(xp):
        total = xp.zeros(250_000)
        for k in range(60):
            total = total + xp.full(250_000, k / 2)
        assert total[0] == 885

    assert peak_of(lambda: summing(anp)) < 3.1 * 2e6  # the old total, the term and the new total


def test_long_chains_and_many_results_are_freed():
    x = anp.ones(5000)
    view, results = x, [x * k for k in range(100)]
    for _ in range(50_000):
        x, view = x + 1, view[:]
    assert (x[0], results[7][0], view[0]) == (50_001, 7, 1)


def test_no_reference_is_leaked():
    x, key, number = anp.ones((100, 100)), (slice(1, None), 3), 1.5
    watched = x, x._payload, x.dtype, key, number, type(x)

    def work():
        x[key] = (x * number + x)[key] - x[0, 0] * x[key]
        x[key] *= number
        x[x > 9] = anp.dot(x[0], x[1]) / anp.sum(x.T @ x[0])
        for bad in (lambda: x[100], lambda: x + x[0, :3], lambda: x.__setitem__(key, x)):
            with pytest.raises((IndexError, ValueError)):
                bad()
        x[...] = 1

    counts = []
    ax.sync()
    for turns in (3, 300):
        for _ in range(turns):
            work()
        gc.collect()
        counts.append(list(map(sys.getrefcount, watched)))
    # The whole process shares the dtype and the class. A leak would add one for each turn.
    assert all(after - before < 150 for before, after in zip(*counts))


@pytest.mark.parametrize("huge", [2**31, 2**63 - 1, 2**63, 2**70])
def test_huge_integers_in_a_key_do_what_they_do_in_numpy(huge):
    a = np.arange(6.0).reshape(2, 3)
    for n in (huge, -huge):
        for key in (slice(n, None), slice(None, n), (0, slice(None, None, n)), slice(n, -n, n)):
            same_bits(anp.array(a)[key], a[key])
        with pytest.raises((IndexError, OverflowError)):
            anp.array(a)[0, n]


def test_a_broadcast_beyond_any_memory_raises_at_the_call():
    column = anp.broadcast_to(anp.ones(1), (2**31, 1))
    with pytest.raises((MemoryError, ValueError)):
        column + column.T


def test_threads_may_share_pending_values(use_threads):
    use_threads(2)
    with ThreadPoolExecutor(4) as pool:
        for k in range(100):
            x = anp.full(50_000, float(k))
            shared = (x + 1) * 2
            work = [lambda: shared.max(), lambda: (shared + 1).min() - 1, lambda: x.fill(-1)]  # noqa: B023
            assert list(pool.map(operator.call, work)) == [2 * k + 2, 2 * k + 2, None]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_threads_of_its_own(use_threads):
    use_threads(3)
    x = anp.ones(100_000)
    assert (x + x * 2)[0] == 3
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int((x + x * 2)[-1]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_threadpoolctl_limits_the_threads_and_restores_them():
    before = ax.get_num_threads()
    with threadpoolctl.threadpool_limits(before + 1):
        assert ax.get_num_threads() == before + 1
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            assert ax.get_num_threads() == before + 1
    assert ax.get_num_threads() == before


@pytest.mark.parametrize("dtype", [np.int16, np.float64, np.complex128])
def test_nothing_is_read_from_an_empty_array(dtype):
    """A read would be past the end of its one byte, which `.ci/sanitised` sees."""
    x = ax.asarray(np.empty(0, dtype))
    for y in (+x, x.clone(), x * x, ax.where(x == 0, x, x)):
        assert (y.shape, y.dtype) == ((0,), dtype)
