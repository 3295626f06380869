"""The operators and the indexing of `Array`, on which those of the other kinds are built."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from arrayx._api.aliasing.indexing import getitem
from arrayx._api.operators import applying, augmented, may_exchange, operator, setitem
from arrayx._api.standard import elementwise, linear_algebra, logic
from arrayx._base.traits import BASE
from arrayx._core.operators import Operator
from arrayx._core.protocols import operate_as
from arrayx._core.subscripts import Reader, Writer
from arrayx._prims.elementwise import arithmetic, logic as bits
from arrayx._prims.elementwise.pointwise import Pointwise

# For each, the function, and the primitive that it applies to operands that need no promotion.
ARITHMETIC: dict[str, tuple[Callable[..., Any], Pointwise | None]] = {
    "add": (elementwise.add, arithmetic.add),
    "sub": (elementwise.subtract, arithmetic.subtract),
    "mul": (elementwise.multiply, arithmetic.multiply),
    "truediv": (elementwise.divide, arithmetic.divide),
    "floordiv": (elementwise.floor_divide, arithmetic.floor_divide),
    "mod": (elementwise.remainder, arithmetic.remainder),
    "pow": (elementwise.pow, None),
    "matmul": (linear_algebra.matmul, None),
    "and": (logic.bitwise_and, bits.bitwise_and),
    "or": (logic.bitwise_or, bits.bitwise_or),
    "xor": (logic.bitwise_xor, bits.bitwise_xor),
    "lshift": (logic.bitwise_left_shift, bits.bitwise_left_shift),
    "rshift": (logic.bitwise_right_shift, bits.bitwise_right_shift),
}
COMPARISONS: dict[str, tuple[Callable[..., Any], Pointwise | None]] = {
    "eq": (logic.equal, bits.equal),
    "ne": (logic.not_equal, bits.not_equal),
    "lt": (logic.less, bits.less),
    "le": (logic.less_equal, bits.less_equal),
    "gt": (logic.greater, bits.greater),
    "ge": (logic.greater_equal, bits.greater_equal),
}

OPERATORS: dict[str, Operator] = {"getitem": Reader(getitem), "setitem": Writer(setitem, may_exchange)}
for _stem, (_function, _prim) in ARITHMETIC.items():
    _plain = _function if _prim is None else applying(_prim)
    OPERATORS[_stem], OPERATORS[f"r{_stem}"] = (
        operator(_plain, _prim),
        operator(_plain, _prim, reflected=True),
    )
    OPERATORS[f"i{_stem}"] = augmented(_function, _prim)
OPERATORS |= {stem: operator(function, prim) for stem, (function, prim) in COMPARISONS.items()}
operate_as(OPERATORS, BASE)
