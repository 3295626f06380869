"""`compile(pure=True)` turns Python loops into scans, and replays on NumPy's kernels those that it cannot."""

import numpy as np
import pytest

import arrayx as ax
from arrayx._ir.costs import size_of
from arrayx._ir.repeats import Run, runs
from arrayx._transforms.compiled import variants
from arrayx._transforms.rolling import dependences, passes
from tests.fuzz import loops


@pytest.fixture
def functions(monkeypatch):
    """What each recording becomes."""
    found = []
    monkeypatch.setattr(variants, "rolled", lambda *given: found.append(passes.rolled(*given)) or found[-1])
    return found


def size(function):
    return sum(size_of(op) for op, _, _ in function.instructions)


def scans(function):
    return [op for op, _, _ in function.instructions if op.prim.name == "scan"]


def agrees(kernel, device, *data):
    given, expected = [ax.tensor(x, device=device) for x in data], [x.copy() for x in data]
    found, wanted = ax.compile(lambda *xs: kernel(ax, *xs), pure=True)(*given), kernel(np, *expected)
    for x, y in zip([found, *given], [wanted, *expected]):
        np.testing.assert_allclose(x.numpy(force=True), y, rtol=1e-10, atol=1e-12)


def grid(*shape):
    return np.random.default_rng(0).uniform(size=shape)


def test_runs_are_found_with_their_shortest_periods():
    items = [*"xy", *"ab" * 5, "a", *"cdecdf" * 4, "z"]
    assert list(runs(items, 4, 100)) == [Run(2, 13, 2), Run(13, 37, 6)]
    assert list(runs(items, 4, 2)) == [Run(2, 13, 2)]


def test_nested_loops_over_elements_become_nested_scans(kernel_device, functions):
    def sweep(xp, a):
        for t in range(12):
            for i in range(1, 5):
                a[i, 1:] += 0.01 * t * a[i - 1, :-1]
                for j in range(1, 50):
                    a[i, j] = (a[i, j] + a[i, j - 1]) / 2.1
        return a[2]

    agrees(sweep, kernel_device, grid(5, 50))
    (outer,) = scans(functions[0])
    assert size(functions[0]) < 50 and scans(outer.params["body"])


def test_arrays_that_take_turns_keep_their_places(kernel_device, functions):
    def diffuse(xp, a, b):
        for _ in range(100):
            b[1:-1] = 0.3 * (a[:-2] + a[1:-1] + a[2:])
            a, b = b, a
        return a * 1

    agrees(diffuse, kernel_device, grid(9), grid(9) + 1)
    assert [(op.params["length"], op.params["carries"]) for op in scans(functions[0])] == [(50, 2)]


def test_an_array_is_carried_once_though_the_step_before_the_loop_looks_alike(functions):
    def smooth(xp, x):
        y = xp.zeros_like(x)
        y[:, 0] = 2 * x[:, 0]
        y[:, 1] = 2 * x[:, 1] + 3 * x[:, 0] + 0.3 * y[:, 0]
        for j in range(2, 60):
            y[:, j] = 2 * x[:, j] + 3 * x[:, j - 1] + 0.3 * y[:, j - 1] + 0.2 * y[:, j - 2]
        return y

    agrees(smooth, "cpu", grid(9, 60))
    (loop,) = scans(functions[0])
    assert [y.shape for y in loop.spec].count((9, 60)) == 1


def orbit(p, steps=150):
    y, path = ax.ones_like(p), []
    for k in range(steps):
        y = y + 0.01 * ax.stack([p[0] * y[1], -p[1] * ax.sin(y[0]) + 0.001 * k])
        path.append(y)
    return ax.sum(ax.stack(path) ** 2)


