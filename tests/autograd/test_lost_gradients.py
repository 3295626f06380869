"""Copies and conversions of tracked arrays keep the gradient, or make a gradient that lacks their part raise."""

import cmath
import copy
import math
import pickle

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, gradient, leaf

HERE = "test_lost_gradients.py:.*gradient would be lost"
F = ax.nn.functional


def _through_xarray(x):
    return pytest.importorskip("xarray").DataArray(x).copy().data


DUPLICATES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "container": lambda x: copy.deepcopy({"a": [x]})["a"][0],
    "xarray": _through_xarray,
    "tensor": ax.tensor,
    "elements": lambda x: ax.tensor([x[0], x[1]]),
    "new_tensor": lambda x: x.new_tensor([x[0], x[1]]),
    "DoubleTensor": lambda x: ax.DoubleTensor([x[0], x[1]], device=x.device),
}


@pytest.mark.parametrize("name", DUPLICATES)
def test_inside_a_transform_a_copy_keeps_the_history(name, device):
    def f(x):
        return (DUPLICATES[name](x) * x).sum()

    x = ax.tensor([1.0, 2.0], device=device)
    close(ax.grad(f)(x), [2, 4])
    close(ax.jvp(f, (x,), (ax.ones_like(x),))[1], 6)
    close(ax.hessian(f)(x), [[2, 0], [0, 2]])
    close(ax.vmap(ax.grad(f))(ax.stack([x, 2 * x])), [[2, 4], [4, 8]])
    close(ax.compile(ax.grad(f), pure=True)(x), [2, 4])
    close(gradient(ax.compile(f, pure=True), [1.0, 2.0], device), [2, 4])
    close(gradient(lambda rows: ax.vmap(f)(rows).sum(), [[1.0, 2.0]], device), [[2, 4]])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, ax.tensor])
def test_inside_a_transform_a_copy_has_memory_of_its_own(duplicate, device):
    def f(x):
        twin = duplicate(x)
        twin *= 3
        return (twin * x).sum()

    close(ax.grad(f)(ax.tensor([1.0, 2.0], device=device)), [6, 12])


def test_a_copy_keeps_the_history_where_compile_runs_its_function_as_it_is(device):
    total = ax.zeros((), device=device)

    @ax.compile(pure=True)
    def add_to_total(x):
        total.add_((copy.copy(x) * x).sum())  # gives an outside array a history
        return total

    close(gradient(add_to_total, [1.0, 2.0], device), [2, 4])


@pytest.mark.parametrize("transform", [ax.compile(pure=True), ax.vmap])
def test_a_module_copied_inside_a_transform_sends_gradients_to_the_original(transform, device):
    layer = ax.nn.Linear(2, 1, bias=False).to(device)
    layer.tied = layer.weight
    layer.weight.note = ["kept"]

    def through_a_copy(x):
        twin = copy.deepcopy(layer)
        assert type(twin.weight) is ax.nn.Parameter and twin.tied is twin.weight is not layer.weight
        assert twin.weight.note == ["kept"] and twin.weight.note is not layer.weight.note
        return twin(x)

    transform(through_a_copy)(ax.tensor([[1.0, 2.0]], device=device)).sum().backward()
    close(layer.weight.grad, [[1, 2]], dtype=ax.float32)


def _pickled(x):
    return pickle.loads(pickle.dumps(x))


def _new_leaf(x):
    return ax.tensor(x, requires_grad=True)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, _pickled, _new_leaf])
def test_on_the_tape_a_copy_is_a_leaf_and_only_that_of_a_leaf_loses_nothing(duplicate, device):
    x = leaf([1.0, 2.0], device)
    twin = duplicate(x)
    (twin * x).sum().backward()
    assert x.grad.tolist() == twin.grad.tolist() == [1, 2]
    computed = x * 2
    with ax.no_grad():
        assert duplicate(computed).tolist() == [2, 4]
    twin = duplicate(computed)
    assert twin.is_leaf
    with pytest.raises(RuntimeError, match=HERE):
        (twin * computed).sum().backward()


