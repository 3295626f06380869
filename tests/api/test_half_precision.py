"""float16 and bfloat16 are computed in float32 inside each operation, forward and backward, and rounded once."""

import math

import numpy as np
import pytest

import arrayx as ax

COUNT = 4096  # beyond the last integer that either dtype can count to


@pytest.fixture(params=[ax.float16, ax.bfloat16], ids=repr)
def dtype(request):
    return request.param


def check(claims, dtype):
    ax.sync(*(actual for actual, _ in claims.values()))
    for name, (actual, expected) in claims.items():
        assert actual.dtype is dtype, name
        np.testing.assert_allclose(actual.double().numpy(), expected, ax.finfo(dtype).eps, err_msg=name)


def test_sums_and_counts_do_not_stall(dtype, device):
    ones, same = (
        ax.ones((COUNT, 2), dtype=dtype, device=device),
        ax.zeros(COUNT, dtype=ax.int64, device=device),
    )
    row = ones[:1]

    def slope(f, x=row):
        return ax.grad(lambda x: f(x).float().sum())(x)

    claims = {
        "sum": (ones.sum(0), COUNT),
        "cumulative_sum": (ones.cumsum(0)[-1], COUNT),
        "scatter_add": (ax.scatter_add(row[0] * 0, 0, same, ones[:, 0]), [COUNT, 0]),
        "sparse product": (ax.sparse_coo_tensor(ax.stack([same, same]), ones[:, 0]) @ row[0, :1], COUNT),
        "gather": (slope(lambda x: x[same]), COUNT),
        "take through a view": (slope(lambda x: ax.take(x.T, same, axis=1)), COUNT),
        "pad": (slope(lambda x: ax.pad(x, [(0, COUNT - 1), (0, 0)], "edge")), COUNT),
        "repeat": (slope(lambda x: ax.repeat(x, COUNT, axis=0)), COUNT),
        "broadcast": (slope(lambda x: x * ones), COUNT),
        "stacked product": (slope(lambda x: x @ ones[..., None]), COUNT),
        "tied maxima": (slope(ax.max, ones), 0.5 / COUNT),
        "mean": (slope(ax.mean, ones), 0.5 / COUNT),
    }
    check(claims, dtype)


def test_the_gradients_of_many_uses_are_rounded_once(dtype, device):
    small = ax.finfo(dtype).eps / 4  # added to 1, it is lost

    def uses(x):
        # The backward pass meets the last use first.
        return sum((x * small).sum() + x[k % 2] * small for k in range(8)) + x.sum()

    check({"uses": (ax.grad(uses)(ax.ones(2, dtype=dtype, device=device)), 1 + 12 * small)}, dtype)


def test_results_that_fit_do_not_overflow_on_the_way(device):
    def half(data):
        return ax.asarray(data, dtype=ax.float16, device=device)

    big, top, signs = half([300.0, 400.0]), half([60000.0, 60000.0]), half([400.0, -299.0])
    claims = {
        "mean": (top.mean(), 60000),
        "median": (ax.median(top), 60000),
        "std": (ax.std(signs), 349.5),
        "norm": (ax.linalg.vector_norm(big), 500),
        "hypot": (ax.hypot(big[0], big[1]), 500),
        "vecdot": (ax.vecdot(big, signs), 400),
        "linear": (ax.fused.linear(big[None], big[None] / 2.5, -top[:1]), 40000),
        "cross": (ax.linalg.cross(half([0, 300, 400]), half([0, 299, 400])), [400, 0, 0]),
        "lerp": (ax.lerp(-top, top, 0.75), 30000),
        "add with alpha": ((-top).add(top, alpha=2), 60000),
        "addcmul": (ax.addcmul(-top, big[0], big[1]), 60000),
        "addcdiv": (ax.addcdiv(top * 0, top, top, value=2), 2),
        "quotient's slope": (ax.grad(lambda y: 100 * (top[0] / y).float())(big[0] / 10), -6e6 / 900),
        "reciprocal's slope": (ax.grad(lambda x: ax.reciprocal(x).float() / 64)(half(2**-9)), -4096),
    }
    check(claims, ax.float16)


@pytest.mark.parametrize("dtype", [ax.float16, ax.float64], ids=repr)
def test_infinite_logits_are_ordinary(dtype, device):
    inf = math.inf
    z = ax.asarray([[inf, 1, -inf], [inf, inf, 0], [-inf, 0, 0]], dtype=dtype, device=device)
    labels = ax.asarray([0, 1, 2], device=device)
    shares = np.array([[1, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5]])
    loss, slope = ax.value_and_grad(ax.fused.cross_entropy)(z, labels)
    claims = {
        "softmax": (z.softmax(1), shares),
        "log_softmax": (z.log_softmax(1)[0], [0, -inf, -inf]),
        "logsumexp's slope": (ax.grad(lambda z: z.logsumexp(1).sum())(z), shares),
        "cross_entropy": (loss * 3, 2 * math.log(2)),
        "its slope": (slope * 3, shares - np.eye(3)),
    }
    check(claims, dtype)
