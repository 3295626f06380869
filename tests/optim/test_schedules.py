"""However a schedule is resumed, it gives the rates of the run that was not interrupted, to the last bit."""

import io
import math
import pickle

import pytest

import arrayx as ax
from arrayx.optim import lr_scheduler as schedules

EPOCHS = 9


class Compounding(schedules.LRScheduler):
    def get_lr(self):
        return [rate * (self.last_epoch + 1) / (self.last_epoch + 2) for rate in self.get_last_lr()]


class Harmonic(schedules.LRScheduler):
    def get_lr(self):
        return [base / (self.last_epoch + 2) for base in self.base_lrs]


def warm_up(epoch):
    return min(epoch / 8, 1)


def warm_up_then_decay(optimizer, **options):
    parts = [schedules.LinearLR(optimizer, 0.1, total_iters=3), schedules.ExponentialLR(optimizer, 0.9)]
    return schedules.SequentialLR(optimizer, parts, [3], **options)


def one_cycle(optimizer, **options):
    return schedules.OneCycleLR(optimizer, [1.0, 0.3], 20, **options)


# name: the classes and arguments of the schedules that are stepped together
PLANS = {
    "step": [(schedules.StepLR, 3, 0.7)],
    "exponential": [(schedules.ExponentialLR, 0.9)],
    "cosine": [(schedules.CosineAnnealingLR, 6, 0.01)],
    "lambda": [(schedules.LambdaLR, warm_up)],
    "own, from the rates": [(Compounding,)],
    "own, from the bases": [(Harmonic,)],
    "linear": [(schedules.LinearLR, 0.2, 0.9, 5)],
    "constant": [(schedules.ConstantLR, 0.5, 6)],
    "milestones": [(schedules.MultiStepLR, [2, 2, 5], 0.7)],
    "sequence": [(warm_up_then_decay,)],
    "one cycle": [(one_cycle,)],
    "chained": [(schedules.StepLR, 2, 0.7), (schedules.ExponentialLR, 0.9)],
}
every_plan = pytest.mark.parametrize("plan", PLANS)


def group(rate):
    return {"params": [ax.zeros(1, requires_grad=True)], "lr": rate}


def optimizer_of(rates=(1.0, 0.3)):
    return ax.optim.SGD(list(map(group, rates)))


def made(plan, optimizer, **options):
    return [kind(optimizer, *args, **options) for kind, *args in PLANS[plan]]


def rates_over(epochs, chain):
    """The rates now, and after each of some more epochs."""
    seen = []
    for epoch in range(epochs + 1):
        for schedule in chain if epoch else ():
            schedule.step()
        seen.append([group["lr"] for group in chain[0].optimizer.param_groups])
        assert chain[0].get_last_lr() == seen[-1]
    return seen


def stored(state):
    stream = io.BytesIO()
    ax.save(state, stream)
    return ax.load(io.BytesIO(stream.getvalue()))


def interrupted(plan, epoch):
    """The states at an epoch, and the rates from there on."""
    chain = made(plan, optimizer := optimizer_of())
    rates_over(epoch, chain)
    states = optimizer.state_dict(), [schedule.state_dict() for schedule in chain]
    expected = rates_over(EPOCHS, chain)
    return *stored(states), expected


def as_first_released(optimizer_state, states):
    for saved in optimizer_state["param_groups"]:
        del saved["lr_epoch"]
    for state in states:
        del state["_present_lrs"]
        state.pop("lr_lambdas", None)


@every_plan
@pytest.mark.parametrize("old", [False, True], ids=["new state", "old state"])
def test_states_are_loaded_in_any_order_or_the_schedules_alone(plan, old):
    orders = [
        "make optimizer schedule",
        "make schedule optimizer",
        "optimizer make schedule",
        "make schedule",
    ]
    if old and (len(PLANS[plan]) > 1 or plan == "own, from the rates"):
        orders = orders[:2]  # the others need the rates, which an old schedule's state lacks
    for epoch in range(8):
        optimizer_state, states, expected = interrupted(plan, epoch)
        if old:
            as_first_released(optimizer_state, states)
        for order in orders:
            optimizer = optimizer_of((0.5, 0.5))
            for action in order.split():
                if action == "make":
                    chain = made(plan, optimizer)
                elif action == "optimizer":
                    optimizer.load_state_dict(optimizer_state)
                else:
                    for schedule, state in zip(chain, states):
                        schedule.load_state_dict(state)
            assert rates_over(EPOCHS, chain) == expected, (epoch, order)


@every_plan
def test_last_epoch_resumes_with_a_new_or_a_loaded_optimiser(plan):
    for epoch in range(1, 8):
        state, states, expected = interrupted(plan, epoch)
        anew = rates_over(EPOCHS, made(plan, optimizer_of(), last_epoch=epoch - 1))
        # With nothing saved, the schedules of a chain catch up one after the other, and so round differently.
        assert anew == (expected if len(states) == 1 else [pytest.approx(row, rel=1e-15) for row in expected])
        for old in (False, True)[: 3 - len(states)]:
            if old:
                as_first_released(state, states)
            for skipped in (0, 1):  # saved after the schedule's step, or before it
                optimizer = optimizer_of()
                optimizer.load_state_dict(state)
                chain = made(plan, optimizer, last_epoch=epoch - 1 + skipped)
                assert rates_over(EPOCHS - skipped, chain) == expected[skipped:], (epoch, old, skipped)


