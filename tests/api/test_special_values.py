"""Compiled functions agree with the NumPy kernels at zeros, infinities, NaN, branch cuts and extremes."""

import itertools
import math

import numpy as np
import pytest

import arrayx as ax

INF, NAN = math.inf, math.nan
UNARY = [
    *(ax.exp, ax.expm1, ax.log, ax.log1p, ax.log2, ax.log10, ax.sqrt, ax.abs, ax.sign, ax.round),
    *(ax.sin, ax.cos, ax.tan, ax.asin, ax.acos, ax.atan),
    *(ax.sinh, ax.cosh, ax.tanh, ax.asinh, ax.acosh, ax.atanh),
]
REAL_BINARY = [
    *(ax.add, ax.subtract, ax.multiply, ax.divide, ax.floor_divide, ax.remainder, ax.pow),
    *(ax.atan2, ax.hypot, ax.logaddexp, ax.copysign),
]


def line(dtype):
    info = np.finfo(dtype)
    overflow = math.log(info.max)
    sizes = [
        0,
        1e-15,
        1e-4,
        0.5,
        1,
        2,
        3,
        4.5,
        6,
        30,
        overflow - 0.3,
        overflow + 0.3,
        1e15,
        info.max / 4,
        INF,
    ]
    return np.array([NAN, *(sign * float(size) for size in sizes for sign in (1, -1))], info.dtype)


def plane(dtype):
    parts = line(dtype)
    z = np.empty((parts.size, parts.size), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


def assert_agrees(f, cases, device):
    results = [f(*(ax.asarray(x, device=device) for x in operands)) for operands in cases]
    ax.sync()
    for operands, result in zip(cases, results):
        got, due = np.asarray(result), f(*map(ax.asarray, operands)).numpy()
        info = np.finfo(due.dtype)
        with np.errstate(all="ignore"):
            size = np.fmax(*(np.where(np.isfinite(part), abs(part), 0) for part in (due.real, due.imag)))
            wrong = np.zeros(due.shape, bool)
            for a, b in ((got.real, due.real), (got.imag, due.imag)):
                close = (
                    (a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= 64 * info.eps * size + info.tiny)
                )
                wrong |= ~close | ((a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b)))
        assert not wrong.any(), list(zip(*(x[wrong].tolist() for x in (*operands, got, due))))[:6]


@pytest.mark.parametrize("f", UNARY, ids=lambda f: f.__name__)
def test_unary_lowerings_agree_with_cpu(f, compiled):
    cases = [line("float32"), line("float64"), plane("complex64"), plane("complex128")]
    assert_agrees(f, [[x] for x in cases], compiled)


@pytest.mark.parametrize("f", REAL_BINARY, ids=lambda f: f.__name__)
def test_binary_lowerings_agree_with_cpu(f, compiled):
    grids = [np.array(list(itertools.product(line(dtype), repeat=2))).T for dtype in ("float32", "float64")]
    assert_agrees(f, grids, compiled)


@pytest.mark.parametrize(
    ("f", "z", "expected"),
    [
        (ax.expm1, complex(-0.0, 0), "0j"),
        (ax.expm1, complex(INF, 0), "(inf+0j)"),
        (ax.expm1, complex(-INF, INF), "(-1+0j)"),
        (ax.expm1, complex(NAN, 0), "(nan+0j)"),
        (ax.tanh, complex(INF, 2), "(1+0j)"),
        (ax.sign, complex(INF, NAN), "(nan+nanj)"),
        (ax.log1p, complex(1e-20, 0), "(1e-20+0j)"),
    ],
)
def test_complex_values_follow_the_standard_where_numpy_does_not(f, z, expected, kernel_device):
    assert repr(f(ax.asarray(z, device=kernel_device)).item()) == expected
