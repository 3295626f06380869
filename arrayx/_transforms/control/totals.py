"""Taking the products that a backward loop adds up out of it. One long product is several times as fast."""

from __future__ import annotations

from collections import Counter
from typing import Any

from arrayx._core.array import Array
from arrayx._core.dispatch import Primitive
from arrayx._ir.function import Function
from arrayx._prims.elementwise.arithmetic import add
from arrayx._prims.linear_algebra.products import matmul, transposed
from arrayx._prims.structure.layout import permute, reshape

_MOST_STACKED = 2  # times the rows that the loop has in any case


def _factors(body: Function, constants: int, carries: int) -> dict[int, tuple[int, int]]:
    """For each carry that only has `a.T @ b` added to it, those two matrices."""
    steps, found = dict(enumerate(body.instructions)), {}
    uses = Counter([n for _, numbers, _ in body.instructions for n in numbers] + list(body.outputs))
    rows = [*body.inputs[constants + carries :], *body.results[carries:]]

    def operands(number: int, prim: Primitive) -> tuple[int, ...]:
        return steps[number][1] if number >= 0 and steps[number][0].prim is prim else ()

    for k, total in enumerate(body.outputs[:carries]):
        match operands(total, add):
            case (old, term) if old == ~(constants + k) and uses[old] == uses[total] == uses[term] == 1:
                a, b = operands(term, matmul) or (None, None)
                if (
                    a is None
                    or b is None
                    or len(body.spec(term).shape) != 2
                    or body.spec(term) != body.spec(old)
                ):
                    continue
                if operands(a, permute) and steps[a][0].params["axes"] == (1, 0):
                    if body.spec(a).nbytes + body.spec(b).nbytes <= _MOST_STACKED * sum(
                        [x.nbytes for x in rows]
                    ):
                        found[k] = steps[a][1][0], b
    return found


def with_products_after(scan: Primitive, *operands: Array, body: Function, **params: Any) -> list[Array]:
    """The results of a scan."""
    constants, carries = params["constants"], params["carries"]
    is_plain = type(params["length"]) is int and not body.is_symbolic
    factors = _factors(body, constants, carries) if is_plain else {}
    outputs = [~(constants + k) if k in factors else n for k, n in enumerate(body.outputs)]
    outputs += sorted({n for pair in factors.values() for n in pair} - set(outputs[carries:]))
    results = list(scan.results_of(*operands, body=body.returning(outputs), **params))
    for k, pair in factors.items():
        stacks = [results[outputs.index(n, carries)] for n in pair]
        a, b = [reshape(x, shape=(x.shape[0] * x.shape[1], x.shape[2])) for x in stacks]
        results[k] = add(results[k], matmul(transposed(a), b))
    return results[: len(body.outputs)]
