"""A compiled function does what the plain one does: always by default, and on a promise with `pure=True`."""

import copy
import dataclasses
import functools
import pickle
import random
import sys
import types
import warnings

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
import arrayx.torch as torch
from arrayx import nn
from tests.helpers import counted

SCALE = 1.0


class Gate(nn.Module):
    open = True

    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(2, 2))
        self.register_buffer("total", ax.zeros(2))
        self.options = {"shift": [1.0]}

    def forward(self, x):
        self.total = self.total + x
        self.last = self.inner(x)
        return self.last * self.total + (self.options["shift"][0] if self.open else -1)


@dataclasses.dataclass(slots=True)
class Config:
    scale: object


def module(wrap, x):
    gate = Gate().to(x.device, x.dtype)
    fast = wrap(gate)
    changes = [
        lambda: None,
        lambda: setattr(gate, "open", False),
        lambda: delattr(gate, "open"),
        lambda: gate.options["shift"].insert(0, 5.0),
        lambda: gate.inner.append(nn.Tanh()),
        lambda: gate.inner.__setitem__(0, nn.Identity()),
        lambda: gate.inner.register_forward_hook(lambda module, args, y: y * 2),
        lambda: gate.inner._forward_hooks.clear(),
        lambda: setattr(gate, "total", x * 7),
    ]
    for change in changes:
        change()
        yield from (fast(x), fast(x), gate.total, gate.last)


def variables(wrap, x):
    global SCALE
    weight, steps, SCALE = x + 1, 0, 1.0

    def helper():
        return SCALE

    @wrap
    def f(x):
        nonlocal weight, steps
        steps += 1
        weight = weight * helper() + steps
        return x * weight

    yield from (f(x), f(x))
    SCALE, weight = 3.0, x * 7
    yield from (f(x), weight, steps)


def arguments(wrap, x):
    @wrap
    def f(state, history, config):
        state["w"] = state.pop("w") * config.scale
        history.append(state["w"].sum())
        config.scale = config.scale + 1
        return Config(state["w"] + 1)

    state, config = {"w": x}, Config(x * 2)
    for given in (config, config, Config(2.0), Config(3.0), config):
        history = []
        yield from (f(state, history, given).scale, state["w"], *history, given.scale)


def numpy_state(wrap, x):
    table, rng, stream = np.ones(2), np.random.default_rng(0), iter(range(9))
    np.random.seed(0), random.seed(0)
    functions = [
        lambda x: x * table + table.sum(),
        lambda x: x + rng.normal(),
        lambda x: x + np.random.rand() + random.random(),
        lambda x: x + next(stream),
    ]
    for f in map(wrap, functions):
        for _ in range(3):
            table *= 2
            yield f(x)


def wrappers(wrap, x):
    options = types.SimpleNamespace(power=2)

    def f(settings, x):
        return ax.sum(x**settings.power)

    fast = wrap(ax.vmap(ax.grad(wrap(functools.partial(f, options)))))
    for options.power in (2, 3, 2):
        yield fast(x + 1)


def logs(wrap, x):
    losses, cache = [], {}

    @wrap
    def f(x):
        if "table" not in cache:
            cache["table"] = x * 3
        losses.append((x * cache["table"]).sum())

    for k in range(1, 4):
        f(x * k)
    yield from losses


def settings(wrap, x):
    w = x.clone().requires_grad_()
    optimizer = ax.optim.SGD([w], lr=0.1)

    @wrap
    def step():
        optimizer.zero_grad()
        (w**4).sum().backward()
        optimizer.step()
        return w * optimizer.param_groups[0]["lr"]

    for key, value in [("lr", 0.1), ("lr", 0.2), ("weight_decay", np.float32(0.5)), ("momentum", 0.9)]:
        optimizer.param_groups[0][key] = value
        yield from (step(), step())


def a_group_alone(wrap, x):
    (group,) = ax.optim.SGD([x.clone().requires_grad_()], lr=0.1).param_groups
    functions = [wrap(lambda x: x * group["weight_decay"]), wrap(lambda x: x * group.get("lr"))]
    for k in range(3):
        group.update(weight_decay=k, lr=k)
        yield from (f(x) for f in functions)


