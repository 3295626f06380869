import functools
import math

import numpy as np
import pytest

import arrayx as ax
from arrayx._core.lazy import programs
from tests.helpers import close, counted


@pytest.fixture(autouse=True)
def empty_cache():
    ax.xla.clear_cache()


def test_a_chain_compiles_once_whatever_its_scalars(compiled):
    def chain(xp, x, gain, shift):
        for _ in range(5):
            x = xp.tanh(x * gain + shift) - x
        return xp.sum(x)

    data = np.linspace(0, 1, 7)
    x = ax.asarray(data, device=compiled)
    with counted() as moved:
        for gain, shift in [
            (0.5, 0.5),
            (1.0, 0.0),
            (0.0, 1),
            *np.random.default_rng(0).random((98, 2)).tolist(),
        ]:
            close(chain(ax, x, gain, shift), chain(np, data, gain, shift))
    assert (moved["compiles"], moved["compiled_runs"], moved["interpreted_runs"]) == (1, 101, 0)


def test_moving_slices_do_not_recompile(compiled):
    x = ax.asarray(np.arange(20.0), device=compiled)
    with counted() as moved:
        assert [ax.sum(x[k : k + 2]).item() for k in range(10)] == list(range(1, 20, 2))
    assert moved["compiles"] == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [67, 100_003])
def test_arithmetic_rounds_as_numpy_does(compiled, dtype, size):
    def chains(xp, a, b, c):
        return [
            a * b + c,
            c - a * b,
            xp.sqrt(a * b - b * a),
            (a + 1) - 1,
            a / 3 * b / c,
            xp.sqrt(a * a + b**2),
            -0.0 * a + 0.0,
            a / b / c,
            a / (b / c),
            a / xp.sqrt(b * b),
            xp.reciprocal(a) / b,
            a * b[0] * c[0],
            a[:60, None] / b[:7],
            xp.broadcast_to(a[:7], (9, 7)) / b[:9, None],
            xp.full_like(a, 7) / 3,
            xp.full((9, 7), 7, dtype=a.dtype) / b[:7],
            xp.broadcast_to(a[:7], (9, 7)) / b[0],
            a / xp.full_like(a, 3),
            xp.astype(a > 0, a.dtype) / 3 * b,
            xp.astype(a > 0, a.dtype) * b,
        ]

    data = np.random.default_rng(0).normal(size=(3, size)).astype(dtype)
    results = chains(ax, *(ax.asarray(row, device=compiled) for row in data))
    ax.sync()
    for k, (ours, expected) in enumerate(zip(results, chains(np, *data))):
        assert ours.numpy().tobytes() == expected.tobytes(), k


def test_intermediate_overflow_survives(device):
    x = ax.asarray([1e200, 3.0], device=device)
    assert ax.sqrt(x * x).tolist() == [math.inf, 3.0]
    assert ax.log(ax.exp(x))[0].item() == math.inf
    y = ax.asarray([800.0, -800.0], device=device)
    lost = [ax.exp(y) * ax.exp(-y), ax.exp(y) / ax.exp(y), ax.astype(y == 0, ax.float64) * ax.exp(abs(y))]
    assert ax.isnan(ax.stack(lost)).all()


def test_the_gradient_of_a_write_through_a_transpose_compiles(compiled):
    def f(x):
        a = x * 1
        t = a.T
        t[...] = t * 1.5
        t += 2
        return (a * a).sum() + (t * t).sum()

    data = np.linspace(-1, 1, 30).reshape(5, 6)
    close(ax.compile(ax.grad(f), pure=True)(ax.asarray(data, device=compiled)), 6 * (1.5 * data + 2))


