import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, gradient, leaf


class ScaledCube(ax.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale, label):
        ctx.save_for_backward(x)
        ctx.scale = scale
        return scale * x**3

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        return g * 3 * ctx.scale * x**2, ax.sum(g * x**3), None


class Exp(ax.autograd.Function):
    @staticmethod
    def forward(x):
        return ax.exp(x), ax.argmax(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[0])

    @staticmethod
    def backward(ctx, g, _):
        return g * ctx.saved_tensors[0]


def one_off(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (ax.autograd.Function,), methods).apply


def test_it_works_on_the_tape_and_under_every_transform(kernel_device):
    def f(x, scale):
        return ax.sum(ScaledCube.apply(x, scale, "text") + Exp.apply(x)[0])

    def plain(x, scale):
        return ax.sum(scale * x**3 + ax.exp(x))

    rows, scale = leaf([[1.0, 2.0], [0.5, -1.0]], kernel_device), leaf(2.0, kernel_device)
    x = rows[0]
    uses = [
        lambda f: ax.autograd.grad(f(x, scale), scale)[0],
        lambda f: ax.autograd.grad(ax.autograd.grad(f(x, scale), x, create_graph=True)[0].sum(), x)[0],
        lambda f: ax.hessian(f)(x, scale),
        lambda f: ax.jvp(f, (x, scale), (x, scale))[1],
        lambda f: ax.vmap(ax.grad(f), (0, None))(rows, scale),
        lambda f: ax.grad(lambda s: ax.vmap(f, (0, None))(rows, s).sum())(scale),
        lambda f: ax.autograd.grad(ax.vmap(f, (0, None))(rows, scale).sum(), rows)[0],
        lambda f: ax.compile(ax.grad(f), pure=True)(x.detach(), scale.detach()),
    ]
    pairs = [(use(f), use(plain)) for use in uses]
    ax.sync()
    for ours, expected in pairs:
        close(ours, expected.tolist())
    assert ScaledCube.apply(x, scale, "").grad_fn.name() == "ScaledCubeBackward"


def test_backward_is_used_even_where_forward_leaves_the_namespace(device):
    rounded = one_off(lambda ctx, x: ax.asarray(np.round(x.numpy()), device=device), lambda ctx, g: g)
    close(gradient(lambda x: ax.sum(rounded(x) ** 2), [1.2, 2.7], device), [2.0, 6.0])


def test_saved_arrays_survive_writes(device):
    x = leaf([2.0], device)
    h = x * 1
    y = ScaledCube.apply(h, ax.asarray(1.0, device=device), "")
    h += 5
    y.backward()
    close(x.grad, [12.0])


def test_a_dirty_input_takes_the_new_history(device):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf([1.0], device)
    h = x * 1
    assert one_off(forward, lambda ctx, g: 7 * g)(h) is h
    h.backward()
    assert (h.item(), x.grad.item()) == (2.0, 7.0)


def test_an_output_marked_non_differentiable_is_not_tracked(device):
    def forward(ctx, x):
        constant = x * 3
        ctx.mark_non_differentiable(constant)
        return x * 2, constant

    x = leaf([1.0], device)
    y, constant = one_off(forward, lambda ctx, g, _: 7 * g)(x)
    y.backward()
    assert (constant.item(), constant.requires_grad, x.grad.item()) == (3.0, False, 7.0)


def test_a_saved_intermediate_refuses_a_second_derivative():
    def forward(ctx, x):
        ctx.save_for_backward(2 * x)
        return x * x

    square = one_off(forward, lambda ctx, g: g * ctx.saved_tensors[0])
    assert ax.grad(square)(3.0).item() == 6.0
    with pytest.raises(RuntimeError, match="intermediate"):
        ax.grad(ax.grad(square))(3.0)


@pytest.mark.parametrize(
    ("backward", "message"), [(lambda ctx, g: g[:1], r"shape \(1,\)"), (lambda ctx, g: (g, g), "2 gradients")]
)
def test_a_wrong_gradient_is_named(backward, message):
    with pytest.raises(RuntimeError, match=message):
        one_off(lambda ctx, x: x + 1, backward)(leaf([1.0, 2.0], "cpu")).sum().backward()


def test_gradcheck_passes_right_rules_and_catches_wrong_ones():
    x, z = leaf([0.3, -1.2], "cpu"), leaf([1 + 2j], "cpu")
    assert ax.autograd.gradcheck(lambda x, z, n: (ax.sin(x) * z, x.argmax(), z**n), (x, z, 2))
    wrong = one_off(lambda ctx, x: x * 2, lambda ctx, g: g * 3)
    assert not ax.autograd.gradcheck(wrong, x, raise_exception=False)
    with pytest.raises(RuntimeError, match="finite differences give"):
        ax.autograd.gradcheck(wrong, x)
    assert (x.tolist(), x.grad) == ([0.3, -1.2], None)
