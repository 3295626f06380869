"""Integers at the ends of their dtypes, and the widths that operands keep."""

import arrayx as ax

PIXELS = [0, 44, 255]


def test_a_python_int_beyond_the_dtype_compares_by_its_value(device):
    x = ax.asarray(PIXELS, dtype=ax.uint8, device=device)
    assert ax.stack([x < 300, x >= -1, ax.greater(2**70, x), x != 300]).all()
    assert not ax.stack([x == -1, x == 300, ax.isin(x, 300), ax.isin(x, 2**70)]).any()
    assert not ax.isin(300, x) and ax.isin(44, x) and 300 not in x


def test_searchsorted_places_a_python_int_beyond_the_dtype_at_an_end(device):
    x = ax.asarray(PIXELS, dtype=ax.uint8, device=device)
    places = [ax.searchsorted(x, n, side=side) for n in (-1, 300) for side in ("left", "right")]
    assert ax.stack(places).tolist() == [0, 0, 3, 3]


def test_clip_does_not_wrap_around_to_a_bound_beyond_the_dtype(device):
    x = ax.asarray(PIXELS, dtype=ax.uint8, device=device)
    results = [ax.clip(x, -5, 300), ax.clip(x, ax.asarray(300)), ax.clip(x, max=ax.asarray(-1))]
    assert ax.stack(results).tolist() == [PIXELS, [255] * 3, [0] * 3]
    assert {y.dtype for y in results} == {ax.uint8}


def test_a_zero_dimensional_array_promotes_as_any_other(device):
    small = ax.asarray([100], dtype=ax.int8, device=device)
    total = small + ax.asarray(1000, dtype=ax.int32, device=device)
    assert (total.dtype, total.tolist(), (small + 1).dtype) == (ax.int32, [1100], ax.int8)


def test_64_bits_need_no_setting(device):
    assert (ax.asarray([2**20], device=device) * 2**20 + 1).tolist() == [2**40 + 1]