def hidden_reads(wrap, x):
    options = sys.modules["arrayx_test_options"] = types.ModuleType("arrayx_test_options")
    log = []

    @wrap
    def f(x):
        from arrayx_test_options import scale

        log.append("step")
        return x * scale if x.sum() > 3 else x[x > 0] - scale

    try:
        for options.scale in (1.0, 5.0, 7.0):
            yield from (f(x), f(x * 2), len(log))
    finally:
        del sys.modules["arrayx_test_options"]


def parts_of_a_model(wrap, x):
    """The model is never called, and some of its arrays are also held by variables."""
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.BatchNorm1d(2)).to(x.device, x.dtype)
    first = model[0].weight
    f = wrap(lambda x: model[1:](ax.stack([x, x @ model[0].weight, x @ first])).sum(1))
    changes = [
        lambda: None,
        lambda: setattr(model[0], "weight", nn.Parameter(first * 2)),
        lambda: setattr(model[0], "weight", nn.Parameter(first * 3)),
        lambda: setattr(model[0], "weight", nn.Parameter(first * 4)),
        lambda: setattr(model[0], "weight", first),
        lambda: setattr(model[1], "p", 0.1),
        model.eval,
        lambda: model.requires_grad_(False),
        lambda: model.load_state_dict({k: v + 1 for k, v in model.state_dict().items()}, assign=True),
    ]
    for change in changes:
        change()
        yield from (f(x), f(x).requires_grad, model[2].running_mean)


def training(wrap, x):
    model, late = (nn.Linear(2, 2).to(x.device, x.dtype) for _ in range(2))
    optimizer = ax.optim.Adam(model.parameters(), lr=0.1)
    schedule, scaler = ax.optim.lr_scheduler.ExponentialLR(optimizer, 0.5), torch.amp.GradScaler("cpu", 4.0)
    start = optimizer.state_dict()

    @wrap
    def step(x):
        optimizer.zero_grad()
        scaler.scale((late(model(x)) ** 2).sum()).backward()
        optimizer.step()
        return model.bias.grad + schedule.last_epoch

    changes = [
        schedule.step,
        schedule.step,
        lambda: scaler.update(new_scale=2.0),
        lambda: optimizer.add_param_group({"params": late.parameters()}) or late.zero_grad(),
        lambda: optimizer.param_groups.pop(),
        lambda: optimizer.load_state_dict(start),
        lambda: optimizer.state.clear(),
        lambda: model.weight.requires_grad_(False),
    ]
    for change in changes:
        change()
        yield from (step(x), step(x), model.weight.reshape(-1), late.bias)


def generators(wrap, x):
    own, numpy_s, plain = ax.Generator().manual_seed(1), anp.random.default_rng(0), np.random.default_rng(0)
    anp.random.seed(0)
    functions = [
        lambda x, rng: x + ax.rand(2, generator=own, device=x.device) + ax.rand(2, device=x.device),
        lambda x, rng: x + numpy_s.random(2),
        lambda x, rng: x + anp.random.normal(),
    ]
    for f in map(wrap, functions):
        for seed in range(3):
            yield from (f(x, None), f(x, None))
            with ax.random.use_generator(own.manual_seed(seed)):
                yield f(x, None)
    f = wrap(lambda x, rng: x + rng.random())
    yield from (f(x, plain), f(x, plain))


def counter(wrap, x):
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    fast = wrap(Counting())
    yield from [fast(x) for _ in range(20)]


PURE = [module, arguments, settings, a_group_alone, parts_of_a_model, training, generators, counter]
ANY = [*PURE, variables, numpy_state, wrappers, logs, hidden_reads]


@pytest.mark.filterwarnings("ignore:compile.*recorded 10 times")
@pytest.mark.parametrize(("story", "pure"), [(s, False) for s in ANY] + [(s, True) for s in PURE])
def test_it_does_what_the_plain_function_does(story, pure, kernel_device):
    def told(wrap):
        ax.random.manual_seed(0)
        return np.hstack([ax.asarray(y).tolist() for y in story(wrap, ax.ones(2, device=kernel_device))])

    np.testing.assert_allclose(told(ax.compile(pure=pure)), told(lambda f: f), rtol=1e-12)


