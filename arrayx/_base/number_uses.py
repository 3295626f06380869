"""What a caller does with the number that its current instruction makes, as far as its own code shows.

A Python float cannot be followed at run time. But each instruction knows its place in the source, so the expression
around another is the next instruction whose place contains it.
"""

from __future__ import annotations

import dis
import enum
import functools
import inspect
import math
from types import CodeType

from arrayx._base.call_sites import callee

_LOOKING = frozenset(
    """print str repr format int bool isnan isinf isfinite isclose allclose ceil floor log_metric add_scalar
    debug info warning warn error""".split()  # noqa: SIM905
)
_PASSING = frozenset({"float", "complex", "abs", "round", "min", "max"})
_TESTS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP", "TO_BOOL", "UNARY_NOT", "FORMAT_", "CONVERT_VALUE", "POP_")
_SETUP = ("PRECALL", "KW_NAMES", "PUSH_NULL", "EXTENDED_ARG", "NOT_TAKEN", "LOAD_")


class Use(enum.IntEnum):
    SHOWN = 0  # only compared or printed
    KEPT = 1  # stored, returned or passed on
    COMPUTED = 2  # an operand of arithmetic, or of a function such as `math.exp`


def _contains(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    a, b = outer.positions, inner.positions
    if a is None or b is None or None in a or None in b:
        return False
    starts_before = (a.lineno, a.col_offset) <= (b.lineno, b.col_offset)
    return starts_before and (a.end_lineno, a.end_col_offset) >= (b.end_lineno, b.end_col_offset)


def _names(step: dis.Instruction) -> tuple[object, ...]:
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


class _Reading:
    def __init__(self, code: CodeType) -> None:
        self.code, self.steps = code, list(dis.get_instructions(code))
        self._followed: set[object] = set()

    def is_formatting(self, k: int) -> bool:
        """Whether an instruction is the `%` after a string."""
        step = self.steps[k]
        first = next((other for other in self.steps[:k] if _contains(step, other)), None)
        return (
            step.argrepr == "%"
            and first is not None
            and first.opname == "LOAD_CONST"
            and type(first.argval) is str
        )

    def of_result(self, k: int) -> Use:
        after = self.steps[k + 1]
        if after.opname.startswith("STORE_FAST") and self.code.co_flags & inspect.CO_OPTIMIZED:
            return self._of_variable(_names(after)[0])
        if after.opname.startswith(_TESTS):
            return Use.SHOWN
        for n in range(k + 1, len(self.steps)):
            if _contains(step := self.steps[n], self.steps[k]) and not step.opname.startswith(_SETUP):
                return self._as_operand_of(n)
            if step.opname.startswith(("STORE_", "RETURN_", "YIELD_")):
                break
        return Use.KEPT

    def _as_operand_of(self, n: int) -> Use:
        step = self.steps[n]
        if step.opname.startswith(_TESTS) or self.is_formatting(n):
            return Use.SHOWN
        if step.opname in ("BINARY_OP", "UNARY_NEGATIVE"):
            use = self.of_result(n)  # a running total, as in `total += x`, is no formula
            return use if use is Use.SHOWN or step.argrepr.endswith("=") else Use.COMPUTED
        name = callee(self.code, step.offset)
        if name in _PASSING or step.opname == "BUILD_TUPLE":
            return self.of_result(n)
        return Use.SHOWN if name in _LOOKING else Use.KEPT

    def _of_variable(self, name: object) -> Use:
        if name in self._followed:
            return Use.SHOWN
        self._followed.add(name)
        uses = [Use.SHOWN]
        for k, step in enumerate(self.steps):
            if "LOAD_FAST" in step.opname and name in _names(step)[step.opname.startswith("STORE") :]:
                uses.append(self.of_result(k) if _names(step) == (name,) else self._beside_another(k))
        return max(uses)

    def _beside_another(self, k: int) -> Use:
        """An instruction that loads two variables has the place of only one."""
        is_pair = self.steps[k].opname.startswith("LOAD") and self.steps[k + 1].opname in (
            "BINARY_OP",
            "COMPARE_OP",
        )
        return self._as_operand_of(k + 1) if is_pair else Use.KEPT


@functools.lru_cache(1024)
def use_at(code: CodeType, offset: int) -> Use:
    reading = _Reading(code)
    k = max(n for n, step in enumerate(reading.steps) if step.offset <= offset)
    k += (
        reading.steps[k].opname == "PRECALL"
    )  # which makes the call itself, once Python 3.11 has specialised it
    name = callee(code, reading.steps[k].offset)
    if name in _LOOKING or reading.is_formatting(k):
        return Use.SHOWN
    if name is None:  # as in a store into an ndarray
        return Use.KEPT
    use = reading.of_result(k)
    return Use.COMPUTED if use and hasattr(math, name) else use
