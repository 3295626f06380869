"""Every row with a symbolic leading size: its shapes on meta, and one program for two values of that size."""

import json

import numpy as np
import pytest

import arrayx as ax
from arrayx._base.dtypes import INEXACT
from arrayx._transforms.export import functions
from arrayx._xla.options import HOST_OPTIONS
from tests.symbolic.programs import Program
from tests.table import ROWS
from tests.table.test_table import on, rows

SYMBOLIC = [op for op in ROWS if not (op.reads_values or op.no_symbolic)]
# All are lowered. Compiling them all takes minutes, and is left to `--device`.
COMPILED = {op.name for op in SYMBOLIC[::8]}


def with_gradients(op):
    def f(*operands):
        operands = [x.clone() for x in operands]
        moving = [] if op.no_derivative else [x.requires_grad_() for x in operands if x.dtype in INEXACT]
        results = op(*operands)
        tracked = [y for y in results if y.requires_grad]
        seeds = [y.detach() for y in tracked]
        return [*results, *(tracked and ax.autograd.grad(tracked, moving, seeds, materialize_grads=True))]

    return f


@pytest.mark.slow
@rows(SYMBOLIC)
def test_a_symbolic_size_gives_the_shapes_and_values_of_concrete_ones(op, monkeypatch, pytestconfig):
    monkeypatch.setitem(HOST_OPTIONS, "xla_backend_optimization_level", 0)
    f, dtype = with_gradients(op), "float64" if "float64" in op.dtypes else op.dtypes[-1]
    sizes = op.leading_size, op.leading_size + 1
    cases = [op.resized(size).operands(dtype) for size in sizes]
    (n,) = ax.symbolic_shape("n", [f"n >= {sizes[0]}"])
    examples = [
        ax.empty(
            [a + (b - a) * (n - sizes[0]) for a, b in zip(x.shape, y.shape)], dtype=x.dtype, device="meta"
        )
        for x, y in zip(*cases)
    ]
    assert any(x.shape != y.shape for x, y in zip(*cases))

    shaped, concrete = f(*examples), [f(*on("cpu", operands)) for operands in cases]
    for size, results in zip(sizes, concrete):
        for y, expected in zip(shaped, results, strict=True):
            shape = tuple(k if type(k) is int else k.at({"n": size}) for k in y.shape)
            assert (shape, y.dtype, y.device) == (expected.shape, expected.dtype, "meta")

    program = Program(f, *examples)
    stored = json.loads(json.dumps(functions.encoded(program.recorded, [])))
    assert functions.decoded(stored, n.constraints) is program.recorded
    run = program.lowered()
    if op.name not in COMPILED and not pytestconfig.getoption("--device"):
        return
    for computed, results in zip(run(*cases), concrete):
        for actual, expected in zip(computed, results, strict=True):
            np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-9, atol=1e-11, strict=True)
