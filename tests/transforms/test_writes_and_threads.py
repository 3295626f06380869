"""What a transformed function changes outside itself arrives: from the rows of `vmap`, and from several threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
import arrayx.torch as torch
from tests.helpers import close, leaf


def clear_first(row):
    row[0] = 0
    return row.sum()


@pytest.mark.parametrize("wrap", [lambda f: f, ax.compile(pure=True)], ids=["plain", "pure"])
def test_a_write_to_an_argument_of_vmap_arrives(wrap, device):
    x = ax.arange(1.0, 9.0, device=device).reshape(2, 2, 2)
    assert wrap(ax.vmap(clear_first, in_axes=-1))(x[0]).tolist() == [3, 4]
    assert x.tolist() == [[[0, 0], [3, 4]], [[5, 6], [7, 8]]]
    assert ax.vmap(ax.vmap(wrap(clear_first)))(x).tolist() == [[0, 4], [6, 8]]
    assert x.tolist() == [[[0, 0], [0, 4]], [[0, 6], [0, 8]]]


def test_it_arrives_in_an_ndarray_and_on_the_tape(device):
    host = np.ones((2, 2))
    ax.vmap(clear_first)(host)
    assert host.tolist() == [[0, 1], [0, 1]]
    x = leaf([[1.0, 2.0]], device)
    y = x * x
    ax.vmap(clear_first)(y)
    y.sum().backward()
    close(x.grad, [[0, 4]])


def test_a_write_that_cannot_arrive_is_refused(device):
    x = ax.ones((2, 2), device=device)
    with pytest.raises(ValueError, match=r"vmap: .* shares memory"):
        ax.vmap(lambda a, b: clear_first(a) + b)(x, x.T)
    with pytest.raises(RuntimeError, match="vmap: this is a leaf"):
        ax.vmap(clear_first)(x.requires_grad_())
    assert x.tolist() == [[1, 1], [1, 1]]


DRAWS = {
    "arrayx": lambda: ax.rand(()),
    "a generator": lambda own=ax.Generator(): ax.randn((), generator=own),  # noqa: B008
    "numpy": lambda: anp.random.normal(),
    "a generator of numpy": lambda own=anp.random.default_rng(): own.random(),  # noqa: B008
    "torch": lambda: torch.randn(()),
    "gamma": lambda: torch.distributions.Gamma(1.0, 1.0).sample(),
}
REPEATS = {
    "scan": lambda draw: ax.scan(lambda x, _: (x, x + draw()), ax.zeros(()), length=4)[1],
    "vmap": lambda draw: ax.vmap(lambda x: x + draw())(ax.zeros(4)),
    "different": lambda draw: ax.vmap(lambda x: x + draw(), randomness="different")(ax.zeros(4)),
}


@pytest.mark.parametrize("wrap", [lambda f: f, ax.compile(pure=True)], ids=["plain", "pure"])
@pytest.mark.parametrize("repeat", REPEATS)
@pytest.mark.parametrize("draw", DRAWS)
def test_a_repeated_draw_is_fresh_or_refused(draw, repeat, wrap):
    def drawn():
        return REPEATS[repeat](wrap(DRAWS[draw])).tolist()

    if repeat == "vmap" or draw in ("numpy", "a generator of numpy", "gamma"):
        with pytest.raises((RuntimeError, TypeError), match=r"random|value is read"):
            drawn()
    else:
        assert len({*drawn(), *drawn()}) == 8


@pytest.fixture
def in_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield lambda work: list(pool.map(work, range(4)))
    sys.setswitchinterval(before)


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_threads_repeat_no_draw(place, in_threads):
    def noisy(x):
        return x + ax.rand(2, device=place)

    def looped(x):
        return ax.fori_loop(0, 2, lambda _, y: noisy(y * 0), x)

    pure, x = ax.compile(noisy, pure=True), ax.zeros(2, device=place)
    ways = [pure, pure, noisy, looped]
    draws = np.ravel(in_threads(lambda k: [ways[k](x)[0].item() for _ in range(150)]))
    assert len(set(draws)) == len(draws)


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_threads_lose_no_gradient(place, in_threads):
    def accumulate(x):
        model(x).sum().backward()

    model, x = ax.nn.Linear(2, 1).to(place), ax.ones(2, device=place)
    pure = ax.compile(accumulate, pure=True)
    in_threads(lambda k: [(pure if k else accumulate)(x) for _ in range(150)])
    assert model.bias.grad.tolist() == [600]
