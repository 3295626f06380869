"""Optimisers and schedules under PyTorch's names, written on the public API alone."""

from arrayx._base.stable_names import publish as _publish
from arrayx.optim import _groups, lr_scheduler
from arrayx.optim._algorithms import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, RAdam, RMSprop
from arrayx.optim._lbfgs import LBFGS
from arrayx.optim._optimizer import Optimizer

__all__ = [
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "LBFGS",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "SGD",
    "lr_scheduler",
]

_publish(__name__, _groups.Group, _groups.CyclingGroup)
