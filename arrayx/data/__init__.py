"""Datasets and their loader under PyTorch's names, written on the public API alone."""

from arrayx._base.stable_names import publish as _publish
from arrayx.data._datasets import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from arrayx.data._loader import DataLoader, default_collate
from arrayx.data._samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from arrayx.data._worker import get_worker_info

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "get_worker_info",
    "random_split",
]

_publish(__name__)
