"""What `linalg` does with unusual and bad input."""

import numpy as np
import pytest

import arrayx as ax
from arrayx import linalg

SINGULAR = [[[2.0, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 4.0]]]


def test_failures_raise_numpys_error_at_the_call(device):
    x = ax.asarray(SINGULAR, device=device)
    assert linalg.LinAlgError is np.linalg.LinAlgError
    with pytest.raises(linalg.LinAlgError, match="solve: Singular"):
        linalg.solve(x, x)
    with pytest.raises(linalg.LinAlgError, match="inv: Singular"):
        ax.vmap(linalg.inv)(x)
    for bad in (-x, x * ax.nan):
        with pytest.raises(linalg.LinAlgError, match="not positive definite"):
            linalg.cholesky(bad)


@pytest.mark.parametrize("name", ["svdvals", "eigvals", "pinv"])
def test_iterations_refuse_a_matrix_that_is_not_finite(name, kernel_device):
    with pytest.raises(linalg.LinAlgError, match=f"{name}: .* infs or NaNs"):
        getattr(linalg, name)(ax.asarray([[ax.inf, 0], [0, 1]], device=kernel_device)).tolist()


def test_hermitian_functions_read_one_triangle(kernel_device):
    x = ax.asarray([[4.0, ax.nan], [2.0, 5.0]], device=kernel_device)
    np.testing.assert_allclose(linalg.cholesky(x), [[2, 0], [1, 2]])
    np.testing.assert_allclose(linalg.cholesky(x.mT, upper=True), [[2, 1], [0, 2]])
    values = linalg.eigvalsh(ax.stack([x, x.mT]))
    np.testing.assert_allclose(values, [np.linalg.eigvalsh([[4, 2], [2, 5]]), [np.nan, np.nan]])


def test_singular_determinants(kernel_device):
    x = ax.asarray(SINGULAR, device=kernel_device)
    np.testing.assert_allclose([linalg.det(x), *linalg.slogdet(x)], [[2, 0], [1, 0], [np.log(2), -np.inf]])


@pytest.mark.parametrize(
    ("dtype", "expected"), [(ax.int8, ax.float64), (ax.float16, ax.float16), (ax.bfloat16, ax.bfloat16)]
)
def test_dtypes_that_lapack_lacks(dtype, expected):
    x = ax.asarray([[4, 0], [0, 1]], dtype=dtype)
    results = [
        linalg.inv(x),
        linalg.cholesky(x),
        linalg.svd(x).S,
        linalg.det(x),
        linalg.matrix_norm(x, ord=2),
    ]
    assert {y.dtype for y in results} == {expected}
    assert [y.flatten()[0].item() for y in results] == pytest.approx([0.25, 2, 4, 4, 4])


def test_tolerances_broadcast_against_the_stack():
    x, rtol = ax.asarray([[1.0, 0], [0, 0.01]]), ax.asarray([0.1, 0.001])
    assert linalg.matrix_rank(x, rtol=rtol).tolist() == [1, 2]
    for inverses in (linalg.pinv(x, rtol=rtol), ax.vmap(lambda r: linalg.pinv(x, rtol=r))(rtol)):
        np.testing.assert_allclose(inverses, [np.diag([1, 0]), np.diag([1, 100])])


def test_rank_deficient_lstsq_matches_numpy(device):
    a, b = np.arange(12.0).reshape(4, 3), np.array([1.0, 0, 2, 5])
    for actual, expected in zip(linalg.lstsq(ax.asarray(a, device=device), b), np.linalg.lstsq(a, b)):
        assert actual.shape == np.shape(expected)
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_diagonal_is_a_view(device):
    x = ax.zeros((2, 3), device=device)
    linalg.diagonal(x, offset=1)[...] = 7
    assert x.tolist() == [[0, 7, 0], [0, 0, 7]]


@pytest.mark.parametrize("place", ["cpu", "xla", "meta"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (linalg.inv, r"inv: expected square matrices, .* \(2, 3\)"),
        (lambda x: linalg.svd(x[0]), r"svd: expected matrices, .* \(3,\)"),
        (lambda x: linalg.solve(x[:, :2], x[0]), r"solve: .* not \(3,\)"),
        (lambda x: linalg.lstsq(x, x[0]), "lstsq: expected shapes"),
        (lambda x: linalg.qr(x, mode="r"), "qr: mode"),
        (lambda x: linalg.matrix_norm(x, ord=3), "matrix_norm: the order"),
        (lambda x: linalg.vector_norm(x, ord="fro"), "vector_norm: the order"),
        (lambda x: linalg.cross(x, x, axis=0), "cross: shapes"),
        (lambda x: linalg.outer(x, x), "outer: expected two vectors"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, message, place):
    with pytest.raises(ValueError, match=message):
        call(ax.ones((2, 3), device=place))
