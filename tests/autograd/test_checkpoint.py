import functools
import tracemalloc
import weakref

import numpy as np
import pytest

import arrayx as ax
from arrayx._core.lazy import programs
from arrayx.autograd import checkpoint
from tests.helpers import close, gradient, leaf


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
    assert len(kept) == 1


def test_later_changes_to_python_state_do_not_matter():
    weights, x = [leaf(2.0, "cpu")], leaf(1.0, "cpu")
    y = checkpoint(lambda x: ax.exp(x * weights[-1]), x)
    weights.append(leaf(3.0, "cpu"))
    y.backward()
    close(x.grad, 2 * np.exp(2))


def test_a_write_by_numpy_inside_is_not_computed_away():
    def block(x):
        scale = x.detach() + 1
        view = scale.numpy()
        y = ax.sin(x * scale)
        view[:] = 5
        return y * scale

    close(gradient(lambda x: checkpoint(block, x).sum(), [1.0], "cpu"), [10 * np.cos(2)])


def _block(h):
    for _ in range(6):
        h = ax.sin(h) * 1.5
        h.tanh_()
    return h


def _deep(call):
    def f(x):
        for _ in range(6):
            x = call(_block, x)
        return x.sum()

    return f


def _on_tape(f):
    return lambda x: ax.autograd.grad(f(x := x.clone().requires_grad_()), x)[0]


WAYS = {
    "tape": _on_tape,
    "grad": ax.grad,
    "vmap of grad": lambda f: ax.vmap(ax.grad(f)),
    "grad of vmap": lambda f: ax.grad(lambda x: ax.vmap(f)(x).sum()),
    "jvp of grad": lambda f: lambda x: ax.jvp(ax.grad(f), (x,), (x,))[1],
    "checkpoint": lambda f: ax.grad(lambda x: checkpoint(f, x)),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_saves_memory_under_every_transform(way):
    def run(call):
        tracemalloc.start()
        try:
            return WAYS[way](_deep(call))(x), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    x = ax.linspace(0, 1, 40_000).reshape(2, -1)
    (plain, much), (saving, little) = run(lambda f, x: f(x)), run(checkpoint)
    close(saving, plain.tolist())
    assert little < much / 2


@pytest.mark.parametrize(
    "way",
    [lambda f: ax.compile(ax.grad(f), pure=True), lambda f: ax.grad(ax.compile(f, pure=True)), ax.grad],
    ids=["compile of grad", "grad of compile", "undecorated"],
)
def test_it_saves_memory_in_a_compiled_program(way, compiled):
    def run(call):
        def f(x):
            for _ in range(6):
                x = call(lambda h: functools.reduce(lambda h, _: ax.tanh(h @ w), range(5), h), x)
            return x.sum()

        ax.xla.clear_cache()
        values = way(f)(x).tolist()
        return values, max(program.needs for _, program in programs._programs.items())

    x, w = ax.ones((512, 16), device=compiled), ax.eye(16, device=compiled) * 1.1
    (plain, much), (saving, little) = run(lambda f, x: f(x)), run(checkpoint)
    np.testing.assert_allclose(saving, plain)
    assert little < much * 0.6


def test_second_derivatives_and_dropout_under_grad(device):
    def f(call):
        ax.random.manual_seed(0)
        inner = ax.grad(lambda x: call(lambda h: ax.sin(ax.nn.functional.dropout(h * h)), x).sum())
        return ax.grad(lambda x: (inner(x) ** 2).sum())(ax.linspace(0, 1, 8, device=device))

    close(f(checkpoint), f(lambda g, x: g(x)).tolist())
