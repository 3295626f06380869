"""Gradients that are put together from slices and from repeated rows."""

import math

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close

CUTS = {
    "whole": [slice(4, 6), slice(0, 2), 2, 3],
    "gap": [slice(0, 2), slice(3, 6)],
    "overlap": [slice(0, 4), slice(2, 6), slice(4, 6)],
    "twice": [slice(0, 3), slice(0, 3)],
    "reversed": [slice(2, None, -1), slice(3, 6)],
}


@pytest.mark.parametrize("name", CUTS)
def test_slices_give_their_gradients_and_nothing_else(name, device):
    counts = np.zeros((2, 6))
    for k, cut in enumerate(CUTS[name], 1):
        counts[:, cut] += k
    x = ax.asarray(np.where(counts, 4, math.nan), device=device)

    def loss(x):
        root = x.sqrt()
        return sum(k * root[:, cut].sum() for k, cut in enumerate(CUTS[name], 1))

    second = ax.grad(lambda x: ax.grad(loss)(x)[:, :2].sum())(x)
    close(ax.grad(loss)(x), counts / 4)
    close(second[:, :2], -counts[:, :2] / 32)


def test_a_split_that_is_used_whole_asks_for_no_masked_product():
    names = []

    def loss(w):
        return sum(part.tanh().sum() for part in (ax.ones((2, 3)) @ w).chunk(3, 1))

    with ax.dispatch_hook(lambda call: (names.append(call.name), call.run())[1]):
        ax.grad(loss)(ax.ones((3, 6)))
    assert "matmul" in names and "masked_matmul" not in names


@pytest.mark.parametrize("axis", [0, 1])
def test_repeated_rows_are_added_in_their_order(axis):
    rng = np.random.default_rng(0)
    index = np.concatenate([rng.integers(-90, 90, 300), np.full(100, 7)]).reshape(20, 20)
    key, x = (slice(None),) * axis + (index,), ax.zeros((90, 90, 3), requires_grad=True)
    terms, expected = rng.normal(size=x[key].shape), np.zeros(x.shape)
    np.add.at(expected, key, terms)
    np.testing.assert_array_equal(ax.autograd.grad(x[key], x, ax.asarray(terms))[0], expected)
