"""Typical values of symbolic sizes, for the questions that need one answer for all of their values."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from arrayx._base.sizes import NAME, Size, constraints_of, evaluator

_NOMINAL = 64


class _Nominal(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return _NOMINAL


def nominal(length: Any) -> int:
    """A value for a size, for estimates of cost alone."""
    if type(length) is not Size:
        return length  # type: ignore[no-any-return]
    return max(length.at(_Nominal()), 1)


def as_a_rule(question: Callable[[Mapping[str, int]], bool], numbers: Sequence[Size]) -> bool:
    """The answer for typical values of these sizes: not 1, unlike each other, and within their constraints."""
    constraints = constraints_of(numbers)
    names = sorted(
        {name for text in (*[n.text for n in numbers], *constraints) for name in NAME.findall(text)}
    )
    named = {int(digits) for constraint in constraints for digits in re.findall(r"\b\d+", constraint)}
    others = sorted({*named, *[2 * n for n in named], *range(1, 17)} - {0}, reverse=True)
    for choice in itertools.product(*[[120 * (k + 1), *others] for k in range(len(names))]):
        values = dict(zip(names, choice))
        if all(evaluator(constraint)(values) for constraint in constraints):
            return question(values)
    return False
