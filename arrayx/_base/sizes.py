"""Sizes that have a name and no value, and the numbers that are computed from them.

JAX's algebra of dimensions gives each size its normal form and decides comparisons. A `Size` keeps that form as
text, and adds what JAX's own objects lack outside its tracing: floats, values for given sizes, and our errors.
"""

from __future__ import annotations

import math
import operator
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from arrayx._base.caches import memo

Constraints = tuple[str, ...]
Operation = Callable[..., Any]

NAME = re.compile(r"\b[^\W\d]\w*\b(?!\s*\()")
_NOT_USERS = ("arrayx", "jax", "weakref")  # the last two compare the keys of caches
_FUNCTIONS = {"floordiv": operator.floordiv, "mod": operator.mod, "max": max, "min": min}


class Undecided(ValueError):
    """A comparison that is true for some values of a symbolic size, and false for others."""


class Algebra(Protocol):
    def __call__(self, operation: Operation, texts: tuple[str, ...], constraints: Constraints) -> Any:
        """The result for sizes in their written form: a bool, an int, such a form, or None if it is undecided."""


def _arithmetic(operation: Operation) -> tuple[Operation, Operation]:
    return (
        lambda self, other: _computed(operation, self, other),
        lambda self, other: _computed(operation, other, self),
    )


def _comparison(compare: Operation, sign: str) -> Operation:
    def method(self: Symbolic, other: Any) -> Any:
        if (other := _number(other)) is None:
            return NotImplemented
        if (answer := _decided(compare, self, other)) is None:
            raise undecided(f"{self} {sign} {other}", self, other, constraint=_constraint(self, sign, other))
        return answer

    return method


