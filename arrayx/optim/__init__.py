"""Optimisers and schedules under PyTorch's names, written on the public API alone."""

from arrayx.optim import lr_scheduler
from arrayx.optim._algorithms import SGD, Adam, AdamW
from arrayx.optim._optimizer import Optimizer

__all__ = ["Adam", "AdamW", "Optimizer", "SGD", "lr_scheduler"]
