"""Drawing programs, running them, and comparing the runs."""

import random
from functools import cache

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies as st

import arrayx as ax
from tests.fuzz.steps import COMPUTING, STEPS

SMALL = [(6,), (4, 4), (3, 4), (2, 3, 4)]
LARGE = [(20_000,), (132, 132), (372, 372)]  # these are donated, recycled and read through their sources
NAMES = [step.__name__ for step in COMPUTING] + [
    "drop",
    "drop",
    "read",
    "read",
    "snapshot",
    "sync",
    "backward",
]
STEP = 1e-6


def programs(shapes):
    """The starting arrays' shape, whether they are tracked, and steps: a name, and a seed for its choices."""
    # Three bytes for each step: Hypothesis draws those several times faster than a list of tuples.
    steps = st.binary(min_size=12, max_size=60).map(_steps)
    return st.tuples(st.sampled_from(shapes), st.booleans(), steps)


def _steps(data):
    return [(NAMES[name % len(NAMES)], 256 * high + low) for name, high, low in zip(*[iter(data)] * 3)]


def _loss(xp, arrays):
    """A weighted sum of the arrays. With arrayx, it is differentiated."""
    total = 0.0
    for k, x in enumerate(arrays):
        if xp is ax and not x.requires_grad:
            continue
        weights = np.cos(np.arange(x.size) + k).reshape(x.shape)
        term = xp.sum(x * weights)
        total = total + (term if xp is np else term.cpu())
    if isinstance(total, ax.Array):
        total.backward(retain_graph=True)
    return total


def run(xp, steps, start):
    """What the program reads, and its loss at each `backward` step and at the end. `start` is left alone."""
    arrays, seen, losses = [start[0, ...] * 1, start[1, ...] * 1], [], []
    for name, number in steps:
        rng = random.Random(number)
        # The newest arrays are the likeliest, which makes chains of views.
        k, other = (len(arrays) - 1 - int(len(arrays) * rng.random() ** 2) for _ in range(2))
        if name in STEPS:
            result = STEPS[name](xp, arrays[k], arrays[other], rng)
            arrays += [] if result is None else [result]
            del result
        elif name == "drop":
            arrays = arrays[:k] + arrays[k + 1 :] or arrays
        elif name == "backward":
            losses.append(_loss(xp, arrays[k:]))
        elif xp is np:
            seen += [] if name == "sync" else [arrays[k].copy()]
        elif name == "sync":
            ax.sync()
        elif name == "snapshot" and arrays[k].device != "cpu":
            seen.append(arrays[k].numpy(force=True))  # NumPy sees this memory to the end
        else:
            seen.append(np.array(arrays[k].detach()))
    losses.append(_loss(xp, arrays))
    return [*seen, *(x if xp is np else x.numpy(force=True) for x in arrays)], losses


@cache
def _start(shape):
    return np.random.default_rng(0).uniform(-1, 1, (2, 2, *shape))


def check(program, configurations, set_mode):
    """On each device and ARRAYX_COMPILE mode, values match NumPy's, and gradients its finite differences."""
    shape, tracked, steps = program
    data, direction = _start(shape)
    expected, losses = run(np, steps, data)
    slopes = _slopes(steps, data, direction, sum(losses)) if tracked else ()
    for device, mode in configurations:
        set_mode(mode)
        start = ax.tensor(data, device=device, requires_grad=tracked)
        for actual, wanted in zip(run(ax, steps, start)[0], expected, strict=True):
            assert actual.shape == wanted.shape, (device, mode)
            assert (np.abs(actual - wanted) <= 1e-8 * (1 + np.abs(wanted))).all(), (device, mode)
        if slopes:
            slope = 0.0 if start.grad is None else np.sum(start.grad.numpy() * direction)
            assert abs(slope - np.mean(slopes)) <= 1e-5 * (1 + abs(slope)) + abs(np.subtract(*slopes)), (
                device,
                mode,
            )
    return bool(slopes)


def _slopes(steps, data, direction, loss):
    """The differences on both sides, or nothing if a step moved an element across a threshold."""
    ahead, behind = (sum(run(np, steps, data + s * direction)[1]) for s in (STEP, -STEP))
    slopes = (ahead - loss) / STEP, (loss - behind) / STEP
    return slopes if abs(np.subtract(*slopes)) <= 1e-3 * (1 + abs(slopes[0])) else ()


def fuzz(count, shapes, configurations, set_mode, start=0, shrink=True):
    """Check `count` programs. Returns how many ran, and how many of them had their gradient checked."""
    outcomes = []

    @seed(start)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    @given(programs(shapes))
    def one(program):
        outcomes.append(check(program, configurations, set_mode))

    one()
    return len(outcomes), sum(outcomes)
