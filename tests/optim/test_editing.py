"""Edits of `state` and `param_groups` take effect, as in PyTorch."""

import collections
import pickle

import numpy as np
import pytest

import arrayx as ax
from arrayx import optim
from tests.helpers import close, leaf


def new_state(optimizer, params, xp):
    optimizer.state = collections.defaultdict(dict)


def new_count(optimizer, params, xp):
    optimizer.state[params[0]]["step"] = xp.tensor(20.0)


def every_count(optimizer, params, xp):
    for state in optimizer.state.values():
        state["step"] += 5


def grown(optimizer, params, xp):
    old, state = params[0], optimizer.state.pop(params[0])
    params[0] = optimizer.param_groups[0]["params"][0] = xp.cat([old, old]).detach().requires_grad_()
    optimizer.state[params[0]] = {key: xp.cat([x, x * 0]) if x.ndim else x for key, x in state.items()}


def replaced(optimizer, params, xp):
    params[1] = optimizer.param_groups[0]["params"][1] = (params[1] * 2).detach().requires_grad_()


def regrouped(optimizer, params, xp):
    first = optimizer.param_groups[0]
    optimizer.param_groups.append({**first, "params": [first["params"].pop()], "lr": 0.3})


EDITS = {
    "clear": lambda optimizer, params, xp: optimizer.state.clear(),
    "delete one": lambda optimizer, params, xp: optimizer.state.pop(params[1]),
    "zero a mean": lambda optimizer, params, xp: optimizer.state[params[0]]["exp_avg"].zero_(),
    "zero a count": lambda optimizer, params, xp: optimizer.state[params[0]]["step"].zero_(),
    "drop a parameter": lambda optimizer, params, xp: optimizer.param_groups[0]["params"].pop(),
    **{edit.__name__: edit for edit in (new_state, new_count, every_count, grown, replaced, regrouped)},
}


def edited_run(xp, edit, wrap=lambda step: step):
    params = [xp.tensor(np.array(x), requires_grad=True) for x in ([1.0, -2.0], [0.5])]
    optimizer = xp.optim.Adam(params, lr=0.1)

    @wrap
    def step():
        optimizer.zero_grad()
        sum(x.sin().sum() for x in params).backward()
        optimizer.step()

    for k in range(6):
        if k == 3:
            edit(optimizer, params, xp)
        step()
    return [value for x in params for value in x.tolist()]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_has_the_effect_that_it_has_in_pytorch(edit):
    expected = edited_run(pytest.importorskip("torch"), EDITS[edit])
    np.testing.assert_allclose(edited_run(ax, EDITS[edit]), expected, rtol=1e-7)
    np.testing.assert_allclose(edited_run(ax, EDITS[edit], ax.compile(pure=True)), expected, rtol=1e-7)


def descend(optimizer, x):
    optimizer.zero_grad()
    (x**2).sum().backward()
    optimizer.step()


def test_a_momentum_that_starts_late_or_again_starts_from_the_gradient(device):
    x = leaf([1.0], device)
    optimizer = optim.SGD([x], lr=0.1, dampening=0.5)
    descend(optimizer, x)
    optimizer.param_groups[0]["momentum"] = 0.9
    descend(optimizer, x)
    close(x, [0.64])
    optimizer.state[x]["momentum_buffer"] = None
    descend(optimizer, x)
    close(x, [0.512])


class Signs(optim.Optimizer):
    """Written as for PyTorch."""

    def __init__(self, params):
        super().__init__(params, {"lr": None, "size": 0.25})

    @ax.no_grad()
    def step(self):
        for group in self.param_groups:
            for x in group["params"]:
                state = self.state[x]
                if len(state) == 0:
                    state.update(step=0, votes=ax.zeros_like(x))
                state["step"] += 1
                x -= group["size"] * state["votes"].add_(x.grad.sign()) / state["step"]


def test_an_optimiser_with_its_own_step_keeps_and_resumes_its_own_state(device):
    x = leaf([1.0], device)
    first, second = Signs([x]), Signs([x])
    descend(first, x)
    second.load_state_dict(pickle.loads(pickle.dumps(first)).state_dict())
    descend(second, x)
    assert (x.tolist(), second.state[x]["step"], second.state[x]["votes"].tolist()) == ([0.5], 2, [2])


def test_a_cosine_schedule_chains_and_follows_a_plain_dict():
    optimizer, schedules = optim.SGD([leaf(1.0, "cpu")], lr=1.0), optim.lr_scheduler
    optimizer.param_groups[0] = dict(optimizer.param_groups[0])
    chain = [schedules.ExponentialLR(optimizer, 0.5), schedules.CosineAnnealingLR(optimizer, 4)]
    for schedule in chain * 2:
        schedule.step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.125)


@pytest.mark.parametrize("wrap", [lambda f: f, ax.compile(pure=True)], ids=["plain", "compiled"])
def test_a_rate_that_is_an_array_is_followed_until_another_is_assigned(wrap, device):
    x, rate = ax.zeros(1, device=device, requires_grad=True), ax.tensor(1.0)
    optimizer = optim.SGD([x], lr=rate)
    x.grad, step, (group,) = ax.ones_like(x), wrap(optimizer.step), optimizer.param_groups
    step()
    rate.fill_(10)
    assert group["lr"] == optimizer.state_dict()["param_groups"][0]["lr"] == 10
    step()
    group["lr"] = 100
    rate.fill_(1000)
    step()
    assert x.item() == -111


def test_an_optimiser_shares_the_groups_of_another():
    x = leaf([0.0], "cpu")
    outer = optim.Optimizer([x], {"lr": 0.1})
    inner = optim.SGD(outer.param_groups)
    outer.param_groups[0]["lr"], x.grad = 2, ax.ones_like(x)
    inner.step()
    assert x.item() == -2


@pytest.mark.parametrize("wrap", [lambda f: f, ax.compile(pure=True)], ids=["plain", "compiled"])
def test_a_change_to_the_dict_that_a_group_was_made_from_is_refused(wrap):
    x = leaf([0.0], "cpu")
    given, x.grad = {"params": (x for _ in range(1)), "lr": 0.5}, ax.ones_like(x)
    optimizer = optim.SGD([given])
    step = wrap(optimizer.step)
    step()
    given["lr"] = 2.0
    with pytest.raises(RuntimeError, match=r"'lr' has changed.*param_groups"):
        step()
    assert x.item() == -0.5 and pickle.loads(pickle.dumps(optimizer)).param_groups[0]["lr"] == 0.5
