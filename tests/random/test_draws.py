"""Random numbers: their distributions, their streams, and their arguments."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import arrayx as ax
from tests.helpers import close, counted, leaf

N = 20_000
LEVEL = 1e-4


@pytest.fixture(autouse=True)
def seeded():
    ax.manual_seed(11)


def test_continuous_draws_follow_their_distributions(kernel_device):
    on = {"device": kernel_device}
    means, deviations = ax.linspace(-5, 5, N, **on), ax.linspace(0.1, 9, N, **on)
    z = ax.randn(N, dtype=ax.complex64, **on)
    samples = [
        (ax.rand(N, **on), stats.uniform()),
        (ax.rand_like(means, dtype=ax.float32), stats.uniform()),
        (ax.empty(N, **on).uniform_(-2, 6), stats.uniform(-2, 8)),
        (ax.randn(N + 1, **on), stats.norm()),
        (ax.randn_like(means.float()), stats.norm()),
        (ax.empty(N, **on).normal_(3, 0.5), stats.norm(3, 0.5)),
        (ax.normal(2, 3, size=(N,), **on), stats.norm(2, 3)),
        (ax.normal(means, 2.0) - means, stats.norm(0, 2)),
        (ax.normal(0.0, deviations) / deviations, stats.norm()),
        ((ax.normal(means, deviations) - means) / deviations, stats.norm()),
        (z.real + z.imag, stats.norm()),
    ]
    ax.sync()
    for k, (x, distribution) in enumerate(samples):
        assert x.device == kernel_device
        assert stats.kstest(x.numpy(), distribution.cdf).pvalue > LEVEL, k


def test_halves_of_a_draw_and_successive_draws_are_independent():
    rows = ax.cat([ax.randn(2, N), ax.randn(2, N), ax.rand(2, N)]).numpy()
    for values in (rows, rows**2):
        assert abs(np.corrcoef(values) - np.eye(6)).max() < 0.03


def test_discrete_draws_follow_their_distributions(kernel_device):
    on = {"device": kernel_device}
    weights = ax.asarray([1.0, 0.0, 2.0, 5.0], **on)
    pairs = ax.multinomial(weights.expand(N, 4), 2)
    samples = [
        (ax.randint(-2, 3, (N,), **on) + 2, [1] * 5),
        (ax.randint(3 * 2**62, (N,), dtype=ax.uint64, **on) >> 62, [1] * 3),
        (ax.randint_like(ax.empty(N, dtype=ax.int8, **on), 4), [1] * 4),
        (ax.bernoulli(ax.full(N, 0.2, **on)), [4, 1]),
        (ax.multinomial(weights, N, replacement=True), [1, 0, 2, 5]),
        (pairs[:, 0], [1, 0, 2, 5]),
        (pairs[:, 1], [2 / 6 + 5 / 3, 0, 2 / 7 + 10 / 3, 5 / 7 + 10 / 6]),
        (ax.randperm(N, **on)[: N // 10] * 4 // N, [1] * 4),
    ]
    ax.sync()
    assert not (pairs[:, 0] == pairs[:, 1]).any()
    for k, (x, shares) in enumerate(samples):
        counts, shares = np.bincount(x.numpy().astype(int)), np.array(shares) / sum(shares)
        assert not counts[shares == 0].any()
        assert stats.chisquare(counts[shares > 0], shares[shares > 0] * x.size).pvalue > LEVEL, k


def test_every_device_draws_the_same_bits(device):
    def draws(where):
        on = {"generator": ax.Generator().manual_seed(2**64 - 3), "device": where}
        whole = ax.randint(-(2**63), 2**63, (7,), **on)
        return (
            whole,
            ax.rand(3, 3, **on),
            ax.randperm(9, **on),
            ax.randint(2**40, (2,), **on),
            ax.randn(5, **on),
        )

    *exact, normal = zip(draws("cpu"), draws(device))
    assert all(a.tolist() == b.tolist() for a, b in exact)
    close(normal[1], normal[0].tolist(), rtol=1e-13)
    philox = np.random.Philox(key=2**64 - 3, counter=0).random_raw(7)
    assert exact[0][1].tolist() == [word - 2**63 for word in philox.tolist()]


def test_draws_and_seeds_do_not_recompile(compiled):
    def draw(k):
        ax.manual_seed(k // 2)
        return tuple((ax.randn(4, device=compiled) + ax.randint(k, 9 + k, (4,), device=compiled)).tolist())

    draw(0)
    with counted() as moved:
        seen = {draw(k) for k in range(5)}
    assert (moved["compiles"], moved["compiled_runs"], len(seen)) == (0, 5, 5)


def test_compiled_and_checkpointed_functions_follow_the_stream(device):
    x = leaf([1.0, 1.0], device)

    def noisy(x):
        return x * ax.rand_like(x)

    expected = [noisy(x).tolist() for _ in range(4)]
    ax.manual_seed(11)
    step = ax.compile(noisy, pure=True)
    assert [step(x).tolist() for _ in range(2)] == expected[:2]
    ax.autograd.checkpoint(noisy, x).sum().backward()
    assert [x.grad.tolist(), noisy(x).tolist()] == expected[2:]


def test_a_generator_can_be_saved_and_leaves_the_default_one_alone():
    before, generator = ax.get_rng_state(), ax.Generator().manual_seed(-1)
    ax.rand(2, generator=generator)
    ax.rand(2, device="meta")
    twins = copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))
    restored = ax.Generator().set_state(generator.get_state())
    assert len({ax.rand((), generator=g).item() for g in (generator, restored, *twins)}) == 1
    assert (ax.get_rng_state().tolist(), generator.initial_seed()) == (before.tolist(), 2**64 - 1)


def test_threads_never_share_a_draw():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: ax.rand(()).item(), range(400)))) == 400


@pytest.mark.parametrize("dtype", [ax.float16, ax.bfloat16])
def test_narrow_dtypes_never_round_up_to_the_upper_end(dtype):
    assert ax.rand(N, dtype=dtype).max() < 1
    assert ax.empty(N, dtype=dtype).uniform_(2, 3).max() < 3


def test_out_and_requires_grad(device):
    out = ax.zeros(2, 3, dtype=ax.float32, device=device)
    row = out[0]
    assert ax.normal(5, 0.01, size=(2, 3), out=out) is out
    close(row, [5, 5, 5], atol=0.1, dtype=ax.float32)
    grown = ax.tensor([], dtype=ax.int64, device=device)
    assert sorted(ax.randperm(4, out=grown).tolist()) == [0, 1, 2, 3] and grown.shape == (4,)
    empty = ax.randn(size=(2, 0), device=device, requires_grad=True)
    assert empty.requires_grad and empty.is_leaf


def test_normal_passes_gradients_to_mean_and_std(device):
    mean, std = leaf([0.0, 1.0], device), leaf([2.0, 4.0], device)
    x = ax.normal(mean, std)
    x.sum().backward()
    close(mean.grad, [1, 1])
    close(std.grad, ((x - mean) / std).tolist())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ax.rand(2, dtype=ax.int64), TypeError, "must be floating"),
        (lambda: ax.rand(2, generator=3), TypeError, "expected an arrayx.Generator"),
        (lambda: ax.randint(5, 5, (2,)), ValueError, "cannot draw"),
        (lambda: ax.randint(300, (2,), dtype=ax.uint8), ValueError, "cannot draw uint8"),
        (lambda: ax.randint(0, 5), TypeError, "size is missing"),
        (lambda: ax.normal(0, -1, (2,)), ValueError, "std must be"),
        (lambda: ax.normal(0, ax.asarray([1.0, -1.0])), ValueError, "every std"),
        (lambda: ax.bernoulli(ax.asarray([0.5, 1.5])), ValueError, "between 0 and 1"),
        (lambda: ax.multinomial(ax.asarray([1.0, 0.0]), 2), ValueError, "2 or more"),
        (lambda: ax.multinomial(ax.asarray([1.0, -1.0]), 1, True), ValueError, "not negative"),
    ],
)
def test_bad_arguments_are_refused(call, error, words, device):
    with ax.default_device(device), pytest.raises(error, match=words):
        call().tolist()


def test_a_generator_stands_in_for_the_default_one_within_a_block():
    ax.manual_seed(1)
    with ax.random.use_generator(ax.Generator().manual_seed(7)):
        drawn, seed = ax.rand(2), ax.random.initial_seed()
    assert (seed, ax.random.get_rng_state().tolist()) == (7, [1, 0])
    assert drawn.tolist() == ax.rand(2, generator=ax.Generator().manual_seed(7)).tolist()
    with pytest.raises(TypeError, match="expected an arrayx"), ax.random.use_generator(7):
        pass
