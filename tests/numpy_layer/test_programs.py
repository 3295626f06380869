"""Small programs that must do the same on `arrayx.numpy` as on NumPy, whoever computes: NumPy, or our formulas."""

import collections
import contextlib
import copy
import io
import random
import warnings
from fractions import Fraction

import numpy
import pandas as pd
import pytest
from matplotlib import cbook

import arrayx as ax
import arrayx.numpy as anp
from arrayx._core.modes import switch

INF, NAN = numpy.inf, numpy.nan
PROGRAMS = []


def program(function):
    """It gets the module, and `array`, which makes an array that is tracked in some runs."""
    PROGRAMS.append(function)


@program
def a_trajectory_keeps_each_position(np, array):
    x, path = array([0.0, 1.0]), []
    for _ in range(3):
        x[0] += x[1]
        path.append(x[0])
    return np.array(path)


@program
def a_pivot_stays_as_it_was(np, array):
    a = array([[2.0, 4.0, 6.0]])
    pivot = a[0, 0]
    for j in range(3):
        a[0, j] /= pivot
    return a


@program
def elements_are_swapped_and_shuffled(np, array):
    a = array([3.0, 1.0, 2.0, 5.0, 4.0])
    a[0], a[2] = a[2], a[0]
    random.Random(0).shuffle(a)
    return a


@program
def equal_elements_are_one_key(np, array):
    labels = array([1.0, 2.0, 1.0, 1.0])
    return len(set(labels)), collections.Counter(labels)[1], {1: 5, 2: 6}[labels.max()]


@program
def a_running_total_is_a_value(np, array):
    total, history = 0, []
    for batch in array([[0.0, 1], [2, 3], [4, 5]]):
        total += batch.sum()
        history.append(total)
    return np.array(history)


@program
def a_wider_out_widens_the_accumulation(np, array):
    halves, bytes_ = array(numpy.full((2, 2), 60000, "f2")), np.full(3, 200, "u1")
    return (
        np.cumprod(np.arange(1, 26), out=np.zeros(25)),
        np.sum(halves, 0, out=np.zeros(2, "f4")),
        np.cumsum(halves, 0, out=np.zeros((2, 2))),
        np.nansum(halves, 0, out=np.zeros(2, "f4")),
        np.trace(halves, out=np.zeros((), "f4")),
        np.add.reduce(halves, out=np.zeros(2, "f4")),
        np.multiply.accumulate(bytes_, out=np.zeros(3)),
        np.add.reduceat(halves, [0], out=np.zeros((1, 2), "f4")),
    )


@program
def an_integer_out_is_rounded_or_refused_as_by_numpy(np, array):
    x = array([[1.5, NAN], [2.75, 4.0]])
    with pytest.raises(TypeError):
        np.nanmean(x, axis=0, out=np.zeros(2, int))
    with pytest.raises((TypeError, ValueError)):
        np.dot(x, x, out=np.zeros((2, 2), "f4"))
    return np.nanmean(x, axis=0, out=np.zeros(2)), np.mean(x[:, :1], 0, out=np.zeros(1, int))


@program
def out_is_returned_and_reaches_its_base(np, array):
    x, whole = array([[1.0, 2], [3, 4]]), np.zeros((2, 4), order="F")
    part = whole[:, ::2]
    assert np.add(x, 1, out=part, where=x > 1) is part and np.cumsum(x, 1, None, whole[:, 1::2]).shape == (
        2,
        2,
    )
    return whole, np.divmod(x, 2, np.zeros((2, 2)), np.zeros((2, 2))), np.negative(x, out=x) is x, x


@program
def histograms_add_their_weights_in_double_precision(np, array):
    x = array([0.0, 1, 1])
    return np.histogram2d(x, x, 2, weights=np.full(3, 40000, "u2"))[0]


@program
def a_quantile_on_a_sample_is_that_sample(np, array):
    x, fractions = array(numpy.arange(11.0)), np.array([0.1, 0.7], "f4")
    return (
        np.quantile(array([1.0, INF]), [0, 1]),
        np.quantile(x, fractions, method="lower"),
        np.nanquantile(x, fractions, method="higher"),
        np.quantile(np.arange(3), [0, 1]),
    )