@pytest.mark.parametrize("name", ["tensor", "elements", "new_tensor", "DoubleTensor"])
def test_on_the_tape_tensor_gives_an_untracked_array_that_no_gradient_passes(name, device):
    x = leaf([1.0, 2.0], device)
    made = DUPLICATES[name](x)
    assert made.numpy().tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="asarray"):
        (made * x).sum().backward()


def test_a_copy_of_an_ndarray_is_a_value(device):
    x = ax.asarray(np.array([1.0, 2.0]), device=device).requires_grad_()
    (_through_xarray(x) * copy.copy(x)).sum().backward()
    close(x.grad, [2, 4])


def test_a_parameter_cannot_cut_off_the_argument_of_a_transform(device):
    with pytest.raises(RuntimeError, match=r"Parameter at .*functional_call"):
        ax.grad(lambda w: (ax.nn.Parameter(w) * w).sum())(ax.ones(2, device=device))
    source = leaf([1.0], device)
    (ax.nn.Parameter(source * 2) * source).sum().backward()
    close(source.grad, [2])


def _stored_in_ndarray(t):
    host = np.zeros(1)
    host[0] = t
    return host[0]


ROW = [0.5, -1.5, 2.0]
LOSSES = {
    "float": float,
    "complex": lambda t: complex(t).real,
    "math": math.exp,
    "cmath": lambda t: cmath.exp(t).real,
    "NumPy scalar": np.float64,
    "element of an ndarray": _stored_in_ndarray,
    "pickle": lambda t: _pickled(t * 1).detach(),
    "new leaf": lambda t: _new_leaf([t]).detach()[0],
    "sparse leaf": lambda t: ax.sparse_coo_tensor([[0]], [t], requires_grad=True).to_dense().detach()[0],
    "correction": lambda t: ax.tensor(ROW).var(correction=t),
    "ord": lambda t: ax.linalg.vector_norm(ax.tensor(ROW), ord=t),
    "label_smoothing": lambda t: F.cross_entropy(ax.tensor([ROW]), ax.tensor([0]), label_smoothing=t - 1),
    "dropout": lambda t: F.dropout(ax.tensor(ROW), t - 1).sum(),
    "p": lambda t: ax.tensor(ROW).norm(t),
}
DERIVATIVES = {
    "tape": lambda f, at, device: gradient(f, at, device),
    "grad": lambda f, at, device: ax.grad(f)(ax.tensor(at, device=device)),
    "jvp": lambda f, at, device: ax.jvp(f, (ax.tensor(at, device=device),), (1.0,))[1],
}


@pytest.mark.parametrize("how", DERIVATIVES)
@pytest.mark.parametrize("name", LOSSES)
def test_a_gradient_that_a_conversion_would_cut_short_raises_and_names_the_line(name, how, kernel_device):
    with pytest.raises(RuntimeError, match=HERE):
        DERIVATIVES[how](lambda t: t * LOSSES[name](t), 1.0, kernel_device)


def _through_a_variable(t):
    y = t * t
    scale = float(y)
    return y / scale


def _through_a_list(t):
    kept = [float(t * t)]
    return t + kept[0]


@pytest.mark.parametrize("how", DERIVATIVES)
@pytest.mark.parametrize("f", [_through_a_variable, _through_a_list, lambda t: t + math.exp(t * t)])
def test_the_number_may_come_back_in_any_way(f, how):
    with pytest.raises(RuntimeError, match=HERE):
        DERIVATIVES[how](f, 1.0, "cpu")


def test_an_input_that_only_a_number_depends_on_does_not_get_zero():
    for differentiate in (ax.grad(math.exp), ax.grad(lambda a: math.exp(a[0]) * a[1]), ax.jacobian(float)):
        with pytest.raises(RuntimeError, match="gradient would be lost"):
            differentiate((1.0, 2.0) if "lambda" in differentiate.__name__ else 1.0)
    a, b = leaf(1.0, "cpu"), leaf(2.0, "cpu")
    with pytest.raises(RuntimeError, match=HERE):
        (math.exp(a) * b).backward()
    (ax.exp(a) * b).backward()
    close(a.grad, 2 * math.e)


