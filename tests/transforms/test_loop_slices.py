"""Slices whose bounds are a loop's index do what they do in a Python loop."""

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from tests.helpers import close, counted


def window(i, a):
    a[0, i : i + 2] += ax.sin(a[1, i - 1 : i + 1] * a[2, i])
    return a


def through_a_view(i, a):
    part = a[..., i : i + 3 : 2]
    a[1] *= 0.5
    part[1:] = part[:-1] * part[1, 0]
    return a


def backward_and_from_the_end(i, a):
    a[i, None, i + 2 : i : -1] = a[i - 8 : i - 6, 2 * i - i] ** 2
    a[2 * i - 2 : 2 * (i - 1) + 1, i : i + 1] = 0.25
    return a


def with_a_gradient_inside(i, a):
    return a - 0.1 * ax.grad(lambda b: ax.vmap(lambda row: (row[i : i + 2] ** 3).sum())(b).sum())(a)


def in_an_inner_body(i, a):
    part = a[i : i + 2]
    return (
        a + ax.fori_loop(0, 2, lambda j, total: total + part[j, i + j : i + j + 2].prod(), ax.zeros(())) / 9
    )


def triangle(i, a):
    a[i, :i] -= 0.1 * a[i, :i] @ a[:i, :i]
    return a


def nest(i, a):
    def inner(j, a):
        a[i, j] -= a[i, :j] @ a[:j, j]
        return a

    return ax.fori_loop(0, i, inner, a)


FIXED = [window, through_a_view, backward_and_from_the_end, with_a_gradient_inside, in_an_inner_body]
DATA = np.random.default_rng(0).uniform(size=(8, 8))


def in_python(body, a, first=1, last=5):
    a = a * 1
    for i in range(first, last):
        a = body(i, a)
    return a


LOOPS = {
    "fori_loop": lambda body, a: ax.fori_loop(1, 5, body, a),
    "scan": lambda body, a: ax.scan(lambda a, i: (body(i, a), i), a, ax.arange(1, 5))[0],
    "while": lambda body, a: ax.fori_loop(ax.asarray(1), ax.asarray(5), body, a),
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("body", [*FIXED, triangle, nest])
def test_values_and_gradients(body, loop, kernel_device):
    def loss(run):
        return ax.value_and_grad(lambda a: (run(body, a) ** 2 * DATA).sum())

    a, expected = ax.tensor(DATA, device=kernel_device), loss(in_python)(ax.asarray(DATA))
    close(LOOPS[loop](body, a), in_python(body, ax.asarray(DATA)))
    ways = [loss(LOOPS[loop])] + [ax.compile(loss(LOOPS[loop]), pure=True)] * (loop == "fori_loop")
    for way in ways:
        for found, wanted in zip(way(a), expected):
            close(found, wanted)
    close(a, DATA)


@pytest.mark.parametrize("body", FIXED)
def test_each_row_of_vmap_has_its_own_window(body, kernel_device):
    def run(a, first):
        return ax.scan(lambda a, k: (body(first + k, a), None), a, ax.arange(2))[0]

    a, firsts = ax.tensor(DATA, device=kernel_device), ax.asarray([1, 3])
    expected = [in_python(body, ax.asarray(DATA), k, k + 2).tolist() for k in (1, 3)]
    close(ax.vmap(run, in_axes=(None, 0))(a, firsts), expected)


def test_a_loop_over_windows_is_recorded_once():
    def body(i, a):
        calls.append(i)
        a[i : i + 2] = a[i : i + 2][::-1] * 1
        return a

    calls = []
    assert ax.fori_loop(0, 99, body, anp.arange(100)).tolist() == [*range(1, 100), 0] and len(calls) == 1


def test_a_triangular_nest_becomes_one_short_program(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    a = ax.asarray(np.random.default_rng(0).uniform(size=(40, 40)) / 40)
    with counted() as moved:
        found = ax.compile(lambda a: ax.fori_loop(0, 40, nest, a), pure=True)(a)
    close(found, ax.fori_loop(0, 40, nest, a))
    assert moved["compiled_runs"] == 1


@pytest.mark.parametrize("start", [3, -2, -1, -5, 9])
def test_a_window_that_numpy_would_shorten_is_refused(start, kernel_device):
    f, x = ax.compile(lambda x, i: x[i : i + 2] * 1, pure=True), ax.arange(4, device=kernel_device)
    assert [f(x, ax.asarray(i)).tolist() for i in (2, -4)] == [[2, 3], [0, 1]]
    with pytest.raises(ValueError, match="does not lie within an axis of size 4"):
        f(x, ax.asarray(start))


def test_a_returned_window_is_a_view_and_an_unknown_length_is_refused():
    x = ax.zeros(4)
    ax.compile(lambda x, i: x[i : i + 2], pure=True)(x, ax.asarray(1)).add_(1)
    assert x.tolist() == [0, 1, 1, 0]
    with pytest.raises(TypeError, match="length of this slice"):
        ax.compile(lambda x, i: x[:i].sum(), pure=True)(x, ax.asarray(1))
