"""Every optimiser and schedule gives PyTorch's values, and each library goes on from the other's state."""

import copy
import inspect

import numpy as np
import pytest

import arrayx as ax

OPTIMIZERS = {
    "SGD": [
        {},
        {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "foreach": False},
        {"momentum": 0.8, "nesterov": True, "maximize": True},
    ],
    "Adam": [
        {},
        {"betas": (0.7, 0.8), "eps": 1e-2, "weight_decay": 0.1, "amsgrad": True},
        {"weight_decay": 0.3, "decoupled_weight_decay": True},
    ],
    "AdamW": [{}, {"weight_decay": 0.3, "maximize": True, "fused": False}],
    "RMSprop": [{}, {"alpha": 0.8, "eps": 1e-2, "momentum": 0.5, "centered": True, "weight_decay": 0.1}],
    "Adagrad": [
        {},
        {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1, "maximize": True},
    ],
    "Adadelta": [{}, {"rho": 0.7, "eps": 1e-2, "weight_decay": 0.1, "maximize": True}],
    "Adamax": [{}, {"betas": (0.7, 0.8), "eps": 1e-2, "weight_decay": 0.1}],
    "RAdam": [
        {"weight_decay": 0.1},
        {"betas": (0.7, 0.9), "weight_decay": 0.3, "decoupled_weight_decay": True},
    ],
    "LBFGS": [
        {"lr": 0.1, "max_iter": 2, "max_eval": 5, "history_size": 3},
        {"max_iter": 1, "max_eval": 20, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "max_iter": 2, "max_eval": 3, "line_search_fn": "strong_wolfe"},
        {"lr": 0.001, "max_iter": 1, "max_eval": 20, "line_search_fn": "strong_wolfe", "history_size": 2},
    ],
}

# Each makes a schedule from the module `lr_scheduler` of either library, and an optimiser.
SCHEDULES = {
    "StepLR": [lambda m, o: m.StepLR(o, 3), lambda m, o: m.StepLR(o, 2, 0.7)],
    "ExponentialLR": [lambda m, o: m.ExponentialLR(o, 0.9)],
    "CosineAnnealingLR": [lambda m, o: m.CosineAnnealingLR(o, 15, 0.001)],
    "CosineAnnealingWarmRestarts": [
        lambda m, o: m.CosineAnnealingWarmRestarts(o, 4),
        lambda m, o: m.CosineAnnealingWarmRestarts(o, 2, 2, 0.0001),
    ],
    "LambdaLR": [
        lambda m, o: m.LambdaLR(o, lambda epoch: 1 / (1 + epoch)),
        lambda m, o: m.LambdaLR(o, [lambda epoch: 0.9**epoch, lambda epoch: epoch / 4]),
    ],
    "MultiplicativeLR": [lambda m, o: m.MultiplicativeLR(o, lambda epoch: 1 - 1 / (3 + epoch))],
    "PolynomialLR": [lambda m, o: m.PolynomialLR(o), lambda m, o: m.PolynomialLR(o, 9, 2.0)],
    "MultiStepLR": [lambda m, o: m.MultiStepLR(o, [8, 0, 3, 8], 0.5)],
    "LinearLR": [lambda m, o: m.LinearLR(o), lambda m, o: m.LinearLR(o, 1.0, 0.0, 9)],
    "ConstantLR": [lambda m, o: m.ConstantLR(o), lambda m, o: m.ConstantLR(o, 0.5, 8)],
    "OneCycleLR": [
        lambda m, o: m.OneCycleLR(o, 0.1, 12),
        lambda m, o: m.OneCycleLR(
            o, [0.1, 0.2], None, 2, 7, 0.25, "linear", True, [0.5, 0.6], three_phase=True
        ),
        lambda m, o: m.OneCycleLR(o, 0.1, 20, cycle_momentum=False, div_factor=5, final_div_factor=2),
    ],
    "ReduceLROnPlateau": [
        lambda m, o: m.ReduceLROnPlateau(o, patience=1),
        lambda m, o: m.ReduceLROnPlateau(o, "max", 0.5, 0, 0.5, "abs", 2, [0.02, 0], 3e-3),
    ],
    "SequentialLR": [
        lambda m, o: m.SequentialLR(o, [m.LinearLR(o, 0.1, total_iters=3), m.CosineAnnealingLR(o, 10)], [3]),
        lambda m, o: m.SequentialLR(o, [m.ConstantLR(o), m.ExponentialLR(o, 0.8), m.LinearLR(o)], [2, 8]),
    ],
}
MEASUREMENTS = [5, 4, 4, 4.2, 3, 3, 6, 3, 3, 2.9999, 7, 7]
REAL, COMPLEX = [[1.0, -2.0], [0.5], [3.0]], [[1 + 0.05j, -1], [0.5j], [2.0]]
STEPS, BREAK = 12, 5


