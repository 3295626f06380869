"""Loops and branches give what Python's own give, on every device and under every transform."""

from functools import partial

import numpy as np
import pytest

import arrayx as ax
from arrayx._transforms.control import whiles
from tests.helpers import close, counted, leaf


class Python:
    """The same five functions, with nothing recorded."""

    @staticmethod
    def scan(f, init, xs=None, length=None, reverse=False):
        ys = []
        for k in range(len(xs) if length is None else length)[:: -1 if reverse else 1]:
            init, y = f(init, None if xs is None else xs[k].clone())
            ys.append(y)
        return init, None if ys[0] is None else ax.stack(ys[::-1] if reverse else ys)

    @staticmethod
    def while_loop(going, body, carry):
        while going(carry):
            carry = body(carry)
        return carry

    @staticmethod
    def fori_loop(lower, upper, body, carry):
        for i in range(lower, upper):
            carry = body(i, carry)
        return carry

    @staticmethod
    def cond(pred, true_fun, false_fun, *operands):
        return (true_fun if pred else false_fun)(*operands)

    @staticmethod
    def switch(index, branches, *operands):
        return branches[min(max(int(index), 0), len(branches) - 1)](*operands)


def recurrence(L, x):
    def step(carry, row):
        h = ax.tanh(carry["h"] * x[0] + row)
        return {"n": carry["n"] + 1, "h": h}, h * carry["n"]

    last, ys = L.scan(step, {"h": ax.ones_like(x[0]), "n": 1}, x, reverse=True)
    return ys * last["h"]


def in_place(L, x):
    def step(i, u):
        u[i] += ax.sin(u[i - 1]) * x[1]
        u[1:] *= 0.5
        return u

    return L.fori_loop(0, 3, step, x * 1)


def halving(L, x):
    return L.while_loop(lambda c: c[0].sum() > 1, lambda c: (c[0] / 2, c[1] + ax.sqrt(c[0]) * x), (x, x * 0))[
        1
    ]


def branching(L, x):
    y = L.cond(x[0] > 1, lambda v: ax.log(v - x[0] + x[0] ** 2 - 1), lambda v: v * x[1], x)
    return L.switch(ax.astype(x[0], ax.int64), [ax.sin, lambda v: ax.ones_like(v), lambda v: v * x], y)


def nested(L, x):
    def outer(c, row):
        slope = ax.grad(lambda v: L.fori_loop(0, 2, lambda i, w: ax.sin(w * row) + i, v).sum())(c)
        c = L.cond(row > 1, lambda: c - slope / 8, lambda: c.detach() * slope)
        return c, c.sum()

    return L.scan(outer, x, x)[1]


def outside_state(L, x):
    total = ax.zeros_like(x)

    def step(_, row):
        with ax.no_grad():
            scale = total.sum() + 1
        total.add_(ax.sin(total + x * row) / scale)
        return None, None

    L.scan(step, None, x)
    return total


def while_in_scan(L, x):
    return L.scan(lambda c, row: (L.while_loop(lambda v: v > 0.5, lambda v: v * v / 9, c + row), c), x[0], x)[
        1
    ]


PROGRAMS = [recurrence, in_place, halving, branching, nested, outside_state, while_in_scan]
ROWS = [[0.4, 1.2, 0.7], [2.5, 0.3, 1.1]]


def gradient_of(f):
    return ax.grad(lambda x: ax.sum(f(x) ** 2))


def on_tape(f):
    def second(x):
        x = x.clone().requires_grad_()
        (first,) = ax.autograd.grad(ax.sum(f(x) ** 2), x, create_graph=True)
        return ax.autograd.grad(first.sum(), x)[0]

    return second


def slope_of(f):
    return lambda x: ax.jvp(f, (x,), (ax.cos(x),))[1]


