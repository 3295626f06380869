"""A function with symbolic sizes, for given values of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from arrayx._base.errors import quiet
from arrayx._base.spans import is_symbolic, substituted
from arrayx._ir.function import Function, once_per_function
from arrayx._ir.ops import LITERAL, SIZE, Op, op_for
from arrayx._ir.passes import inner_functions


def _depends_on_sizes(op: Op) -> bool:
    if op.is_symbolic or is_symbolic(tuple(op.params.values())):
        return True
    return op.prim.nested is not None and any(map(_dependent, inner_functions(op.params)))


@once_per_function
def _dependent(function: Function) -> list[Op]:
    return list(filter(_depends_on_sizes, dict.fromkeys([op for op, _, _ in function.instructions])))


def specialised(function: Function, values: Mapping[str, int]) -> Function:
    """The function that a recording with these sizes would have given."""

    def fixed(value: Any) -> Any:
        return substituted(value, lambda number: number.at(values))

    def concrete(op: Op) -> Op:
        params = {name: fixed(value) for name, value in op.params.items()}
        if op.prim is SIZE:
            bits = quiet().run(np.array, params["number"], op.spec.dtype).tobytes()
            return op_for(LITERAL, (), {"dtype": op.spec.dtype, "bits": bits, "shape": ()})
        if op.prim.nested is not None:
            inner = tuple([specialised(body, values) for body in inner_functions(params)])
            params |= {"branches": inner} if "branches" in params else {"body": inner[0]}
        return op_for(op.prim, fixed(op.operand_specs), params)

    ops = {op: concrete(op) for op in _dependent(function)}
    instructions = tuple([(ops.get(op, op), numbers, path) for op, numbers, path in function.instructions])
    return Function(fixed(function.inputs), instructions, function.outputs, function.kept)
