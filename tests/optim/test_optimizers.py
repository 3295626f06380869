"""Optimisers and schedules against their formulas."""

import copy
import math

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn, optim
from tests.helpers import close, counted, leaf

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.7, 0.8), "eps": 1e-2, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"weight_decay": 0.3}),
    ("RMSprop", {"alpha": 0.8, "eps": 1e-2, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 1e-2, "maximize": True}),
]
every_optimizer = pytest.mark.parametrize(("name", "settings"), SETTINGS)
START = [[1.0, -2.0], [0.5], [3.0]]


class Run:
    """Two groups on a schedule, in either library. The second parameter has a gradient on odd steps only."""

    def __init__(self, xp, name, settings, device="cpu", start=START):
        self.params = [xp.tensor(np.array(x), device=device, requires_grad=True) for x in start]
        groups = [{"params": self.params[:2]}, {"params": self.params[2], "lr": 0.01}]
        self.optimizer = getattr(xp.optim, name)(groups, lr=0.05, **settings)
        self.schedule = xp.optim.lr_scheduler.StepLR(self.optimizer, 7, 0.5)

    def step(self, all_three):
        self.optimizer.zero_grad()
        sum(abs(x.sin() + 2).sum() for x in self.params[:: 1 if all_three else 2]).backward()
        self.optimizer.step()

    def run(self, steps):
        for k in steps:
            self.step(k % 2 == 1)
            self.schedule.step()
        return np.concatenate([x.tolist() for x in self.params])


