"""The sets that parameters and samples lie in."""

import operator as _operator
from collections.abc import Callable as _Callable
from functools import partial as _partial
from typing import Any as _Any

import arrayx as _ax

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "greater_than_eq",
    "independent",
    "integer_interval",
    "interval",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]


class Constraint:
    """A set, whose elements have `event_dim` axes."""

    is_discrete, event_dim = False, 0

    def check(self, value: _ax.Array) -> _ax.Array:
        """Whether each element is in the set."""
        raise NotImplementedError(f"{type(self).__name__}: a constraint must define check()")


class _Test(Constraint):
    """Its `test` is no lambda, since a distribution that holds it is pickled with it."""

    def __init__(
        self, words: str, test: _Callable[[_Any], _Any], event_dim: int = 0, is_discrete: bool = False
    ) -> None:
        self._words, self._test, self.event_dim, self.is_discrete = words, test, event_dim, is_discrete

    def check(self, value: _ax.Array) -> _ax.Array:
        return self._test(value)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return self._words


def _shown(bound: _Any) -> str:
    return "its bound" if isinstance(bound, _ax.Array) else str(bound)


def _between(low: _Any, high: _Any, x: _Any) -> _Any:
    return (x >= low) & (x <= high)


def _whole(within: Constraint, x: _Any) -> _Any:
    return within.check(x) & (x % 1 == 0)


def _along(base: Constraint, axes: tuple[int, ...], x: _Any) -> _Any:
    return base.check(x).all(axes)


def _is_number(x: _Any) -> _Any:
    return x == x


def _are_shares(x: _Any) -> _Any:
    return (x >= 0).all(-1) & (abs(x.sum(-1) - 1) < 1e-6 + 4 * _ax.finfo(x.dtype).eps)


def _is_one_hot(x: _Any) -> _Any:
    return boolean.check(x).all(-1) & (x.sum(-1) == 1)


def _is_factor(x: _Any) -> _Any:
    return (x == x.tril()).all((-2, -1)) & (_ax.linalg.diagonal(x) > 0).all(-1)


def greater_than(lower_bound: _Any) -> Constraint:
    """The numbers above a bound."""
    return _Test(f"above {_shown(lower_bound)}", _partial(_operator.lt, lower_bound))


def greater_than_eq(lower_bound: _Any) -> Constraint:
    """The numbers from a bound on."""
    return _Test(f"at least {_shown(lower_bound)}", _partial(_operator.le, lower_bound))


def interval(lower_bound: _Any, upper_bound: _Any) -> Constraint:
    """The numbers between two bounds, with those."""
    words = f"from {_shown(lower_bound)} to {_shown(upper_bound)}"
    return _Test(words, _partial(_between, lower_bound, upper_bound))


def integer_interval(lower_bound: _Any, upper_bound: _Any) -> Constraint:
    """The whole numbers among those."""
    within = interval(lower_bound, upper_bound)
    return _Test(f"whole and {within}", _partial(_whole, within), is_discrete=True)


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """Arrays with so many more axes, all of whose elements are in another set."""
    axes, rank = (
        tuple(range(-reinterpreted_batch_ndims, 0)),
        base_constraint.event_dim + reinterpreted_batch_ndims,
    )
    return _Test(
        repr(base_constraint), _partial(_along, base_constraint, axes), rank, base_constraint.is_discrete
    )


real = _Test("a number, and not NaN", _is_number)
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0), greater_than_eq(0), interval(0, 1)
boolean, nonnegative_integer = integer_interval(0, 1), integer_interval(0, float("inf"))
simplex = _Test("not negative, and add up to 1", _are_shares, 1)
one_hot = _Test("one-hot", _is_one_hot, 1, is_discrete=True)
lower_cholesky = _Test("lower triangular, with a positive diagonal", _is_factor, 2)
