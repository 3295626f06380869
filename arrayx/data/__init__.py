"""Datasets and their loader under PyTorch's names, written on the public API alone."""

from arrayx.data._datasets import Dataset, Subset, TensorDataset, random_split
from arrayx.data._loader import DataLoader, default_collate

__all__ = ["DataLoader", "Dataset", "Subset", "TensorDataset", "default_collate", "random_split"]
