"""A function that a transform gets as it is means what it does in the user's own call."""

import functools
import operator

import pytest

import arrayx as ax
import arrayx.numpy as np
import arrayx.torch as torch

TRANSFORMS = {
    "vmap": ax.vmap,
    "compile": ax.compile,
    "pure": functools.partial(ax.compile, pure=True),
    "checkpoint": lambda f: functools.partial(ax.autograd.checkpoint, f),
    "cond": lambda f: functools.partial(ax.cond, ax.asarray(True), f, f),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_pytorch_s_promotion_holds(name):
    transform, counts = TRANSFORMS[name], torch.tensor([[1, 2], [3, 4]])
    assert transform(operator.add)(counts, counts.float()).dtype == torch.float32
    assert transform(operator.truediv)(counts, counts).dtype == torch.float32
    assert transform(torch.Tensor.exp)(counts).dtype == torch.float32


@pytest.mark.parametrize("name", TRANSFORMS)
def test_errstate_is_not_ignored(name):
    with (
        np.errstate(all="raise"),
        pytest.raises((FloatingPointError, TypeError), match=r"divide by zero|errstate"),
    ):
        TRANSFORMS[name](np.log)(np.zeros(3))


WITH_VALUES = {
    "grad": lambda x: ax.grad(np.log)(x[0]),
    "vjp": lambda x: ax.vjp(np.log, x),
    "jvp": lambda x: ax.jvp(np.log, (x,), (x,)),
    "apply_along_axis": lambda x: np.apply_along_axis(np.log, 0, x),
    "piecewise": lambda x: np.piecewise(x, [x >= 0], [np.log]),
    "vectorize": lambda x: np.vectorize(np.log)(x.requires_grad_()),
    "fromfunction": lambda x: np.fromfunction(np.log, x.shape),
}


@pytest.mark.parametrize("name", WITH_VALUES)
def test_errstate_raises_where_there_are_values(name):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        WITH_VALUES[name](np.zeros(2))
