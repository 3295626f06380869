"""A recording that serves many calls, turns or rows holds no decision that was right for only one."""

import functools
import itertools
import random

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from tests.helpers import close


def exported(function, shape="n, 2", *constraints, dtype=ax.float64):
    example = ax.empty(ax.symbolic_shape(shape, constraints), dtype=dtype, device="meta")
    return ax.export(function, platforms=["cpu"], vjp_order=0)(example)


@pytest.mark.parametrize(
    "branch",
    [
        lambda x: x if x.shape[0] == 1 else -x,
        lambda x: x if x.shape[0] != 1 else -x,
        lambda x: x if x.shape == (1, 2) else -x,
        lambda x: x if x.shape[0] == x.shape[1] else -x,
        lambda x: x if x.shape[0] in (1, 2) else -x,
        lambda x: x if x.shape[0] - 1 else -x,
        lambda x: x.squeeze(),
    ],
)
def test_a_branch_on_a_size_is_refused_unless_a_constraint_decides_it(branch):
    with pytest.raises(ValueError, match="depends on the symbolic size n"):
        exported(branch)
    x = ax.ones(3, 2)
    assert exported(branch, "n, 2", "n >= 3")(x).tolist() == branch(x).tolist()


GENERATOR, COUNT = np.random.default_rng(0), itertools.count()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: anp.random.random(2),
        lambda: np.random.random(2),
        lambda: GENERATOR.random(2),
        lambda: random.random(),
        lambda: random.random() < 1e-9,
        lambda: next(COUNT),
    ],
)
def test_export_refuses_a_draw_from_any_generator(draw):
    with pytest.raises(RuntimeError, match="random numbers"):
        exported(lambda x: x + draw())


def test_a_function_may_fill_a_cache_while_it_is_exported():
    mask = functools.cache(lambda: ax.arange(2.0) + 1)
    assert exported(lambda x: x * mask())(ax.ones(1, 2)).tolist() == [[1, 2]]


def test_numbers_from_a_fixed_seed_are_constants():
    def f(x):
        np.random.seed(1)
        return x + np.random.random(2) + np.random.default_rng(0).random(2)

    close(exported(f)(ax.ones(1, 2)), f(np.ones((1, 2))))


@pytest.mark.parametrize(
    "repeat",
    [
        lambda f: ax.scan(lambda carry, _: (carry, f(carry)), 0.0, length=4),
        lambda f: ax.fori_loop(0, 4, lambda i, carry: f(carry), 0.0),
        lambda f: ax.vmap(f)(ax.ones(4)),
        lambda f: ax.vmap(f, randomness="different")(ax.ones(4)),
    ],
)
def test_numpy_s_draws_are_not_shared_by_turns_or_rows(repeat):
    with pytest.raises(RuntimeError, match="the same random numbers"):
        repeat(lambda x: x + anp.random.default_rng(0).normal())


def test_compile_still_draws_from_numpy_anew():
    generator = anp.random.default_rng(0)
    noisy = ax.compile(lambda x: x + generator.normal(), pure=True)
    close(ax.stack([noisy(ax.zeros(())) for _ in range(3)]), np.random.default_rng(0).normal(size=3))


def test_a_size_or_an_index_is_not_wrapped_into_a_narrow_integer(device):
    pixels = np.resize(np.uint8([0, 100, 255]), 300)
    x = ax.asarray(pixels, device=device)
    count = ax.fori_loop(0, 258, lambda i, total: total + (x < i).sum(), 0)
    assert count.item() == sum((pixels < i).sum() for i in range(258))
    assert exported(lambda x: (x < x.shape[0]).sum(), "n", dtype=ax.uint8)(x).item() == 300
    with pytest.raises(ValueError, match="does not fit in uint8"):
        ax.fori_loop(0, 258, lambda i, y: y + i, x).tolist()
    shifted = exported(lambda x: x + x.shape[0], "n", dtype=ax.uint8)
    assert shifted(x[:2]).tolist() == [2, 102]
    with pytest.raises(ValueError, match="does not fit in uint8"):
        shifted(x)


def test_crops_and_whole_enlargements_take_any_length():
    crop = exported(lambda x: x[:6] + ax.arange(6.0)[: x.shape[0]], "n")
    assert [crop(ax.zeros(n)).tolist() for n in (2, 9)] == [[0, 1], [0, 1, 2, 3, 4, 5]]
    double = exported(lambda x: ax.nn.functional.interpolate(x, scale_factor=2), "1, 1, n")
    assert double(ax.asarray([[[1.0, 2.0]]])).tolist() == [[[1, 1, 2, 2]]]
