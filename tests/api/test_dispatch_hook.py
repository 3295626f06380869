"""A user's function that sees and replaces primitive calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import arrayx as ax
from tests.helpers import leaf


def test_it_sees_operators_views_writes_and_the_backward_pass(device):
    x, y, seen = leaf([1.0, 2.0], device), ax.ones(2, device=device), []
    with ax.dispatch_hook(lambda call: seen.append(call.name)):
        y += 1
        tail = y[1:]
        tail[0] = 5
        (x.sin() * y).sum().backward()
    count = len(seen)
    assert {"add", "select", "put", "sin", "multiply", "sum", "cos"} <= set(seen)
    assert (y.tolist(), (y + y).tolist(), len(seen)) == ([2, 5], [4, 10], count)


def test_it_replaces_values_and_keeps_the_derivative(device):
    x = leaf([1.0, 2.0], device)
    with ax.dispatch_hook(lambda call: call.operands[0] if call.name == "square" else None):
        y = ax.square(x)
    y.sum().backward()
    y.detach().add_(1)
    assert (y.tolist(), x.tolist(), x.grad.tolist()) == ([2, 3], [1, 2], [2, 4])


def test_it_replaces_operands_and_several_results(device):
    def hook(call):
        if call.name == "exp":
            return call.run(call.operands[0] * 0)
        result = call.run()
        return tuple(part * 0 for part in result) if isinstance(result, tuple) else result

    x = ax.eye(2, device=device)
    with ax.dispatch_hook(hook):
        assert (ax.exp(x).tolist(), ax.linalg.eigh(x)[0].tolist()) == ([[1, 1], [1, 1]], [0, 0])


def test_outer_hooks_see_what_inner_ones_compute_and_other_threads_nothing():
    x, seen = ax.ones(2), []
    with ax.dispatch_hook(lambda call: seen.append(repr(call))), ax.dispatch_hook(lambda call: -call.run()):
        assert abs(x).tolist() == [-1, -1]
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(abs, x).result().tolist() == [1, 1]
    assert seen == ["abs(float64[2])", "negative(float64[2])"]


def test_a_wrong_replacement_is_refused_and_the_hook_is_removed():
    x = ax.ones(2)
    for call, returned, error in [(abs, x[:1], ValueError), (abs, 3, TypeError), (ax.flip, x, RuntimeError)]:
        with pytest.raises(error, match="dispatch_hook"), ax.dispatch_hook(lambda _, y=returned: y):
            call(x)
    assert (x + x).tolist() == [2, 2]
