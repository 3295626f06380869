"""`arrayx.optim` under PyTorch's paths."""

import arrayx as _ax
from arrayx.torch import _names
from arrayx.torch.optim import lr_scheduler

__all__ = ["lr_scheduler"]

_WAY = "derive one from Optimizer, or use Adam"
_names.publish(
    __name__, {name: getattr(_ax.optim, name) for name in _ax.optim.__all__ if name != "lr_scheduler"}
)
_names.publish(__name__, _names.lacking(__name__, "ASGD Adafactor Muon NAdam Rprop SparseAdam", _WAY))
_names.second_paths(
    __name__, "optimizer sgd adam adamw rmsprop adagrad adadelta adamax radam lbfgs", required="required"
)
