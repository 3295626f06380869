"""Random bits: Philox4x64-10, which NumPy has and the lowering repeats bit for bit."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from arrayx._base import dtypes
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._core.dispatch import Primitive
from arrayx._prims.batching import Shared
from arrayx._prims.structure.layout import all_batched

_MULTIPLIERS = np.array([0xD2E7470EE14C6C93, 0xCA5A826395121157], np.uint64)
_KEY_STEPS = np.array([0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B], np.uint64)
_LOW = np.uint64(0xFFFFFFFF)

_local = threading.local()


def high_product(a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of uint64 arrays of any library."""
    a_low, a_high, b_low, b_high = a & _LOW, a >> 32, b & _LOW, b >> 32
    middle = a_high * b_low + ((a_low * b_low) >> 32)
    return a_high * b_high + (middle >> 32) + (((middle & _LOW) + a_low * b_high) >> 32)


def _bits(*counters: NDArray, count: int) -> Any:
    if not hasattr(_local, "philox"):  # making one costs ten times as much as setting its state
        _local.philox = np.random.Philox(0)
        _local.blank = _local.philox.state
    if counters[0].ndim:
        rows = [_bits(*parts, count=count) for parts in zip(*counters)]
        return np.array(rows, np.uint64).reshape(*counters[0].shape, count)
    seed, draw, row = (*map(int, counters), 0)[:3]
    _local.philox.state = {**_local.blank, "state": {"counter": (0, draw, row, 0), "key": (seed, 0)}}
    return _local.philox.random_raw(count)


def _lower_bits(j: Any, *counters: Any, count: int) -> Any:
    seed, draw, *row = (part[..., None] for part in counters)
    blocks = j.lax.iota(np.uint64, -(-count // 4)) + 1 + j.np.zeros_like(seed)
    zeros = j.np.zeros_like(blocks)

    def one_round(_: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
        a, b, c, d, first, second = state
        m, n = _MULTIPLIERS
        mixed = high_product(c, n) ^ b ^ first, c * n, high_product(a, m) ^ d ^ second, a * m
        return *mixed, first + _KEY_STEPS[0], second + _KEY_STEPS[1]

    start = blocks, zeros + draw, zeros + row[0] if row else zeros, zeros, seed, j.np.zeros_like(seed)
    words = j.np.stack(j.fori_loop(0, 10, one_round, start)[:4], axis=-1)
    return words.reshape(*seed.shape[:-1], 4 * blocks.shape[-1])[..., :count]


# `count` words of 64 bits for each seed, number of the draw and, if given, row of a vmap. All are uint64 of one shape.
random_bits: Primitive = Primitive(
    "random_bits",
    operands=("*counters",),
    spec=lambda *counters, count: Spec((*counters[0].shape, count), dtypes.uint64),
    numpy=_bits,
    xla=_lower_bits,
    batch=lambda args, batched, count: random_bits(*all_batched(args, batched), count=count),
    cost=2.0,
)

# A count of draws as all rows of a vmap share it: the highest of theirs, so that no later draw repeats one.
highest: Primitive = Primitive(
    "highest",
    spec=lambda x: x,
    numpy=np.copy,
    xla=lambda j, x: x,
    batch=lambda args, batched: Shared(highest(args[0].amax(0) if len(args[0]) else args[0].sum(0))),
)
