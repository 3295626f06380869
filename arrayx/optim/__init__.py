"""Optimisers and schedules under PyTorch's names, written on the public API alone."""

from arrayx.optim import lr_scheduler
from arrayx.optim._algorithms import SGD, Adagrad, Adam, AdamW, RMSprop
from arrayx.optim._lbfgs import LBFGS
from arrayx.optim._optimizer import Optimizer

__all__ = ["Adagrad", "Adam", "AdamW", "LBFGS", "Optimizer", "RMSprop", "SGD", "lr_scheduler"]
