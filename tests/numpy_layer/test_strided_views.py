"""The general strided view under each transform, and the writes that it refuses."""

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from tests.helpers import close, gradient

DATA = np.random.default_rng(0).uniform(0.5, 2, (3, 3))


def windows(xp, x):
    return xp.lib.stride_tricks.sliding_window_view(x.T, 2, 1)[::-1] ** 2


def backwards(xp, x):
    return xp.lib.stride_tricks.as_strided(x[2], (3, 2, 2), (-16, 8, 0)) ** 3


def overlapping_writes(xp, x):
    y = x * 1
    view = xp.lib.stride_tricks.sliding_window_view(y, 2, 0, writeable=True)
    view[0, :, 1] = x[2] ** 2
    view[[1], [0], [1]] *= x[0, 0]
    return view * y.sum()


def diagonal_write(xp, x):
    y = x * (1 + 1j)
    xp.einsum("ii->i", y).real[1:] = x[0, 1:] ** 2
    return abs(y)


FUNCTIONS = [windows, backwards, overlapping_writes, diagonal_write]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_derivatives_match_finite_differences(function, device):
    def ours(x):
        return function(anp, x)

    weights = np.random.default_rng(1).normal(size=function(np, DATA).shape)
    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    slopes = np.array([function(np, DATA + h) - function(np, DATA - h) for h in steps]) / 2e-6
    expected = (slopes * weights).reshape(3, 3, -1).sum(-1)
    x = anp.asarray(DATA, device=device)
    close(ax.grad(lambda x: (ours(x) * weights).sum())(x), expected, rtol=1e-6, atol=1e-7)
    close(gradient(lambda x: (ours(x) * weights).sum(), DATA, device), expected, rtol=1e-6, atol=1e-7)
    close(ax.jvp(ours, (x,), (anp.ones_like(x),))[1], slopes.sum(0), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_vmap_compile_and_meta_give_the_same(function, device):
    x, expected = anp.asarray(DATA, device=device), function(np, DATA)
    close(ax.vmap(lambda x: function(anp, x))(anp.stack([x, 2 * x])), [expected, function(np, 2 * DATA)])
    close(ax.compile(lambda x: function(anp, x), pure=True)(x), expected)
    assert function(anp, x.to("meta")).shape == expected.shape


def test_large_and_empty_windows(device):
    x = anp.asarray(np.arange(50_000.0), device=device)
    view = anp.lib.stride_tricks.sliding_window_view(x, 3, writeable=True)
    view[7, 1] = 0
    close(view.sum(1)[5:10], [18, 13, 16, 19, 30])
    assert anp.lib.stride_tricks.sliding_window_view(x[:2], 0).tolist() == [[], [], []]
    assert anp.lib.stride_tricks.sliding_window_view(x[:3].to(ax.bfloat16), 2).tolist() == [[0, 1], [1, 2]]


def test_a_write_that_would_store_all_of_an_overlapping_view_is_refused(device, formulas):
    x = anp.asarray(np.arange(4.0), device=device)
    view = anp.lib.stride_tricks.sliding_window_view(x, 2, writeable=True)
    for write in (
        lambda: view.masked_fill_(view == 1, 9),
        lambda: anp.put(view, 1, 9),
        lambda: anp.add.at(view, (0, 1), 9),
        lambda: anp.add(view, 9, out=view, where=view == 1),
        lambda: view.detach().__setitem__((0, 1), 9),
    ):
        with pytest.raises(ValueError, match="overlap"):
            write()
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("shape", "strides"), [((5,), (8,)), ((2,), (-8,)), ((2,), (4,)), ((2, 2), (8,))])
def test_strides_that_leave_the_elements_are_refused(shape, strides, device):
    with pytest.raises(ValueError, match="stride"):
        anp.lib.stride_tricks.as_strided(anp.zeros(4, device=device), shape, strides)


def test_strides_over_memory_with_gaps():
    source = np.arange(12.0).reshape(3, 4)[::-1, :3]
    view = anp.lib.stride_tricks.as_strided(ax.asarray(source), (3,), (-24,))
    assert view.tolist() == np.lib.stride_tricks.as_strided(source, (3,), (-24,)).tolist() == [8, 5, 2]
