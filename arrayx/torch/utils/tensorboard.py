"""`arrayx.tensorboard` under PyTorch's path."""

from arrayx.tensorboard import SummaryWriter
from arrayx.torch import _names

__all__ = ["SummaryWriter"]

_names.second_paths(__name__, "writer")
