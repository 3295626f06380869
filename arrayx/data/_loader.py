"""Batches of samples, fetched ahead by processes."""

from __future__ import annotations

import copy
import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx.data._datasets import IterableDataset, gathers
from arrayx.data._samplers import BatchSampler, RandomSampler, SequentialSampler, check_count
from arrayx.data._worker import Plan, state_of
from arrayx.data._workers import Epoch, Workers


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
    With `num_workers`, that many processes each fetch `prefetch_factor` batches ahead; order is kept, and an
    exception is raised where its batch was due. Each has its own copy of the dataset, and its own random state, which
    follows from `generator` or the default generator. It calls `worker_init_fn(id)` when it starts: in each epoch, or
    with `persistent_workers` once. `timeout` limits the seconds to wait for a batch. `pin_memory` changes nothing.
    """

    # For loaders that were pickled without these.
    batch_sampler: Any = None
    worker_init_fn: Callable[[int], object] | None = None
    timeout: float = 0
    multiprocessing_context: Any = None
    persistent_workers = False
    _idle: Workers | None = None  # persistent ones, between epochs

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
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: ax.Generator | None = None,
        *,
        prefetch_factor: int | None = 2,
        persistent_workers: bool = False,
    ) -> None:
        prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
        check_count("DataLoader", "batch_size", 1 if batch_size is None else batch_size)
        check_count("DataLoader", "num_workers", num_workers, least=0)
        check_count("DataLoader", "prefetch_factor", prefetch_factor)
        if not timeout >= 0:
            raise ValueError(f"DataLoader: timeout must be zero, for none, or more, not {timeout}")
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
        self.timeout, self.multiprocessing_context = timeout, multiprocessing_context
        self.persistent_workers = persistent_workers

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_idle"}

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
        order = itertools.repeat(None) if is_stream else iter(self._order())
        # A gather runs none of the user's code, and its arrays may be on an accelerator, which a worker cannot use.
        if not self.num_workers or (self._gathers(self.dataset) and self.worker_init_fn is None):
            return (self._fetch(self.dataset, indices) for indices in order)
        workers, self._idle = self._idle, None
        if workers is None or not workers.are_running:
            workers = Workers(self._plan(is_stream), self.multiprocessing_context)
        release = self._keep if self.persistent_workers else Workers.stop
        return Epoch(
            workers, order, self.prefetch_factor, self.timeout, self.generator, self._epoch_key(), release
        )

    def _epoch_key(self) -> list[int] | None:
        """The state of the generator, if starting this epoch has moved it on."""
        return state_of(self.generator) if self.shuffle else None

    def _plan(self, is_stream: bool) -> Plan:
        own = copy.copy(self)  # so that idle workers do not keep this loader, and with it themselves, alive
        device = ax.__array_namespace_info__().default_device()
        place = str(device) if device == "meta" or str(device).startswith("xla") else "cpu"
        fetch = own._streamed if is_stream else own._fetch
        return Plan(
            self.dataset, self.num_workers, self.worker_init_fn, fetch, is_stream, place, ax.is_grad_enabled()
        )

    def _keep(self, workers: Workers) -> None:
        self._idle = workers

    def _gathers(self, dataset: Any) -> bool:
        return self.collate_fn is default_collate and gathers(dataset)

    def _streamed(self, dataset: Iterable[Any]) -> Iterator[Any]:
        return (self.collate_fn(samples) for samples in self._grouped(dataset))

    def _fetch(self, dataset: Any, indices: Any) -> Any:
        if self.batch_size is None and self.batch_sampler is None:
            return self.collate_fn(dataset[indices])
        if self._gathers(dataset):
            return list(map(ax.as_tensor, dataset[list(indices)]))
        if getattr(dataset, "__getitems__", None):
            return self.collate_fn(dataset.__getitems__(indices))
        return self.collate_fn([dataset[index] for index in indices])
