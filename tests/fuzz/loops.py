"""Programs with Python loops that repeat, nearly repeat, nest, and let values out: `python -m tests.fuzz.loops`."""

import argparse
import random

import numpy as np

import arrayx as ax

SIZE = 12


def _statement(rng, uneven):
    """A function of the namespace, the state, and the numbers of the turns."""
    a, b, c = (rng.choice("uvw") for _ in range(3))
    step, shift, every, special = (
        rng.choice([0, 1, 1, 5]),
        rng.randrange(SIZE),
        rng.randint(2, 9),
        rng.randrange(30),
    )

    def at(i, j, limit=SIZE):
        return (step * i + j + shift) % limit

    def blend(xp, s, i, j):
        s[a] = xp.sin(s[b]) * 0.5 + s[c] * (0.4 - 0.001 * step * i)

    def row(xp, s, i, j):
        s[a][at(i, j)] = s[b][:, at(j, i)] * 0.5 + 0.1

    def element(xp, s, i, j):
        s[a][at(i, j), at(j, i)] -= 0.3 * xp.tanh(s[b][at(i + 1, j), j % SIZE])

    def window(xp, s, i, j):
        k = at(i, j, SIZE - 5)
        s[a][k : k + 5 : 2, ::-1] = s[b][k + 1 : k + 4] * 0.9

    def overlap(xp, s, i, j):
        s[a][at(i, j), 1:] = s[a][at(i, j), :-1]

    def triangle(xp, s, i, j):
        k = at(i, j)
        s[a][k, k] = xp.tanh(s[b][k, :k] @ s[c][:k, k])

    def prefix(xp, s, i, j):
        k = at(i, j, SIZE + 1)
        s[a][at(j, i), :k] += 0.1 * s[b][:k, j % SIZE][::-1] * s[c][0, SIZE - k :]

    def corner(xp, s, i, j):
        k = at(i, j)
        s[a][k:, k:] -= 0.05 * xp.tanh(s[b][k:, :k] @ s[c][k:, :k].T + s[b][k:, k, None])

    def tail(xp, s, i, j):
        k = at(i, j)
        part = xp.sin(s[b][k:, 1:3])
        part[0] = 0.5
        s[a][k:, k] = xp.sum(part, axis=1) * 0.3 + xp.mean(s[c][k, k:] * xp.ones(SIZE - k)) * 0.1
        s[c][:k:2, 0] = 0.1

    def swap(xp, s, i, j):
        s[a], s[b] = s[b], s[a]

    def total(xp, s, i, j):
        s["total"] = s["total"] * 0.9 + s[a][at(i, j), 0]

    def invariant(xp, s, i, j):
        s[a] = s[a] * xp.cos(s["fixed"].T)

    def listed(xp, s, i, j):
        s[a] = s[a] * 0.5 + s["rows"][at(i, j)]

    def earlier(xp, s, i, j):
        s[a] = s[a] * 0.5 + s["kept"][-min(every // 2, len(s["kept"]))] * 0.3

    def keep(xp, s, i, j):
        s["kept"].append(s[a][at(i, j)] * 1)

    def keep_some(xp, s, i, j):
        if i % every == 1:
            s["kept"].append(xp.sum(s[a], axis=0))

    def keep_one(xp, s, i, j):
        value = s[a][0] * 2
        s[b] = s[b] * 0.5 + value * 0.1
        if i == special:
            s["kept"].append(value)

    def odd_one(xp, s, i, j):
        s[a] = s[b if i == special else c] * 0.75

    def odd_operation(xp, s, i, j):
        s[a] = s[a] - 0.1 if i == special else s[a] + 0.1

    def indexed(xp, s, i, j):
        s[a][s["order"][:3]] = s[b][s["order"][at(i, j)]] * 0.5

    kinds = [blend, row, element, window, overlap, triangle, swap, total, invariant, listed, earlier, keep]
    kinds += [keep_some, keep_one, odd_one, odd_operation, indexed, blend, row, element]
    return rng.choice(kinds + [prefix, corner, tail] * 2 * uneven)


def program(seed, uneven):
    rng = random.Random(seed)
    loops = [
        (
            rng.choice([5, 9, 30, 45]),
            rng.choice([0, 0, 6, 9][: 3 + uneven]),
            *[[_statement(rng, uneven) for _ in range(rng.randint(1, 4))] for _ in "oi"],
        )
        for _ in range(rng.randint(1, 2))
    ]
    axis, direction = rng.randrange(2), rng.choice([1, -1])

    def run(xp, x, order):
        state = {
            "u": x[0] * 1,
            "v": x[1] * 1,
            "w": x[2] * 1,
            "fixed": x[0],
            "total": xp.sum(x),
            "order": order,
        }
        state.update(kept=[x[0, 0] * 1], rows=[x[1, k] * k for k in range(SIZE)])
        for turns, inner_turns, outer, inner in loops:
            for i in range(turns // 2 if inner_turns else turns):
                for statement in outer:
                    statement(xp, state, i, 0)
                for j in range(6 if inner_turns == 6 else min(i, inner_turns)):
                    for statement in inner:
                        statement(xp, state, i, j)
        kept = state["kept"]
        return (
            state["u"],
            state["v"],
            state["total"],
            xp.stack(kept[::direction], axis=axis),
            kept[len(kept) // 2],
        )

    return run


def check(seed, device, uneven=False):
    """`compile` gives NumPy's values; and inside or outside of it, the gradient is that of the plain loops."""
    run, rng = program(seed, uneven), np.random.default_rng(seed)
    data, order = rng.uniform(-1, 1, (3, SIZE, SIZE)), rng.permutation(SIZE)
    x, positions = ax.asarray(data, device=device), ax.asarray(order, device=device)

    def close(found, expected):
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-9, atol=1e-9, err_msg=f"seed {seed}")

    def loss(x, positions=positions):
        return sum(ax.sum(ax.sin(y)) for y in run(ax, x, positions))

    plain = np.asarray(ax.grad(loss)(ax.asarray(data), ax.asarray(order)))
    if seed % 3 == 0:
        expected = run(np, data, order)
        for pure in (True, False):
            found = ax.compile(lambda x: run(ax, x, positions), pure=pure)(x)
            for pair in zip(found, expected, strict=True):
                close(*pair)
    else:
        wrap = ax.compile(pure=True)
        close((wrap(ax.grad(loss)) if seed % 3 == 1 else ax.grad(wrap(loss)))(x), plain)
    close(x, data)


if __name__ == "__main__":
    from arrayx._transforms.rolling import dependences, passes

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="xla")
    parser.add_argument(
        "--uneven", action="store_true", help="with more slices and loops that change their length"
    )
    options = parser.parse_args()
    passes.MIN_WORK = dependences.MIN_WORK = 24  # so that short loops are rolled too
    for seed in range(options.seed, options.seed + options.count):
        check(seed, options.device, options.uneven)
    print(f"{options.count} programs agree")