def test_a_formula_is_caught_in_a_later_step_too():
    w = leaf(1.0, "cpu")
    (w * w).backward()
    with pytest.raises(RuntimeError, match=HERE):
        (w * math.exp(w)).backward()


@pytest.mark.parametrize("how", DERIVATIVES)
def test_a_number_that_is_only_compared_or_printed_loses_nothing(how, capsys):
    def f(t):
        y = t * t
        size = abs(float(y))
        if math.isnan(y) or float(y) < 0 or size / 2 > 100:
            raise ValueError(f"{size:.1f} is too large")
        print(float(y), "%.1f" % y, math.sqrt(y))  # noqa: UP031
        return y * t

    for _ in range(20):  # Python rewrites code that has run several times
        close(DERIVATIVES[how](f, 2.0, "cpu"), 12)
    assert capsys.readouterr().out.startswith("4.0 4.0 2.0")


def test_a_training_loop_may_log_its_loss_and_afterwards_its_weights(device):
    w, log, total = leaf([0.0], device), [], 0.0
    for _ in range(3):
        error = w - 1
        loss = (error**2).sum()
        log.append(float(loss))
        total += float(loss)
        (loss / 2).backward()
        with ax.no_grad():
            w -= 0.5 * w.grad
        w.grad = None
        log += [float(w), float(abs(w).sum()), math.exp(loss), float(error.sum())]
    assert (w.item(), total, log[::5]) == (0.875, 1.3125, [1, 0.25, 0.0625])


# Each with the value at which a shortcut would skip the argument, and the derivative there.
KEPT = {
    "arange start": (lambda t: ax.arange(t, 2.5), 0.0, 3),
    "arange step": (lambda t: ax.arange(0, 2.5, t), 1.0, 3),
    "linspace": (lambda t: ax.linspace(t, 2, 3), 0.0, 1.5),
    "logspace base": (lambda t: ax.logspace(0, 2, 3, base=t), 1.0, 3),
    "full": (lambda t: ax.full((2,), t), 0.0, 2),
    "add alpha": (lambda t: ax.tensor(ROW).add(ax.tensor(ROW), alpha=t), 1.0, 1),
    "sub_ alpha": (lambda t: t.new_zeros(3).sub_(ax.tensor(ROW), alpha=t), 1.0, -1),
    "pad value": (lambda t: ax.pad(ax.tensor(ROW), (1, 1), value=t), 0.0, 2),
    "normal mean": (lambda t: ax.normal(t, 1.0, (3,)), 0.0, 3),
    "as_subclass": (lambda t: t.as_subclass(ax.Array), 1.0, 1),
    "asarray": (lambda t: ax.asarray(t, requires_grad=True), 1.0, 1),
}


@pytest.mark.parametrize("how", DERIVATIVES)
@pytest.mark.parametrize("name", KEPT)
def test_an_array_in_the_place_of_a_number_keeps_its_gradient(name, how, kernel_device):
    f, at, expected = KEPT[name]
    close(DERIVATIVES[how](lambda t: f(t).sum(), at, kernel_device), expected)


@pytest.mark.parametrize("how", DERIVATIVES)
def test_taking_a_value_on_purpose_is_quiet(how, device):
    def f(t):
        y = t * 2
        assert y.item() == y.tolist() == float(y.detach()) == int(y) == math.floor(y) == math.ceil(y) == 3
        assert y and f"{y} {y:.1f}" == "3.0 3.0" and "3." in str(y) and ax.tensor(y, ax.int64) == 3
        with ax.no_grad():
            assert float(y) == complex(y) == ax.tensor([y]).item() == 3
        return y

    close(DERIVATIVES[how](f, 1.5, device), 2)


def test_a_copy_that_cuts_the_tape_is_caught_in_a_later_step_too():
    w = ax.tensor([1.0, 2.0], requires_grad=True)
    (w * w).sum().backward()
    hidden = w * 3
    with pytest.raises(RuntimeError, match="gradient would be lost"):
        (copy.deepcopy(hidden) * hidden).sum().backward()