def cases(table):
    found = {f"{name}-{k}": (name, case) for name, listed in table.items() for k, case in enumerate(listed)}
    return pytest.mark.parametrize(("name", "case"), found.values(), ids=found)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Run:
    """A small problem in either library. The second parameter has a gradient on odd steps only."""

    def __init__(self, xp, start, name, settings, schedule=None, device="cpu"):
        self.xp, self.recipe, self.apart = xp, (name, settings, schedule), name != "LBFGS"
        self.params = [xp.tensor(np.array(x), device=device, requires_grad=True) for x in start]
        groups = [{"params": self.params[:2], "lr": 0.05}, {"params": self.params[2:]}]
        self.optimizer = getattr(xp.optim, name)(groups if self.apart else self.params, **settings)
        self.schedule = schedule and schedule(xp.optim.lr_scheduler, self.optimizer)

    def closure(self, step):
        self.optimizer.zero_grad()
        used = self.params[:: 2 if self.apart and step % 2 == 0 else 1]
        loss = sum(abs(x.sin() + 2).sum() for x in used)
        if not self.apart:  # a curved valley, which takes more than these steps
            a, b, c = self.params
            loss = loss + (abs(a - b * b) ** 2).sum() * 20 + (abs(c - a * a) ** 2).sum() * 5
        loss.backward()
        return loss

    def over(self, steps):
        """The parameters, rates and momenta after each step."""
        rows = []
        for step in steps:
            self.optimizer.step(lambda step=step: self.closure(step))
            row = [value for x in self.params for value in x.tolist()]
            if self.schedule:
                self.schedule.step(*MEASUREMENTS[step : step + ("Plateau" in type(self.schedule).__name__)])
                row += self.schedule.get_last_lr()
                row += [g.get("betas", [g.get("momentum")])[0] for g in self.optimizer.param_groups]
            rows.append(row)
        return np.array(rows)

    def carried_to(self, xp):
        """The same run in another library. Only arrayx takes the other's arrays as they are."""
        other = Run(xp, [x.tolist() for x in self.params], *self.recipe)
        for part in ("optimizer", "schedule")[: 1 + bool(self.schedule)]:
            state = copy.deepcopy(getattr(self, part).state_dict())
            getattr(other, part).load_state_dict(with_arrays(state, xp.from_dlpack))
        return other


def with_arrays(tree, convert):
    if type(tree) is dict:
        return {key: with_arrays(value, convert) for key, value in tree.items()}
    if type(tree) is list:
        return [with_arrays(item, convert) for item in tree]
    return convert(tree.cpu()) if isinstance(tree, ax.Array) else tree


def assert_holds(ours, theirs, path="state"):
    """All that PyTorch saves is there, with its value, but for its switches and scratch space."""
    if isinstance(theirs, dict):
        unused = {"foreach", "fused", "capturable", "differentiable", "decoupled_weight_decay", "al"}
        unused |= {"_step_count", "_is_initial", "_get_lr_called_within_step"}
        unused |= {"_last_lr"} if "_schedulers" in path else set()
        for key in theirs.keys() - unused:
            assert_holds(ours[key], theirs[key], f"{path}.{key}")
    elif isinstance(theirs, list | tuple):
        for k, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_holds(*pair, f"{path}.{k}")
    elif theirs is None or isinstance(theirs, str):
        assert ours == theirs, path
    else:
        plain = [x.tolist() if hasattr(x, "tolist") else x for x in (ours, theirs)]
        np.testing.assert_allclose(*plain, rtol=1e-9, atol=1e-12, err_msg=path)


def compare(torch, start, *recipe, device="cpu"):
    ours, theirs = Run(ax, start, *recipe, device=device), Run(torch, start, *recipe)
    np.testing.assert_allclose(ours.over(range(BREAK)), theirs.over(range(BREAK)), rtol=1e-10, atol=1e-12)
    assert_holds(ours.optimizer.state_dict(), theirs.optimizer.state_dict())
    if ours.schedule:
        assert_holds(ours.schedule.state_dict(), theirs.schedule.state_dict())
    runs = [ours, ours.carried_to(torch), theirs.carried_to(ax)]
    expected = theirs.over(range(BREAK, STEPS))
    for run in runs:
        np.testing.assert_allclose(run.over(range(BREAK, STEPS)), expected, rtol=1e-10, atol=1e-12)


@cases(OPTIMIZERS)
@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_an_optimiser(torch, name, case, place):
    for start in (REAL, COMPLEX):
        compare(torch, start, name, case, None, device=place)


@cases(SCHEDULES)
def test_a_schedule(torch, name, case):
    for optimizer in ("SGD", "AdamW", "RMSprop") if name == "OneCycleLR" else ("SGD",):
        compare(torch, REAL, optimizer, {}, case)


@cases(SCHEDULES)
def test_the_state_of_pytorchs_schedule_sets_the_rates_of_a_new_optimiser(torch, name, case):
    ours, theirs = (Run(xp, REAL, "SGD", {}, case) for xp in (ax, torch))
    theirs.over(range(BREAK))
    ours.schedule.load_state_dict(theirs.schedule.state_dict())
    rates = [run.over(range(BREAK, STEPS))[:, -4:] for run in (ours, theirs)]
    np.testing.assert_allclose(*rates, rtol=1e-10, atol=1e-12)


def test_the_arguments_and_defaults_are_pytorchs(torch):
    for table, ours, theirs in [
        (OPTIMIZERS, ax.optim, torch.optim),
        (SCHEDULES, ax.optim.lr_scheduler, torch.optim.lr_scheduler),
    ]:
        for name in table:
            own, wanted = (
                [
                    (p.name, p.default)
                    for p in inspect.signature(getattr(module, name)).parameters.values()
                    if p.name not in ("hints", "foreach", "fused", "capturable", "differentiable")
                ]
                for module in (ours, theirs)
            )
            assert own == wanted, name


def test_every_optimiser_and_schedule_is_compared():
    assert set(OPTIMIZERS) == set(ax.optim.__all__) - {"Optimizer", "lr_scheduler"}
    assert set(SCHEDULES) == set(ax.optim.lr_scheduler.__all__) - {"LRScheduler"}
    for name, listed in SCHEDULES.items():
        assert {type(Run(ax, REAL, "SGD", {}, case).schedule).__name__ for case in listed} == {name}
    assert all(OPTIMIZERS.values())
