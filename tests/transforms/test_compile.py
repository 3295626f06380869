"""`compile(pure=True)` records a function, and does what it did at each later call."""

import copy
import itertools
import queue

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, counted, leaf


def recorded(function):
    """The compiled function, and a list that grows each time its Python runs."""
    runs = []

    def noted(*args, **kwargs):
        runs.append(None)
        return function(*args, **kwargs)

    return ax.compile(noted, pure=True), runs


def test_python_runs_once_for_each_signature(device):
    f, runs = recorded(lambda x, scale=1: {"y": [ax.sum(x * scale), None, "text"]})
    x = ax.asarray([1.0, 2.0], device=device)
    f(x)
    with counted() as moved:
        result = f(x + 0 if device == "cpu" else x)["y"]
    assert (result[0].item(), result[0].device, result[1:]) == (3.0, device, [None, "text"])
    assert (len(runs), moved["compiles"], moved["compiled_runs"] + moved["interpreted_runs"]) == (1, 0, 1)
    assert [f(x, scale=s)["y"][0].item() for s in (2.0, 3.0, 2.0)] == [6.0, 9.0, 6.0]
    assert f(x[:1])["y"][0].item() == 1.0
    assert len(runs) == 4


def test_equal_scalars_of_other_types_or_signs_are_other_signatures():
    f, x = ax.compile(lambda x, s: x * s, pure=True), ax.asarray([1])
    assert [f(x, s).dtype for s in (1, 1.0)] == [ax.int64, ax.float64]
    assert [ax.signbit(f(x, s)).item() for s in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("mode", ["auto", "never"])
@pytest.mark.parametrize("device_name", ["cpu", "xla"])
def test_training_step_matches_the_plain_function(device_name, mode, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", mode)

    def trained(transform):
        w, velocity = leaf([1.0, -2.0], device_name), ax.zeros(2, device=device_name)

        def step(x):
            w.grad = None
            loss = ax.sum((w * x - 1) ** 2)
            loss.backward()
            with ax.no_grad():
                velocity.mul_(0.9).add_(w.grad)
                w.sub_(0.01 * velocity)
            return loss

        step = transform(step)
        data = ax.reshape(ax.arange(8.0, device=device_name), (4, 2))
        return [step(row).item() for row in data] + w.tolist() + w.grad.tolist() + velocity.tolist()

    assert trained(ax.compile(pure=True)) == pytest.approx(trained(lambda f: f))


def test_grad_accumulates_across_calls(device):
    w = leaf([1.0, 2.0], device)
    f = ax.compile(lambda x: ax.sum(w * x).backward(), pure=True)
    x = ax.ones(2, device=device)
    f(x)
    kept = w.grad
    f(x), f(x * 2)
    assert w.grad is kept
    close(kept, [4.0, 4.0])


def test_captured_arrays_are_read_anew(device):
    base = ax.arange(4.0, device=device)
    tail = base[2:]
    f, runs = recorded(lambda: ax.sum(tail) + base[0])
    assert f().item() == 5.0
    base += 1
    assert f().item() == 8.0
    assert len(runs) == 1
    w = ax.ones(2, device=device)
    g = ax.compile(lambda: ax.sum(w), pure=True)
    g()
    w.data = ax.full(3, 2.0, device=device)
    assert g().item() == 6.0


def test_writes_reach_the_original_memory():
    memory, argument = np.zeros(4), np.zeros(3)
    view = ax.from_numpy(memory)[1::2]

    @ax.compile(pure=True)
    def f(x):
        view.add_(1)
        x[0] += 2
        return x

    x = ax.from_numpy(argument)[1:]
    assert f(x) is x and f(x) is x
    assert (memory.tolist(), argument.tolist()) == ([0, 2, 0, 2], [0, 4, 0])


def test_results_do_not_share_memory_with_inputs_or_each_other(device):
    f = ax.compile(lambda x: (x + 1, ax.zeros(2, device=device), x.clone()), pure=True)
    x = ax.zeros(2, device=device)
    for y in f(x):
        y += 5
    assert [y.tolist() for y in (*f(x), x)] == [[1, 1], [0, 0], [0, 0], [0, 0]]


def test_arguments_that_alias_a_written_array_see_the_write(device):
    @ax.compile(pure=True)
    def f(a, b):
        a += 1
        return b * 1

    x, y = ax.zeros(2, device=device), ax.zeros(2, device=device)
    assert f(x, y).tolist() == [0, 0]
    assert f(x, x[::-1]).tolist() == [2, 2]


def test_gradient_flows_through_a_compiled_call(device):
    w, x = leaf([2.0, 3.0], device), leaf([1.0, 4.0], device)
    f, runs = recorded(lambda x: ax.sum(w * x * x) + ax.sum(x.detach()))
    for _ in range(2):
        y = f(x * 1)
        with ax.no_grad():
            w += 10  # the gradient is that of the values as they were
        y.backward()
    close(x.grad, [4 + 24, 24 + 104])
    close(w.grad, [2, 32])
    assert len(runs) == 1
    (first,) = ax.autograd.grad(f(x), x, create_graph=True)
    close(ax.autograd.grad(first.sum(), x)[0], [44, 46])


def test_backward_inside_continues_into_an_outside_history(device):
    x = leaf([1.0, 2.0], device)
    f = ax.compile(lambda h: ax.sum(h * h).backward(), pure=True)
    f(x * 3), f(x * 1)
    close(x.grad, [20.0, 40.0])


def test_tracked_write_to_an_outside_array_keeps_its_history(device):
    x, total = leaf([1.0, 2.0], device), ax.zeros(2, device=device)
    ax.compile(lambda: total.add_(x * x), pure=True)()
    total.sum().backward()
    close(x.grad, [2.0, 4.0])


def test_it_composes_with_the_other_transforms(device):
    f = ax.compile(lambda x: ax.sum(x**3), pure=True)
    rows = ax.asarray([[1.0], [2.0]], device=device)
    close(ax.vmap(ax.grad(f))(rows), [[3.0], [12.0]])
    close(ax.compile(ax.vmap(ax.hessian(f)), pure=True)(rows), [[[6.0]], [[12.0]]])


def _with_cuts(x):
    y = ax.sin(x) * x.detach()
    with ax.no_grad():
        scale = y.sum()
    y[0] = y[0] * scale
    return y * y


TRANSFORMS = {
    "grad": lambda f: ax.grad(lambda x: ax.sum(f(x) ** 2)),
    "jvp": lambda f: lambda x: ax.jvp(f, (x,), (ax.cos(x),))[1],
    "vmap": lambda f: lambda x: ax.vmap(f)(ax.stack([x, 2 * x])).sum(0),
}


@pytest.mark.slow
@pytest.mark.parametrize("names", list(itertools.product(TRANSFORMS, repeat=2)), ids="-".join)
def test_it_nests_at_any_depth_and_its_python_runs_once(names, device):
    def on_tape(f):
        x = leaf([0.5, 1.5], device)
        y = f(x)
        return ax.concat([y, *ax.autograd.grad(y.sum(), x)]).tolist()

    outer, inner = map(TRANSFORMS.get, names)
    f, runs = recorded(_with_cuts)
    expected = on_tape(outer(inner(_with_cuts)))
    for nested in (outer(inner(f)), outer(ax.compile(inner(f), pure=True))):
        np.testing.assert_allclose(on_tape(nested), expected, rtol=1e-12)
    assert len(runs) <= 2  # for a leaf, and for a computed array


def test_a_custom_derivative_and_hooks_hold_through_it(device):
    class Doubled(ax.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return g * factor

    def hooked(x):
        y = x * 1
        y.register_hook(lambda g: g * 5)
        return y

    factor, x = ax.full((), 2.0, device=device), ax.ones(2, device=device)
    f = ax.compile(Doubled.apply, pure=True)
    close(ax.grad(lambda x: f(x).sum())(x), [2, 2])
    factor = factor + 1
    close(ax.grad(lambda x: f(x).sum())(x), [3, 3])
    close(ax.grad(lambda x: ax.compile(hooked, pure=True)(x).sum())(x), [5, 5])


def test_a_hot_signature_outlives_any_number_of_cold_ones(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    f, runs = recorded(lambda x: x + len(x))
    with pytest.warns(RuntimeWarning, match="recorded 10 times"):
        for size in [1] * 3 + list(range(2, 202)) + [1]:
            f(ax.ones(size)), f(ax.ones(size)), f(ax.ones(size))
    assert len(runs) == 1 + 1 + 3 * 199


def test_guards_and_grad_mode_belong_to_the_signature():
    class Switch:
        on = True

    switch, x = Switch(), leaf([1.0], "cpu")

    @ax.compile(pure=True)
    def f(x):
        ax.compile_guard(switch, "on")
        return x * (2 if switch.on else 3)

    assert f(x).requires_grad
    with ax.no_grad():
        assert not f(x).requires_grad
    switch.on = False
    assert f(x).item() == 3


def test_reading_a_value_names_the_line(device):
    x = ax.ones(2, device=device)
    with pytest.raises(TypeError, match=r"test_compile\.py:\d+.*without pure=True"):
        ax.compile(lambda x: x.add_(1) if x.sum() > 0 else x, pure=True)(x)
    assert x.tolist() == [1, 1]


def test_an_escaped_array_says_so():
    kept = queue.SimpleQueue()
    ax.compile(lambda x: kept.put(x + 1), pure=True)(ax.ones(2))
    with pytest.raises(RuntimeError, match="inside compile"):
        kept.get() + 1


def test_a_failed_call_writes_nothing(device):
    x, calls = ax.zeros(3, device=device), ax.zeros((), device=device)

    @ax.compile(pure=True)
    def f(index):
        calls.add_(1)
        x[index] = 1.0

    f(ax.asarray([1], device=device))
    with pytest.raises(IndexError, match="index 7"):
        f(ax.asarray([7], device=device))
    assert (x.tolist(), calls.item()) == ([0, 1, 0], 1)


def test_a_growing_cache_is_not_compiled_for_every_length(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    ax.xla.clear_cache()

    def grown(cache):
        for _ in range(30):  # enough small steps for a program to pay
            cache = (cache + 1) - 1
        return ax.cat([cache, cache.sum(keepdims=True)])

    step, runs = recorded(grown)
    cache = ax.ones(1, device="xla")
    with counted() as growing:
        for _ in range(6):
            cache = step(cache)
    with counted() as settled:
        for _ in range(9):
            last = step(cache)
    assert last.tolist() == [1, 1, 2, 4, 8, 16, 32, 64]
    assert (growing["compiles"], settled["compiles"], len(runs)) == (2, 1, 6 + 3)


def test_large_products_stay_with_blas(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    a = np.random.default_rng(0).random((600, 600))
    f = ax.compile(lambda a: a @ a @ a + 1, pure=True)
    with counted() as moved:
        for _ in range(3):
            close(f(ax.asarray(a)), a @ a @ a + 1)
    assert moved["compiled_runs"] == 0


@pytest.mark.parametrize(("width", "python_runs"), [(64, 1), (2100, 4)])
def test_a_training_step_on_the_host_needs_no_compiler(width, python_runs, monkeypatch):
    """With many weights it runs as written, so that they and their moments do not exist twice."""
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")

    def losses(wrap):
        ax.manual_seed(0)
        model, x = ax.nn.Linear(width, width, dtype=ax.float32), ax.randn(8, width, dtype=ax.float32)
        optimizer = ax.optim.Adam(model.parameters())

        def step():
            optimizer.zero_grad()
            loss = ax.nn.functional.cross_entropy(model(x), ax.arange(8))
            loss.backward()
            optimizer.step()
            return loss

        step, runs = wrap(step)
        return [step().item() for _ in range(3)], len(runs)

    with counted() as moved:
        found, runs = losses(recorded)
    assert found == pytest.approx(losses(lambda f: (f, []))[0], rel=1e-5)
    assert (moved["compiles"], runs) == (0, python_runs)


@pytest.mark.parametrize(
    "copied",
    [
        dict,
        dict.copy,
        copy.copy,
        lambda g: {**g},
        lambda g: dict(reversed(g.items())),
        lambda g: dict(zip(g, g.values())),
        lambda g: {"lr": g.setdefault("lr", 9)},
    ],
)
def test_a_rate_is_followed_however_its_group_is_read(copied):
    (group,) = ax.optim.SGD([leaf([1.0], "cpu")], lr=0.5).param_groups
    scaled = ax.compile(lambda x: x * copied(group)["lr"], pure=True)
    assert [scaled(ax.ones(())).item() for group["lr"] in (0.5, 0.25)] == [0.5, 0.25]
    copied(group)["lr"] = 9
    assert group.rate.item() == 0.25


@pytest.mark.parametrize("make", [ax.numpy.ones, lambda n: ax.asarray(np.ones(n))])
def test_an_element_or_a_total_stays_a_value(make):
    def summary(x):
        return x.sum(), x[0]

    x = make(3)
    for found, plain in zip(ax.compile(summary, pure=True)(x), summary(x)):
        changed = found
        changed += 1
        assert (type(found), found) == (type(plain), plain)


def test_a_small_write_to_a_large_array_copies_nothing(monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    cache = ax.zeros((1000, 1000))
    store = ax.compile(lambda row: cache[7].add_(row).sum(), pure=True)
    with counted() as moved:
        assert [store(ax.ones(1000)).item() for _ in range(3)] == [1000, 2000, 3000]
    assert moved["compiled_runs"] == 0


VIEWS = {
    "of an argument": lambda x, outside: [x[1:].T[::2]],
    "reshaped": lambda x, outside: [x.reshape(-1)[1:]],
    "of a written argument": lambda x, outside: [x.add_(1)[0]],
    "of an outside view": lambda x, outside: [outside[::2]],
    "detached": lambda x, outside: [x.detach()[1:], outside.detach()],
    "of another result": lambda x, outside: [(y := x * 2), y[1], y.detach()],
    "of one temporary": lambda x, outside: [(y := x * 2)[:2], y[1:]],
    "all detached": lambda x, outside: [(y := (x * 2).detach())[:2], y[1:]],
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("turned", [False, True])
def test_a_write_to_a_returned_view_arrives(name, turned, device):
    def written(wrap):
        x, whole = ax.arange(9.0, device=device).reshape(3, 3), ax.zeros(5, device=device)
        outside, seen = whole[1:], []
        f = wrap(lambda x: VIEWS[name](x, outside))
        for _ in range(2):
            results = f(x.T if turned else x)
            for y in results:
                y += 1
            seen += [y.tolist() for y in (*results, x, whole)]
        return seen

    assert written(ax.compile(pure=True)) == written(lambda f: f)


def test_a_returned_view_keeps_its_place_on_the_tape(device):
    f, x = ax.compile(lambda x: (x[1:], (y := x * x), y[:1], x.detach()), pure=True), leaf([1.0, 2.0], device)
    for _ in range(2):
        tail, _, head, cut = f(x)
        (3 * tail + head).sum().backward()
    assert x.grad.tolist() == [4, 6] and not cut.requires_grad
    with pytest.raises(RuntimeError, match="a view of a leaf"):
        tail += 1
    with ax.no_grad():
        tail = f(x)[0]
    with pytest.raises(RuntimeError, match="taken under no_grad"):
        tail += 1