TRANSFORMS = {
    "grad": ax.grad,
    "jvp": lambda f: lambda p: ax.jvp(f, (p,), (p,))[1],
    "vmap": lambda f: lambda p: ax.vmap(f)(ax.stack([p, 2 * p])),
    "hessian": ax.hessian,
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("inside", [False, True])
def test_transforms_inside_and_outside_see_the_same_loop(name, inside, functions, monkeypatch):
    def walk(p):
        y = ax.zeros(8) + p[0]
        for k in range(64):
            y[k % 7] += 0.1 * ax.sin(y[k % 7 + 1] * p[1])
        return orbit(p, 64) + ax.sum(y * y)

    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    transform, p = TRANSFORMS[name], ax.asarray([0.7, 1.3])
    found = (ax.compile(transform(walk), pure=True) if inside else transform(ax.compile(walk, pure=True)))(p)
    np.testing.assert_allclose(found, transform(walk)(p), rtol=1e-10)
    assert len(scans(functions[0])) >= 2


def test_the_program_of_a_gradient_does_not_grow_with_the_turns(compiled, functions):
    p = ax.asarray([0.7, 1.3])
    found = ax.compile(ax.grad(orbit), pure=True)(p.to(compiled))
    np.testing.assert_allclose(found.cpu(), ax.grad(orbit)(p), rtol=1e-10)
    ax.compile(ax.grad(lambda p: orbit(p, 600)), pure=True)(p.to(compiled))
    assert size(functions[0]) == size(functions[1]) < 250


def test_only_the_turns_that_let_a_large_value_out_store_it(functions, monkeypatch):
    def frames(xp, u, w):
        kept = []
        for k in range(400):
            u = xp.sin(u) * 0.9 + w.T * 0.1
            kept += [u] * (k % 100 == 99)
        return xp.stack(kept)

    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    agrees(frames, "xla", grid(64, 64), grid(64, 64))
    assert size(functions[0]) < 60
    assert max(op.nbytes for op, _, _ in functions[0].instructions) <= 6 * 64 * 64 * 8


def test_what_every_turn_computes_alike_is_not_stacked_for_the_gradient(functions, monkeypatch):
    def recur(h, w):
        for _ in range(100):
            h = ax.tanh(h @ (w * 0.1))
        return h.sum()

    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    h, w = ax.asarray(grid(1, 32)), ax.asarray(grid(32, 32))
    np.testing.assert_allclose(ax.compile(ax.grad(recur), pure=True)(h, w), ax.grad(recur)(h, w), atol=1e-300)
    assert scans(functions[0]) and max(op.nbytes for op, _, _ in functions[0].instructions) < 10 * w.nbytes


def test_layers_with_large_weights_of_their_own_are_not_stacked(functions, monkeypatch):
    def layers(xp, x, *weights):
        for w in weights:
            x = x @ w * 0.1
            for _ in range(3):
                x = xp.tanh(x + 1) - xp.sin(x) * 0.5 + xp.cos(x) * 0.25
        return x

    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    agrees(layers, "xla", grid(2, 16), *grid(12, 16, 16))
    assert not scans(functions[0])


def test_an_index_out_of_range_in_one_turn_is_raised(kernel_device, functions):
    @ax.compile(pure=True)
    def tally(x, positions):
        for k in range(100):
            x[positions[k : k + 1]] = 1.0 * k

    x, positions = ax.zeros(4, device=kernel_device), ax.arange(100, device=kernel_device) % 4
    tally(x, positions)
    positions[57] = 9
    with pytest.raises(IndexError, match="9"):
        tally(x, positions)
    assert x.tolist() == [96, 97, 98, 99] and scans(functions[0])


def test_random_numbers_and_checkpoints_in_a_loop(functions, monkeypatch):
    def noisy(x):
        generator = ax.Generator().manual_seed(3)
        for _ in range(40):
            x = ax.autograd.checkpoint(lambda y: ax.sin(y * 1.1) + y * 0.1, x) + ax.rand(
                3, generator=generator
            )
        return x.sum()

    monkeypatch.setenv("ARRAYX_COMPILE", "never")
    x = ax.asarray(grid(3))
    for found in ax.compile(ax.grad(noisy), pure=True)(x), ax.grad(ax.compile(noisy, pure=True))(x):
        np.testing.assert_allclose(found, ax.grad(noisy)(x), rtol=1e-10)
    assert functions and all(map(scans, functions))


def factor(xp, a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return a[-1, ::-1]


def mirror(xp, a):
    y = a[0] * 1
    for k in list(range(1, len(a))) * 6:
        y[:k] += 0.001 * xp.flip(y[:k]) * xp.sum(a[-k:, k])
    return y[:k] * 2


@pytest.mark.parametrize("kernel", [factor, mirror])
def test_triangular_loops_are_rolled_with_masks(kernel, kernel_device, functions):
    agrees(kernel, kernel_device, grid(40, 40) + 40 * np.eye(40))
    assert size(functions[0]) < 400


def test_what_lies_beyond_a_slice_reaches_no_value_and_no_gradient(functions):
    def total(a):
        return sum(ax.log(a[i, :i]) @ ax.sqrt(a[i, :i]) for i in range(len(a)))

    a = ax.asarray(np.where(np.tri(200, k=-1), grid(200, 200) + 1, np.nan))
    found, expected = (ax.value_and_grad(f)(a) for f in (ax.compile(total, pure=True), total))
    for x, y in zip(found, expected):
        np.testing.assert_allclose(x, y, rtol=1e-10, equal_nan=False)
    assert scans(functions[0])


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_large_slices_that_change_their_length_are_not_compiled_on_the_host(place, monkeypatch):
    def covariance(xp, a):
        c = xp.zeros_like(a)
        for i in range(len(a)):
            c[i, i:] = a[:, i] @ a[:, i:]
        return c

    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    before = ax.xla.stats()["compiles"]
    agrees(covariance, place, grid(150, 150))
    assert ax.xla.stats()["compiles"] == before


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "seeds"), [("never", range(200, 260)), ("always", (300, 303))])
def test_random_loops_with_padding(mode, seeds, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", mode)
    monkeypatch.setattr(variants, "rolled", lambda body, _: passes._rolled(passes.padded(body), True, False))
    for seed in seeds:
        loops.check(seed, "cpu", uneven=True)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "seeds"), [("never", range(90)), ("always", range(100, 104))])
def test_random_loops(mode, seeds, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", mode)
    monkeypatch.setattr(dependences, "MIN_WORK", 24)
    monkeypatch.setattr(passes, "MIN_WORK", 24)
    for seed in seeds:
        monkeypatch.setattr(dependences, "_MOST_WASTED", 64 if seed % 4 else 1 << 20)
        loops.check(seed, "xla" if seed % 2 else "cpu")
