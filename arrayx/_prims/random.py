"""Random bits: Philox4x64-10, which NumPy has and the lowering repeats bit for bit."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.memory import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.dispatch import Primitive

_MULTIPLIERS = np.array([0xD2E7470EE14C6C93, 0xCA5A826395121157], np.uint64)
_KEY_STEPS = np.array([0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B], np.uint64)
_LOW = np.uint64(0xFFFFFFFF)

_local = threading.local()


def high_product(a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of uint64 arrays of any library."""
    a_low, a_high, b_low, b_high = a & _LOW, a >> 32, b & _LOW, b >> 32
    middle = a_high * b_low + ((a_low * b_low) >> 32)
    return a_high * b_high + (middle >> 32) + (((middle & _LOW) + a_low * b_high) >> 32)


def _bits(seed: NDArray, draw: NDArray, count: int) -> Any:
    if not hasattr(_local, "philox"):  # making one costs ten times as much as setting its state
        _local.philox = np.random.Philox(0)
        _local.blank = _local.philox.state
    state = {"counter": (0, int(draw), 0, 0), "key": (int(seed), 0)}
    _local.philox.state = {**_local.blank, "state": state}
    return _local.philox.random_raw(count)


def _lower_bits(j: Any, seed: Any, draw: Any, count: int) -> Any:
    blocks = j.lax.iota(np.uint64, -(-count // 4)) + 1
    zeros = j.np.zeros_like(blocks)

    def one_round(_: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
        a, b, c, d, first, second = state
        m, n = _MULTIPLIERS
        mixed = high_product(c, n) ^ b ^ first, c * n, high_product(a, m) ^ d ^ second, a * m
        return *mixed, first + _KEY_STEPS[0], second + _KEY_STEPS[1]

    start = blocks, zeros + draw, zeros, zeros, seed, j.np.zeros_like(seed)
    return j.np.stack(j.lax.fori_loop(0, 10, one_round, start)[:4], axis=-1).ravel()[:count]


def _no_batch(*args: Any, **params: Any) -> Any:
    raise RuntimeError("vmap: a generator's state cannot be mapped over; draw the numbers outside")


# `count` words of 64 bits. Each value of the uint64 scalars `seed` and `draw` has a stream of its own.
random_bits = Primitive(
    "random_bits",
    operands=("seed", "draw"),
    spec=lambda seed, draw, count: Spec((count,), dtypes.uint64),
    numpy=_bits,
    xla=_lower_bits,
    batch=_no_batch,
    cost=2.0,
)
