"""The state of a stream of random numbers."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Iterator

from arrayx._api.standard.manipulation import stack
from arrayx._base import dtypes
from arrayx._base.devices import META, Device, DeviceLike, as_device
from arrayx._base.shapes import Shape, as_int
from arrayx._core.array import Array, alias_of
from arrayx._core.constants import scalar
from arrayx._core.dispatch import live, on_device
from arrayx._core.modes import modes
from arrayx._prims.random import random_bits
from arrayx._prims.structure.layout import reshape
from arrayx._transforms.compiled.following import compile_guard
from arrayx.autograd._backward import updating


def _entropy() -> int:
    return int.from_bytes(os.urandom(8))


class Generator:
    """A stream of random numbers, seeded by the operating system until `manual_seed`.

    One generator serves every device; `device` is accepted as in PyTorch and changes nothing.
    """

    __module__ = "arrayx.random"
    _chosen = False  # whether the user has set the seed

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = as_device(device, "Generator")
        self._allocate()

    def _allocate(self) -> None:
        # Arrays that change in place, so that `compile` and `checkpoint` treat them as any other state.
        self._seed = scalar(_entropy(), dtypes.uint64)
        self._draws = scalar(0, dtypes.uint64)

    def manual_seed(self, seed: int) -> Generator:
        """Start again from a seed of 64 bits. Returns this generator."""
        number = as_int(seed, "manual_seed", "the seed")
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"manual_seed: {number} does not fit in 64 bits")
        with updating:
            self._seed.fill_(number % 2**64)
            self._draws.zero_()
            self._chosen = True
        return self

    def seed(self) -> int:
        """Start again from a seed that the operating system chooses, and return that."""
        return self.manual_seed(_entropy()).initial_seed()

    def initial_seed(self) -> int:
        """The seed of the present stream."""
        return int(self._seed)

    def get_state(self) -> Array:
        """The seed and the number of draws since, as two uint64."""
        with updating:
            return stack([self._seed, self._draws])

    def set_state(self, state: Array) -> Generator:
        """Go on from what `get_state` returned. Returns this generator."""
        if not isinstance(state, Array) or (state.shape, state.dtype) != ((2,), dtypes.uint64):
            raise TypeError(f"set_state: expected the two uint64 that get_state() returns, not {state!r}")
        with updating:
            self._seed.copy_(state[0])
            self._draws.copy_(state[1])
            self._chosen = True
        return self


default_generator = Generator()


class _Default(threading.local):
    generator = default_generator


_default = _Default()


def _checked(generator: Generator) -> Generator:
    if not isinstance(generator, Generator):
        raise TypeError(f"generator: expected an arrayx.Generator, not {type(generator).__name__}")
    return generator


def _current() -> Generator:
    compile_guard(_default, "generator")
    return _default.generator


@contextlib.contextmanager
def use_generator(generator: Generator, /) -> Iterator[Generator]:
    """Within the block, `generator` stands in for the default one, in this thread alone."""
    before, _default.generator = _default.generator, _checked(generator)
    try:
        yield generator
    finally:
        _default.generator = before


def _after_fork() -> None:
    """Workers draw numbers of their own, unless the user has asked for a particular stream."""
    if not default_generator._chosen:
        default_generator._seed.fill_(_entropy())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def words(shape: Shape, device: Device, generator: Generator | None) -> Array:
    """Uncommitted uint64 of random bits. Every draw advances the counter by one, except on meta."""
    generator = _current() if generator is None or generator is default_generator else _checked(generator)
    if modes.draws_refused:
        raise RuntimeError(
            'vmap: a random number is drawn; pass randomness="different" for each row to draw '
            'its own, or "same" for all to share them'
        )
    with updating:
        alias_of(live(generator._draws)).storage.tally = True
        state = [generator._seed, generator._draws] + ([] if modes.row is None else [modes.row])
        bits = random_bits(*[on_device(part, device) for part in state], count=math.prod(shape))
        if device is not META:
            generator._draws += 1
    bits._committed = False
    return bits if len(shape) == 1 else reshape(bits, shape=shape)


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, and return it."""
    return _current().manual_seed(seed)


def initial_seed() -> int:
    """The seed of the default generator."""
    return _current().initial_seed()


def get_rng_state() -> Array:
    """The state of the default generator."""
    return _current().get_state()


def set_rng_state(state: Array) -> None:
    """Restore a state of the default generator."""
    _current().set_state(state)