@every_plan
def test_a_run_that_is_resumed_at_every_epoch(plan):
    state, _, expected = interrupted(plan, 0)
    for epoch in range(EPOCHS):
        optimizer = optimizer_of()
        optimizer.load_state_dict(state)
        assert rates_over(0, made(plan, optimizer, last_epoch=epoch)) == [expected[epoch + 1]]
        state = optimizer.state_dict()


@pytest.mark.parametrize("plan", [plan for plan in PLANS if plan != "one cycle"])  # which refuses one
@pytest.mark.parametrize("steps_since", [0, 2])
def test_a_group_that_is_added_later_follows_and_resumes(plan, steps_since):
    chain = made(plan, optimizer := optimizer_of([1.0]))
    rates_over(2, chain)
    optimizer.add_param_group(group(0.3))
    rates_over(steps_since, chain)
    state, states = optimizer.state_dict(), [schedule.state_dict() for schedule in chain]
    pickled, expected = pickle.loads(pickle.dumps(chain)), rates_over(EPOCHS, chain)
    assert len({rates[1] for rates in expected}) > 1
    if plan in ("cosine", "lambda", "own, from the bases"):
        assert expected[1:] == interrupted(plan, 2 + steps_since)[2][1:]
    (optimizer := optimizer_of()).load_state_dict(state)
    for schedule, saved in zip(chain := made(plan, optimizer), states):
        schedule.load_state_dict(saved)
    assert rates_over(EPOCHS, chain) == rates_over(EPOCHS, pickled) == expected


def test_a_rate_that_was_set_by_hand_is_kept():
    (schedule,) = made("exponential", optimizer := optimizer_of([1.0]))
    schedule.step()
    optimizer.param_groups[0]["lr"] = 0.5
    (alone,) = made("exponential", optimizer_of([1.0]))
    alone.load_state_dict(schedule.state_dict())
    (loaded := optimizer_of([1.0])).load_state_dict(optimizer.state_dict())
    assert (
        rates_over(1, [alone]) == rates_over(1, made("exponential", loaded, last_epoch=0)) == [[0.5], [0.45]]
    )


def test_the_numbers_of_a_callable_object_are_saved():
    class Decay:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, epoch):
            return self.factor**epoch

    old, new = (schedules.LambdaLR(optimizer_of([1.0]), Decay(factor)) for factor in (0.5, 1))
    new.load_state_dict(stored(old.state_dict()))
    assert rates_over(2, [new]) == [[1], [0.5], [0.25]]


@pytest.mark.parametrize("plan", ["step", "exponential", "cosine", "lambda"])
def test_a_schedule_of_pytorch_is_resumed(plan):
    torch = pytest.importorskip("torch")
    ((kind, *args),) = PLANS[plan]
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    theirs = getattr(torch.optim.lr_scheduler, kind.__name__)(optimizer, *args)
    optimizer.step()
    rates_over(3, [theirs])
    (loaded := optimizer_of([0.5])).load_state_dict(optimizer.state_dict())
    chains = made(plan, optimizer_of([0.5])), made(plan, loaded, last_epoch=2)
    chains[0][0].load_state_dict(theirs.state_dict())
    expected = rates_over(3, [theirs])
    for chain in chains:
        assert all(math.isclose(a, b) for (a,), (b,) in zip(rates_over(3, chain), expected))


def test_a_plateau_lowers_the_rates_down_to_their_floors_and_resumes():
    first, second = (
        schedules.ReduceLROnPlateau(optimizer_of(), factor=0.5, patience=1, min_lr=[0, 0.1]) for _ in range(2)
    )
    for loss in (3, 2, 2, math.nan, 2):
        first.step(ax.tensor(float(loss), requires_grad=True))
    second.load_state_dict(stored(first.state_dict()))
    assert second.get_last_lr() == [0.5, 0.15]
    second.step(2)
    assert second.get_last_lr() == [0.25, 0.1]


def test_bad_arguments_are_refused():
    optimizer, plain = optimizer_of(), ax.optim.Adagrad([group(1.0)])
    cycle, plateau = schedules.OneCycleLR(optimizer, 1.0, 1), schedules.ReduceLROnPlateau(optimizer)
    for call, words in [
        (lambda: [cycle.step(), cycle.step()], "the cycle has 1"),
        (lambda: schedules.OneCycleLR(optimizer, 1.0, epochs=2), "steps_per_epoch"),
        (lambda: schedules.OneCycleLR(optimizer, [1.0], 5), "1 values, for 2 groups"),
        (lambda: schedules.OneCycleLR(plain, 1.0, 5), "Adagrad has no momentum"),
        (lambda: schedules.LinearLR(optimizer, 0), "start_factor must be"),
        (lambda: schedules.ConstantLR(optimizer, 2), "factor must be"),
        (lambda: schedules.ReduceLROnPlateau(optimizer, "least"), "mode must be"),
        (lambda: schedules.SequentialLR(optimizer, [cycle, plateau], [1]), "goes by the epoch"),
        (lambda: schedules.SequentialLR(optimizer, [cycle], [1]), "a milestone between"),
        (lambda: schedules.SequentialLR(plain, [cycle], []), "another optimiser"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
