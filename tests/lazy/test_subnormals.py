"""Compiling must not turn subnormal numbers into zeros, which would change a result from one call to the next."""

import math

import numpy as np
import pytest

import arrayx as ax
from arrayx._xla.options import can_keep_subnormals
from tests.helpers import close, counted


@pytest.mark.parametrize("is_given", [False, True])
def test_a_hot_loop_gives_the_same_at_each_call(is_given, monkeypatch):
    monkeypatch.setenv("ARRAYX_COMPILE", "auto")
    ax.xla.clear_cache()
    x = ax.full((2**16,), math.exp(-95) if is_given else -95, dtype=ax.float32, device="xla")

    def step(k, y):
        return ax.log(abs(x) + abs(-x) if is_given else ax.exp(x) + ax.exp(x))

    with counted() as moved:
        found = [ax.fori_loop(0, 50, step, x).max().item() for _ in range(20)]
    close(ax.asarray(found), math.log(2) - 95, rtol=1e-4)
    assert is_given or bool(moved["compiles"]) == can_keep_subnormals()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_functions_keep_them(dtype, compiled):
    if not can_keep_subnormals():
        pytest.skip("before JAX 0.12, XLA cannot keep them on the host")
    tiny, special = np.finfo(dtype).tiny, ax.special
    data = np.array([tiny / 3, tiny / 1e4, -tiny / 7, tiny * 2, 0, 1.5, -0.5, np.log(tiny) - 5], dtype)

    def results(x):
        unary = (
            ax.exp,
            ax.log,
            ax.log2,
            ax.log10,
            ax.asin,
            ax.sqrt,
            special.logit,
            special.entr,
            special.ndtri,
        )
        binary = ax.atan2, ax.hypot, ax.logaddexp, ax.divide, special.xlogy
        pairs = [f(x, ax.roll(x, shift)) for f in binary for shift in (1, 3, -3)]
        return ax.stack([*[f(x) for f in unary], *pairs, ax.softmax(x, 0)]).numpy()

    found, expected = (results(ax.asarray(data, device=device)) for device in (compiled, "cpu"))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=4 * np.finfo(dtype).smallest_subnormal)
