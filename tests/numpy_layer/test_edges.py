"""Infinities, refused arguments and unusual results, each beside what NumPy does with them."""

import numpy as np
import pytest
import scipy.special

import arrayx as ax
import arrayx.numpy as anp

pytestmark = pytest.mark.usefixtures("formulas")

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    "values", [[0, INF], [-INF, INF], [complex(1, INF), 2j], [complex(NAN, 1), 3j], [complex(0, -INF)] * 2]
)
def test_complex_interpolation_keeps_the_parts_apart(values, device):
    values, at = np.array(values, complex), [-1, 0, 0.5, 1]
    got = np.asarray(anp.interp(at, [0, 1], ax.tensor(values, device=device)))
    np.testing.assert_array_equal(got.view(float), np.interp(at, [0, 1], values).view(float))


@pytest.mark.parametrize("p", [None, 1, 2, "fro", "nuc"])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_condition_number(p, device):
    stack = np.array([[[2.0, 1], [1, 3]], [[1, NAN], [1, 1]], [[1, INF], [1, 1]]])
    got = anp.linalg.cond(ax.tensor(stack, device=device), p)
    np.testing.assert_allclose(np.asarray(got), [np.linalg.cond(stack[0], p), NAN, INF])


@pytest.mark.parametrize("rcond", [-1, 0, 1])
@pytest.mark.parametrize("small", [1.5e-16, 1e-17])
def test_least_squares_takes_lapack_s_limit_for_one_out_of_range(rcond, small):
    a, b = np.diag([1, small]), np.ones(2)
    assert anp.linalg.lstsq(a, b, rcond)[2] == np.linalg.lstsq(a, b, rcond)[2]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda xp: xp.concatenate([[1.0], [2.0]], out=xp.zeros(2), dtype=float), TypeError),
        (lambda xp: xp.stack([1.0, 2.0], 0, xp.zeros(2), dtype=float), TypeError),
        (lambda xp: xp.delete(xp.array(1), [], axis=0), np.exceptions.AxisError),
        (lambda xp: xp.insert(xp.array(1), 0, 2, axis=0), np.exceptions.AxisError),
        (lambda xp: xp.take_along_axis(xp.ones(2), xp.ones(2), 0), IndexError),
        (lambda xp: xp.ravel_multi_index((0.5, 1.0), (2, 2)), TypeError),
        (lambda xp: xp.ravel_multi_index(([2**62 - 1], [3]), (2**62, 4)), ValueError),
        (lambda xp: xp.isin([1], [1], kind="quick"), ValueError),
        (lambda xp: xp.histogram([1, 1 + 2e-16], 10)[0].tolist(), ValueError),
        (lambda xp: xp.pad([1.0], 0, "maximum", stat_length=(1, 0)), ValueError),
        (lambda xp: xp.linalg.norm(xp.ones((2, 2, 2)), None, (0, 1, 2)), ValueError),
        (lambda xp: xp.linalg.lstsq(xp.ones((3, 2)), xp.ones(2)), np.linalg.LinAlgError),
        (lambda xp: xp.einsum("i", [1], order="W"), ValueError),
        (lambda xp: xp.einsum("i", [1], casting="any"), ValueError),
        (lambda xp: xp.require([1], None, "CF"), ValueError),
    ],
)
def test_what_numpy_refuses_is_refused_with_the_same_type(call, error):
    for xp in (np, anp):
        with pytest.raises(error):
            call(xp)


def test_strings_of_variable_width_stay_ndarrays():
    names = anp.array(["b", "a", "b"], dtype="T")
    assert type(names) is np.ndarray and anp.unique(names).tolist() == ["a", "b"]


def test_a_grid_of_long_doubles_is_numpy_s():
    span = slice(np.longdouble(0), np.longdouble(1), np.longdouble(0.5))
    assert anp.mgrid[span,].dtype == np.longdouble and anp.mgrid[span,].tolist() == [[0, 0.5]]


def test_masked_results_along_an_axis_keep_their_masks():
    result = anp.apply_along_axis(lambda row: np.ma.masked_less(np.asarray(row), 2), 1, anp.eye(2) * 3)
    assert result.mask.tolist() == [[False, True], [True, False]]


def test_vectorize_follows_settings_that_are_changed_later():
    calls = []
    double = anp.vectorize(lambda t, *rest: calls.append(t) or 2 * t)
    double.cache = True
    assert double([1, 2]).tolist() == [2, 4] and calls == [1, 2]
    double.otypes = "f"
    double.excluded.add(1)
    result = double([1, 2], [1, 2, 3])
    assert result.dtype == np.float32 and result.tolist() == [2, 4]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_size_of_none_in_a_transform_is_the_default():
    x = np.arange(6.0).reshape(2, 3)
    got = anp.fft.irfftn(ax.tensor(x), (3, None), (0, 1))
    np.testing.assert_allclose(np.asarray(got), np.fft.irfftn(x, (3, None), (0, 1)))