def each(f):
    return lambda rows: ax.stack([f(row) for row in rows])


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("transform", [lambda f: f, gradient_of, slope_of], ids=["plain", "grad", "jvp"])
def test_first_order(program, transform, device):
    x = ax.asarray(ROWS, device=device)
    found = each(transform(lambda x: program(ax, x)))(x)
    close(found, each(transform(lambda x: program(Python, x)))(x.cpu()).tolist())
    assert found.device == x.device and x.tolist() == ROWS


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    "transform",
    [on_tape, lambda f: slope_of(gradient_of(f)), lambda f: gradient_of(slope_of(f)), ax.jacobian],
    ids=["tape twice", "jvp of grad", "grad of jvp", "jacobian"],
)
def test_second_order(program, transform):
    x = ax.asarray(ROWS)
    found = each(transform(lambda x: program(ax, x)))(x)
    close(found, each(transform(lambda x: program(Python, x)))(x).tolist())


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_row_of_vmap_goes_its_own_way(program, kernel_device):
    def ours(x):
        return program(ax, x)

    def plain(x):
        return program(Python, x)

    x = ax.asarray(ROWS, device=kernel_device)
    close(ax.vmap(ours)(x), each(plain)(x.cpu()).tolist())
    expected = each(gradient_of(plain))(x.cpu()).tolist()
    close(gradient_of(ax.vmap(ours))(x), expected)
    close(ax.vmap(gradient_of(ours))(x), expected)
    if kernel_device == "cpu":
        close(ax.vmap(ax.vmap(ours))(ax.stack([x, x.flip(0)]))[1], each(plain)(x.flip(0)).tolist())
        assert ax.vmap(ours)(x[:0]).shape == (0, 3)


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_compile(program, compiled):
    def ours(x):
        return program(ax, x)

    x = ax.asarray(ROWS, device=compiled)
    expected = each(gradient_of(lambda x: program(Python, x)))(x.cpu()).tolist()
    close(each(gradient_of(ax.compile(ours, pure=True)))(x), expected)
    close(each(ax.compile(gradient_of(ours), pure=True))(x), expected)
    if program in (halving, while_in_scan):
        close(ax.compile(ax.vmap(gradient_of(ours)), pure=True)(x), expected)


@pytest.mark.slow
@pytest.mark.parametrize("saved", [3, 16])
def test_a_recorded_while_loop_is_differentiated_for_any_number_of_turns(saved, monkeypatch, kernel_device):
    def grown(L, x, turns):
        return L.while_loop(
            lambda c: c[0] < turns, lambda c: (c[0] + 1, ax.sin(c[1]) + x * c[0] / 9), (0, x)
        )[1]

    monkeypatch.setattr(whiles, "_SAVED", saved)
    x = ax.asarray(0.3, device=kernel_device)
    slope = ax.compile(ax.grad(partial(grown, ax)), pure=True)
    for turns in (0, 1, 2, 3, 8, 37):
        close(slope(x, ax.asarray(turns)), ax.grad(partial(grown, Python))(x.cpu(), turns).item())
    if kernel_device == "cpu":
        curvature = ax.compile(ax.grad(ax.grad(partial(grown, ax))), pure=True)
        close(curvature(x, ax.asarray(5)), ax.grad(ax.grad(partial(grown, Python)))(x, 5).item())


@pytest.mark.parametrize("program", PROGRAMS)
def test_on_meta(program):
    x = ax.ones(3, device="meta")
    for y in (program(ax, x), gradient_of(lambda x: program(ax, x))(x)):
        assert (y.shape, y.device) == ((3,), "meta")


def test_the_initial_carry_stays_as_it_was(device):
    x = ax.zeros(2, device=device)
    results = [
        ax.scan(lambda c, _: (c.add_(1), None), x, length=3)[0],
        ax.while_loop(lambda c: c[0] < 3, lambda c: c.add_(1), x),
        ax.cond(True, lambda c: c.add_(3), lambda c: c, x),
        ax.fori_loop(5, 2, lambda i, c: c + 1, x).add_(3),
    ]
    assert [y.tolist() for y in results] == [[3, 3]] * 4 and x.tolist() == [0, 0]


def test_no_turns_give_empty_rows_and_a_gradient_of_the_carry(device):
    x = leaf([1.0, 2.0], device)
    carry, ys = ax.scan(lambda c, row: (c * c, c * row), x, ax.zeros(0, device=device))
    carry.sum().backward()
    assert (ys.shape, x.grad.tolist()) == ((0, 2), [1, 1])


def test_python_numbers_take_the_dtype_beside_them(device):
    x = ax.ones(3, dtype=ax.float32, device=device)
    total = ax.fori_loop(0, 3, lambda i, c: c + x[i] * (i * 0.5), 0)
    assert (total.item(), total.dtype) == (1.5, ax.float32)
    for first, second in [(lambda: 0.0, x.sum), (x.sum, lambda: 0)]:
        assert ax.cond(x[0] > 0, first, second).dtype == ax.float32
    assert ax.fori_loop(ax.asarray(1), x.sum().to(ax.int32), lambda i, c: c + i, 0).item() == 3