def test_an_overlapping_write_reads_its_source_first_through_a_reshape(compiled):
    def results(xp, start):
        row, flat, column = start[1] * 2, start * 3, xp.reshape(start, (24, 1, 1)) + 1
        row[1:, 2:3] = row[:2, 2:3]
        xp.reshape(flat, (6, 4))[4:, 2:3] = flat[1, :2, 2:3] + 1
        column[1:] = column[:-1]
        return [xp.concat([row, row[::-1]]), flat, xp.reshape(column, (1, 24, 1))]

    data = np.arange(24.0).reshape(2, 3, 4)
    ours = results(ax, ax.asarray(data, device=compiled))
    ax.sync()
    assert [x.tolist() for x in ours] == [x.tolist() for x in results(np, data)]


def test_nothing_runs_before_a_read_or_sync(compiled):
    x = ax.asarray([1.0, 2.0], device=compiled)
    ax.sync()
    with counted() as recording:
        a, b = x + 1, x * 2
    with counted() as syncing:
        ax.sync()
    with counted() as reading:
        assert (a.tolist(), b.tolist()) == ([2, 3], [2, 4])
    assert [moved["compiled_runs"] for moved in (recording, syncing, reading)] == [0, 1, 0]


def test_an_unread_graph_stays_bounded(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "record")
    x = ax.zeros(2, device="xla")
    for _ in range(10_000):
        x = x + 1
    assert int(ax.xla.explain(x).split()[0]) <= programs.MAX_PROGRAM_NODES
    assert x.tolist() == [10_000, 10_000]


def test_the_host_compiles_only_a_loop_that_pays(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    small, large = (ax.asarray(np.ones(n), device="xla:0") for n in (8, 200_000))
    if not small.device._host:
        pytest.skip("an accelerator compiles everything")

    def runs(x, f):
        with counted() as moved:
            for _ in range(8):
                ax.sync(f(x))
        return moved["compiles"], moved["compiled_runs"] > 0

    def chain(x):
        return functools.reduce(lambda y, _: (y + 1) * x, range(8), x)

    def loop(x):
        return ax.fori_loop(0, 20, lambda k, y: chain(y) * 0 + 1, x)

    assert "Nothing is pending" in ax.xla.explain(small + 1)
    assert ax.xla.explain(chain(large)).count("multiply: float64[200000]") == 8
    assert (
        runs(small, chain) == runs(large, chain) == runs(small, loop) == runs(large.cpu(), loop) == (0, False)
    )
    assert runs(large, loop) == (1, True)


def test_explain_shows_the_program(compiled):
    x = ax.ones(3, device=compiled)
    text = ax.xla.explain((x + 1) * x)
    assert all(part in text for part in ("These run on XLA", "= multiply(", "stablehlo.add"))


def test_operations_on_large_transposed_views(device):
    data = np.random.default_rng(0).normal(size=(30, 40, 50))

    def results(xp, x):
        t = xp.permute_dims(x, (2, 0, 1))
        written = xp.asarray(t, copy=True)
        written[3:, None, 4] = t[0, 0]
        written[::-1, :, 1:] += t[..., :-1]
        y = xp.astype(t * t + t[0, 0] - 1, xp.float32)
        return [
            y,
            xp.sum(t, axis=1),
            xp.max(y, axis=(0, 2)),
            xp.argmin(t, axis=0),
            xp.reshape(y, (-1,))[1234],
            t + xp.exp(t)[::-1],
            t[5:, None, 7, ::-2] * 2,
            xp.reshape(t, (1, 5, 10, 30, 1, 4, 10)) + 1,
            xp.reshape(t, (5, 300, 40)) + 1,
            written,
        ]

    ours = results(ax, ax.asarray(data, device=device))
    ax.sync()
    for actual, expected in zip(ours, results(np, data)):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, strict=True)


def test_a_value_that_is_read_at_two_offsets_is_computed_once(compiled):
    def flips(xp, x):
        for _ in range(16):
            x = (x + xp.flip(x)) * 0.5 + 1
        return x

    data = np.arange(20_000.0)
    close(flips(ax, ax.asarray(data, device=compiled)), flips(np, data))
    ((_, program),) = programs._programs.items()
    assert program.executable.as_text().count(" multiply(") <= 3 * 16
