"""What `utils.data` has beyond `arrayx.data`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import arrayx as ax
from arrayx._api.interop.host_calls import mapped
from arrayx._kinds.tensor.dialect import as_torch
from arrayx.data import BatchSampler, IterableDataset, RandomSampler, Sampler, SequentialSampler
from arrayx.data._worker import state_of


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, field by field. Strings stay a list."""
    return mapped(ax.data.default_collate(batch), as_torch)


class _Batches(Iterator[Any]):
    def __init__(self, batches: Iterator[Any], loader: Sized) -> None:
        self._batches, self._loader = batches, loader

    def __next__(self) -> Any:
        return mapped(next(self._batches), as_torch)

    def __len__(self) -> int:
        return len(self._loader)


class DataLoader(ax.data.DataLoader):
    """`arrayx.data.DataLoader`, which as in PyTorch has a `sampler`, and draws a seed for each epoch's workers."""

    def __init__(
        self, *args: Any, pin_memory_device: str = "", in_order: bool = True, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        if self.collate_fn is default_collate:
            self.collate_fn = ax.data.default_collate
        if not isinstance(self.dataset, IterableDataset) and self.batch_sampler is None:
            if self.sampler is None:
                shuffled = functools.partial(RandomSampler, generator=self.generator)
                self.sampler = (shuffled if self.shuffle else SequentialSampler)(self.dataset)
            if self.batch_size is not None:
                self.batch_sampler = BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def __class_getitem__(cls, item: Any) -> type:
        return cls

    def _epoch_key(self) -> list[int]:
        ax.rand((), generator=self.generator, device="cpu")
        return state_of(self.generator)

    def __iter__(self) -> Iterator[Any]:
        return _Batches(super().__iter__(), self)


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class DistributedSampler(Sampler[int]):
    """One process's share of each epoch's indices. By default the processes are those of `arrayx.sharding`."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = ax.sharding.process_count() if num_replicas is None else num_replicas
        self.rank = ax.sharding.process_index() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"DistributedSampler: there is no rank {self.rank} among {self.num_replicas}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = (
            dataset,
            shuffle,
            seed,
            drop_last,
            0,
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next epoch, which all processes have to do alike."""
        self.epoch = epoch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.dataset), self.num_replicas)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[int]:
        generator = ax.Generator().manual_seed(self.seed + self.epoch)
        order = RandomSampler(self.dataset, generator=generator) if self.shuffle else range(len(self.dataset))
        return itertools.islice(
            itertools.cycle(order), self.rank, len(self) * self.num_replicas, self.num_replicas
        )
