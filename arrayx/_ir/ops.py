"""Operations: a primitive with its static parameters and the types of its operands."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayx._base.caches import memo
from arrayx._base.dtypes import BY_NUMPY, DType, NDArray
from arrayx._base.estimates import nominal
from arrayx._base.memory import LARGE
from arrayx._base.primitive import Params, PrimitiveDef
from arrayx._base.shapes import Shape, Spec, check_rank
from arrayx._base.spans import is_symbolic, refuse_symbolic, substituted
from arrayx._base.tilings import Tiling, by_broadcasting
from arrayx._base.wording import MISTAKES, named

# What an interpreter spends on one operation before its kernel does any work, in nanoseconds.
OVERHEAD = 2000.0


class Op:
    """The unit of a program's structure. Equal ops are one object, so they hash by identity."""

    __slots__ = (
        "prim",
        "params",
        "operand_specs",
        "spec",
        "nbytes",
        "cost",
        "is_view",
        "rewrite",
        "light",
        "holds",
        "is_risky",
        "is_symbolic",
        "_tilings",
        "__weakref__",
    )

    def __init__(self, prim: PrimitiveDef, params: Params, operand_specs: tuple[Spec, ...]) -> None:
        self.prim, self.params, self.operand_specs = prim, params, operand_specs
        try:
            self.spec: Any = prim.spec(*operand_specs, **params)
        except MISTAKES as error:
            named(error)
            raise
        results = self.spec if prim.multiple else [self.spec]
        for result in results:
            check_rank(len(result.shape), prim.name)
        self.is_symbolic = is_symbolic((self.spec, operand_specs, params.get("key"), params.get("number")))
        if self.is_symbolic:  # the rest are estimates
            results, operand_specs = substituted((tuple(results), operand_specs), nominal)
        self.nbytes: int = sum(result.nbytes for result in results)
        self.is_view = prim.view is not None
        largest = max([spec.nbytes for spec in operand_specs if type(spec) is Spec], default=0)
        touched = max(self.nbytes, largest)
        if prim.nested is not None:
            work = prim.nested.work(**params)
        else:
            elements = max(touched / 4, results[0].size / 2)  # narrow dtypes are not faster in proportion
            work = prim.cost * elements
        self.cost: float = OVERHEAD + (0 if self.is_view else work)
        self.rewrite = prim.rewrite if largest >= LARGE else None
        self.light = touched < LARGE and not prim.multiple
        self.holds = operand_specs[0].nbytes if self.is_view else self.nbytes
        # Whether some values make it raise.
        self.is_risky = bool(prim.failures and prim.failures(*operand_specs, **params))
        if prim.nested is not None:
            functions = params.get("branches") or [params["body"]]
            self.is_risky = any(op.is_risky for f in functions for op, _, _ in f.instructions)
        self._tilings: list[Tiling] | None = None

    @property
    def tilings(self) -> list[Tiling]:
        """The ways to run it in tiles."""
        if self._tilings is None:
            rule = self.prim.tilings or (by_broadcasting if self.prim.elementwise else None)
            is_cut = rule and not self.is_symbolic and self.nbytes and all(x.size for x in self.operand_specs)
            found = rule(self.spec, *self.operand_specs, **self.params) if rule and is_cut else ()
            self._tilings = [
                tiling for tiling in found if tiling.axis is None or self.spec.shape[tiling.axis] > 1
            ]
        return self._tilings

    def __repr__(self) -> str:
        return f"{self.prim.name}{self.params}"


_living: weakref.WeakValueDictionary[Any, Op] = weakref.WeakValueDictionary()
_Items = tuple[tuple[str, Any], ...]


def _interned(prim: PrimitiveDef, params: _Items, *specs: Spec) -> Op:
    key = prim, params, specs
    return _living.get(key) or _living.setdefault(key, Op(prim, dict(params), specs))


_recent = memo(_interned)


def op_for(prim: PrimitiveDef, specs: Sequence[Spec], params: Params) -> Op:
    """The operation on operands of these types. Raises if they do not fit."""
    holds_much = prim.nested is not None or prim.expand is not None  # a memo would keep its parameters alive
    holds_much = holds_much or (prim is LITERAL and params["shape"])
    return (_interned if holds_much else _recent)(prim, tuple(params.items()), *specs)


@memo
def generalised(prim: PrimitiveDef, params: _Items, *specs: Spec) -> tuple[Op, tuple[int, ...]]:
    """The operation without the integers that a program can take at run time, and those."""
    refuse_symbolic(params)
    if prim.runtime is None:
        return _interned(prim, params, *specs), ()
    static, starts = prim.runtime(*specs, **dict(params))
    return _recent(prim, tuple(static.items()), *specs), starts


def starts_of(op: Op) -> tuple[Op, tuple[int, ...]]:
    """`generalised`, for an operation."""
    if op.prim.runtime is None or op.is_symbolic:
        return op, ()
    return generalised(op.prim, tuple(op.params.items()), *op.operand_specs)


@memo
def spec_for(shape: Shape, dtype: Any) -> Spec:
    """The spec of an ndarray with this shape and NumPy dtype."""
    return Spec(shape, BY_NUMPY[dtype])


# Takes one result from a primitive that has several.
PICK = PrimitiveDef(
    "pick",
    spec=lambda specs, index: specs[index],
    numpy=lambda values, index: values[index],
    xla=lambda j, values, index: values[index],
    cost=0.0,
)


def _numbers(dtype: DType, bits: bytes, shape: Shape) -> NDArray:
    return np.frombuffer(bits, dtype).reshape(shape).copy()


# One number, or one for each iteration of a loop. They are kept as bits, since 0.0 == -0.0 and nan != nan.
LITERAL = PrimitiveDef(
    "literal",
    operands=(),
    spec=lambda dtype, bits, shape: Spec(shape, dtype),
    numpy=_numbers,
    xla=lambda j, **params: j.hidden(j.np.asarray(_numbers(**params))),
    cost=0.0,
)


def _lower_size(j: Any, dtype: DType, number: Any) -> Any:
    value = j.np.asarray(number)
    if dtype.kind in "iu" and dtype != np.int64 and value.dtype.kind == "i":
        is_wrapped = (value.astype(dtype).astype(np.int64) != value) | ((value < 0) & (dtype.kind == "u"))
        j.check(is_wrapped, ValueError, f"a number computed from a size does not fit in {dtype.name}")
    return j.hidden(value.astype(dtype))


# The value of a symbolic size, or of a number that is computed from some.
SIZE = PrimitiveDef(
    "size",
    operands=(),
    spec=lambda dtype, number: Spec((), dtype),
    numpy=lambda dtype, number: np.array(number, dtype),
    xla=_lower_size,
    cost=0.0,
)