@program
def an_input_that_may_be_overwritten_leaves_its_copies_alone(np, array):
    x = array(numpy.arange(9.0)[::-1])
    before = x.copy()
    return np.median(x, overwrite_input=True), np.nan_to_num(x[:0], copy=False), before


@program
def at_wraps_around_and_repeats(np, array):
    counts, x = np.full(3, 5, "u1"), array([1.0, 2.0])
    with contextlib.suppress(OverflowError):  # from NumPy 2.6 on
        np.add.at(counts, [0, 0, 1], -1)
    np.add.at(counts, [0, 0, 1], np.int64(-1))
    np.maximum.at(counts, [2], np.int64(300))
    np.multiply.at(x, [1, 1], x[0] + 1)
    return counts, x


@program
def the_flat_view_of_a_fresh_result_takes_writes(np, array):
    x = array(numpy.arange(1.0, 13).reshape(3, 4))
    results = [np.maximum.accumulate(x, axis=1), np.add.reduceat(x, [0, 2], axis=1), np.gradient(x, axis=0)]
    for y in results:
        y.reshape(-1)[:] = 0
    return results


@program
def memory_order_is_kept(np, array):
    f = np.asfortranarray(array(numpy.arange(6.0).reshape(2, 3)))
    results = [
        np.copy(f),
        np.array(f),
        np.zeros_like(f),
        np.exp(f),
        f * 2,
        f.astype("f4"),
        np.asarray(f, "f4"),
    ]
    results += [
        np.ones((2, 3), order="F"),
        np.add(f.copy(), 1, order="F"),
        np.array(f, order="A"),
        np.copy(f, "C"),
    ]
    return [(y.ravel("K"), y.flags.f_contiguous, y.flags.owndata) for y in results]


@program
def bytes_come_in_the_order_asked_for(np, array):
    words = np.array([1, 2], np.int16)
    other = np.asarray(words.astype(">i2"))
    return list(other.tobytes()), list(np.reshape(other, (2, 1)).tobytes()), other + words, words.byteswap()


@program
def einsum_gives_views(np, array):
    a = array(numpy.arange(8.0).reshape(2, 2, 2))
    diagonal, turned, total = np.einsum("iji->ij", a), np.einsum(a, [2, 1, 0]), np.einsum("ijk->i", a)
    diagonal[0] = a[1, 1] * 3
    turned[0, 0, 1] = -1
    a += 1
    return a, diagonal, turned, total


@program
def windows_follow_their_source_and_take_writes(np, array):
    windows_of, x = np.lib.stride_tricks.sliding_window_view, array(numpy.arange(12.0).reshape(3, 4))
    fixed, open_ = windows_of(x, (2, 2)), windows_of(x.T, 3, 0, writeable=True)
    with pytest.raises(ValueError, match="read-only"):
        fixed[0] = 1
    open_[0, 0, 1] = x[2, 2] * 2
    open_[1, 1] += 10
    open_[[0], [2], [2]] = -1
    open_[open_ == 0] = 7
    x[0, 3] = 5
    return x, fixed, open_


@program
def strides_reach_all_of_the_base(np, array):
    as_strided, x = np.lib.stride_tricks.as_strided, array(numpy.arange(12.0).reshape(3, 4))
    toeplitz, same = as_strided(x[1, 1:], (3, 3), (-8, 8)), as_strided(x[2], (2, 2), (0, 8))
    toeplitz[2, 0] = 20
    same[1, 1] = x[0, 1]
    return x, toeplitz, same, as_strided(np.asfortranarray(x), (2, 2), (8, 16)), as_strided(x[:, ::2])


@program
def diagonals_are_read_only_views(np, array):
    x = array(numpy.eye(2))
    views = [np.diag(x), np.diagonal(x), np.linalg.diagonal(x)]
    x += 1
    return [(y, y.flags.writeable) for y in views]


@program
def views_of_numpy_s_own_arrays_take_writes(np, array):
    own = numpy.zeros((2, 2))
    for view in (
        np.ravel(own),
        *np.split(own, 2),
        np.einsum("ii->i", own),
        np.flip(own)[0],
        np.atleast_3d(own),
    ):
        view += 1
    buffer = bytearray(2)
    np.frombuffer(buffer, "u1")[1] = 7
    return own, list(buffer)


