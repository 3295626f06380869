import gc
import threading
import weakref

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, leaf


def test_gradients_accumulate_in_leaves_and_where_retained(device):
    x = leaf([1.0, 2.0], device)
    h = x * x
    h.retain_grad()
    y = 3 * h
    y.backward(ax.asarray([1.0, 10.0], device=device), retain_graph=True)
    y.sum().backward()
    close(x.grad, [12.0, 132.0])
    close(h.grad, [6.0, 33.0])
    assert (y.grad, x.is_leaf, h.is_leaf, x.grad.device) == (None, True, False, device)


def test_the_graph_can_be_walked_and_drawn():
    x = leaf([1.0], "cpu")
    y = ax.exp(x) * 2
    (exp, _), (constant, _) = y.grad_fn.next_functions
    assert (y.grad_fn.name(), exp.name(), constant) == ("MultiplyBackward", "ExpBackward", None)
    assert exp.next_functions[0][0].variable is x
    assert "grad_fn=<MultiplyBackward>" in repr(y)
    dot = ax.autograd.to_dot(y)
    assert dot.startswith("digraph") and 'n1 [label="ExpBackward"]' in dot and "n0 -> n1;" in dot


def test_names_stay_text_in_a_drawing():
    methods = {"forward": staticmethod(lambda ctx, x: x + 1)}
    odd = type('a"];\\N', (ax.autograd.Function,), methods)
    assert r'label="a\"];\\NBackward"' in ax.autograd.to_dot(odd.apply(leaf(1.0, "cpu")))


def test_hooks_replace_the_gradient_until_removed(device):
    x = leaf([1.0], device)
    handle = x.register_hook(lambda g: g * 10)
    (x * 2).backward()
    handle.remove()
    (x * 2).backward()
    close(x.grad, [22.0])


def test_grad_mode_is_local_to_the_thread():
    x, seen = leaf(1.0, "cpu"), []
    with ax.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen += [(x * 2).requires_grad, ax.enable_grad()(lambda: x * 2)().requires_grad]
    assert seen == [True, False, True]


def test_gradient_follows_views_and_writes(device):
    x = leaf([1.0, 2.0, 3.0, 4.0], device)
    y = x * 1
    grid = y.view(2, 2)
    y[0] = 0
    grid[:, 1] *= grid[:, 0] + 1
    assert (grid._base is y, y._version) == (True, 2)
    ax.sum(grid * grid).backward()
    close(x.grad, [0.0, 4.0, 134.0, 128.0])


@pytest.mark.parametrize("alias", [lambda t: t.detach()[:1], lambda t: t.data], ids=["detach", "data"])
def test_saved_values_survive_writes(device, alias):
    x = leaf([3.0, 4.0], device)
    loss = ax.sum(x * x)
    alias(x).add_(100.0)
    loss.backward()
    close(x.grad, [6.0, 8.0])


def test_bad_use_says_what_to_do(device):
    x = leaf([1.0, 2.0], device)
    with pytest.raises(RuntimeError, match="pass a gradient"):
        (x * x).backward()
    y = ax.sum(x * x)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()
    with pytest.raises(TypeError, match="floating"):
        leaf([1, 2], device)
    with pytest.raises(RuntimeError, match="no_grad"):
        x[0] = 1.0
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(x)
    with x.register_hook(lambda g: g[:1]), pytest.raises(RuntimeError, match="must match"):
        x.sum().backward()


def test_detect_anomaly_names_the_line_of_the_first_nan(device):
    x = leaf([-1.0], device)
    with ax.autograd.detect_anomaly():
        y = ax.log(x)
        line = test_detect_anomaly_names_the_line_of_the_first_nan.__code__.co_firstlineno + 3
        with pytest.raises(RuntimeError, match=rf"log made a NaN at .*test_tape\.py:{line}"):
            (y * y).backward()


@pytest.mark.slow
@pytest.mark.parametrize("device_name", ["cpu", "xla"])
def test_a_very_long_chain_runs_backward_and_is_freed(device_name):
    x = y = leaf(0.0, device_name)
    for _ in range(100_000):
        y = y + 0.25
    first = weakref.ref(y.grad_fn.next_functions[0][0])
    y.backward()
    assert (y.item(), x.grad.item()) == (25_000.0, 1.0)
    del y
    assert first() is None


def test_saved_values_are_freed_as_backward_passes_them():
    x = leaf([1.0], "cpu")
    early = x * 2
    late = ax.sin(early)
    memory, seen = weakref.ref(late._payload), []
    y = ax.sin(late)
    del late
    early.register_hook(lambda g: seen.append(memory()))
    gc.disable()
    try:
        assert memory() is not None
        y.backward()
    finally:
        gc.enable()
    assert seen == [None]


WRITES = {
    "DLPack": lambda x: ax.from_dlpack(x.numpy()).add_(100),
    "out": lambda x: np.add(x, 100, out=x),
    "at": lambda x: np.add.at(x, [0], 100),
    "copyto": lambda x: np.copyto(x, 100),
}


@pytest.mark.parametrize("name", WRITES)
def test_saved_values_survive_writes_by_way_of_numpy(name):
    x = leaf([3.0, 4.0], "cpu")
    loss = ax.sum(x * x)
    WRITES[name](x.detach())
    loss.backward()
    assert x[0] >= 100 and x.grad.tolist() == [6, 8]


def test_an_ndarray_that_was_an_operand_may_be_used_again(device):
    x, batch, index = leaf([1.0, 1.0], device), np.array([[1.0, 2.0]]), np.array([0])
    loss = ax.sum(x * batch) + ax.sum(batch @ x) + ax.sum(ax.take(x, index))
    batch[...], index[...] = 100, 1
    loss.backward()
    assert x.grad.tolist() == [3, 4]
