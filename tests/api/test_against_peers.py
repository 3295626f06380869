"""Seeded comparisons with array-api-strict and NumPy, which keep the standard true without the official suite."""

import inspect
import math
import warnings

import array_api_strict as strict
import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import arrayx as ax

NAMES = list(strict.__array_namespace_info__().dtypes())
DTYPES = st.sampled_from(NAMES)
DEVICES = pytest.mark.parametrize("place", ["cpu", "xla"])
SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.0, math.inf, -math.inf, math.nan]
ELEMENTWISE = {
    name: f
    for name, f in vars(strict).items()
    if getattr(f, "__module__", "").endswith("_elementwise_functions")
}


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def arrays(dtype, shape, special=True):
    """Complex numbers stay finite and off the axes: there the standard corrects NumPy, and has tests of its own."""
    kind = np.dtype(dtype).kind
    elements = {
        "f": st.sampled_from(SPECIAL if special else SPECIAL[2:7]),
        "c": st.sampled_from([1 + 2j, -0.5 + 0.25j, 3 - 1j]),
    }
    return hnp.arrays(dtype, shape, elements=elements.get(kind))


def assert_same(result, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(result, expected, strict=True):
            assert_same(*pair)
        return
    expected = np.from_dlpack(expected) if hasattr(expected, "__dlpack__") else np.asarray(expected)
    assert isinstance(result, ax.Array) and (result.shape, result.dtype.name) == (
        expected.shape,
        expected.dtype.name,
    )
    if expected.dtype.kind in "fc":
        np.testing.assert_allclose(result.numpy(), expected, rtol=100 * np.finfo(expected.dtype).eps)
    else:
        np.testing.assert_array_equal(result.numpy(), expected)


def agrees_with_strict(call, operands, place):
    """Whether the standard defines `call(namespace, *arrays)`. If it does, arrayx must give the same."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = call(strict, *map(strict.asarray, operands))
    except (TypeError, ValueError, IndexError):
        return False
    assert_same(call(ax, *(ax.asarray(x, device=place) for x in operands)), expected)
    return True


@DEVICES
@seeded(30)
@given(data=st.data())
def test_elementwise_functions_match_strict(place, data):
    shapes = data.draw(hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=2))
    first = data.draw(DTYPES)
    second = data.draw(st.sampled_from([name for name in NAMES if name[0] == first[0]]))
    x, y = (data.draw(arrays(dtype, shape)) for dtype, shape in zip((first, second), shapes.input_shapes))
    compared = 0
    for name, f in ELEMENTWISE.items():
        operands = [x, y][: 1 + ("x2" in inspect.signature(f).parameters)]
        if name == "floor_divide":  # with an infinity, strict follows NumPy and not the standard
            operands = [np.where(np.isinf(v), v.dtype.type(1), v) for v in operands]
        if name == "pow" and y.dtype.kind == "f":  # as it does by taking a square root for 0.5
            operands = [x, np.where(y == 0.5, y.dtype.type(1.5), y)]
        compared += agrees_with_strict(lambda xp, *args, name=name: getattr(xp, name)(*args), operands, place)
    assert compared >= 8


ALONG_AN_AXIS = {
    **dict.fromkeys(["sum", "prod", "mean", "var", "std", "max", "min", "all", "any"], ("keepdims",)),
    **dict.fromkeys(["argmax", "argmin", "count_nonzero"], ("keepdims",)),
    **dict.fromkeys(["cumulative_sum", "cumulative_prod"], ("include_initial",)),
    **dict.fromkeys(["sort", "argsort"], ("descending",)),
    **dict.fromkeys(["flip", "unstack", "diff", "squeeze", "expand_dims"], ()),
}


@DEVICES
@seeded(50)
@given(data=st.data())
def test_functions_along_an_axis_match_strict(place, data):
    shape = data.draw(SHAPES)
    x = data.draw(arrays(data.draw(DTYPES), shape, special=data.draw(st.booleans())))
    axis, flag = data.draw(st.sampled_from([None, *range(-len(shape), len(shape))])), data.draw(st.booleans())
    compared = 0
    for name, flags in ALONG_AN_AXIS.items():
        options = {"axis": axis, **dict.fromkeys(flags, flag)}
        if axis is not None or flags == ("keepdims",):
            compared += agrees_with_strict(
                lambda xp, x, f=name, o=options: getattr(xp, f)(x, **o), [x], place
            )
    assert compared >= 3


@pytest.mark.parametrize("first", NAMES)
def test_promotion_matches_numpy(first):
    for other in (*(np.ones((), name) for name in NAMES), True, 1, 1.0, 1j):
        ours = ax.asarray(other) if isinstance(other, np.ndarray) else other
        expected = (np.ones(1, first) * other).dtype.name
        assert (ax.ones(1, dtype=first) * ours).dtype.name == ax.result_type(first, ours).name == expected


@st.composite
def keys(draw, shape):
    choices = [
        hnp.basic_indices(shape, allow_newaxis=True),
        hnp.arrays(bool, shape[: draw(st.integers(0, 3))]),
    ]
    if shape and 0 not in shape:
        parts = draw(hnp.integer_array_indices(shape, result_shape=SHAPES))
        mixed = [draw(st.sampled_from([part, part, slice(None, None, -1), -1])) for part in parts]
        choices.append(st.just(tuple(mixed)))
    return draw(st.one_of(choices))


@DEVICES
@seeded(100)
@given(data=st.data())
def test_indexing_and_assignment_match_numpy(place, data):
    shape = data.draw(SHAPES)
    expected, key = np.arange(math.prod(shape)).reshape(shape), data.draw(keys(shape))
    x = ax.tensor(expected, device=place)
    parts = key if isinstance(key, tuple) else (key,)
    ours = tuple(ax.asarray(part, device=place) if isinstance(part, np.ndarray) else part for part in parts)
    assert_same(x[ours], expected[key])
    x[ours], expected[key] = -1 - x[ours], -1 - expected[key]
    assert_same(x, expected)


def functions_of(peer, ours, names):
    return [(name, f, getattr(ours, name)) for name in names if inspect.isfunction(f := getattr(peer, name))]


NOT_STANDARD = ("__new__", "__buffer__", "__release_buffer__", "__str__", "__setstate__")
STANDARD = [
    *functions_of(strict, ax, [name for name in strict.__all__ if "strict_flags" not in name]),
    *functions_of(strict.linalg, ax.linalg, strict.linalg.__all__),
    *functions_of(strict.fft, ax.fft, strict.fft.__all__),
    *functions_of(
        type(strict.ones(1)),
        ax.Array,
        [
            name
            for name in vars(type(strict.ones(1)))
            if name.endswith(("__", "to_device")) and name not in NOT_STANDARD
        ],
    ),
]


def test_every_signature_extends_that_of_strict():
    assert len(STANDARD) > 200
    for name, peer, ours in STANDARD:
        own = inspect.signature(ours).parameters
        for k, due in enumerate(inspect.signature(peer).parameters.values()):
            by_position = due.kind is not due.KEYWORD_ONLY
            found = list(own.values())[k] if by_position else own[due.name]
            if due.kind in (due.POSITIONAL_OR_KEYWORD, due.KEYWORD_ONLY) and due.name != "self":
                assert found.name == due.name and found.kind is not found.POSITIONAL_ONLY, (name, due)
            assert not by_position or found.kind is not found.KEYWORD_ONLY, (name, due)
            assert (found.kind is found.VAR_POSITIONAL) == (due.kind is due.VAR_POSITIONAL), (name, due)
            if isinstance(due.default, int | float | str | tuple | None):
                assert found.default == due.default, (name, due)


def test_api_versions():
    x = ax.ones(1)
    for year in range(2021, 2026):
        assert x.__array_namespace__(api_version=f"{year}.12") is ax
    for version in ("2020.10", "2026.12", "draft", 2025.12):
        with pytest.raises(ValueError, match="is not supported"):
            x.__array_namespace__(api_version=version)
