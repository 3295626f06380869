"""The public rule, around solvers of one's own."""

import numpy as np
import pytest
import scipy.sparse

import arrayx as ax


def square_root(a):
    return ax.implicit(lambda x, a: x * x - a, lambda a: np.sqrt(a.numpy()), a)


def heron(a):
    return ax.fori_loop(0, 8, lambda _, x: (x + a / x) / 2, ax.ones_like(a))


def test_nested_transforms_give_every_order(device):
    f, expected = square_root, 2.0
    for k in range(4):
        f, expected = ax.grad(f), expected * (0.5 - k) / 4
        assert f(ax.asarray(4.0)).item() == pytest.approx(expected)
    assert ax.jvp(ax.grad(square_root), (4.0,), (1.0,))[1].item() == pytest.approx(-1 / 32)


def test_the_tape_gives_two_orders_and_refuses_a_third():
    a = ax.tensor(4.0, requires_grad=True)
    (first,) = ax.autograd.grad(square_root(a), a, create_graph=True)
    (second,) = ax.autograd.grad(first, a, create_graph=True)
    assert (first.item(), second.item()) == pytest.approx((1 / 4, -1 / 32))
    with pytest.raises(RuntimeError, match="to order 2"):
        second.backward()


def test_jacobian_and_hessian(device):
    a = ax.asarray([4.0, 9.0])
    np.testing.assert_allclose(ax.jacobian(square_root)(a), np.diag([1 / 4, 1 / 6]))
    np.testing.assert_allclose(ax.hessian(lambda a: square_root(a).sum())(a), np.diag([-1 / 32, -1 / 108]))


def test_a_closure_counts_as_it_was_at_the_call():
    a = ax.tensor([4.0, 9.0], requires_grad=True)
    held = a.clone()
    roots = [ax.implicit(lambda x: x * x - held[k], lambda: held[k].sqrt()) for k in range(2)]  # noqa: B023
    held *= 100
    sum(roots).backward()
    np.testing.assert_allclose(a.grad, [1 / 4, 1 / 6])


def test_the_solver_runs_once_and_off_the_tape():
    calls, a = [], ax.tensor(4.0, requires_grad=True)
    ax.implicit(lambda x: x * x - a, lambda: calls.append(a.sqrt()) or calls[0]).backward()
    assert len(calls) == 1 and not calls[0].requires_grad and a.grad.item() == pytest.approx(0.25)


def test_trees_and_a_given_jacobian(device):
    def solved(p):
        x = ax.implicit(
            lambda x, p: (x["u"] ** 2 - p["a"], x["u"].sum() * x["v"] - 1),
            lambda p: {"u": p["a"].sqrt(), "v": 1 / p["a"].sqrt().sum().item()},
            p,
            jacobian=lambda x, p: scipy.sparse.csr_array([[4.0, 0, 0], [0, 6, 0], [0.2, 0.2, 5]]),
        )
        return x["v"]

    np.testing.assert_allclose(ax.grad(solved)({"a": ax.asarray([4.0, 9.0])})["a"], [-1 / 100, -1 / 150])


def test_a_solver_in_arrayx_can_be_batched_and_recorded(device):
    slope = ax.grad(lambda a: ax.implicit(lambda x, a: x * x - a, heron, a))
    np.testing.assert_allclose(ax.vmap(slope)(ax.asarray([4.0, 9.0])), [1 / 4, 1 / 6])
    recorded = ax.compile(slope, pure=True)
    np.testing.assert_allclose([recorded(ax.asarray(a)).item() for a in (4.0, 9.0)], [1 / 4, 1 / 6])
    with pytest.raises(ValueError, match="did not converge"):
        recorded(ax.asarray(1e12)).item()


def test_many_unknowns_with_a_sparse_jacobian():
    a = ax.linspace(1, 2, 1500)
    np.testing.assert_allclose(ax.grad(lambda a: square_root(a).sum())(a), 0.5 / np.sqrt(a.numpy()))


@pytest.mark.parametrize(
    ("condition", "found", "why"),
    [
        (lambda x, a: x * x - 4 - a, 2.1, "did not converge"),
        (lambda x, a: x * x - 4 - a, np.nan, "did not converge"),
        (lambda x, a: x * x - a, 0.0, "singular"),
        (lambda x, a: (x - 1) ** 2 - a, 1 + 1e-6, "singular"),
        (lambda x, a: (x - 1) ** 3 - a, 1 - 1e-5, "singular"),
        (lambda x, a: x.sum() * ax.asarray([1.0, 0.3]) - a, [1.0, -1.0], "singular"),
    ],
)
def test_the_value_is_given_and_its_gradient_refused(condition, found, why):
    a = ax.tensor(0.0, requires_grad=True)
    x = ax.implicit(condition, lambda a: np.array(found), a)
    np.testing.assert_array_equal(x.detach(), found)
    with pytest.raises(RuntimeError, match=why):
        x.sum().backward()
    with pytest.raises(RuntimeError, match=why):
        ax.jvp(lambda a: ax.implicit(condition, lambda a: np.array(found), a), (0.0,), (1.0,))


def test_a_condition_of_another_size_is_named():
    with pytest.raises(ValueError, match="1 elements for 2 unknowns"):
        ax.implicit(lambda x, a: x.sum() - a, lambda a: np.ones(2), ax.tensor(2.0, requires_grad=True))


def test_a_jacobian_that_only_looks_banded():
    a, far = ax.linspace(1, 2, 600), np.eye(600) + np.eye(600, k=15 * 20) / 2

    def total(a):
        return ax.implicit(lambda x, a: far @ x - a, lambda a: np.linalg.solve(far, a.numpy()), a).sum()

    np.testing.assert_allclose(ax.grad(total)(a), np.linalg.inv(far).sum(0))


def test_a_loose_solution_keeps_its_value_and_gets_the_gradient_of_the_exact_one():
    value, slope = ax.value_and_grad(lambda a: ax.implicit(lambda x: x**3 - a, lambda: 2.1, rtol=0.1))(8.0)
    assert value.item() == 2.1 and slope.item() == pytest.approx(1 / 12, rel=1e-3)