def by_formula(name, settings, x, rate, steps):
    get, mean, square, largest, velocity = settings.get, 0, 0, 0, 0
    (first, second), decay = get("betas", (0.9, 0.999)), get("weight_decay", 0)
    for count, k in enumerate(steps, 1):
        lr = rate * 0.5 ** (k // 7)
        g = np.cos(x) * (-1 if get("maximize") else 1) + (0 if name == "AdamW" else decay * x)
        if name == "SGD":
            mean = g if count == 1 else get("momentum", 0) * mean + (1 - get("dampening", 0)) * g
            x = x - lr * (g + get("momentum") * mean if get("nesterov") else mean)
            continue
        if name == "RMSprop":
            mean, square = 0.8 * mean + 0.2 * g, 0.8 * square + 0.2 * g * g
            velocity = get("momentum") * velocity + g / (np.sqrt(square - mean**2) + get("eps"))
            x = x - lr * velocity
            continue
        if name == "Adagrad":
            square = square + g * g
            x = x - lr / (0.9 + 0.1 * count) * g / (np.sqrt(square + 0.5) + get("eps"))
            continue
        mean, square = first * mean + (1 - first) * g, second * square + (1 - second) * g * g
        largest = np.maximum(largest, square) if get("amsgrad") else square
        x = x * (1 - lr * decay * (name == "AdamW"))
        x = x - lr * mean / (1 - first**count) / (np.sqrt(largest / (1 - second**count)) + get("eps", 1e-8))
    return x


@every_optimizer
def test_twenty_steps_match_the_formulas(name, settings, device):
    plans = zip(START, (0.05, 0.05, 0.01), (range(20), range(1, 20, 2), range(20)))
    expected = np.concatenate([by_formula(name, settings, np.array(x), *plan) for x, *plan in plans])
    close(Run(ax, name, settings, device).run(range(20)), expected)


@every_optimizer
def test_a_compiled_step_matches_and_follows_the_rate_without_recording_again(name, settings, kernel_device):
    run, recordings = Run(ax, name, settings, kernel_device), []
    step = run.step
    run.step = ax.compile(lambda all_three: (recordings.append(all_three), step(all_three))[1], pure=True)
    run.run(range(4))
    recordings.clear()
    with counted() as moved:
        result = run.run(range(4, 20))
    assert (recordings, moved["compiles"]) == ([], 0)
    close(result, Run(ax, name, settings).run(range(20)))


@pytest.mark.parametrize(("name", "settings"), [SETTINGS[k] for k in (0, 4, 6)])
def test_a_compiled_step_follows_a_cycling_momentum_without_recording_again(name, settings, kernel_device):
    runs, recordings = [Run(ax, name, settings, place) for place in (kernel_device, "cpu")], []
    for run in runs:
        run.schedule = optim.lr_scheduler.OneCycleLR(run.optimizer, 0.1, 12)
    step = runs[0].step
    runs[0].step = ax.compile(lambda _: (recordings.append(1), step(True))[1], pure=True)
    runs[0].run(range(3))
    recordings.clear()
    close(runs[0].run(range(9)), copy.deepcopy(runs[1]).run([1] * 12))
    assert not recordings


def test_a_changing_rate_does_not_recompile_a_lazy_step(compiled):
    run = Run(ax, "AdamW", {}, compiled)
    run.run(range(4))
    with counted() as moved:
        run.run(range(4, 20))
    assert moved["compiles"] == 0 and moved["compiled_runs"] >= 16


@pytest.mark.parametrize("library", ["arrayx", "torch"])
@pytest.mark.parametrize(("name", "settings"), [SETTINGS[1], SETTINGS[4]])
def test_a_run_resumes_from_its_state(library, name, settings, device):
    first = Run(pytest.importorskip(library), name, settings)
    first.run(range(9))
    second = Run(ax, name, settings, device, [x.tolist() for x in first.params])
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.schedule.load_state_dict(first.schedule.state_dict())
    third, expected = copy.deepcopy(second), first.run(range(9, 20))
    close(second.run(range(9, 20)), expected)
    close(third.run(range(9, 20)), expected)


def test_state_follows_a_model_that_moves(device):
    layer = nn.Linear(2, 1)
    optimizer = optim.Adam(layer.parameters(), lr=0.5)
    before = layer.to(device, ax.float64).bias.item()

    def step():
        optimizer.zero_grad()
        layer(ax.ones(2)).backward()
        optimizer.step()

    fast = ax.compile(step, pure=True)
    fast(), fast()
    assert layer.bias.item() == pytest.approx(before - 1)
    assert (
        optimizer.state[layer.bias]["exp_avg"].device == device and optimizer.state[layer.bias]["step"] == 2
    )


def test_other_settings_reach_a_compiled_step_and_a_schedule_refuses_to_be_compiled():
    x = leaf(1.0, "cpu")
    optimizer = optim.SGD([x], lr=0.5)
    x.grad, step = ax.zeros(()), ax.compile(optimizer.step, pure=True)
    step()
    optimizer.param_groups[0].update(weight_decay=1.0, lr=0.25)
    step()
    assert x.item() == 0.75
    with pytest.raises(RuntimeError, match="use it outside"):
        ax.compile(optim.lr_scheduler.StepLR(optimizer, 1).step, pure=True)()


def test_small_gradients_of_halves_take_steps_of_the_right_size(device):
    x = ax.ones(2, dtype=ax.float16, device=device, requires_grad=True)
    optimizer = optim.Adam([x], lr=0.25)
    x.grad = ax.full_like(x, 1e-4)
    optimizer.step()
    assert (x.dtype, x.tolist()) == (ax.float16, [0.75, 0.75])


@every_optimizer
@pytest.mark.parametrize("dtype", [ax.float16, ax.bfloat16], ids=str)
def test_a_step_of_halves_is_that_of_float32_rounded_once(name, settings, dtype, kernel_device):
    start, grad = (
        ax.asarray(row, device=kernel_device).to(dtype)
        for row in np.random.default_rng(0).normal(size=(2, 99))
    )
    results = []
    for x in (start.float(), start):
        x.requires_grad_().grad = grad.to(x.dtype)
        optimizer = getattr(optim, name)([x], lr=0.01, **settings)
        optimizer.step()
        results.append([value.tolist() for value in (x.to(dtype), *optimizer.state[x].values())])
    assert results[0] == results[1]


def test_the_cosine_schedule():
    optimizer = optim.SGD([leaf(1.0, "cpu")], lr=1.0)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=4, eta_min=0.2)
    for k in range(7):
        assert schedule.get_last_lr() == [pytest.approx(0.6 + 0.4 * math.cos(math.pi * k / 4))]
        schedule.step()


def test_bad_arguments_are_refused():
    x = leaf([1.0], "cpu")
    for call, error, words in [
        (lambda: optim.SGD(x), TypeError, "expected a list"),
        (lambda: optim.SGD([]), ValueError, "no parameters"),
        (lambda: optim.SGD([x * 2]), ValueError, "only a leaf"),
        (lambda: optim.SGD([{"params": [x]}, {"params": [x]}]), ValueError, "more than once"),
        (lambda: optim.Adam([x], differentiable=True), ValueError, "cannot be differentiated"),
        (lambda: optim.RMSprop([x], alpah=0.5), TypeError, "unexpected keyword argument 'alpah'"),
        (lambda: optim.Adagrad([x], lr_decay=-1), ValueError, "lr_decay must be"),
        (lambda: optim.Adam([x], lr=-1), ValueError, "lr must be"),
        (lambda: optim.Adam([x], betas=(0.9, 1)), ValueError, "betas must be"),
        (
            lambda: optim.Adam([x]).load_state_dict(optim.SGD([x]).state_dict()),
            ValueError,
            "not the state of Adam",
        ),
    ]:
        with pytest.raises(error, match=words):
            call()
