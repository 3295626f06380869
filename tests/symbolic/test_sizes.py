"""Symbolic sizes on meta: their algebra, shape rules, use as numbers, and errors."""

import copy
import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import arrayx as ax
from arrayx import nn
from tests.symbolic.programs import Program, meta


def test_a_name_is_one_size_wherever_it_appears():
    (b,), (same, t) = ax.symbolic_shape("b"), ax.symbolic_shape("b, t", ["t <= 512"])
    assert b is same and (b * t + b) // b == t + 1 and 2 * b - b - b == 0
    assert t <= 512 and b + t <= b + 512 and b >= 1 and b != b + t
    assert (meta("b, 1") + meta("b, 8", constraints="b >= 2")).shape == (b, 8)
    assert pickle.loads(pickle.dumps(t)) is copy.deepcopy(t) is t
    assert repr(meta("2 * b, 8").shape) == "(2*b, 8)"


def test_an_array_is_copied_and_pickled_with_its_sizes_and_constraints():
    stored = pickle.loads(Path(__file__).with_name("sizes_1.pickle").read_bytes())
    (b,) = ax.symbolic_shape("b")
    for x in (stored, copy.deepcopy(stored), pickle.loads(pickle.dumps(stored))):
        assert (x.shape, x.dtype, x.device, x.requires_grad) == ((2 * b, 8), ax.float32, "meta", True)
        assert x.shape[0] >= 6


def test_shapes_go_through_the_rules():
    b, t = ax.symbolic_shape("b, t", ["t >= 3"])
    x = ax.empty((b, t, 8), device="meta", requires_grad=True)
    assert x.reshape(-1, 4).shape == (2 * b * t, 4)
    assert x.transpose(0, 1).reshape(t, -1).shape == (t, 8 * b)
    assert ax.concat([x, x[:, 1:]], axis=1).shape == (b, 2 * t - 1, 8)
    assert (x @ x.mT).shape == (b, t, t) and x[-1, t - 2].shape == (8,)
    assert ax.conv1d(x.mT, ax.empty(5, 8, 3, device="meta")).shape == (b, 5, t - 2)
    assert ax.eye(t, device="meta").shape == (t, t) and ax.arange(1, t, device="meta").shape == (t - 1,)
    assert ax.vmap(lambda row: row[1:].sum(0))(x).shape == (b, 8)
    assert x.is_contiguous() and not x.mT.is_contiguous()
    (ax.var(x[:, ::2]) / b).backward()
    assert x.grad.shape == x.shape


def test_every_slice_has_the_length_that_python_gives():
    x, ends = meta("n"), [None, 0, 1, 3, -1, -3]
    for part in itertools.starmap(slice, itertools.product(ends, ends, [1, 2, -1, -3])):
        (length,) = x[part].shape
        for n in range(1, 8):
            assert (length if type(length) is int else length.at({"n": n})) == len(range(n)[part]), (part, n)


def agrees_at_each_size(f, shape, sizes):
    cases = [[np.random.default_rng(0).normal(size=size)] for size in sizes]
    for (x,), results in zip(cases, Program(f, meta(shape)).lowered()(*cases)):
        for actual, expected in zip(results, f(ax.asarray(x)), strict=True):
            np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-12, atol=1e-14, strict=True)


def test_sizes_are_numbers_in_a_program():
    def f(x):
        n = x.shape[0]
        numbers = [
            x / n,
            n**-0.5 * x,
            x + (n - 1) / 2,
            ax.asarray(n),
            ax.full((2,), n * 0.5),
            x.var(correction=1),
        ]
        return [*numbers, ax.arange(n), ax.arange(n, 0, -2), ax.linspace(0, 1, n), ax.triu(x[:, None] * x, 1)]

    agrees_at_each_size(f, "n", [1, 2, 7])


def test_slices_read_and_write_in_a_program():
    def f(x):
        y = x.clone()
        y[1::2] = 0
        y[-1] += 1
        return [y, x[:3], x[-3:], x[::-2], x[2:5], x[1:][::2], ax.roll(x, 3)]

    agrees_at_each_size(f, "n", [1, 2, 7])


def test_a_recurrent_layer_takes_any_length():
    layer = nn.GRU(2, 3).double()
    assert nn.GRU(2, 3, device="meta")(meta("t, b, 2", ax.float32))[0].shape == ax.symbolic_shape("t, b, 3")

    def f(x):
        y = layer(x)[0]
        return [y, *ax.autograd.grad(y.sum(), list(layer.parameters()))]

    agrees_at_each_size(f, "t, b, 2", [(1, 1, 2), (5, 3, 2)])


def test_long_sums_of_singles_keep_their_digits():
    x = np.full((1_000_000, 2), 0.1, np.float32)
    ((total, product),) = Program(lambda x: [x.sum(0), x.T @ x], meta("n, 2", ax.float32)).lowered()([x])
    np.testing.assert_allclose(total, x.astype(float).sum(0), rtol=3e-7)
    np.testing.assert_allclose(product, x.astype(float).T @ x, rtol=3e-7)


def test_an_undecided_comparison_names_the_size_and_a_constraint_that_decides_it():
    (n,) = ax.symbolic_shape("n")
    with pytest.raises(
        ValueError, match=r"whether n > 4 depends on the symbolic size n; .* 'n >= 5' or 'n <= 4'"
    ):
        bool(n > 4)
    assert ax.symbolic_shape("n", ["n >= 5"])[0] > 4
    with pytest.raises(ValueError, match=r"symbolic size n; .* 'mod\(n, 2\) == 0'"):
        meta("n").reshape(-1, 2)
    assert meta("n", constraints=["mod(n, 2) == 0"]).reshape(-1, 2).shape[1] == 2
    with pytest.raises(ValueError, match="symbolic size n; give symbolic_shape a constraint"):
        meta("n")[3]
    with pytest.raises(ValueError, match=r"\(n,\) and \(m,\) .* give equal sizes one name"):
        meta("n") + meta("m")
    with pytest.raises(ValueError, match=r"past the end of an axis, unless a constraint"):
        meta("512")[:n] + meta("n")


@pytest.mark.parametrize("place", ["cpu", "xla"])
def test_real_devices_refuse_them(place):
    (n,) = ax.symbolic_shape("n")
    x = ax.ones(3, device=place)
    with pytest.raises(
        TypeError, match=r"zeros: shape \(n, 2\) has symbolic sizes, which only the meta device"
    ):
        ax.zeros((n, 2), device=place)
    for use in (lambda: x * n, lambda: x[:n], lambda: x.expand(n, 3), lambda: ax.asarray(n, device=place)):
        with pytest.raises(TypeError, match=r"the symbolic size .*n.* has no value"):
            use()


def test_python_cannot_read_one():
    x = meta("n")
    for use in (len, list, lambda x: int(x.size), lambda x: math.sqrt(x.size)):
        with pytest.raises(TypeError, match=r"size n has no value.* x.shape\[0\] for len\(x\)"):
            use(x)


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected a string"):
        ax.symbolic_shape(("b", 8))
    with pytest.raises(TypeError, match="constraints must be strings"):
        ax.symbolic_shape("b", [2])
    for arguments in [("b $ 2",), ("b, ...",), ("b", ["b > 2"]), ("-1",)]:
        with pytest.raises(ValueError, match="symbolic_shape: "):
            ax.symbolic_shape(*arguments)
