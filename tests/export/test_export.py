"""Exported programs: their calls, their derivatives, and what is refused."""

import io

import jax
import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close, leaf

X = np.array([[0.3, -1.2, 0.7], [2.0, 0.1, -0.4]])


def reloaded(program):
    stream = io.BytesIO()
    program.save(stream)
    stream.seek(0)
    return ax.load_exported(stream)


def test_a_module_on_the_tape_and_under_transforms(device):
    model = ax.nn.Sequential(ax.nn.Linear(3, 5), ax.nn.Tanh(), ax.nn.Linear(5, 1)).to(device, ax.float64)
    x = leaf(X, device)
    program = reloaded(ax.export(model)(ax.empty(2, 3, device="meta")))
    expected, gradient = model(x).tolist(), ax.grad(lambda x: model(x).sum())(x).tolist()
    with ax.no_grad():
        model[0].weight.zero_()
    y = program(x)
    y.sum().backward()
    assert y.device == x.device
    close(y, expected)
    close(x.grad, gradient)
    rows = ax.stack([x, x]).detach()
    close(ax.compile(ax.vmap(ax.grad(lambda x: program(x).sum())), pure=True)(rows), [gradient] * 2)
    assert program(x.to("meta")).shape == (2, 1)


def test_higher_orders_and_forward_mode_as_far_as_they_were_stored():
    def f(z):
        return (ax.where(z.real > 0, z.sqrt(), 0) * z).imag.sum()

    z = ax.asarray(X[0] + 1j * X[1])
    once, twice = (reloaded(ax.export(f, platforms=["cpu"], vjp_order=n)(z)) for n in (1, 2))

    def second(f):
        return ax.grad(lambda z: ax.grad(f)(z).abs().square().sum())(z)

    close(ax.grad(once)(z), ax.grad(f)(z).tolist())
    close(second(twice), second(f).tolist())
    close(ax.jvp(twice, (z,), (z * 1j,))[1], ax.jvp(f, (z,), (z * 1j,))[1].tolist())
    with pytest.raises(RuntimeError, match="vjp_order=2, and this one has 1"):
        second(once)


def test_trees_and_fixed_arguments():
    def f(batch, scale, *, mode, bias=None):
        batch["x"] *= scale
        return {mode: batch["x"][batch["rows"]], "sizes": (2, 0.5, None, batch["rows"] > 0)}

    x, rows = ax.asarray(X), np.array([1, 0])
    program = reloaded(ax.export(f)({"x": x, "rows": rows}, 2.0, mode="y", bias=None))
    found = program({"rows": rows, "x": x}, 2.0, bias=None, mode="y")
    close(found["y"], 2 * X[::-1])
    assert found["sizes"][:3] == (2, 0.5, None) and found["sizes"][3].tolist() == [True, False]
    assert x[1, 0] == 2
    for batch, scale, error, message in [
        ({"x": x, "rows": rows}, 3.0, ValueError, r"args\[1\] was fixed at export as 2.0"),
        (
            {"x": x.T, "rows": rows},
            2.0,
            ValueError,
            r"\['x'\] must be float64\[2, 3\], and is float64\[3, 2\]",
        ),
        ({"x": x.float(), "rows": rows}, 2.0, TypeError, r"must be float64\[2, 3\], and is float32"),
        ({"x": 1, "rows": rows}, 2.0, TypeError, "must be an array, not int"),
        ({"x": x}, 2.0, ValueError, "do not have the structure"),
    ]:
        with pytest.raises(error, match=message):
            program(batch, scale, mode="y", bias=None)


def test_errors_of_values_keep_their_types_and_messages(kernel_device):
    a, i = ax.eye(2, device=kernel_device), ax.asarray(1, device=kernel_device)
    program = reloaded(ax.export(lambda a, i: ax.linalg.cholesky(a)[i])(a, i))
    close(program(a * 4, i), [0, 2])
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        program(a, i * 5)
    with pytest.raises(np.linalg.LinAlgError, match="positive"):
        program(-a, i)
    with pytest.raises(IndexError, match="index -3 is out of bounds"):
        ax.vmap(program, (None, 0))(a, ax.stack([i, i * -3]))


def test_each_platform_has_its_own_lowering():
    program = ax.export(lambda a: ax.linalg.solve(a, a.T), vjp_order=0)(ax.eye(2))
    assert "lapack" in program.stablehlo() and "cusolver" not in program.stablehlo("cpu")
    assert "cusolver" in program.stablehlo("cuda") and "lapack" not in program.stablehlo("cuda")
    with pytest.raises(ValueError, match="is for cpu and cuda, and not for tpu"):
        program.stablehlo("tpu")


def test_products_are_rounded_as_on_cpu():
    a, b = np.random.default_rng(0).random((2, 4096), "f4")
    program = ax.export(lambda a, b: a * b + a / b / a, vjp_order=0)(a, b)
    assert program(a, b).tolist() == (a * b + a / b / a).tolist()


def test_programs_and_jax_s_functions_can_be_parts_of_one():
    inner = ax.export(lambda: ax.arange(3.0, dtype=ax.float32).exp())()
    x = ax.ones(3, dtype=ax.float32)
    table = np.triu(np.ones((3, 2000), "f4"))
    totals = ax.xla.from_jax(lambda x: (x @ table)[:3])
    program = reloaded(ax.export(lambda x: (totals(x) * inner()).sum())(x))
    close(inner(), np.exp([0, 1, 2]), 1e-6, dtype=ax.float32)
    close(ax.grad(program)(x), np.exp([2, 1, 0]).cumsum()[::-1], 1e-6, dtype=ax.float32)


def test_what_cannot_be_exported_is_refused_by_name():
    x = ax.ones(2, 2)
    with pytest.raises(NotImplementedError, match="zeta of complex128 runs in Python on the host"):
        ax.export(ax.special.zeta)(x * 2j)
    with pytest.raises(NotImplementedError, match="from_jax calls Python"):
        ax.export(ax.xla.from_jax(lambda x: jax.pure_callback(np.sin, x, x)))(x.float())
    with pytest.raises(RuntimeError, match=r"changes an outside array.*eval\(\)"):
        ax.export(ax.nn.BatchNorm1d(2))(x)
    with pytest.raises(TypeError, match=r"nonzero.*inside export values are not known"):
        ax.export(ax.nonzero)(x)
    with pytest.raises(TypeError, match=r"the results may hold.*not a set"):
        ax.export(lambda x: (x, {1}))(x)
    with pytest.raises(ValueError, match="returns no array"):
        ax.export(lambda x: 1)(x)
    with pytest.raises(ValueError, match="platforms must be"):
        ax.export(ax.sin, platforms=["xla"])


def test_a_while_loop_is_exported_with_its_gradient_or_without():
    def halved(x):
        return ax.while_loop(lambda y: y > 1, lambda y: y / 2, x)

    x = ax.asarray(3.0)
    assert ax.grad(ax.export(halved)(x))(x * 3).item() == 1 / 16
    assert ax.export(halved, vjp_order=0)(x)(x * 3).item() == 9 / 16
