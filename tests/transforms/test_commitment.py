"""An array is committed to its device inside a transform exactly when it would be outside."""

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close

TRANSFORMS = {
    "none": lambda f, x: f(x),
    "grad": lambda f, x: ax.value_and_grad(f)(x)[0],
    "grad of grad": lambda f, x: ax.value_and_grad(lambda x: ax.value_and_grad(f)(x)[0])(x)[0],
    "jvp": lambda f, x: ax.jvp(f, (x,), (x,))[0],
    "vmap": lambda f, x: ax.vmap(f)(x[None])[0],
    "compiled grad": lambda f, x: ax.compile(ax.value_and_grad(f), pure=True)(x)[0],
    "grad of compiled": lambda f, x: ax.value_and_grad(ax.compile(f, pure=True))(x)[0],
}
transforms = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


@transforms
def test_a_write_leaves_its_target_free_to_follow(transform):
    def f(x):
        scratch = ax.zeros(2)
        scratch[0] = x[1]
        return ax.sum(scratch * 2 * x)

    close(transform(f, ax.asarray([3.0, 5.0], device="xla")), 30)


@transforms
def test_a_move_commits(transform):
    other = ax.ones(2, device="cpu")
    with pytest.raises(ValueError, match="different devices"):
        transform(lambda x: ax.sum(x.to("xla") * 2 * other), ax.ones(2))


def test_an_inner_gradient_is_as_free_as_its_argument():
    data = ax.asarray([1.0, 2.0], device="xla")

    def after_a_step(w):
        return ax.sum((w - 0.5 * ax.grad(lambda w: ax.sum(w * w * data))(w)) * data)

    close(ax.grad(after_a_step)(ax.ones(2)), [0, -2])


def test_astype_puts_an_ndarray_where_asarray_does():
    with ax.default_device("xla"):
        x = ax.astype(np.ones(2), ax.float32)
        assert ax.astype(np.ones(2), ax.float32, device="cpu").device == "cpu"
    assert x.device == "xla" and (x + ax.ones(2, device="cpu")).device == "cpu"
