"""Example values for symbolic sizes, with which `compile` rehearses a function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from arrayx._base.sizes import Operation, Symbolic, value_of

Question = Callable[[Mapping[str, int]], bool]  # about the values of named sizes


class Abandoned(BaseException):
    """Ends a rehearsal that writes a size out. The `except Exception` of a logger must not hide that."""


class Example:
    """Values for some sizes. They settle every comparison, which then holds as a condition on other values."""

    def __init__(self, values: Mapping[str, int]) -> None:
        self.values = values
        self.conditions: dict[object, tuple[Question, bool]] = {}
        self.readings = 0  # uses of a size that no condition describes
        self.is_over = False  # from then on, a size that the user's code has kept converts to its value

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.is_over = True

    def read(self, number: Symbolic) -> Any:
        self.readings += 1
        if not self.is_over:
            raise Abandoned
        return number.at(self.values)

    def decide(self, compare: Operation, a: Any, b: Any) -> bool:
        # A key that held the sizes themselves would compare them, and so come back here.
        key = compare, _identity(a), _identity(b)
        return self.ask(lambda values: compare(value_of(a, values), value_of(b, values)), key)

    def ask(self, question: Question, key: object) -> bool:
        if key not in self.conditions:
            self.conditions[key] = question, question(self.values)
        return self.conditions[key][1]

    def holds_for(self, values: Mapping[str, int]) -> bool:
        """Whether every comparison so far has the same answer for other values."""
        return all(question(values) == answer for question, answer in self.conditions.values())


def _identity(number: Any) -> object:
    return (id(number),) if isinstance(number, Symbolic) else number
