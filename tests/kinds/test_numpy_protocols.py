"""NumPy's functions and arrayx's operators leave other types their turn."""

import operator
from collections import deque

import numpy as np
import pandas as pd
import pytest

import arrayx as ax
from tests.helpers import leaf


class Taker:
    """Takes every call, and tells the types that it was given."""

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return "taken", type(inputs[0])

    def __array_function__(self, function, types, args, kwargs):
        return "taken", type(args[0][0] if isinstance(args[0], list | deque) else args[0])


class ConvertibleTaker(Taker):
    def __array__(self, dtype=None, copy=None):
        return np.ones(2)


class Decliner:
    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented

    __array_function__ = __array_ufunc__


CALLS = {
    "input": np.add,
    "no operator": np.hypot,
    "out": lambda x, other: np.add(x, x, out=other),
    "second out": lambda x, other: np.modf(x, out=(None, other)),
    "where": lambda x, other: np.add(x, x, where=other, out=None),
    "reduce": lambda x, other: np.add.reduce(x, out=other),
    "at": lambda x, other: np.add.at(x, [0], other),
    "list": lambda x, other: np.concatenate([x, other]),
    "deque": lambda x, other: np.concatenate(deque([x, other])),
    "argument": np.dot,
    "out of a function": lambda x, other: np.sum(x, out=other),
}


@pytest.mark.parametrize("kind", [Taker, ConvertibleTaker])
@pytest.mark.parametrize("call", CALLS)
def test_an_unknown_type_gets_the_call_with_the_array_as_it_is(call, kind):
    assert CALLS[call](leaf([1.0, 2.0], "cpu"), kind()) == ("taken", ax.Tensor)


@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_nobody_takes_is_a_type_error(call):
    with pytest.raises(TypeError, match=r"NotImplemented|no implementation found"):
        CALLS[call](ax.ones(2), Decliner())


def test_the_protocols_decline_unknown_types():
    x, other = ax.ones(2), Taker()
    assert x.__array_ufunc__(np.add, "__call__", x, other) is NotImplemented
    assert x.__array_function__(np.dot, (ax.Array, Taker), (x, other), {}) is NotImplemented


def test_types_that_know_only_ndarrays_get_one(device):
    x, series = ax.tensor([3.0, 5.0], device=device), pd.Series([4.0, 12.0])
    for result in (np.hypot(x, series), np.hypot(series, x), np.add(x, series - [2, 4])):
        assert type(result) is pd.Series and result.tolist() == [5, 13]


def test_a_type_that_stumbles_over_an_array_is_asked_again_with_an_ndarray():
    class Stumbler(ConvertibleTaker):
        def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
            return inputs[0].dtype.kind

        def __array_function__(self, function, types, args, kwargs):
            if function is np.outer:
                raise TypeError("its own reason")
            return args[0].dtype.kind

    assert np.add(ax.ones(2), Stumbler()) == np.dot(ax.ones(2), Stumbler()) == "f"
    with pytest.raises(TypeError, match="its own reason"):
        np.outer(ax.ones(2), Stumbler())


def test_subclasses_of_ndarray_work_and_may_take_the_call():
    class Plain(np.ndarray):
        pass

    class Choosy(np.ndarray):
        def __array_function__(self, function, types, args, kwargs):
            return (
                "taken" if function is np.dot else super().__array_function__(function, types, args, kwargs)
            )

    x = ax.tensor([3.0])
    for other in (np.array([4.0]).view(Plain), np.array([4.0]).view(Choosy), np.ma.masked_array([4.0])):
        assert np.concatenate([x, other]).tolist() == [3, 4] and np.hypot(x, other).tolist() == [5]
        assert isinstance(x + other, ax.Array)
    assert np.dot(x, np.ones(1).view(Choosy)) == "taken"


@pytest.mark.parametrize("base", [object, float, np.ndarray])
@pytest.mark.parametrize("apply", [operator.add, operator.matmul, operator.lt])
def test_operators_leave_a_type_that_opts_out_its_turn(apply, base):
    class OptedOut(base):
        __array_ufunc__ = None
        __radd__ = __rmatmul__ = __gt__ = lambda self, other: "taken"

    assert apply(ax.ones(2), OptedOut(2) if base is np.ndarray else OptedOut()) == "taken"
