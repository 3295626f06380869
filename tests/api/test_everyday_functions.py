"""The functions that ported scripts expect: PyTorch's values and gradients at ties and zeros, and their errors."""

import math

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, leaf

TABLE = [[2.0, 0.0, 2.0, -1.0], [2.0, 3.0, 0.0, 2.0], [2.0, 0.0, 1.0, 2.0]]
INDEX = [[0, 1, 2, 1], [0, 1, 2, 0], [0, 1, 0, 0]]


def everyday(xp, x, index):
    # PyTorch counts an element that is left out among the ties of an extreme, so those are moved off the values.
    yield from (
        (x + (not own) / 2).scatter_reduce_(dim, index, x.flip(0), reduce, include_self=own)
        for reduce in ("sum", "prod", "mean", "amax", "amin")
        for dim, own in ((0, True), (1, True), (0, False))
    )
    yield index.scatter_reduce(0, index, -3 * index - 1, "mean")
    yield (x + 0).index_add_(0, index[:, 2], x, alpha=0.5)
    yield from (xp.cdist(x, x[1:], p) for p in (1.0, 2.0, 3.0))
    yield from (xp.cumsum(x, dim=1), xp.norm(x), x.norm(1, dim=0), xp.outer(x[0], x[1]), xp.dot(x[0], x[1]))
    yield from (
        *xp.unbind(x, dim=1),
        x.narrow(1, 1, 2),
        x.unflatten(1, (2, 2)),
        xp.as_tensor(x, dtype=xp.float32),
    )
    yield from (x.var(0, unbiased=True), xp.std(x, dim=1, unbiased=False), xp.amax(x, dim=1))
    yield from (xp.repeat_interleave(x, repeats=2, dim=1), xp.masked_select(x[0], index > 0))


def test_values_and_gradients_are_pytorchs(device):
    torch = pytest.importorskip("torch")
    found = []
    for xp, place in ((ax, device), (torch, "cpu")):
        x = xp.tensor(TABLE, dtype=xp.float64, device=place, requires_grad=True)
        results = list(everyday(xp, x, xp.tensor(INDEX, device=place)))
        losses = [(y * y + y).sum() for y in results if y.requires_grad]
        found.append(results + [xp.autograd.grad(loss, x, retain_graph=True)[0] for loss in losses])
    ax.sync()
    for k, (ours, theirs) in enumerate(zip(*found, strict=True)):
        assert (ours.shape, f"torch.{ours.dtype.name}") == (theirs.shape, str(theirs.dtype)), k
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=1e-12, atol=1e-12, err_msg=str(k))


def test_extremes_that_are_not_finite_stay_in_their_places(kernel_device):
    src = leaf([math.inf, 1, math.nan, 2, -math.inf, 3, 3], kernel_device)
    index = ax.tensor([0, 0, 1, 1, 2, 3, 3])
    reduced = ax.compile(
        lambda src: ax.zeros(5).scatter_reduce(0, index, src, "amax", include_self=False), pure=True
    )(src)
    np.testing.assert_array_equal(reduced.tolist(), [math.inf, math.nan, -math.inf, 3, 0])


def test_an_element_that_is_left_out_takes_no_share_of_the_gradient(device):
    x, src = leaf([2.0], device), leaf([2.0, 2.0, 1.0], device)
    x.scatter_reduce(0, ax.zeros(3, dtype=ax.int64), src, "amax", include_self=False).backward(
        ax.ones_like(x)
    )
    assert (x.grad.tolist(), src.grad.tolist()) == ([0], [0.5, 0.5, 0])


def test_distances_of_many_float32_rows_far_from_the_origin(kernel_device):
    rows = (100 + np.random.default_rng(0).normal(size=(30, 3))).astype(np.float32)
    x = leaf(rows, kernel_device)
    distances = ax.cdist(x, x)
    distances.sum().backward()
    close(distances, np.linalg.norm(rows[:, None] - rows, axis=-1), rtol=1e-6, atol=1e-7 * 175)
    assert distances.dtype is ax.float32 and x.grad.isfinite().all()


def test_bad_arguments_are_refused():
    x, index = ax.ones(2, 3), ax.tensor([[0, 5]])
    for call, error, words in [
        (lambda: ax.dot(x, x.T), ValueError, "use matmul"),
        (lambda: ax.bmm(x[None], x.T), ValueError, "two stacks"),
        (lambda: x.narrow(1, 2, 2), IndexError, "does not have 2 elements"),
        (lambda: x.unflatten(1, (2, -1)), ValueError, "do not make up"),
        (lambda: x.index_add(0, index[0, :1], x), ValueError, "does not fit a source"),
        (lambda: x.scatter_reduce(1, index, x, "max"), ValueError, "reduce must be"),
        (lambda: x.scatter_reduce(1, index, x, "amax"), IndexError, "scatter_reduce"),
        (lambda: x.masked_select(x), TypeError, "must be boolean"),
        (lambda: ax.cdist(x, x.T), ValueError, "rows of one length"),
        (lambda: x[0].norm("nuc"), ValueError, "two axes"),
        (lambda: x.var(correction=2, unbiased=True), TypeError, "give one"),
    ]:
        with pytest.raises(error, match=words):
            call()
