import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrayx as ax


@pytest.fixture(autouse=True)
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("size", [6, 20_000])
def test_eight_threads_get_the_answers_of_one(device, size):
    data = np.linspace(0, 1, 2 * size).reshape(2, size)
    compiled = ax.compile(lambda x, k: ax.sum(ax.tanh(x) * k), pure=True)

    def work(k, shared, view, weight):
        own = shared * k
        own[0] += view[:, 1]
        (taped,) = ax.autograd.grad(ax.sum(own * weight), weight)
        transformed = ax.grad(lambda x: ax.sum(x * x * k))(view)
        with ax.no_grad():
            results = [own.sum(), taped, transformed.sum(), compiled(shared, ax.asarray(k, device=device))]
            return [*(y.item() for y in results), np.asarray(shared).sum(), (weight * 1).requires_grad]

    def inputs():
        shared = ax.sin(ax.asarray(data, device=device)) + 1  # still pending
        return shared, shared.T, ax.tensor(2.0, device=device, requires_grad=True)

    expected = [work(float(k), *inputs()) for k in range(8)]
    for _ in range(5):
        given, barrier = inputs(), threading.Barrier(8)

        def racing(k, given=given, barrier=barrier):
            barrier.wait()
            return work(float(k), *given)

        with ThreadPoolExecutor(8) as pool:
            np.testing.assert_allclose(list(pool.map(racing, range(8))), expected, rtol=1e-10)


def test_gradients_from_several_threads_all_arrive(device):
    w = ax.zeros(3, device=device, requires_grad=True)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: ax.sum(w * 2).backward(), range(200)))
    assert w.grad.tolist() == [400] * 3


@pytest.mark.parametrize("rows", [40, 5000])
def test_threads_may_fill_different_parts_of_one_array(rows):
    def fill(x, k):
        for column in range(k, 32, 4):
            x[:, column] = column
            x[:, column] += 1

    sys.setswitchinterval(1e-6)  # `eager_switching` sets it back
    for _ in range(20):
        x = ax.zeros((rows, 32), device="xla")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, [x] * 4, range(4)))
        assert x.mean(0).tolist() == list(range(1, 33))
