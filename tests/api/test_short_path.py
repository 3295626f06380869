"""A call that takes the short path does what the general path does: values, dtypes, layout and errors."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import arrayx as ax
from arrayx._base import dtypes
from arrayx._core.modes import switch
from tests.table.rows_elementwise import ROWS

UNARY = [row.function for row in ROWS if len(row.shapes[0]) == 1 and not row.variant]
BINARY = [row.function for row in ROWS if len(row.shapes[0]) == 2]
NAMES = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
BINARY += [getattr(operator, f"__{prefix}{name}__") for name in NAMES for prefix in ("", "i")]

numbers = st.sampled_from([True, 0, -1, 3, 300, 2**63, 2**70, -0.0, 2.5, 1e300, np.nan, np.inf, 1j])
layouts = st.sampled_from([lambda x: x, lambda x: x.T, lambda x: x[..., None][..., 0], ax.flip])
any_dtype = st.sampled_from(dtypes.ALL)


@st.composite
def operands(draw, dtype, device):
    """A function that makes the same array each time."""
    shape = draw(st.sampled_from([(), (3,), (2,), (3, 3), (0, 3)]))
    values = draw(arrays.arrays(np.float64, shape, elements=st.sampled_from([0.0, 1.0, 2.5, 7.0, 100.0])))
    arrange, committed = draw(layouts), draw(st.booleans())

    def make():
        with ax.default_device(device):
            return arrange(ax.asarray(values.copy(), device=device if committed else None).to(dtype))

    return make


def outcome(function, makers):
    given = [make() for make in makers]
    try:
        found = [function(*given)]
        return [
            (x.dtype, x.shape, x.device, x.stride(), x._committed, x._version, x.numpy().tobytes())
            for x in (*found, *given)
            if isinstance(x, ax.Array)
        ]
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        return type(error), str(error)


def check(function, *makers):
    short = outcome(function, makers)
    with switch.diverted():
        assert short == outcome(function, makers)


devices = st.sampled_from(["cpu", "xla"])


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(UNARY), any_dtype, devices)
def test_one_operand(data, function, dtype, device):
    check(function, data.draw(operands(dtype, device)))


@settings(max_examples=1500, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(BINARY), any_dtype, devices, st.booleans())
def test_two_operands(data, function, dtype, device, reflected):
    other = (
        operands(dtype, device) | numbers.map(lambda n: lambda: n) | operands(data.draw(any_dtype), device)
    )
    pair = data.draw(operands(dtype, device)), data.draw(other)
    check(function, *pair[:: -1 if reflected else 1])


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.data(), any_dtype, devices, arrays.basic_indices((3, 3), allow_newaxis=True))
def test_reading_and_writing_at_a_key(data, dtype, device, key):
    x, value = (
        data.draw(operands(dtype, device)),
        data.draw(operands(dtype, device) | numbers.map(lambda n: lambda: n)),
    )
    check(lambda x: x[key], x)
    check(lambda x, value: operator.setitem(x, key, value), x, value)


def _updating(x, key, update, value):
    view = x[key]
    x[key] = update(x[key], value)
    return view


KEYS = [(1, 2), (-1, 0), 1, (0, slice(1, None)), (slice(None, None, -1), 1), (np.int64(1), None), (3, 0), ()]
UPDATES = [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.iand, operator.irshift]


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(st.data(), any_dtype | st.just(ax.float64), devices, st.sampled_from(KEYS), st.sampled_from(UPDATES))
def test_updating_at_a_key(data, dtype, device, key, update):
    x = lambda: ax.reshape(ax.arange(9, device=device), (3, 3)).to(dtype, copy=True)  # noqa: E731
    value = data.draw(operands(dtype, device) | numbers.map(lambda n: lambda: n))
    check(lambda x, value: _updating(x, key, update, value), x, value)
    check(lambda x, value: _updating(x[1], 2, update, value), x, value)


EDGES = [
    0,
    1,
    -1,
    127,
    -128,
    255,
    2**53 + 1,
    2**63 - 1,
    -(2**63),
    2**64 - 1,
    0.1,
    -0.0,
    1e308,
    np.inf,
    np.nan,
]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


@settings(max_examples=2000, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(BINARY[-24:] + COMPARISONS), any_dtype, devices, st.booleans())
def test_single_numbers_at_the_edges_of_their_dtypes(data, function, dtype, device, reflected):
    first, second = (data.draw(st.sampled_from(EDGES)) for _ in range(2))

    def single(number):
        return lambda: ax.asarray(np.array(number), device=device).to(dtype)

    as_numpy = single(second)().cpu().numpy()[()] if dtype is not ax.bfloat16 else second
    other = data.draw(st.sampled_from([single(second), lambda: second, lambda: as_numpy]))
    check(function, *(single(first), other)[:: -1 if reflected else 1])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data(), any_dtype, devices, st.sampled_from([ax.int64, ax.uint8, ax.uint64, ax.bool]))
def test_products_and_indexing_by_arrays(data, dtype, device, index_dtype):
    x, y, index = (data.draw(operands(kind, device)) for kind in (dtype, dtype, index_dtype))
    check(ax.matmul, x, y)
    check(lambda x, index: x[index], x, index)
    check(lambda x, index: x[1, index], x, index)
    check(lambda x, index: x[index:], x, index)


def test_a_write_reaches_every_view_and_nothing_that_was_computed_before(device):
    for size in (4, 400):
        x = ax.zeros((size, size), device=device)
        ax.sync()
        row, element, doubled, copy = x[1], x[1][2], x * 2, x.clone()
        x[1, 2] = 3.0
        element += 1.0
        x[1][2] *= 2
        assert (row[2], element, x[1, 2], doubled[1, 2], copy[1, 2]) == (8, 8, 8, 0, 0)
        first = x[1]
        x.t_()
        x[1] = first
        assert x[1, 2] == 8


def test_an_array_as_an_index_gives_a_copy_and_as_a_bound_is_read_once(device):
    x, k = ax.zeros((3, 3), device=device), ax.asarray(1, device=device)
    copy, view, key = x[k], x[k:], slice(k, None)
    copy += 5
    kept = x[key]
    k += 1
    view += 1
    assert x[:, 0].tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="assignment"):
        x[key] = kept


def test_one_number_may_be_both_operands():
    assert ax.maximum(0, 0).item() == 0 and ax.add(2, 2).item() == 4
