import weakref

import pytest

import arrayx as ax
from arrayx.autograd import checkpoint
from tests.helpers import close, leaf


def test_it_runs_again_on_the_values_as_they_were_and_writes_once(device):
    def gradients(call):
        x, w, count = leaf([0.5, 1.0], device), leaf(2.0, device), ax.ones((), device=device)

        def block(h):
            count.add_(1)
            return ax.tanh(ax.sin(h * w) * count)

        y = call(block, call(block, x)).sum()
        with ax.no_grad():
            w += 1
        first = ax.autograd.grad(y, (x, w), create_graph=True)
        second = ax.autograd.grad(first[0].sum(), w)
        return ax.concat([ax.reshape(g, (-1,)) for g in (*first, *second, count)])

    close(gradients(checkpoint), gradients(lambda f, x: f(x)).tolist())


def test_intermediates_are_freed():
    kept = []

    def block(x):
        inner = ax.sin(x)
        kept.append(weakref.ref(inner.detach().numpy().base))
        return ax.sin(inner)

    y = checkpoint(block, leaf([1.0, 2.0], "cpu"))
    assert kept[0]() is None
    y.sum().backward()
    assert len(kept) == 2


def test_a_function_that_changes_is_refused():
    weights = [leaf(2.0, "cpu")]
    y = checkpoint(lambda x: x * weights[-1], leaf(1.0, "cpu"))
    weights.append(leaf(3.0, "cpu"))
    with pytest.raises(RuntimeError, match="something else"):
        y.backward()
