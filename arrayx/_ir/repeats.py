"""Finding the stretches of a long sequence that repeat."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    """Items `start` to `end` repeat with this `period`, and with no shorter one. The last iteration may be a part."""

    start: int
    end: int
    period: int


_MIXER = np.uint64(0x9E3779B97F4A7C15)


def runs(items: Iterable[Hashable], iterations: int, longest: int) -> Iterator[Run]:
    """The runs of at least so many `iterations`, which is 3 or more, from the short periods to the `longest`.

    In a run, a window of one to two periods comes again exactly one period later. Windows are compared by their
    hashes, and those of each width give the ones of twice that.
    """
    numbers: dict[Hashable, int] = {}
    tokens = np.array([numbers.setdefault(item, len(numbers)) for item in items], np.uint64)
    hashes, width = tokens, 1
    while width // 2 < min(longest, len(tokens) // iterations):
        order = np.argsort(hashes, kind="stable")
        again = hashes[order[1:]] == hashes[order[:-1]]
        gaps = np.zeros(len(hashes), np.int64)
        gaps[order[:-1][again]] = np.diff(order)[again]
        starts = np.flatnonzero(np.diff(gaps, prepend=-1))
        periods = gaps[starts]
        ends = np.append(starts[1:], len(gaps)) + periods + width - 1
        chosen = (periods > width // 2) & (periods <= width) & (ends - starts >= iterations * periods)
        for start, end, period in zip(*[column[chosen].tolist() for column in (starts, ends, periods)]):
            if np.array_equal(tokens[start : end - period], tokens[start + period : end]):
                yield Run(start, end, period)
        mixed = (hashes[:-width] + np.uint64(width)) * _MIXER
        hashes, width = (mixed ^ (mixed >> np.uint64(29))) * _MIXER + hashes[width:], 2 * width