def test_a_branch_that_is_not_taken_puts_no_nan_into_a_gradient(kernel_device):
    def f(w, x):
        root = ax.sqrt(x * w)  # outside the branch that uses it
        return ax.cond(x > 0, lambda: ax.log(x * w) + root, lambda: -x * w)

    w, x = ax.asarray(1.0, device=kernel_device), ax.asarray([0.0, -1.0, 4.0], device=kernel_device)
    rows = ax.vmap(f, (None, 0))
    assert [ax.grad(f)(w, row).item() for row in x] == [0, 1, 2]
    close(ax.vmap(ax.grad(f), (None, 0))(w, x), [0, 1, 2])
    close(ax.grad(lambda w: rows(w, x).sum())(w), 3)


def test_rows_that_are_not_used_put_no_nan_into_a_gradient(kernel_device):
    def f(x):
        return ax.scan(lambda c, row: (ax.sqrt(c - row), c), x[0], x[1:])[1][1]

    close(ax.grad(f)(ax.asarray([5.0, 1.0, 3.0, 1.0], device=kernel_device)), [0.25, -0.25, 0, 0])


def test_only_what_runs_can_raise(kernel_device):
    table, stops = ax.arange(4, device=kernel_device), ax.asarray([1, 4], device=kernel_device)

    def total(stop):
        return ax.fori_loop(0, stop, lambda i, c: c + table[i], 0)

    assert ax.vmap(total)(stops).tolist() == [0, 6]
    assert ax.vmap(lambda k: ax.cond(k < 4, lambda: table[k], lambda: -k))(stops).tolist() == [1, -4]
    for failing in (total, ax.compile(total, pure=True), lambda stop: total(int(stop))):
        with pytest.raises(IndexError, match="index 4 is out of bounds"):
            failing(stops[1] + 2).item()


def test_bodies_draw_what_a_python_loop_draws(device):
    def draws(L):
        ax.random.manual_seed(1)
        x = ax.zeros(2, device=device)
        ys = L.scan(lambda c, _: (c, ax.rand_like(c)), x, length=3)[1]
        y = L.cond(ys[0, 0] < 2, lambda: ax.rand_like(x) + ax.rand_like(x), lambda: x)
        z = L.while_loop(lambda c: c[0] < 2, lambda c: c + ax.rand_like(c), x)
        return [*ys.tolist(), y.tolist(), z.tolist(), ax.rand_like(x).tolist()]

    assert draws(ax) == draws(Python)


def test_the_gradient_of_a_loop_uses_the_numbers_that_it_drew(device):
    x = leaf([1.0] * 8, device)
    y = ax.fori_loop(0, 3, lambda i, c: c * ax.rand_like(c), x)
    y.sum().backward()
    close(x.grad, y.tolist())


@pytest.mark.parametrize("wrap", [lambda f: f, ax.compile(pure=True)], ids=["plain", "compiled"])
def test_randomness_of_vmap(wrap, kernel_device):
    @wrap
    def walk(goal):
        return ax.while_loop(lambda c: c < goal, lambda c: c + ax.rand_like(c), ax.rand_like(goal))

    goals = ax.asarray([3.0, 3.0, 1.0], device=kernel_device)
    ax.random.manual_seed(0)
    same, again = (ax.vmap(walk, randomness="same")(goals).tolist() for _ in range(2))
    assert same[0] == same[1] != again[0]
    different = ax.vmap(ax.vmap(walk, randomness="different"), randomness="different")(ax.stack([goals] * 2))
    assert len(set(different.flatten().tolist())) == 6
    with pytest.raises(RuntimeError, match="randomness"):
        ax.vmap(walk)(goals)
    with pytest.raises(ValueError, match="randomness"):
        ax.vmap(walk, randomness="other")


def test_different_rows_draw_the_same_bits_on_every_device(compiled):
    def draws(device):
        ax.random.manual_seed(0)
        return ax.vmap(ax.rand_like, randomness="different")(ax.ones((3, 5), device=device)).tolist()

    assert draws("cpu") == draws(compiled)