@program
def views_that_only_numpy_has_follow_and_take_writes(np, array):
    x, y, z = np.zeros(2, "u2"), np.arange(4.0), np.zeros((2, 2))
    text, matrix = x.view("S2"), np.asmatrix(z[1:])
    text[0], x[1], matrix[0, 1] = b"aa", 0x6262, 3
    with np.nditer(y, op_flags=["readwrite"]) as walk:
        for cell in walk:
            cell[...] += y[-1]
    return x, list(text[1]), y, z


@program
def files_keep_their_order_and_archives_give_arrays(np, array):
    file, archive = io.BytesIO(), io.BytesIO()
    np.save(file, np.asfortranarray(np.arange(6.0).reshape(2, 3)))
    np.savez(archive, x=np.zeros(4))
    file.seek(0), archive.seek(0)
    x = np.load(archive)["x"]
    for piece in np.array_split(x, 2):
        piece += 1
    return np.load(file).reshape(-1, order="A"), x


@program
def a_generator_shuffles_what_it_is_given_by_keyword(np, array):
    x, rng = array(numpy.arange(5.0)), np.random.default_rng(0)
    rng.shuffle(x=x)
    return x, rng.permutation(x=x), rng.choice(a=x, size=2), rng.random(2, float, np.zeros(2))


@program
def a_comparison_with_none_is_made_for_each_element(np, array):
    x = array([1.0, 2.0])
    return x[x != None]  # noqa: E711


@program
def objects_compute_with_arrays(np, array):
    thirds = np.array([Fraction(1, 3), Fraction(2, 3)])
    results = np.array([[1, 2], [0, 3]]) @ thirds, np.dot(np.arange(2), thirds), np.arange(2) * Fraction(1, 2)
    ragged = np.array([np.zeros(1), np.zeros(2)], dtype=object)
    ragged[1][0] = 1
    return [[part.denominator for part in np.ravel(y)] for y in results], ragged[1]


@program
def tables_hold_numbers(np, array):
    keys, values = np.array([0, 1, 0]), np.array([1.0, 2.0, 6.0])
    table = pd.DataFrame([{"key": keys[i], "value": values[i]} for i in range(3)])
    means = table.groupby("key")["value"].agg(lambda v: np.mean(np.nan_to_num(v)))
    return means.to_numpy(), len(list(table.select_dtypes("number")))


@program
def polynomials_take_and_give_arrays(np, array):
    x, p = np.linspace(0, 1, 5), np.poly1d(np.array([1.0, -3, 2]))
    fit = np.polynomial.Chebyshev.fit(x, x**2, 2).convert(kind=np.polynomial.Polynomial)
    fit.coef[0] = 1
    p[0] += 1
    return (
        fit(x),
        (fit * fit).deriv().coef.round(9),
        (p * p + 1)(x),
        np.polyder(p).coeffs,
        p(2),
        np.polyval(p, x),
    )


@program
def a_subclass_is_kept_through_operations(np, array):
    class Tagged(np.ndarray):
        def __new__(cls, data, tag):
            made = np.asarray(data).view(cls)
            made.tag = tag
            return made

        def __array_finalize__(self, source):
            self.tag = getattr(source, "tag", 0)

    x = Tagged([1.0, 2.0], 7)
    x[0] = 3
    return (x * 2)[1:].tag, np.sqrt(x).tag, x.view(np.ndarray), isinstance(x, np.ndarray)


@program
def errstate_and_seterr_hold(np, array):
    x, seen = array([0.0, 1.0]), []
    calls = [
        lambda: 1 / x,
        lambda: np.log(x),
        lambda: np.ones(2).__itruediv__(x),
        lambda: np.divide.outer(x + 1, x),
    ]
    for call in (*calls, lambda: (x + 1e308).sum(), lambda: 1 / x[0], lambda: np.ones(40_000) / x[0]):
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            call()
    before = np.seterr(divide="call"), np.seterrcall(lambda kind, flags: seen.append(flags))
    try:
        return 1 / x, seen
    finally:
        np.seterr(**before[0]), np.seterrcall(before[1])