def test_by_default_each_call_is_one_and_the_same_program(compiled):
    step, x = ax.compile(lambda x, rate: x - rate * ax.sin(x)), ax.ones(3, device=compiled)
    unrelated = x + 1
    x = step(step(x, 0.1), 0.1)
    with counted() as moved:
        for k in range(5):
            x = step(x, 0.1 * k)
    assert (moved["compiles"], moved["compiled_runs"]) == (0, 5)
    with counted() as moved:
        assert unrelated.tolist() == [2, 2, 2]
    assert moved["compiled_runs"] == 1


def test_by_default_nothing_is_compiled_on_cpu():
    x = np.arange(3.0)
    with counted() as moved:
        assert ax.compile(lambda x: x)(x) is x
        assert ax.compile(lambda x: x.sum().item())(ax.asarray(x)) == 3
    assert moved["compiled_runs"] == 0


def test_what_it_does_not_read_or_only_swaps_costs_no_recording(capsys, monkeypatch):
    class Trainer(nn.Module):
        def __init__(self):
            super().__init__()
            self.model, self.epoch, self.history = Gate().double(), 0, []
            self.optimizer = ax.optim.Adam(self.model.parameters())
            self.schedule = ax.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.5)

        @ax.compile(pure=True)
        def step(self):
            self.optimizer.zero_grad()
            self.model(self.batch).sum().backward()
            self.optimizer.step()

    trainer = Trainer()
    for trainer.epoch in range(8):
        monkeypatch.setenv("ARRAYX_LOG_RECORDINGS", str(int(trainer.epoch > 2)))
        trainer.batch = ax.ones(2)
        trainer.step()
        trainer.schedule.step()
        trainer.history.append(trainer.epoch)
    assert not capsys.readouterr().err and trainer.model.total.tolist() == [8, 8]
    assert nn.Module.__getattribute__ is object.__getattribute__


def test_a_reassigned_buffer_keeps_its_history(device):
    gate, x = Gate().to(device, ax.float64), ax.ones(2, device=device, requires_grad=True)
    fast = ax.compile(gate, pure=True)
    fast(x), fast(x * 2)
    gate.total.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_failed_recording_leaves_no_trace():
    state = {"w": ax.ones(2)}

    def f(state):
        state["w"] = state["w"] + 1
        return float(state["w"][0])

    with pytest.raises(TypeError, match="inside compile"):
        ax.compile(f, pure=True)(state)
    assert state["w"].tolist() == [1, 1]


class Owner(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(ax.ones(1))
        self.run = ax.compile(self.forward, pure=True)

    def forward(self, x):
        return x * self.w


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("wrap", [lambda f: f, ax.compile, ax.compile(pure=True)])
def test_a_copy_uses_its_own_weights(duplicate, wrap):
    model, x = wrap(Owner()), ax.ones(1)
    model.run(x), model(x)
    twin = duplicate(model)
    twin.w.data.mul_(5)
    assert [f(x).item() for f in (twin.run, twin, model.run, model)] == [5, 5, 1, 1]


def test_a_compiled_module_is_still_that_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    fast = ax.compile(model, pure=True).eval()
    assert isinstance(fast, nn.Sequential) and fast[0] is model[0] and not model.training
    assert list(nn.Sequential(fast).state_dict()) == ["0.0.weight", "0.0.bias"]
    x = ax.ones(2, dtype=model[0].weight.dtype)
    np.testing.assert_allclose(fast(x).tolist(), model(x).tolist(), rtol=1e-6)


def test_it_says_why_it_records_again_and_warns_once(capsys, monkeypatch):
    monkeypatch.setenv("ARRAYX_LOG_RECORDINGS", "1")
    config = Config(1)
    f = ax.compile(lambda x, config, by: x * by * config.scale, pure=True)
    f(ax.ones(1), config, by=1), f(ax.ones(2), config, by=1), f(ax.ones(2), config, by=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for config.scale in range(2, 60):
            assert f(ax.ones(2), config, by=2).tolist() == [2 * config.scale] * 2
    reasons = [line.partition("because ")[2] for line in capsys.readouterr().err.splitlines()]
    assert reasons[0].startswith("args[0] is another kind of array: float64 of shape (2,)")
    assert reasons[1].startswith("kwargs['by'] has another value, 2")
    assert reasons[2:] == ["Config.scale has changed"] * 9  # the other calls ran the plain function
    assert [("Config.scale" in str(w.message), w.filename) for w in caught] == [(True, __file__)]