def test_a_model_trains_inside_a_loop(device):
    def trained(L):
        ax.random.manual_seed(0)
        model = ax.nn.Linear(2, 1).to(device)
        optimizer = ax.optim.Adam(model.parameters(), lr=0.1)

        def step(_, row):
            optimizer.zero_grad()
            loss = (model(row) ** 2).sum()
            loss.backward()
            optimizer.step()
            return None, loss.detach()

        losses = L.scan(step, None, ax.asarray(ROWS, dtype=model.weight.dtype, device=device).T)[1]
        assert model.weight.is_leaf and not losses.requires_grad
        return ax.concat([losses, model.weight[0], model.weight.grad[0]])

    close(trained(ax), trained(Python), rtol=1e-5)


@pytest.mark.parametrize("length", [0, 1, 6])
def test_the_gradient_of_a_loop_s_weights_is_one_product(length, kernel_device):
    rng = np.random.default_rng(0)
    w, xs = (ax.tensor(rng.normal(size=shape), device=kernel_device) for shape in ((4, 4), (length, 2, 4)))

    def step(w, h, x):
        return ax.tanh(h @ w + x)

    def scanned(w):
        return ax.scan(lambda h, x: (step(w, h, x), None), w[:2], xs)[0].sum()

    def written(w):
        h = w[:2]
        for x in xs:
            h = step(w, h, x)
        return h.sum()

    for order in (ax.grad, lambda f: ax.grad(lambda w: (ax.grad(f)(w) ** 2).sum())):
        close(order(scanned)(w), order(written)(w).numpy(force=True))
    shapes = []
    with ax.dispatch_hook(lambda call: shapes.append((call.name, *[x.shape for x in call.operands]))):
        ax.grad(scanned)(w)
    assert ("matmul", (4, 2 * length), (2 * length, 4)) in shapes


def test_gradients_add_up_over_the_iterations(device):
    w = leaf(1.0, device)
    ax.fori_loop(1, 4, lambda i, _: (w * i).backward(), None)
    assert w.grad.item() == 6


def test_totals_of_half_precision_keep_small_terms():
    w = ax.ones((), dtype=ax.float16)
    assert ax.grad(lambda w: ax.scan(lambda c, _: (c, w * 1), None, length=4096)[1].sum())(w).item() == 4096


def test_other_numbers_need_no_other_program(compiled):
    x = ax.ones(2, device=compiled)
    ax.sync(x)
    ax.fori_loop(0, 3, lambda i, c: c * 2.0, x).tolist()
    with counted() as moved:
        assert ax.fori_loop(0, 3, lambda i, c: c * 3.0, x).tolist() == [27, 27]
    assert moved["compiles"] == 0


X = np.ones(2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda: ax.scan(lambda c, _: ({"a": [c["a"][0][:1]]}, None), {"a": [X]}, length=2),
            TypeError,
            r"scan: carry\['a'\]\[0\] is float64 of shape \(2,\) before an iteration, but float64 of shape \(1,\)",
        ),
        (lambda: ax.fori_loop(0, 2, lambda i, c: (c[0], c[1] > 0), (X, X)), TypeError, r"carry\[1\].*bool"),
        (lambda: ax.while_loop(lambda c: True, lambda c: (c, c), X), TypeError, "structure"),
        (lambda: ax.while_loop(lambda c: c > 0, lambda c: c, X), TypeError, "one boolean"),
        (
            lambda: ax.cond(True, lambda: X, lambda: X[0]),
            TypeError,
            r"result is .* in true_fun, but .* in false_fun",
        ),
        (lambda: ax.cond(X, lambda: X, lambda: X), TypeError, "pred must be one"),
        (lambda: ax.switch(0, []), ValueError, "at least one"),
        (lambda: ax.switch(0.5, [lambda: X]), TypeError, "one integer"),
        (lambda: ax.scan(lambda c, x: c, X, X), TypeError, "must return a pair"),
        (
            lambda: ax.scan(lambda c, x: (c, x), X, (X, X[:1])),
            ValueError,
            r"xs\[0\] gives 2, xs\[1\] gives 1",
        ),
        (lambda: ax.scan(lambda c, x: (c, x), X), ValueError, "neither xs nor length"),
        (lambda: ax.scan(lambda c, x: (c, x), "text", X), TypeError, "carry must be an array"),
        (
            lambda: ax.scan(lambda c, x: (c if x > 0 else -c, x), X, X),
            TypeError,
            r"test_loops.py.*inside scan",
        ),
    ],
)
def test_errors_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
