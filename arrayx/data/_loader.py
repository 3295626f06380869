"""Batches of samples, fetched ahead by threads."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx.data._datasets import IterableDataset, gathers
from arrayx.data._samplers import BatchSampler, RandomSampler, SequentialSampler, check_count
from arrayx.data._streams import state_of
from arrayx.data._workers import Workers


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, field by field. Strings stay a list."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, ax.Array | np.ndarray | np.generic | numbers.Number):
        shapes = {getattr(sample, "shape", ()) for sample in batch}
        if len(shapes) > 1:
            raise ValueError(
                f"default_collate: the samples have shapes {sorted(shapes)}; pad them in a collate_fn"
            )
        return ax.as_tensor(ax.stack(batch) if isinstance(first, ax.Array) else list(batch))
    if not isinstance(first, Mapping | Sequence):
        raise TypeError(
            f"default_collate: cannot batch {type(first).__name__}; convert it, or pass a collate_fn"
        )
    if any(len(sample) != len(first) for sample in batch):
        raise ValueError("default_collate: the samples differ in length; pad them in a collate_fn")
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    return getattr(type(first), "_make", list)(map(default_collate, zip(*batch)))


def _converted(sample: Any) -> Any:
    """A sample that is not batched, with arrays for its NumPy arrays."""
    if isinstance(sample, np.ndarray | np.generic) and sample.dtype.kind in "biufc":
        return ax.as_tensor(sample)
    if isinstance(sample, Mapping):
        return {key: _converted(value) for key, value in sample.items()}
    if isinstance(sample, list | tuple):
        return getattr(type(sample), "_make", list)(map(_converted, sample))
    return sample


class DataLoader:
    """Iterates over a dataset in batches, or with `batch_size=None` in samples.

    `sampler` gives the indices of an epoch, in place of `shuffle`, and `batch_sampler` gives them batch by batch.
    With `num_workers`, that many threads each fetch `prefetch_factor` batches ahead; order is kept, and an
    exception is raised where its batch was due. Each calls `worker_init_fn(id)` at the start of an epoch.
    A worker draws from a stream of the batch's own, which follows from `generator` or the default generator.
    `pin_memory` and `persistent_workers` change nothing.
    """

    # For loaders that were pickled without these.
    batch_sampler: Any = None
    worker_init_fn: Callable[[int], object] | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        worker_init_fn: Callable[[int], object] | None = None,
        generator: ax.Generator | None = None,
        prefetch_factor: int | None = 2,
        persistent_workers: bool = False,
    ) -> None:
        prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
        check_count("DataLoader", "batch_size", 1 if batch_size is None else batch_size)
        check_count("DataLoader", "num_workers", num_workers, least=0)
        check_count("DataLoader", "prefetch_factor", prefetch_factor)
        sampled = sampler is not None or batch_sampler is not None
        if isinstance(dataset, IterableDataset):
            if shuffle or sampled:
                raise ValueError("DataLoader: an IterableDataset has its own order, so no shuffle or sampler")
        elif not (hasattr(dataset, "__getitem__") and (sampled or hasattr(dataset, "__len__"))):
            raise TypeError(
                f"DataLoader: a dataset needs __getitem__ and __len__, and {type(dataset).__name__} lacks one; "
                "a stream derives from IterableDataset"
            )
        if shuffle and sampler is not None:
            raise ValueError("DataLoader: give shuffle or a sampler, not both")
        if batch_sampler is not None and (batch_size != 1 or shuffle or sampler is not None or drop_last):
            raise ValueError(
                "DataLoader: a batch_sampler replaces batch_size, shuffle, sampler and drop_last"
            )
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")
        self.dataset, self.shuffle, self.sampler = dataset, bool(shuffle), sampler
        self.batch_size, self.batch_sampler = batch_size if batch_sampler is None else None, batch_sampler
        self.num_workers, self.prefetch_factor, self.pin_memory = num_workers, prefetch_factor, pin_memory
        self.collate_fn = collate_fn or (_converted if batch_size is None else default_collate)
        self.drop_last, self.generator, self.worker_init_fn = drop_last, generator, worker_init_fn

    def _grouped(self, items: Any) -> Any:
        return items if self.batch_size is None else BatchSampler(items, self.batch_size, self.drop_last)

    def _order(self) -> Any:
        """What there is to fetch: lists of indices, or single ones. Of a stream, its samples."""
        if self.batch_sampler is not None:
            return self.batch_sampler
        if isinstance(self.dataset, IterableDataset):
            return self._grouped(self.dataset)
        if self.sampler is not None:
            return self._grouped(self.sampler)
        if self.shuffle and len(self.dataset):
            return self._grouped(RandomSampler(self.dataset, generator=self.generator))
        return self._grouped(SequentialSampler(self.dataset))

    def __len__(self) -> int:
        return len(self._order())

    def __iter__(self) -> Iterator[Any]:
        is_stream = isinstance(self.dataset, IterableDataset)
        if is_stream and not self.num_workers:
            return self._streamed(self.dataset)
        order = iter(()) if is_stream else iter(self._order())
        if not self.num_workers:
            return (self._fetch(self.dataset, indices) for indices in order)
        shuffled = state_of(self.generator) if self.shuffle else None
        workers = Workers(self.dataset, self.num_workers, self.worker_init_fn, self.generator, shuffled)
        if is_stream:
            return workers.interleaved(self._streamed, self.prefetch_factor)
        return workers.mapped(self._fetch, order, self.prefetch_factor)

    def _streamed(self, dataset: Iterable[Any]) -> Iterator[Any]:
        return (self.collate_fn(samples) for samples in self._grouped(dataset))

    def _fetch(self, dataset: Any, indices: Any) -> Any:
        if self.batch_size is None and self.batch_sampler is None:
            return self.collate_fn(dataset[indices])
        if self.collate_fn is default_collate and gathers(dataset):
            return list(dataset[list(indices)])
        return self.collate_fn([dataset[index] for index in indices])
