"""Sparse arrays against their dense forms."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import arrayx as ax
from tests.helpers import close, leaf

INDICES, VALUES = [[1, 0, 1, 0], [2, 1, 2, 0]], [3.0, 4.0, 5.0, -1.0]
DENSE = np.array([[-1.0, 4, 0], [0, 0, 8]])


def example(device, **options):
    return ax.sparse_coo_tensor(INDICES, VALUES, (2, 3), device=device, **options)


def test_operations_match_dense_ones(device):
    s, w = example(device), np.arange(6.0).reshape(3, 2)
    x = ax.asarray(w, device=device)
    sparse = [
        (s + s, 2 * DENSE),
        (ax.add(s, x.T.to_sparse()) - s, w.T),
        (np.float64(2) * -s / 4, DENSE / -2),
        (x[:, 1] * s, DENSE * w[:, 1]),
        (s.T, DENSE.T),
        (ax.sparse.sum(s, dim=0), DENSE.sum(0)),
        (s.sum(1, keepdims=True), DENSE.sum(1, keepdims=True)),
        (pickle.loads(pickle.dumps(s)), DENSE),
    ]
    assert all(result.layout is ax.sparse_coo for result, _ in sparse)
    pairs = [(result.to_dense(), expected) for result, expected in sparse]
    pairs += [(s @ x, DENSE @ w), (ax.matmul(s, x[:, 0]), DENSE @ w[:, 0]), (x @ s, w @ DENSE)]
    pairs += [(s.sum(), 11), (x.T + s, w.T + DENSE), (x.T - s, w.T - DENSE)]
    ax.sync()
    for result, expected in pairs:
        assert (result.layout, result.device) == (ax.strided, device)
        close(result, expected)


def test_coalesce_sorts_and_adds_up(device):
    s = example(device).coalesce()
    assert (s.indices().tolist(), s.values().tolist()) == ([[0, 0, 1], [0, 1, 2]], [-1, 4, 8])
    assert s.is_coalesced() and not example(device).is_coalesced()


def test_repeated_entries_add_up_before_they_are_converted():
    flags = ax.sparse_coo_tensor([[0, 0]], [True, True])
    assert (flags.sum().item(), (flags * 2.0).to_dense().tolist()) == (1, [2.0])
    assert ax.sparse_coo_tensor([[0, 0]], [0.5, 0.5]).to(ax.int64).to_dense().tolist() == [1]


def test_gradients_reach_both_factors_of_a_product(device):
    s, x = example(device, requires_grad=True), leaf([1.0, 2.0, 3.0], device)
    ((s @ x) * ax.asarray([1.0, 10.0])).sum().backward()
    close(x.grad, [-1, 4, 80])
    close(s.grad.values(), [30, 2, 30, 1])
    dense = leaf(DENSE, device)
    dense.to_sparse().sum().backward()
    close(dense.grad, DENSE != 0, dtype=ax.float64)


def test_scipy_round_trip(device):
    s = ax.sparse.from_scipy(scipy.sparse.csr_matrix(DENSE), device=device)
    assert (s.device, s.nnz) == (device, 3)
    np.testing.assert_array_equal(s.to_scipy().toarray(), DENSE)


def test_creation_functions_take_the_layout():
    options = {"layout": ax.sparse_coo}
    for s, expected in [
        (ax.zeros(2, 3, **options), np.zeros((2, 3))),
        (ax.zeros_like(example("cpu")).coalesce(), np.zeros((2, 3))),
        (ax.eye(3, 4, k=-1, **options), np.eye(3, 4, -1)),
        (ax.arange(3, **options), [0, 1, 2]),
    ]:
        assert s.is_sparse and s.nnz == np.count_nonzero(expected)
        close(s.to_dense(), expected)
    assert ax.ones(2, layout=ax.strided).layout is ax.strided
    with pytest.raises(TypeError, match="layout must be"):
        ax.ones(2, layout="sparse")


def test_memory_follows_the_number_of_entries(kernel_device):
    n = 10**6
    tracemalloc.start()
    on = {"layout": ax.sparse_coo, "device": kernel_device}
    s = 2 * ax.eye(n, k=1, **on) + ax.zeros(n, n, **on)
    head = (s @ ax.arange(n, dtype=ax.float64))[:2].tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert head == [2, 4] and peak < 200 * n


@pytest.mark.parametrize(
    "call",
    [
        ax.exp,
        ax.mean,
        ax.asarray,
        np.asarray,
        lambda s: s[0],
        lambda s: s + 1,
        lambda s: s**2,
        lambda s: s @ s,
    ]
    + [lambda s: s == s, lambda s: s.reshape(6), lambda s: ax.stack([s, s]), lambda s: ax.maximum(s, 0)],
)
def test_other_operations_point_to_to_dense(call):
    with pytest.raises((TypeError, AttributeError), match="to_dense"):
        call(example("cpu"))


def test_bad_entries_are_refused_at_once(device):
    for indices in ([[0], [3]], [[-1], [0]]):
        with pytest.raises(IndexError, match="out of bounds"):
            ax.sparse_coo_tensor(indices, [1.0], (2, 3), device=device)
    with pytest.raises(ValueError, match="axes, entries"):
        ax.sparse_coo_tensor([[0, 1]], [1.0], device=device)
