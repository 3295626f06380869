"""One program serves many lengths, and its padding reaches no result."""

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from arrayx._core.lazy import buckets

F = ax.nn.functional


def poisoned(x):
    """The same values, computed so that zeros in the padding become NaN."""
    return x * (x / x)


def reductions(x, k):
    y = poisoned(x)
    sums = y.sum(0), y.mean(0), y.var(0), y.std(), y.prod(0), y.cumsum(0), ax.linalg.vector_norm(y, axis=0)
    extremes = y.max(0), (-y).max(0), y.min(0), anp.argmin(y, 0), anp.argmax(-y, 0), (-k).max(), (k + 1).min()
    return (
        *sums,
        *extremes,
        (y > 0).all(),
        (y != y).any(),
        anp.mean(y.astype("f4"), 0),
        ax.mean(y.astype("f4"), 0, dtype=ax.float32),
        ax.mean(y * 0 + 3) == 3,
    )


def normalising(x, k):
    y = poisoned(x).T
    return F.softmax(y, 1), F.log_softmax(y, 1), ax.logsumexp(y, 1), anp.sort(-y), anp.argsort(k, stable=True)


def products(x, k):
    y = poisoned(x)
    attended = F.scaled_dot_product_attention(y[None], y[None], y[None], is_causal=True)
    return y.T @ y, y @ y.T @ y, y[:, 0] @ y[:, 1], F.linear(y.T, y.T, y[0]), attended


