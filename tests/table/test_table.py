"""The checks that every row of the table gets. Each gathers its results first, so that it compiles once."""

import inspect
import os

import numpy as np
import pytest

import arrayx as ax
from arrayx._base.dtypes import INEXACT
from arrayx._xla.options import HOST_OPTIONS
from tests.table import ROWS, WITHOUT_ROW
from tests.table.row import draw

DIFFERENTIABLE = [op for op in ROWS if not op.no_derivative]
STEP = 1e-6


@pytest.fixture
def brief(pytestconfig, monkeypatch):
    """Whether to spare the compiler. The whole table compiled in full takes too long, except under `--device`."""
    if pytestconfig.getoption("--device"):
        return False
    monkeypatch.setitem(HOST_OPTIONS, "xla_backend_optimization_level", 0)
    return os.environ["ARRAYX_COMPILE"] == "always"


def rows(chosen):
    return pytest.mark.parametrize("op", chosen, ids=[op.name for op in chosen])


def on(device, operands):
    return [ax.asarray(operand, device=device, copy=True) for operand in operands]


def cases(op):
    """Every dtype at the first shapes, and the last dtype at the others."""
    yield from (op.operands(dtype) for dtype in op.dtypes)
    yield from (op.operands(op.dtypes[-1], case) for case in range(1, len(op.shapes)))


def assert_matches(op, actual, expected):
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=op.ulps * np.finfo(expected.dtype).eps * scale
        )
    else:
        np.testing.assert_array_equal(actual, expected)


@rows(ROWS)
def test_values_match_the_reference(op, kernel_device, brief):
    before = ax.xla.stats()
    results = [(op(*on(kernel_device, operands)), op.expected(*operands)) for operands in cases(op)]
    ax.sync()
    for actual, expected in results:
        for y, reference in zip(actual, expected, strict=True):
            assert isinstance(y, ax.Array) and y.device == kernel_device
            assert_matches(op, y, reference)
    assert ax.xla.stats()["interpreted_runs"] == before["interpreted_runs"]


@rows([op for op in ROWS if not op.reads_values])
def test_meta_has_the_shapes_and_dtypes(op):
    for operands in cases(op):
        for y, reference in zip(op(*on("meta", operands)), op.expected(*operands), strict=True):
            assert (y.shape, y.dtype.name, y.device) == (reference.shape, reference.dtype.name, "meta")


@rows([op for op in ROWS if not op.view])
def test_results_are_fresh_and_c_ordered(op):
    for operands in cases(op):
        transposed = [np.asarray(operand, order="F") for operand in operands]
        for y in op(*map(ax.from_numpy, transposed)):
            memory = y.numpy()
            assert memory.flags.writeable and memory.flags.c_contiguous
            assert not any(np.shares_memory(memory, operand) for operand in transposed)


@rows([op for op in ROWS if not op.reads_values])
def test_vmap_matches_a_loop(op, kernel_device, brief):
    batch = [op.operands(op.dtypes[-1], seed=seed) for seed in range(2)]
    count = len(batch[0])
    choices = {(True,) * count, *(tuple(i == k for i in range(count)) for k in range(count))}
    results = []
    for mapped in sorted(choices)[-1 if brief else 0 :]:
        stacked = [np.stack(column, axis=-1) if m else column[0] for column, m in zip(zip(*batch), mapped)]
        actual = ax.vmap(op, in_axes=tuple(-1 if m else None for m in mapped))(*on(kernel_device, stacked))
        looped = [op.expected(*(x if m else x0 for x, x0, m in zip(row, batch[0], mapped))) for row in batch]
        results += zip(actual, map(np.stack, zip(*looped)), strict=True)
    ax.sync()
    for actual, expected in results:
        assert_matches(op, actual, expected)


def inner(left, right):
    """The real inner product of two sequences of arrays."""
    return sum(ax.sum(ax.real(ax.conj(a) * b)) for a, b in zip(left, right, strict=True))