@program
def errstate_sees_casts(np, array):
    huge, narrow = array([1e300, 1.0]), np.zeros(2, np.float32)
    calls = [lambda: np.asarray(huge, np.float32), lambda: narrow.__setitem__(..., huge)]
    for call in (*calls, lambda: narrow.__setitem__(0, 1e300)):
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            call()
    return np.asarray(huge[1:], np.float32)


@program
def results_lie_as_their_operands_do(np, array):
    a = array(numpy.arange(24.0).reshape(2, 3, 4)).transpose(1, 2, 0)
    results = [np.where(a > 9, a, 0), np.clip(a, 3, 9), a.round(1), a.cumsum(1), a.sum(1), np.sort(a, 0)]
    results += [
        np.concatenate([a, a]),
        np.stack([a, a]),
        np.roll(a, 1, 0),
        np.pad(a.T, 1),
        np.diff(a, axis=1),
    ]
    return [y.ravel("K") for y in (*results, a + numpy.ones(2), copy.deepcopy(a), *np.gradient(a))]


@program
def numbers_that_are_joined_take_the_dtype_beside_them(np, array):
    return np.concatenate([array([1.0]).astype(np.float32), 2.5], None), np.concatenate([1, 2.5], None)


@program
def numbers_in_a_list_keep_their_precision(np, array):
    single = array([1.0, 2.0]).astype(np.float32)
    return np.array([single[0], 0.1]), np.array([single, [0.1, 1]]), np.array([single[0], True])


@program
def floor_division_beside_an_infinity(np, array):
    values = [1.0, -1.0, 0.0, INF, -INF, NAN]
    a, b = array(values)[:, None], array(values)
    in_place = a + np.zeros(6)
    with np.errstate(all="ignore"):
        in_place //= b
        return a // b, in_place, a // INF, -INF // a, a // 2, np.floor_divide(a, b), divmod(a, b)


@program
def bytes_are_the_memory_and_only_a_scalar_repeats_a_list(np, array):
    return (
        list(bytes(np.array([1, 2]))),
        list(bytes(np.array(2))),
        list(bytearray(np.array([1, 2]))),
        [1, 2] * np.array(2),
        [1, 2] * np.arange(3)[2],
    )


@program
def writes_reach_records_and_subclasses(np, array):
    records, matrix = np.zeros(2, [("p", "f8"), ("q", "i8")]), np.matrix([[1.0, 2.0]])
    np.asarray(records["p"])[0] = np.asarray(matrix)[0, 0] = 5
    np.einsum("ij->ji", matrix)[1] = 7
    return records["p"], matrix.tolist()


@program
def pandas_indexes_with_masks_and_positions(np, array):
    table, mask = pd.DataFrame(numpy.arange(12.0).reshape(4, 3)), array([1.0, -1.0, -2.0, 3.0]) > 0
    found = [table[mask], table.loc[mask, 1], table.iloc[mask], table[0][mask], table[0].iloc[mask]]
    found = [part.to_numpy(copy=True) for part in found]
    table.iloc[np.array([0, 1]), np.array([1, 2])] = -1
    table.iloc[mask, 0] = -2
    return found, table.to_numpy(), (pd.Series([6, 5]) & np.array([3, 4])).to_numpy()


@program
def a_series_has_its_own_values(np, array):
    x = np.array([1.0, 2.0])
    series, index = pd.Series(x), pd.Index(x)
    series.iloc[0] = 5
    x[1] = 7
    return x, series.to_numpy(), index.to_numpy()


@program
def matplotlib_takes_columns_for_data_sets(np, array):
    return [summary["med"] for summary in cbook.boxplot_stats(np.arange(6.0).reshape(3, 2))]


def plain(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in plain(item)]
    return [value.numpy(force=True).copy() if isinstance(value, ax.Array) else numpy.array(value)]


def tracked(data):
    return anp.array(data).requires_grad_().copy()


@pytest.mark.parametrize("route", ["NumPy", "formulas", "tracked"])
@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_a_program_does_what_it_does_on_numpy(function, route, device):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PendingDeprecationWarning)  # of `matrix`
        expected = plain(function(numpy, numpy.array))
        with (
            ax.default_device(device),
            switch.diverted() if route == "formulas" else contextlib.nullcontext(),
        ):
            got = plain(function(anp, tracked if route == "tracked" else anp.array))
    for ours, theirs in zip(got, expected, strict=True):
        numpy.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14, strict=True)
