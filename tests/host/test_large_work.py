"""Large work on the host gives NumPy's answers, whatever the number of threads."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import arrayx as ax
from arrayx._host.threads import allowance


@pytest.fixture(params=["cpu", "xla"])
def host(request, use_threads):
    use_threads(3)
    if request.param == "xla" and not ax.device("xla")._host:
        pytest.skip("the executor is for the host")
    return request.param


def stencil(xp, x):
    u = xp.asarray(x, copy=True)
    for _ in range(3):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[0] = u[1]
        u[1:] += u[:-1]
    return u


def rows(xp, x):
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1)[:, None]


def selections(xp, x):
    y = xp.where(x > 0, x, xp.astype(x < -1, x.dtype))
    return xp.where(y > 9, 0, y) + xp.where(y < 9, x[0], y)


def columns(xp, x):
    a, b = x[:, 0] * 2, x[:, -1] + 1
    return xp.stack([a * b, a - b, xp.min(x, axis=1)], axis=1) * b[:, None]


def gathers(xp, x):
    kept = x[:, 0] > 0
    y = x * 1
    y[kept] = x[kept] * 2 + y[kept]
    return y[xp.argsort(x[:, 1])] + x[x[:, 0] < 9]


def along_rows(xp, x):
    return xp.concat([xp.sort(x + 1, axis=1), xp.cumulative_sum(x * 2, axis=1)], axis=1)


def transposed(xp, x):
    return (x.T * 2 + x[:, 0]).T - xp.flip(x * 3)


SHAPES = [(700, 601), (90_001, 5)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("program", [stencil, rows, selections, columns, gathers, along_rows, transposed])
def test_work_within_rows_has_numpy_s_own_bits(host, program, shape):
    data = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(program(ax, ax.tensor(data, device=host)), program(np, data), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reductions_across_blocks_are_accurate_and_do_not_depend_on_the_threads(host, dtype):
    def results(xp, x):
        y = x * 2
        reductions = xp.sum, xp.mean, xp.var, xp.max, xp.min, xp.linalg.vector_norm
        found = [f(y, axis=axis) for f in reductions for axis in (0, None)]
        return [*found, xp.any(y > 2004, axis=0), xp.all(y > 0), y.T @ x, y @ x[:12].T]

    data = np.random.default_rng(0).normal(1000, size=(120_001, 12)).astype(dtype)
    runs = []
    for count in (1, 2, 5):
        ax.set_num_threads(count)
        runs.append([np.asarray(y) for y in results(ax, ax.tensor(data, device=host))])
    for *ours, expected in zip(*runs, results(np, data.astype(np.longdouble)), strict=True):
        assert len({y.tobytes() for y in ours}) == 1
        np.testing.assert_allclose(ours[0], expected, rtol=32 * np.finfo(dtype).eps)


def test_an_error_in_one_tile_is_raised_at_the_call(host):
    x = ax.arange(500_000, device=host)
    with pytest.raises(IndexError, match="index 500000 is out of bounds"):
        x[x + 1]


def test_a_late_error_reaches_only_what_depends_on_it(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "record")
    x = ax.arange(500_000, device="xla")
    places = x + 1
    good, bad = places * 2, x[places] * 2
    ax.sync()
    assert good[-1].item() == 1_000_000
    with pytest.raises(IndexError, match="index 500000 is out of bounds"):
        bad.numpy()


def test_a_chain_stores_nothing_and_overwrites_a_dead_input(host):
    x = ax.ones(4_000_000, device=host)
    ax.xla.clear_cache()
    tracemalloc.start()
    try:
        ax.sync(x[:500_000] * 2 + 1)  # the scratch memory
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        x = ax.sqrt(x * x + 3) + x
        assert x[-1].item() == 3 and tracemalloc.get_traced_memory()[1] - before < 8e6
    finally:
        tracemalloc.stop()


def test_large_writes_in_place_see_overlapping_operands_as_they_were(host):
    data = np.arange(600_000.0)
    x = ax.tensor(data, device=host)
    for y in (x, data):
        y += y
        y[1:] *= y[:-1]
        y -= y[5]
    np.testing.assert_array_equal(x, data)


def test_a_mask_that_has_changed_selects_anew(host):
    x = ax.arange(100_000, device=host)
    mask = x < 2
    assert x[mask].tolist() == [0, 1]
    mask[7] = True
    assert x[mask].tolist() == [0, 1, 7]
    np.asarray(mask)[0] = False
    assert x[mask].tolist() == [1, 7]


def test_the_number_of_threads_follows_the_allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    found = []
    for quota in ("max 100000", "250000 100000"):
        (tmp_path / "cpu.max").write_text(quota)
        found.append(allowance(tmp_path))
    for asked in ("2,1", "many", "64"):
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        found.append(allowance(tmp_path))
    assert found == [8, 3, 2, 3, 3]


def test_set_num_threads(host):
    ax.set_num_threads(np.int64(4))
    for bad, error in ((0, ValueError), (10**6, ValueError), (1.5, TypeError)):
        with pytest.raises(error, match="set_num_threads"):
            ax.set_num_threads(bad)
    assert ax.get_num_threads() == 4


def test_random_programs_match_numpy_in_tiny_blocks():
    code = "from tests.fuzz.programs import batch; print(*batch(150, False, [('cpu', 'auto'), ('xla', 'auto')], 0))"
    env, root = {**os.environ, "ARRAYX_BLOCK_BYTES": "64"}, Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", code], env=env, cwd=root, capture_output=True, text=True)
    assert done.stdout.split()[:1] == ["150"], done.stderr


@pytest.mark.parametrize(("dtype", "width"), [(np.float64, 40), (np.float32, 7), (np.float64, 1)])
def test_a_tall_graded_matrix_is_decomposed_as_accurately_as_by_lapack(host, dtype, width):
    data = np.random.default_rng(0).normal(size=(300_000 // width + 3, width)) * np.logspace(0, -6, width)
    x, eps = ax.asarray(data.astype(dtype), device=host), np.finfo(dtype).eps
    u, s, vh = map(np.asarray, ax.linalg.svd(x, full_matrices=False))
    for values in (s, np.asarray(ax.linalg.svdvals(x))):
        np.testing.assert_allclose(values, np.linalg.svdvals(np.asarray(x)), rtol=100 * eps, strict=True)
    np.testing.assert_allclose(u.astype(float).T @ u, np.eye(width), atol=100 * eps)
    np.testing.assert_allclose(u * s @ vh, x, atol=1000 * eps)


def test_variances_across_blocks_of_unusual_columns(host):
    data = np.random.default_rng(0).normal(size=(100_000, 6))
    data[:, 0], data[::16, 1], data[77, 2], data[-1, 3], data[:, 4] = (
        0.1,
        1e6,
        np.inf,
        np.nan,
        data[:, 4] * 1e200,
    )
    with np.errstate(all="ignore"):
        expected = np.var(data.T.copy(), axis=1)
    np.testing.assert_allclose(
        ax.var(ax.asarray(data, device=host), axis=0), expected, rtol=1e-13, atol=1e-30
    )