def test_a_view_takes_a_scalar_type_of_numpy_s_integers(device):
    assert ax.tensor([-1], dtype=ax.int32, device=device).view(np.uint32).tolist() == [2**32 - 1]


def test_strides_can_be_asked_to_stay_in_bounds():
    as_strided, x = anp.lib.stride_tricks.as_strided, anp.arange(4.0)
    assert as_strided(x, (2,), (16,), check_bounds=True).tolist() == [0, 2]
    with pytest.raises(ValueError, match="outside the array"):
        as_strided(x, (3,), (16,), check_bounds=True)


def test_the_other_byte_order_stays_in_an_ndarray():
    other = np.dtype("u2").newbyteorder()
    made = anp.array([1, 2], other)
    assert made.tobytes() == np.array([1, 2], other).tobytes()
    assert type(total := anp.sum(made)) is np.uint64 and total == 3


def test_interpolating_at_no_points_needs_no_knots():
    result = anp.interp([], [], [])  # NumPy allows it from 2.5 on
    assert (result.shape, result.dtype) == ((0,), np.float64)


@pytest.mark.parametrize("span", [None, (0.1, 0.7), (-1e308, 1e307), (1.0, 1.0 + 1e-13)])
def test_even_bins_count_as_numpy_does_at_their_edges(span, device):
    edges = np.linspace(*span or (1, 2), 8)
    data = np.tile([*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf)], 40)
    data = data if span is None else np.append(data, [np.nan, np.inf, -np.inf])
    counts, found = anp.histogram(ax.asarray(data, device=device), 7, span)
    assert counts.tolist() == np.histogram(data[np.isfinite(data)], np.asarray(found.cpu()))[0].tolist()


def test_an_array_can_be_made_read_only_and_writable_again(device):
    base = ax.zeros((2, 2), device=device)
    x = base[:]
    x.flags.writeable = False
    assert not x.flags["W"] and not x[0].flags.writeable and base.flags.writeable
    for target in x, x[0]:
        with pytest.raises(ValueError, match="read-only"):
            target[0] += 1
    with pytest.raises(ValueError, match="read-only"):
        x[0].flags.writeable = True
    base[0, 0] = 1
    x.flags.writeable = True
    x[1, 1] = 2
    assert base.tolist() == x.tolist() == [[1, 0], [0, 2]]
    base.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        base[0, 0] = 3.0


def test_numpy_testing_compares_complex_dtypes():
    np.testing.assert_equal(ax.complex128, ax.complex128)
    for other in ax.complex64, ax.float64:
        with pytest.raises(AssertionError):
            np.testing.assert_equal(ax.complex128, other)


def test_resize_takes_unsigned_sizes(device):
    # NumPy 2.2 negates them, and fails, so it is given plain ones.
    x = ax.arange(5, device=device)
    assert anp.resize(x, np.uint32(7)).tolist() == np.resize(range(5), 7).tolist()
    assert anp.resize(x, (np.uint64(2), np.uint8(3))).tolist() == np.resize(range(5), (2, 3)).tolist()


def test_formulas_do_not_overflow_before_their_results():
    got = anp.i0(anp.array([0.0, -713.0, np.inf]))
    np.testing.assert_allclose(
        got, [1, scipy.special.i0e(713) * np.exp(700) * np.exp(13), np.inf], rtol=1e-12
    )
    halves = anp.arange(70_000).clip(max=1).astype(np.float16)
    assert anp.quantile(halves, anp.array([0, 0.5], np.float16)).tolist() == [0, 1]


def test_a_gradient_over_time_stamps_keeps_their_differences():
    elapsed = anp.array([0, 1, 3, 6])
    assert anp.gradient(2.0 * elapsed, 2**60 + elapsed).tolist() == [2] * 4
    assert anp.gradient([0.0, 2.0**63], anp.array([-(2**62), 2**62])).tolist() == [1, 1]


def test_evenly_spaced_between_equal_infinities():
    samples, step = anp.linspace(INF, INF, 3, retstep=True)
    assert (samples.tolist(), step) == ([INF] * 3, 0)


def test_an_empty_scatter_of_computed_values_changes_nothing():
    x, nowhere = ax.arange(3, device="xla"), ax.arange(0, device="xla")
    x[nowhere] -= x[nowhere] // 2
    assert x.tolist() == [0, 1, 2]
