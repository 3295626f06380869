"""A stream of random numbers for each batch, so that its draws depend on no other thread."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

import arrayx as ax

# `compile` records a function that draws once for each generator, so a few are used again and again.
_idle: list[ax.Generator] = []


def state_of(generator: ax.Generator | None) -> list[int]:
    """The seed and the count of draws of a generator, or of the default one."""
    seed, draws = (ax.random.get_rng_state() if generator is None else generator.get_state()).tolist()
    return [seed, draws]


def seed_of(key: list[int]) -> int:
    """64 bits that follow from `key`."""
    return int(
        np.random.SeedSequence(np.array(key, np.uint64).view(np.uint32)).generate_state(1, np.uint64)[0]
    )


@contextlib.contextmanager
def stream(key: list[int]) -> Iterator[Callable[[], bool]]:
    """Make this thread draw numbers that follow from `key` alone. Yields a test of whether it has used them."""
    seed = seed_of(key)
    try:
        generator = _idle.pop()
    except IndexError:
        generator = ax.Generator()
    try:
        with ax.random.use_generator(generator.manual_seed(seed)):
            yield lambda: state_of(generator) != [seed, 0]
    finally:
        _idle.append(generator)
