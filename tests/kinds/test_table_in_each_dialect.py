"""Every function of arrayx means the same for each kind of array, and its results have their operands' kind."""

import numpy as np
import pytest

import arrayx as ax
from arrayx._base import traits
from arrayx._core.tracers import set_dialect
from tests.table import ROWS

DIALECTS = {"ndarray": traits.NDARRAY, "numpy": traits.NUMPY, "Tensor": traits.TENSOR, "torch": traits.TORCH}


def outcome(op, dtype, case, dialect):
    """The results, and then the gradients of their sum."""
    operands = [set_dialect(ax.tensor(x), dialect) for x in op.operands(dtype, case)]
    results = [ax.asarray(y) for y in op(*operands)]
    moving = [x.requires_grad_() for x in operands if x.dtype.kind in "fc" and not op.no_derivative]
    parts = [ax.sum(ax.abs(y)) for y in op(*operands) if getattr(y, "requires_grad", False)] if moving else []
    return results + list(ax.autograd.grad(sum(parts), moving, materialize_grads=True) if parts else [])


@pytest.mark.parametrize("op", ROWS, ids=[op.name for op in ROWS])
def test_a_dialect_changes_only_the_kind_of_the_results(op):
    for dtype, case in {(op.dtypes[0], 0), *((op.dtypes[-1], k) for k in range(len(op.shapes)))}:
        expected = outcome(op, dtype, case, traits.BASE)
        for name, dialect in DIALECTS.items():
            if (op.name, name) == (
                "__getitem__-arrays",
                "torch",
            ):  # PyTorch takes the integers of a key first
                continue
            for y, want in zip(outcome(op, dtype, case, dialect), expected, strict=True):
                assert y.dtype == want.dtype, name
                np.testing.assert_array_equal(y.numpy(force=True), want.numpy(force=True), name)
                if y.ndim and op.operands(dtype):
                    assert y._traits & traits.DIALECT == dialect | want._traits & traits.DIALECT, name
