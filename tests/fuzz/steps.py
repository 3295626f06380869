"""The steps of a program. Each works on NumPy's arrays and on arrayx's, and makes its choices with `rng`."""

import math
import operator
import random

import numpy as np

import arrayx as ax

MAX_SIZE = 600_000
STEP = 1e-6


def _fresh(result):
    """A result as arrayx gives it: an array of its own, in C order."""
    return result if isinstance(result, ax.Array) else np.array(result, order="C")


def _beside(y, x):
    return y.to(x.device) if isinstance(y, ax.Array) else y


def _fitted(xp, y, shape, rng):
    """Something that broadcasts to `shape`: `y` itself or a view of it if possible, since overlap is of interest."""
    if y.ndim <= len(shape) and all(n >= m or n == 1 for n, m in zip(y.shape[::-1], shape[::-1])):
        starts = [rng.randrange(max(n - m, 0) + 1) for n, m in zip(y.shape, shape[len(shape) - y.ndim :])]
        return y[(*(slice(s, s + m) for s, m in zip(starts, shape[len(shape) - y.ndim :])), ...)]
    return _fresh(xp.sum(y) / (y.size + 1))


def _basic_key(shape, rng):
    key = []
    for n in shape:
        kind = rng.random()
        if kind < 0.2 and n:
            key.append(rng.randrange(-n, n))
        elif kind < 0.5:
            key.append(slice(None, None, rng.choice([1, 1, -1])))
        else:
            start, stop = rng.randrange(n // 3 + 1), n - rng.randrange(n // 3 + 1)
            step = rng.choice([1, 1, 1, 2, 3, -1, -2])
            key.append(slice(start, stop, step) if step > 0 else slice(stop - 1, start or None, step))
        if rng.random() < 0.1 and len(shape) < 4:
            key.append(None)
    return (*key, ...)


def _advanced_key(xp, x, rng):
    if not x.size or not x.ndim or rng.random() < 0.3:
        return x > 0.123
    chosen = rng.sample(range(x.ndim), rng.randint(1, min(2, x.ndim)))
    count = rng.randint(1, 4)
    return tuple(
        xp.asarray([rng.randrange(-n, n) for _ in range(count)])
        if axis in chosen
        else slice(None, None, rng.choice([1, -1]))
        for axis, n in enumerate(x.shape)
    )


def _stored(y):
    # NumPy reads an overlapping source first for most writes; arrayx promises it for all.
    return y if isinstance(y, ax.Array) else y.copy()


def view(xp, x, y, rng):
    return x[_basic_key(x.shape, rng)]


def permute(xp, x, y, rng):
    return xp.permute_dims(x, tuple(rng.sample(range(x.ndim), x.ndim)))


def diagonal(xp, x, y, rng):
    if x.ndim < 2:
        return None
    result = xp.linalg.diagonal(x, offset=rng.randint(-1, 1))
    if xp is np:
        result.flags.writeable = True
    return result


def reshape(xp, x, y, rng):
    first = math.gcd(x.size, rng.choice([1, 2, 3, 4, 6, 10]))
    return xp.reshape(x, rng.choice([(x.size,), (first, x.size // first), (x.size // first, 1, first)]))


def gather(xp, x, y, rng):
    return _fresh(x[_advanced_key(xp, x, rng)])


def assign(xp, x, y, rng):
    key = _basic_key(x.shape, rng)
    x[key] = rng.random() if rng.random() < 0.2 else _stored(_beside(_fitted(xp, y, x[key].shape, rng), x))


def scatter(xp, x, y, rng):
    key = _advanced_key(xp, x, rng)
    value = _stored(_beside(_fitted(xp, y, x[key].shape, rng), x))
    x[key] = x[key] + value if rng.random() < 0.3 else value


def update(xp, x, y, rng):
    operand = rng.random() if rng.random() < 0.3 else _stored(_beside(_fitted(xp, y, x.shape, rng), x))
    rng.choice([operator.iadd, operator.isub, operator.imul])(x, operand)


def arithmetic(xp, x, y, rng):
    operand = _beside(_fitted(xp, y, x.shape, rng), x)
    kind = rng.randrange(5)
    if kind == 4:
        return _fresh(xp.where(x > 0.123, x, operand))
    return _fresh([x + operand, x - 0.5 * operand, x * operand, x / (1 + operand * operand)][kind])


def function(xp, x, y, rng):
    return _fresh(rng.choice([xp.tanh, xp.sin, xp.negative, xp.positive])(x))


def reduce(xp, x, y, rng):
    if not x.size:
        return None
    axis = rng.choice([None, *range(x.ndim)])
    return _fresh(rng.choice([xp.mean, xp.max, xp.var])(x, axis=axis, keepdims=rng.random() < 0.5))


def product(xp, x, y, rng):
    if x.ndim < 2 or x.size * x.shape[-2] > 100 * MAX_SIZE or x.size * x.shape[-2] > MAX_SIZE * x.shape[-1]:
        return None
    return _fresh(x @ xp.tanh(x).mT / max(x.shape[-1], 1))


def join(xp, x, y, rng):
    return _fresh(xp.concat([x, x[::-1]])) if x.ndim and 2 * x.size < MAX_SIZE else None


def move(xp, x, y, rng):
    return _fresh(x) if xp is np else x.to("xla" if x.device == "cpu" else "cpu")


def _body(xp, rng, choices):
    """A function of two arrays that takes a few steps which read no value, and returns all its arrays."""
    plan = [(rng.choice(choices), rng.random()) for _ in range(rng.randint(2, 5))]

    def body(x, y):
        arrays = [y, x]
        for step, number in plan:
            own = random.Random(number)
            result = step(xp, *(arrays[newest_first(arrays, own)] for _ in range(2)), own)
            arrays += [] if result is None else [result]
        return arrays

    return body


def newest_first(arrays, rng):
    """A position. The newest arrays are the likeliest, which makes chains of views."""
    return len(arrays) - 1 - int(len(arrays) * rng.random() ** 2)


def weighted(xp, arrays):
    return sum(xp.sum(x * np.cos(np.arange(x.size) + k).reshape(x.shape)) for k, x in enumerate(arrays))


def _compiler(rng):
    return ax.compile(pure=rng.random() < 0.75)


def compiled(xp, x, y, rng):
    """Steps inside `compile`, which may write to its arguments."""
    body, wrap = _body(xp, rng, TRACEABLE), _compiler(rng)

    def last(x, y):
        return _fresh(body(x, y)[-1] * 1)

    return last(x, y) if xp is np else wrap(last)(x, y)


def _turn(xp, y, rng):
    """A loop's body or a branch: steps that may write to its argument, and that read `y` from outside."""
    body = _body(xp, rng, TRACEABLE)

    def turn(carry):
        last = body(carry, _fresh(_beside(y, carry) * 1))[-1]
        return _fresh(xp.tanh(carry + xp.sum(last) / (last.size + 1)))

    return turn


def loop(xp, x, y, rng):
    turn, count, kind = _turn(xp, y, rng), rng.randint(0, 3), rng.randrange(3)
    if xp is np:
        x = x.copy()
        for _ in range(count):
            x = turn(x)
        return x
    if kind == 0:
        return ax.scan(lambda carry, _: (turn(carry), None), x, length=count)[0]
    if kind == 1:
        return ax.fori_loop(0, count, lambda _, carry: turn(carry), x)
    start = ax.asarray(0, device=x.device), x
    return ax.while_loop(lambda state: state[0] < count, lambda state: (state[0] + 1, turn(state[1])), start)[
        1
    ]


def branch(xp, x, y, rng):
    first, second = (_turn(xp, y, rng) for _ in range(2))
    sides = lambda x: first(_fresh(x * 1)), lambda x: second(_fresh(x * 1))
    chosen = xp.sum(x) > 0.123
    return sides[not chosen](x) if xp is np else ax.cond(chosen, *sides, x)


def slope(xp, x, y, rng):
    """A derivative of some steps along one direction: from `grad`, or NumPy's differences on both sides."""
    body, direction = (
        _body(xp, rng, [*TRACEABLE, reshape, branch]),
        np.sin(np.arange(x.size) + 1).reshape(x.shape),
    )

    def loss(x, y):
        return weighted(xp, body(_fresh(x * 1), _fresh(y * 1)))

    if xp is np:
        return differences(lambda step: loss(x + step * direction, y))
    wrap = _compiler(rng)
    gradient = rng.choice([ax.grad(loss), wrap(ax.grad(loss)), ax.grad(wrap(loss))])
    return ax.sum(gradient(x, _beside(y, x)) * direction).item()


def differences(moved):
    """The slopes of `moved(step)` on both sides of 0, or nothing if an element crosses a threshold there."""
    behind, here, ahead = map(moved, (-STEP, 0, STEP))
    slopes = (ahead - here) / STEP, (here - behind) / STEP
    return slopes if abs(np.subtract(*slopes)) <= 1e-3 * (1 + abs(slopes[0])) else ()


TRACEABLE = [view, permute, permute, diagonal, assign, assign, update, update]
TRACEABLE += [arithmetic, function, reduce, product, join]
# Writes come twice, to be more frequent.
COMPUTING = [view, view, permute, diagonal, reshape, gather, assign, assign, scatter, update, update]
COMPUTING += [arithmetic, arithmetic, function, reduce, product, join, move, loop, branch]
STEPS = {step.__name__: step for step in (*COMPUTING, compiled)}
