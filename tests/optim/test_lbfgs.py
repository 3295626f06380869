"""L-BFGS finds minima, with a plain or a compiled closure."""

import io
import math

import pytest

import arrayx as ax
from tests.helpers import close, leaf


def closure_of(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return closure


def test_the_search_finds_the_end_of_rosenbrocks_valley_with_a_compiled_closure(kernel_device):
    x, y, unused = (leaf(value, kernel_device) for value in (-1.2, [1.0], [5.0]))
    optimizer = ax.optim.LBFGS([x, y, unused], max_iter=60, history_size=3, line_search_fn="strong_wolfe")
    closure = closure_of(optimizer, lambda: ((1 - x) ** 2 + 100 * (y - x * x) ** 2).sum())
    assert optimizer.step(ax.compile(closure, pure=True)).item() == pytest.approx(24.2)
    close(ax.concat([x[None], y, unused]), [1, 1, 5], rtol=1e-4)


def test_the_search_backs_away_from_where_the_loss_is_not_defined():
    x = leaf([0.5], "cpu")
    optimizer = ax.optim.LBFGS([x], lr=50, line_search_fn="strong_wolfe", max_eval=100)
    optimizer.step(closure_of(optimizer, lambda: (10 * x - x.log()).sum()))
    close(x, [0.1], rtol=1e-4)


def test_a_saved_history_goes_on_alike():
    runs = []
    for _ in range(2):
        x = leaf([1.0, -2.0, 3.0], "cpu")
        optimizer = ax.optim.LBFGS([x], lr=0.5, max_iter=4)
        runs.append((x, optimizer, closure_of(optimizer, lambda x=x: x.cosh().sum())))
    (x, first, closure), (y, second, other) = runs
    first.step(closure)
    ax.save(first.state_dict(), stream := io.BytesIO())
    second.load_state_dict(ax.load(io.BytesIO(stream.getvalue())))
    y.detach().copy_(x.detach())
    first.step(closure), second.step(other)
    assert x.tolist() == y.tolist() and second.state[y]["n_iter"] == 8
    with pytest.raises(ValueError, match="the history has shape"):
        ax.optim.LBFGS([leaf([1.0], "cpu")]).load_state_dict(first.state_dict())


def test_bad_calls_are_refused():
    x = leaf([math.pi], "cpu")
    optimizer = ax.optim.LBFGS([x])
    for call, error, words in [
        (optimizer.step, TypeError, "needs a closure"),
        (lambda: optimizer.step(lambda: None), TypeError, "must return the loss"),
        (ax.compile(lambda: optimizer.step(x.sum), pure=True), RuntimeError, "compile its closure"),
        (lambda: optimizer.add_param_group({"params": [leaf(1.0, "cpu")]}), ValueError, "only one group"),
        (lambda: ax.optim.LBFGS([x], line_search_fn="armijo"), ValueError, "line_search_fn must be"),
        (lambda: optimizer.load_state_dict(ax.optim.Adam([x]).state_dict()), ValueError, "not the state of"),
    ]:
        with pytest.raises(error, match=words):
            call()