class Symbolic:
    """A Python number that depends on symbolic sizes. It passes `isinstance` for the `int` or `float` that it is."""

    __slots__ = ("names", "__weakref__")
    __array_priority__ = 100.0  # NumPy's scalars leave their operators to it

    names: frozenset[str]

    def at(self, values: Mapping[str, int]) -> Any:
        """The number for these values of the named sizes."""
        raise NotImplementedError

    def __index__(self, *args: Any, **kwargs: Any) -> Any:
        raise no_value(self)

    __int__ = __float__ = __complex__ = __round__ = __trunc__ = __floor__ = __ceil__ = __array__ = __index__

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __divmod__, __rdivmod__ = (lambda a, b: (a // b, a % b)), (lambda a, b: (b // a, b % a))
    __lt__, __le__ = _comparison(operator.lt, "<"), _comparison(operator.le, "<=")
    __gt__, __ge__ = _comparison(operator.gt, ">"), _comparison(operator.ge, ">=")

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def _equals(self, other: Any, must_decide: bool) -> Any:
        if self is other:
            return True
        if (other := _number(other)) is None:
            return NotImplemented
        if isinstance(other, Symbolic) and str(self) == str(other):
            return True
        is_open = must_decide or (_is_remainder(self) and not isinstance(other, Symbolic))
        if is_open and not (_decided(operator.lt, self, other) or _decided(operator.gt, self, other)):
            if isinstance(other, float) and type(self) is Size and not other.is_integer():
                return False
            constraint = f"{self} == {other}" if _is_remainder(self) else _constraint(self, ">", other)
            raise undecided(
                f"{self} == {other}", self, other, constraint=constraint and constraint.split("'")[0]
            )
        return False

    # A user's branch on these would be baked into a program, so for a user they raise unless they hold, or fail,
    # for all values. Inside arrayx they ask whether two sizes are the same for all values.

    def __eq__(self, other: object) -> Any:
        return self._equals(other, _is_for_user())

    def __ne__(self, other: object) -> Any:
        answer = self._equals(other, _is_for_user())
        return answer if answer is NotImplemented else not answer

    def __bool__(self) -> bool:
        return not self._equals(0, _is_for_user())

    def __hash__(self) -> int:
        return id(self)  # so that no cache answers for a size with what it found under other constraints

    def __repr__(self) -> str:
        return self._written()

    def __format__(self, spec: str) -> str:
        return self._written()

    def _written(self) -> str:
        raise NotImplementedError

    def plain(self) -> Any:
        """The one object for this number, which a subclass may only stand for."""
        return self

    def __copy__(self) -> Symbolic:
        return self

    def __deepcopy__(self, memo: object) -> Symbolic:
        return self


class Size(Symbolic):
    """An integer expression of named sizes, each of which is at least 1. Make one with `size`."""

    __slots__ = ("text", "constraints", "algebra")

    text: str
    constraints: Constraints  # only those that bear on its names
    algebra: Algebra

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def at(self, values: Mapping[str, int]) -> Any:
        return values[self.text] if self.text in values else evaluator(self.text)(values)

    def _written(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return size, (repr(self), self.constraints, self.algebra)


class Formula(Symbolic):
    """A float: one of Python's operators, on numbers of which some are symbolic."""

    __slots__ = ("operation", "operands")

    operation: Operation
    operands: tuple[Any, Any]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def at(self, values: Mapping[str, int]) -> Any:
        return self.operation(*[value_of(x, values) for x in self.operands])

    def _written(self) -> str:
        a, b = (x._written() if isinstance(x, Symbolic) else repr(x) for x in self.operands)
        a, b = (f"({text})" if " " in text else text for text in (a, b))
        return f"{a} {SIGNS[self.operation]} {b}"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.operation, self.operands


SIGNS: dict[Operation, str] = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.pow: "**",
}

_living: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


def size(text: str | int, constraints: Constraints, algebra: Algebra) -> Any:
    """The one `Size` with a normal form, or the integer that it is. Stored pickles name this and its `algebra`."""
    if not isinstance(text, str):
        return text
    names, constraints = _bearing_on(text, constraints)
    key = text, constraints
    if (found := _living.get(key)) is None:
        found = Size()
        found.text, found.names, found.constraints = text, names, constraints
        found.algebra = algebra
        found = _living.setdefault(key, found)
    return found


@memo
def _bearing_on(text: str, constraints: Constraints) -> tuple[frozenset[str], Constraints]:
    names = frozenset(NAME.findall(text))
    reached, chosen = set(names), set[str]()
    while more := [c for c in constraints if c not in chosen and reached.intersection(NAME.findall(c))]:
        chosen.update(more)
        reached.update(*map(NAME.findall, more))
    return names, tuple(sorted(chosen))


@memo
def evaluator(text: str) -> Callable[[Mapping[str, int]], int]:
    """For what JAX has parsed, which has only names, integers, operators and the four functions."""
    body = NAME.sub(lambda name: f"values[{name[0]!r}]", text).replace("^", "**")
    return eval(f"lambda values: {body}", {"__builtins__": {}, **_FUNCTIONS})  # type: ignore[no-any-return]


def _number(value: Any) -> Any:
    if isinstance(value, Symbolic):
        return value.plain()
    if isinstance(value, int | np.integer):
        return int(value)
    return float(value) if isinstance(value, float | np.floating) else None


def _is_for_user() -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] not in _NOT_USERS


def is_one(number: Any) -> bool:
    """`number == 1`, for a branch that changes a result. It raises if that depends on a symbolic size."""
    return bool(number._equals(1, True) if isinstance(number, Symbolic) else number == 1)


def _is_remainder(number: Symbolic) -> bool:
    return type(number) is Size and re.fullmatch(r"mod\([^()]*\)", number.text) is not None


def constraints_of(numbers: Iterable[Any]) -> Constraints:
    """All that has been assumed of the sizes among `numbers`."""
    return tuple(sorted({c for n in numbers if type(n) is Size for c in n.constraints}))


def _by_algebra(operation: Operation, a: Any, b: Any) -> Any:
    first, constraints = a if type(a) is Size else b, constraints_of((a, b))
    texts = tuple([n.text if type(n) is Size else str(n) for n in (a, b)])
    result = first.algebra(operation, texts, constraints)
    return size(result, constraints, first.algebra) if type(result) is str else result


def _computed(operation: Operation, a: Any, b: Any) -> Any:
    a, b = _number(a), _number(b)
    if a is None or b is None:
        return NotImplemented
    if isinstance(a, int) and isinstance(b, int) and operation is not operator.truediv:
        if operation is operator.pow and isinstance(b, Size):
            raise no_value(b)
        if operation is not operator.pow or b >= 0:
            return _by_algebra(operation, a, b)
    key = operation, *[(id(x),) if isinstance(x, Symbolic) else repr(x) for x in (a, b)]
    if (found := _living.get(key)) is None:
        found, parts = Formula(), [x for x in (a, b) if isinstance(x, Symbolic)]
        found.operation, found.operands = operation, (a, b)
        found.names = parts[0].names | parts[-1].names
        found = _living.setdefault(key, found)
    return found


def _decided(compare: Operation, a: Any, b: Any) -> bool | None:
    """The answer of `< <= > >=` if there is one. `a` is symbolic."""
    if type(b) is float and not math.isfinite(b):
        return compare(0, b)  # type: ignore[no-any-return]
    if type(a) is Formula or type(b) is Formula:
        return None
    if type(b) is float:
        b = math.ceil(b) if compare in (operator.lt, operator.ge) else math.floor(b)
    return _by_algebra(compare, a, b)  # type: ignore[no-any-return]


def _constraint(a: Any, sign: str, b: Any) -> str | None:
    """A constraint that decides a comparison, and where there is a choice leaves `a` room to grow."""
    if not (isinstance(a, int) and isinstance(b, int)):
        return None
    if isinstance(b, Size):
        return f"{a} {sign[0]}= {b + {'<': -1, '>': 1}.get(sign, 0)}"
    return f"{a} >= {b + (sign in ('>', '<='))}' or '{a} <= {b - (sign in ('<', '>='))}"


def undecided(claim: str, *numbers: Any, constraint: str | None) -> Undecided:
    names = sorted({name for n in numbers if isinstance(n, Symbolic) for name in n.names})
    advice = (
        "compare integers, or choose between arrays with where()"
        if constraint is None
        else f"give symbolic_shape a constraint that decides it, such as '{constraint}'"
    )
    return Undecided(
        f"whether {claim} depends on the symbolic size{'s' * (len(names) > 1)} {' and '.join(names)}; {advice}"
    )


def no_value(number: Symbolic) -> TypeError:
    return TypeError(
        f"the symbolic size {number._written()} has no value, and one is needed here. Such a size can be in the "
        "shapes of meta arrays, and in arithmetic with them: write x.shape[0] for len(x), and n ** 0.5 for "
        "math.sqrt(n)"
    )


def value_of(number: Any, values: Mapping[str, int]) -> Any:
    return number.at(values) if isinstance(number, Symbolic) else number


def at_most(a: Any, b: Any) -> bool:
    """Whether `a <= b` is known. Every choice that depends on a size asks this, with the general case under False.

    It takes JAX's dimensions too, as a lowering meets them. Nothing is known of those.
    """
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        return False
    if isinstance(a, Symbolic):
        return bool(_decided(operator.le, a, b))
    return bool(_decided(operator.ge, b, a)) if isinstance(b, Symbolic) else a <= b


def least(a: Any, b: Any) -> Any:
    """`min`, which is a size of its own where the comparison is undecided."""
    return a if at_most(a, b) else b if at_most(b, a) else _by_algebra(min, a, b)


def most(a: Any, b: Any) -> Any:
    """Likewise `max`."""
    return a if at_most(b, a) else b if at_most(a, b) else _by_algebra(max, a, b)