def derivative_claims(op, dtype, device, first_only):
    """Pairs of a derivative that arrayx computes on `device`, and what finite differences on cpu give."""
    rng = np.random.default_rng(1)
    point = op.operands(dtype)
    moving = [k for k, x in enumerate(point) if x.dtype.kind in "fc"]

    def random_like(arrays):
        return [draw(rng, x.shape, x.dtype, (-1, 1)) for x in arrays]

    def f(*arrays):
        operands = on(arrays[0].device, point)
        for k, x in zip(moving, arrays):
            operands[k] = x
        return [y for y in op(*operands) if y.is_floating_point() or y.dtype.kind == "c"]

    x = [point[k] for k in moving]
    u, v, w = random_like(x), random_like(x), random_like([y.numpy() for y in f(*on("cpu", x))])

    def loss(arrays):
        # The square makes the cotangent depend on the point, so second order covers the rules' use of `g`.
        results = f(*arrays)
        return inner(on(arrays[0].device, w), results) + 0.05 * inner(results, results)

    def slope(arrays):
        return inner(ax.grad(loss)(arrays), on(arrays[0].device, u))

    def difference(function, direction):
        ahead, behind = (
            function(on("cpu", [a + s * d for a, d in zip(x, direction)])) for s in (STEP, -STEP)
        )
        return float(ahead - behind) / (2 * STEP)

    if first_only:
        return {"grad": (slope(on(device, x)), difference(loss, u))}
    first, second = difference(loss, u), difference(slope, v)
    here, along = on(device, x), on(device, v)
    leaves = [a.requires_grad_() for a in on(device, x)]
    taped = ax.autograd.grad(loss(leaves), leaves, create_graph=True, materialize_grads=True)
    forward_slope, forward_curvature = ax.jvp(slope, (here,), (along,))
    return {
        "grad": (forward_slope, first),
        "tape": (inner(taped, on(device, u)), first),
        "jvp": (ax.jvp(loss, (here,), (on(device, u),))[1], first),
        "grad of grad": (inner(ax.grad(slope)(here), along), second),
        "jvp of grad": (forward_curvature, second),
    }


@rows(DIFFERENTIABLE)
def test_derivatives_match_finite_differences(op, device, brief):
    dtypes = [dtype for dtype in ("float64", "complex128") if dtype in op.dtypes]
    assert dtypes, "a row without a double-precision dtype must say why it has no derivative"
    claims = {
        (dtype, name): claim
        for dtype in dtypes[: 1 if brief else 2]
        for name, claim in derivative_claims(op, dtype, device, brief).items()
    }
    ax.sync(*(computed for computed, _ in claims.values()))
    for name, (computed, estimated) in claims.items():
        assert computed.item() == pytest.approx(estimated, rel=1e-5, abs=1e-6), name


@rows([op for op in DIFFERENTIABLE if not op.reads_values])
def test_a_sample_that_is_not_used_adds_nothing(op):
    operands = on("cpu", op.operands("float64" if "float64" in op.dtypes else "complex128"))

    def sample(t):  # its slope at 0 is infinite
        moved = [x + ax.sqrt(t) if x.dtype in INEXACT else x for x in operands]
        return sum(ax.sum(ax.real(y)) for y in op(*moved) if y.dtype in INEXACT)

    assert ax.grad(lambda t: ax.vmap(sample)(t)[1])(ax.zeros(2))[0].item() == 0


def test_every_public_function_has_a_row_or_a_reason():
    modules = [ax, ax.linalg, ax.fft, ax.special]
    covered = {op.function for op in ROWS} | set(WITHOUT_ROW)
    missing = [
        f"{module.__name__}.{name}"
        for module in modules
        for name, value in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_") and value not in covered
        if module is not ax or name not in ax._OF_NUMPY  # tests/numpy_layer has those
    ]
    assert not missing
    assert all(WITHOUT_ROW.values())
