"""Derivatives where the textbook formulas divide by zero."""

import numpy as np
import pytest

import arrayx as ax
from arrayx import linalg

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(4, 4))
ROTATION = np.linalg.qr(RNG.normal(size=(3, 3)))[0]


def differences(f, x, step=1e-6):
    """The gradient by central differences on cpu, with the axes of `x` first."""
    slopes = []
    for k in range(x.size):
        total = 0
        for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
            move = step * unit * np.eye(x.size)[k].reshape(x.shape)
            total = total + unit * np.asarray(f(ax.asarray(x + move)) - f(ax.asarray(x - move))) / (2 * step)
        slopes.append(total)
    return np.reshape(slopes, x.shape + np.shape(slopes[0]))


def weighted(y):
    weights = WEIGHTS[: y.shape[-2], : y.shape[-1]]
    return ax.sum(ax.real(y * (weights * (1 + 0.5j) if y.dtype.kind == "c" else weights)))


def assert_gradient(f, x, device):
    np.testing.assert_allclose(ax.grad(f)(ax.asarray(x, device=device)), differences(f, x), atol=1e-7)


def symmetric(m):
    return (m + m.mT.conj()) / 2


SINGULAR = np.array([np.arange(9.0).reshape(3, 3), np.ones((3, 3)), np.zeros((3, 3)), np.eye(3)])


def test_det_has_two_derivatives_at_every_rank(kernel_device):
    x = ax.asarray(SINGULAR, device=kernel_device)
    first, second = ax.vmap(ax.grad(linalg.det))(x), ax.vmap(ax.hessian(linalg.det))(x)
    for k, matrix in enumerate(SINGULAR):
        np.testing.assert_allclose(first[k], differences(linalg.det, matrix), atol=1e-7)
        np.testing.assert_allclose(second[k], differences(ax.grad(linalg.det), matrix), atol=1e-7)


@pytest.mark.parametrize("unit", [1, 1 + 1j])
def test_det_has_a_third_derivative(unit):
    x = ROTATION + unit * WEIGHTS[:3, :3]
    assert_gradient(
        lambda m: weighted(ax.grad(lambda m: weighted(ax.grad(lambda m: linalg.det(m).real)(m)))(m)), x, "cpu"
    )


def test_singular_matrices_that_are_not_selected_add_nothing(kernel_device):
    x = ax.asarray(SINGULAR[1:], device=kernel_device)
    unused = ax.grad(lambda m: linalg.slogdet(m).logabsdet[2])(x)
    used = ax.grad(lambda m: linalg.slogdet(m).logabsdet[0])(x)
    np.testing.assert_array_equal(unused, [np.zeros((3, 3)), np.zeros((3, 3)), np.eye(3)])
    assert not np.isfinite(np.asarray(used[0])).any()


def leading_eigenvector(m):
    values, vectors = linalg.eigh(symmetric(m))
    return values[2] * vectors[0, 2] * vectors[1, 2]


def leading_singular_pair(m):
    u, s, vh = linalg.svd(m)
    return s[0] * weighted(u[:, :1] @ vh[:1])


def repeated_subspace(m):
    vectors = linalg.eigh(symmetric(m)).eigenvectors[:, :2]
    return weighted(vectors @ vectors.mT)


@pytest.mark.parametrize("f", [leading_eigenvector, leading_singular_pair, repeated_subspace])
def test_repeated_values_do_not_matter_if_their_basis_does_not(f, kernel_device):
    for basis in (np.eye(3), ROTATION):
        assert_gradient(f, basis @ np.diag([3.0, 1, 1]) @ basis.T, kernel_device)


@pytest.mark.parametrize("f", [leading_eigenvector, leading_singular_pair])
def test_forward_mode_ignores_a_repeated_tail(f):
    x, direction = np.diag([3.0, 1, 1]), WEIGHTS[:3, :3]
    slope = ax.jvp(f, (ax.asarray(x),), (ax.asarray(direction),))[1]
    assert slope.item() == pytest.approx((differences(f, x) * direction).sum())


@pytest.mark.parametrize("f", [lambda m: linalg.eigvalsh(symmetric(m))[2], lambda m: linalg.svdvals(m)[0]])
def test_leading_value_has_a_hessian_with_a_repeated_tail(f):
    x = np.diag([3.0, 1, 1])
    np.testing.assert_allclose(ax.hessian(f)(ax.asarray(x)), differences(ax.grad(f), x), atol=1e-7)


def test_polar_factor_is_differentiable_at_the_identity():
    assert_gradient(polar, np.eye(3), "cpu")


def polar(m):
    u, _, vh = linalg.svd(m)
    return weighted(u @ vh)


def test_undecidable_gradient_is_nan_rather_than_wrong():
    def exponential(m):
        values, vectors = linalg.eigh(m)
        return weighted((vectors * ax.exp(values)) @ vectors.mT)

    assert ax.any(ax.isnan(ax.grad(exponential)(ax.eye(3))))
    assert ax.any(ax.isnan(ax.grad(lambda m: weighted(linalg.svd(m).U))(ax.asarray(WEIGHTS[:, :2]))))


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
def test_gradient_follows_the_phase_of_complex_vectors(shape):
    rng = np.random.default_rng(1)
    x = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    for part in (0, 2):
        assert_gradient(lambda m, part=part: weighted(linalg.svd(m, full_matrices=False)[part]), x, "cpu")
    assert_gradient(lambda m: weighted(linalg.eigh(m @ m.mT.conj())[1][:, -2:]), x, "cpu")
    assert_gradient(lambda m: weighted(linalg.eig(m[:2, :2])[1]), x, "cpu")


def test_pinv_and_lstsq_are_differentiable_at_constant_rank(kernel_device):
    def loss(factor):
        a = factor @ WEIGHTS[:2, :3]
        return weighted(linalg.pinv(a)) + weighted(linalg.lstsq(a, WEIGHTS, rcond=1e-9)[0])

    assert_gradient(loss, WEIGHTS[:, 2:], kernel_device)


def test_pinv_is_differentiable_with_equal_singular_values():
    assert_gradient(lambda m: weighted(linalg.pinv(m, rtol=1e-3)), np.eye(4, 3), "cpu")


def test_complete_qr_of_a_triangular_matrix_has_a_gradient():
    def complement(m):
        rest = linalg.qr(m, mode="complete").Q[:, 2:]
        return weighted(rest @ rest.mT)

    assert_gradient(complement, np.triu(WEIGHTS[:, :2]), "cpu")


def test_norms_have_the_zero_subgradient_at_zero(kernel_device):
    def norms(m):
        vector = [linalg.vector_norm(m, ord=order) for order in (2, 1, 3, 0.5, 0, -1, ax.inf)]
        return sum(vector) + sum(linalg.matrix_norm(m, ord=order) for order in ("fro", "nuc", 2, 1))

    value, gradient = ax.value_and_grad(norms)(ax.zeros((2, 2), device=kernel_device))
    assert (value.item(), gradient.tolist()) == (0, [[0, 0], [0, 0]])


def test_ridge_by_svd_is_differentiable_with_values_at_the_level_of_rounding():
    points = np.linspace(-1, 1, 30)

    def loss(width):
        features = ax.exp(-(((points[:, None] - points[::2]) / width) ** 2))
        u, s, vh = linalg.svd(features, full_matrices=False)
        return ax.sum((features @ (vh.mT @ (s / (s**2 + 0.1) * (u.mT @ np.sin(points))))) ** 2)

    assert_gradient(loss, np.array(3.0), "cpu")
