"""Collections of samples."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import arrayx as ax
from arrayx import Array

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """The base of datasets, which define `__getitem__` and `__len__`. Anything else with those two serves too."""

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__}: a dataset must define __getitem__")

    def __add__(self, other: Dataset[T_co]) -> ConcatDataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co]):
    """The base of streams of samples, which define `__iter__`.

    Each of a loader's workers iterates over it from the start, and picks its share with `get_worker_info`.
    """

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__}: an iterable dataset must define __iter__")


class ConcatDataset(Dataset[T_co]):
    """The samples of several datasets, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset: there must be at least one dataset")
        if any(isinstance(part, IterableDataset) for part in self.datasets):
            raise TypeError(
                "ConcatDataset: an IterableDataset has no indices; chain it in a stream of your own"
            )
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> T_co:
        if not -len(self) <= index < len(self):
            raise IndexError(f"ConcatDataset: index {index} is out of range for {len(self)} samples")
        place = int(index) % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, place)
        return self.datasets[part][place - (part and self.cumulative_sizes[part - 1])]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class TensorDataset(Dataset[tuple[Array, ...]]):
    """Arrays of one length, whose rows make up the samples."""

    def __init__(self, *tensors: Array) -> None:
        self.tensors = tuple(map(ax.as_tensor, tensors))
        lengths = {x.shape[:1] for x in self.tensors}
        if len(lengths) != 1 or () in lengths:
            raise ValueError(
                f"TensorDataset: expected arrays of one length, not shapes {[x.shape for x in self.tensors]}"
            )

    def __getitem__(self, index: Any) -> tuple[Array, ...]:
        return tuple(x[index] for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[T_co]):
    """The samples of a dataset at some indices."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int] | Array) -> None:
        self.dataset = dataset
        self.indices: Sequence[int] = indices.tolist() if hasattr(indices, "tolist") else indices

    def __getitem__(self, index: Any) -> T_co:
        return self.dataset[
            [self.indices[k] for k in index] if isinstance(index, list) else self.indices[index]
        ]

    def __len__(self) -> int:
        return len(self.indices)


def gathers(dataset: object) -> bool:
    """Whether indexing with a list gives a whole batch. A subclass with its own indexing may not."""
    getitem = getattr(type(dataset), "__getitem__", None)
    if isinstance(dataset, Subset) and getitem is Subset.__getitem__:
        return gathers(dataset.dataset)
    return getitem is TensorDataset.__getitem__


def random_split(
    dataset: Any, lengths: Sequence[float], generator: ax.Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets of the given lengths, or of fractions that add up to 1."""
    total, sizes = len(dataset), [int(size) for size in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for k in range(total - sum(sizes)):
            sizes[k % len(sizes)] += 1
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(
            f"random_split: lengths {list(lengths)} must add up to 1 or to the dataset's {total}"
        )
    order = ax.randperm(total, generator=generator, device="cpu").tolist()
    return [
        Subset(dataset, order[a:b]) for a, b in itertools.pairwise(itertools.accumulate(sizes, initial=0))
    ]
