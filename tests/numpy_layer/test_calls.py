"""Every function of `arrayx.numpy` against NumPy: values, dtypes and gradients, with nothing left to the host."""

import inspect
import warnings
from pathlib import Path

import numpy as np
import pytest

import arrayx as ax
import arrayx.numpy as anp
from tests.helpers import counted

TEXT = Path(__file__).with_name("calls.txt").read_text()
SECTIONS = {
    section.partition("\n")[0][2:]: [call for line in section.splitlines()[1:] for call in line.split(" ; ")]
    for section in TEXT.split("\n\n")[1:]
}
CALLS = [call for calls in SECTIONS.values() for call in calls]
START = np.random.default_rng(0).uniform(0.2, 0.9, 74)
WHOLE = np.array([[3, -1, 0, 2], [1, 1, -2, 0], [2, 4, 0, 1]])


def evaluated(call, xp, numbers):
    """The results of a call, as a flat list. All floating inputs are parts of `numbers`."""
    x, c, v, w, p = (numbers[a:b] for a, b in [(0, 16), (16, 40), (40, 45), (45, 50), (50, 74)])
    x, p, i = x.reshape(4, 4), p.reshape(2, 3, 4), xp.asarray(WHOLE, device=numbers.device)
    names = {
        "np": xp,
        "x": x.copy(),
        "c": c.reshape(2, 3, 4).copy(),
        "v": v,
        "w": w,
        "n": xp.where(xp.arange(16).reshape(4, 4) % 9 == 1, np.nan, x),
        "s": x @ x.T + xp.eye(4),
        "z": p[0] + 1j * p[1],
        "h": p[0].astype(np.float32),
        "i": i,
        "u": (i * i).astype(np.uint8),
        "b": x > 0.5,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning if xp is anp else Warning)
        return list(leaves(eval(call, names)))


def leaves(value):
    if isinstance(value, list | tuple):
        yield len(value)
        for item in value:
            yield from leaves(item)
    else:
        yield value


def check(call, got, is_numpy_s_own=False):
    for ours, theirs in zip(got, evaluated(call, np, START.copy()), strict=True):
        if not isinstance(theirs, np.ndarray | np.generic):
            assert ours == theirs, call
            continue
        assert isinstance(ours, anp.ndarray if np.ndim(theirs) else anp.ndarray | np.generic | bool), call
        if is_numpy_s_own:
            assert isinstance(ours, ax.Array) == isinstance(theirs, np.ndarray), call
        if theirs.ndim and (
            is_numpy_s_own or theirs.flags.c_contiguous
        ):  # so that `reshape` gives a view alike
            assert not theirs.flags.forc or ours.flags.c_contiguous == theirs.flags.c_contiguous, call
        ours = np.asarray(ours)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), call
        tolerance = 2e-6 if " h" in call or "(h" in call or "f4" in call else 1e-10
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 100, err_msg=call)


@pytest.mark.parametrize("place", ["cpu", "xla"])
@pytest.mark.parametrize("call", CALLS)
def test_a_formula_gives_what_numpy_gives(call, place, formulas):
    with counted() as moved, ax.default_device(place):
        got = evaluated(call, anp, anp.array(START))
    check(call, got)
    assert not moved["host_fallbacks"]
    assert all(x.device.type == place for x in got if isinstance(x, ax.Array) and x.ndim)


@pytest.mark.parametrize("place", ["cpu", "xla"])
@pytest.mark.parametrize("section", SECTIONS)
def test_numpy_s_own_results_arrive_as_they_are(section, place):
    for call in SECTIONS[section]:
        with counted() as moved, ax.default_device(place):
            got = evaluated(call, anp, anp.array(START))
        check(call, got, is_numpy_s_own=True)
        assert not moved["host_fallbacks"], call
        assert all(x.device.type == place for x in got if isinstance(x, ax.Array) and x.ndim), call


@pytest.mark.parametrize("section", ["Calculus", "The keywords and methods of ufuncs", "Writes"])
def test_compiled_calls_give_what_numpy_gives(section, compiled):
    with ax.default_device(compiled):
        results = [evaluated(call, anp, anp.array(START)) for call in SECTIONS[section]]
    ax.sync()
    for call, got in zip(SECTIONS[section], results):
        check(call, got)


def weighted(call, xp, numbers):
    total = 0.0
    for value in evaluated(call, xp, numbers):
        if isinstance(value, ax.Array | np.ndarray | np.generic) and value.dtype.kind in "fc":
            value = xp.where(xp.abs(value) < 1e30, value, 0)
            weights = np.random.default_rng(1).normal(size=value.shape)
            total = total + xp.sum((xp.real(value) + 2 * xp.imag(value)) * weights)
    return total


@pytest.mark.parametrize("call", CALLS)
def test_a_gradient_matches_numpy_s_finite_differences(call):
    direction, step = np.random.default_rng(2).normal(size=START.shape), 1e-4
    ahead, behind = (weighted(call, np, START + sign * step * direction) for sign in (1, -1))
    slope = ax.grad(lambda numbers: weighted(call, anp, numbers) + 0 * numbers[0])(anp.array(START))
    is_single = " h" in call or "(h" in call or "f4" in call
    expected = pytest.approx((ahead - behind) / (2 * step), rel=1e-3, abs=2e-2 if is_single else 1e-5)
    assert (slope @ direction).item() == expected


def test_every_function_is_in_the_table():
    modules = {
        "np": anp,
        "np.linalg": anp.linalg,
        "np.fft": anp.fft,
        "np.lib.stride_tricks": anp.lib.stride_tricks,
    }
    missing = [
        f"{prefix}.{name}"
        for prefix, module in modules.items()
        for name in dir(module)
        if inspect.isfunction(getattr(module, name))
        and not name.startswith("_")
        and f"{prefix}.{name}(" not in TEXT
    ]
    assert not missing
