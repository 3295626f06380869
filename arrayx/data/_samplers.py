"""The orders in which a loader takes samples."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import arrayx as ax
from arrayx import Array

T_co = TypeVar("T_co", covariant=True)


def check_count(op: str, name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{op}: {name} must be an integer of at least {least}, not {value!r}")


def _permutation(count: int, generator: ax.Generator | None) -> list[int]:
    return ax.randperm(count, generator=generator, device="cpu").tolist()  # type: ignore[no-any-return]


class Sampler(Generic[T_co]):
    """The base of samplers, whose `__iter__` gives the indices of one epoch. Any other iterable serves too."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__}: a sampler must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index of a dataset, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices of a dataset. Without `replacement`, none comes again before all have come."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: ax.Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be True or False, not {replacement!r}")
        if not len(data_source):
            raise ValueError("RandomSampler: the dataset is empty")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        check_count("RandomSampler", "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has: by default, the present length of the dataset."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        # The first round is drawn now, so that the state of the generator names the epoch.
        first, later = self._round(), itertools.chain.from_iterable(iter(self._round, []))
        return itertools.islice(itertools.chain(first, later), self.num_samples)

    def _round(self) -> list[int]:
        size = len(self.data_source)
        if not self.replacement:
            return _permutation(size, self.generator)
        count = min(self.num_samples, 1 << 16)  # an endless epoch is asked for with a huge number
        return ax.randint(0, size, (count,), generator=self.generator, device="cpu").tolist()  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new order for each epoch."""

    def __init__(self, indices: Sequence[int] | Array, generator: ax.Generator | None = None) -> None:
        self.indices: Sequence[int] = indices.tolist() if hasattr(indices, "tolist") else indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        return map(self.indices.__getitem__, _permutation(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Array,
        num_samples: int,
        replacement: bool = True,
        generator: ax.Generator | None = None,
    ) -> None:
        check_count("WeightedRandomSampler", "num_samples", num_samples)
        self.weights = ax.asarray(weights, dtype=ax.float64, device="cpu").detach()
        if self.weights.ndim != 1:
            raise ValueError(
                f"WeightedRandomSampler: expected a weight for each sample, not shape {self.weights.shape}"
            )
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        drawn = ax.multinomial(self.weights, self.num_samples, self.replacement, generator=self.generator)
        return map(int, drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """The indices of another sampler, in lists of `batch_size`. The last is shorter, or with `drop_last` left out."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        check_count("BatchSampler", "batch_size", batch_size)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return self._batches(index for index in self.sampler)  # which starts the sampler now, and only once

    def _batches(self, order: Iterator[int]) -> Iterator[list[int]]:
        batch = []
        for index in order:
            batch.append(index)
            if len(batch) == self.batch_size:
                yield batch
                batch = []
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + bool(rest and not self.drop_last)