def slices(x, k):
    y, n = poisoned(x), len(x)
    return y[1:] - y[:-1], y[-1], y[::-1], y[1::2].sum(0), y[-3:], y[n // 2 :, ::-1], anp.roll(y, 2, 0)


def writes(x, k):
    y, z, n = poisoned(x), anp.zeros((40, 40), device=x.device), len(x)
    y[1:] += y[:-1]
    y[-1], y[:, 0] = 7, y[:, 1]
    z[:n, 2 : n + 2], z[n, :n] = y @ y.T, 2
    z[40 - n :, 1:4] -= y
    return y, z


def joins(x, k):
    y, n = poisoned(x), len(x)
    both = anp.concatenate([y, y[:1], y[2:]])
    return (
        both,
        y.ravel(),
        y.T.ravel(),
        anp.arange(6 * n, device=x.device).reshape(2, n, 3) * y,
        anp.stack([y, y]),
    )


def indices(x, k):
    y, n = poisoned(x), len(x)
    places, counts, last = (k * 7) % n - 2, anp.zeros((5, 3), device=x.device), anp.zeros(5, device=x.device)
    counts.index_add_(0, k - 1, y)
    last[k - 1] = y[:, 0]
    spread = y * 1
    spread[places] = y
    return y[places], counts, last, spread, y[y[:, 0] > 0], 2 ** (k - 1), F.one_hot(k - 1, 5)


def gradients(x, k):
    weight = ax.asarray(np.linspace(-1, 1, 15).reshape(5, 3), device=x.device).requires_grad_()
    kernel = ax.ones((2, 1, 2), device=x.device).requires_grad_()
    ax.manual_seed(0)
    hidden = F.layer_norm(F.dropout(poisoned(x), 0.2), (3,))
    pooled = F.max_pool1d(F.conv1d(poisoned(x)[:, None], kernel), 2)
    loss = F.cross_entropy(F.linear(hidden, weight), k - 1) + (pooled**2).mean()
    return loss.detach(), *ax.autograd.grad(loss, [weight, kernel])


def batch_norm(x, k):
    leaf, running = (
        x.astype("f4").requires_grad_(),
        [ax.ones(3, dtype=ax.float32, device=x.device) for _ in range(2)],
    )
    y = F.batch_norm(poisoned(leaf), *running, training=True)
    return y.detach() + 4, *running, ax.autograd.grad((y * k[:, None]).sum(), leaf)[0] + 20


def factors(x, k):
    y = poisoned(x)
    u, s, vh = ax.linalg.svd(y * ax.asarray([1.0, 0, 0], device=x.device), full_matrices=False)
    q, r = ax.linalg.qr(y)
    return (
        u.T @ u,
        u * s @ vh,
        q @ r,
        q.T @ q,
        ax.linalg.svdvals(y),
        ax.linalg.pinv(y),
        ax.linalg.lstsq(y, y * y)[0],
    )


CASES = reductions, normalising, products, slices, writes, joins, indices, gradients, batch_norm, factors


def results(case, rows, device):
    rng = np.random.default_rng(rows)
    x, k = rng.uniform(0.5, 1.5, (rows, 3)), rng.integers(1, 6, rows)
    found = case(ax.asarray(x, device=device), ax.asarray(k * 1.0, device=device).astype("i8"))
    ax.sync(*found)
    return [y.numpy(force=True) for y in found]


@pytest.mark.parametrize("case", CASES)
def test_other_lengths_give_the_right_values_and_compile_nothing(accelerator, case):
    ax.xla.clear_cache()
    for rows in (19, 21, 22, 25, 29, 23, 17):
        before = ax.xla.stats()["compiles"]
        for found, expected in zip(results(case, rows, accelerator), results(case, rows, "cpu"), strict=True):
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(
                found, expected, rtol=1e-6 if found.itemsize == 4 else 1e-11, atol=1e-12
            )
    assert ax.xla.stats()["compiles"] == before


def test_an_index_in_the_padding_is_out_of_bounds(accelerator):
    for rows in (19, 20):
        x = ax.asarray(np.arange(rows) * 1.0, device=accelerator)
        assert x[(x[:2] - 1).long()].tolist() == [rows - 1, 0]
        with pytest.raises(IndexError, match=rf"index {rows} is out of bounds for axis 0 with size {rows}\b"):
            x[(x[:2] + rows - 1).long()].tolist()


def test_padded_results_reach_everything_else_in_their_own_shape(accelerator):
    x = ax.asarray(np.arange(19.0), device=accelerator) + 1
    ax.sync(x)
    assert x._payload.buffer.array.shape == (24,)
    assert ax.compile(lambda y: y.mean(), pure=True)(x).item() == 10
    assert ax.xla.to_jax(lambda: x.mean().float())() == 10 and np.from_dlpack(x, device="cpu").shape == (19,)


def test_a_larger_program_serves_only_until_a_smaller_one_would_have_paid(accelerator, monkeypatch):
    def compiles(rows):
        before, x = ax.xla.stats()["compiles"], ax.asarray(np.ones((rows, 3)), device=accelerator)
        assert sum((x + k).sum() for k in range(8)).item() == 36 * 3 * rows
        return ax.xla.stats()["compiles"] - before

    ax.xla.clear_cache()
    monkeypatch.setattr(buckets, "_MOST_WORK_SPARE", 2e6)
    assert compiles(1000) == 1
    later = [compiles(100) for _ in range(20)]
    assert later[0] == 0 and sum(later) == 1


def test_deterministic_algorithms_pad_nothing(accelerator):
    ax.use_deterministic_algorithms(True)
    try:
        ax.sync(x := ax.asarray(np.ones(19), device=accelerator) + 1)
    finally:
        ax.use_deterministic_algorithms(False)
    assert x._payload.buffer.array.shape == (19,)


@pytest.mark.parametrize("sizes", [range(2, 250), range(100, 1000, 50)], ids=["by one", "in strides"])
def test_a_short_loop_over_a_growing_size_compiles_a_few_programs(accelerator, sizes):
    ax.xla.clear_cache()
    x, before = ax.asarray(np.ones((5, 1000)), device=accelerator), ax.xla.stats()["compiles"]
    assert [x[:, :k].sum().item() for k in sizes] == [5 * k for k in sizes]
    assert ax.xla.stats()["compiles"] - before <= 6


def test_unrelated_arrays_under_one_operation_keep_their_columns(accelerator):
    for shape in ((90, 16), (16, 48), (150, 20), (5000, 3), (5000, 4)):
        ax.sync(x := ax.asarray(np.ones(shape), device=accelerator) / 255)
        assert x._payload.buffer.array.shape[1] == shape[1]


def test_singular_values_that_overflow_are_infinite(accelerator):
    a = np.random.default_rng(19).uniform(-2, 2, (19, 4)) * 4e307
    found, expected = (
        ax.linalg.svd(ax.asarray(a, device=d), full_matrices=False)[1] for d in (accelerator, "cpu")
    )
    np.testing.assert_allclose(found.numpy(), expected.numpy())
