"""Every ufunc against NumPy's, for every dtype, on ordinary and special values."""

import itertools
import pickle

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp

pytestmark = pytest.mark.usefixtures("formulas")

_OWN = [getattr(anp, name) for name in dir(anp)]
NAMES = sorted({f.__name__ for f in _OWN if isinstance(f, anp.ufunc) and f.signature is None})
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 8.0, -27.0, 0.1, 1000.0, np.inf, -np.inf, np.nan]
DTYPES = ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32", "float64", "complex128"]
# The standard, which arrayx follows, has other results than NumPy for infinite operands of these.
FINITE_ONLY = {"floor_divide", "divmod", "power"}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "sign", "power"}


def samples(dtype, name):
    kind = np.dtype(dtype).kind
    if kind == "f":
        return np.array(REALS[:-3] if name in FINITE_ONLY else REALS, dtype)
    if kind == "c":
        return np.array([1 + 2j, -0.5 + 0.25j, 3 - 1j], dtype)
    zero = [0] * (name != "reciprocal")  # NumPy leaves that undefined
    return np.array([*zero, 1, 2, 6, 9, 100] + [-1, -7] * (kind == "i")).astype(dtype)


def compare(name, operands, device="cpu"):
    ours = [ax.asarray(x, device=device) if isinstance(x, np.ndarray) else x for x in operands]
    try:
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*operands)
    except (TypeError, ValueError):
        with pytest.raises((TypeError, ValueError)):
            getattr(anp, name)(*ours).tolist()
        return lambda: None
    with np.errstate(all="ignore"):
        result = getattr(anp, name)(*ours)

    def check():
        for got, want in zip(
            *[parts if isinstance(parts, tuple) else [parts] for parts in (result, expected)], strict=True
        ):
            got, where = np.asarray(got), f"{name} of {[getattr(x, 'dtype', x) for x in operands]}"
            assert got.dtype == want.dtype, where
            if want.dtype.kind in "biu":
                np.testing.assert_array_equal(got, want, err_msg=where)
                continue
            np.testing.assert_allclose(got, want, rtol=8 * np.finfo(want.dtype).eps, err_msg=where)
            if want.dtype.kind == "f" and name not in EITHER_ZERO:
                assert (np.signbit(got) == np.signbit(want))[want == 0].all(), where

    return check


@pytest.mark.parametrize("name", NAMES)
def test_values_and_dtypes_are_numpy_s(name):
    if getattr(np, name).nin == 1:
        cases = [[samples(dtype, name)] for dtype in DTYPES] + [[2], [0.5]]
    else:
        cases = [
            [samples(a, name)[:, None], samples(b, name)] for a, b in itertools.product(DTYPES, repeat=2)
        ]
        cases += [[samples(dtype, name), number] for dtype in DTYPES for number in (2, 0.5)] + [[3, 2]]
    for operands in cases:
        compare(name, operands)()


def test_the_formulas_hold_when_compiled(compiled):
    x, whole = samples("float64", ""), samples("int64", "")
    checks = [compare(name, [x], compiled) for name in ("cbrt", "exp2", "modf", "frexp", "rint", "degrees")]
    checks += [
        compare(name, [x[:, None], x], compiled) for name in ("logaddexp2", "fmod", "fmax", "heaviside")
    ]
    checks += [compare(name, [whole[:, None], whole], compiled) for name in ("gcd", "lcm", "fmod")]
    checks += [compare("ldexp", [x[:, None], whole], compiled), compare("bitwise_count", [whole], compiled)]
    ax.sync()
    for check in checks:
        check()


def test_frexp_and_ldexp_are_exact_at_the_ends_of_the_range():
    x = np.array([5e-324, 1.5e-310, 2.0**-1022, np.nextafter(2.0**40, 0), 2.0**40, 1.7e308])
    mantissa, exponent = anp.frexp(x)
    assert (mantissa.tolist(), exponent.tolist()) == tuple(part.tolist() for part in np.frexp(x))
    assert anp.ldexp(mantissa, exponent).tolist() == x.tolist()


@pytest.mark.parametrize(
    "name", [name for name in NAMES if f"{'d' * getattr(np, name).nin}->d" in str(getattr(np, name).types)]
)
def test_gradients_match_finite_differences(name):
    def total(xp, x):
        operands = [x[0] + (name == "arccosh"), x[1]][: getattr(np, name).nin]
        result = getattr(xp, name)(*operands)
        return xp.sum(sum(result) if isinstance(result, tuple) else result)

    x, direction = np.array([[0.3, 0.8, 0.45], [0.7, 0.35, 0.6]]), np.arange(1.0, 7.0).reshape(2, 3)
    slope = (total(np, x + 1e-7 * direction) - total(np, x - 1e-7 * direction)) / 2e-7
    gradient = ax.grad(lambda x: total(anp, x) + 0 * x.sum())(ax.tensor(x))
    assert (gradient * direction).sum().item() == pytest.approx(slope, rel=1e-5, abs=1e-6)


def test_bfloat16_stays_bfloat16():
    x = ax.tensor([8.0, 27.0], dtype=ax.bfloat16)
    assert anp.cbrt(x).dtype is anp.fmax(x, 9.5).dtype is anp.add.reduce(x).dtype is ax.bfloat16
    assert anp.cbrt(x).tolist() == [2, 3]


def test_a_ufunc_can_be_pickled():
    assert pickle.loads(pickle.dumps(anp.arctan2)) is anp.arctan2
