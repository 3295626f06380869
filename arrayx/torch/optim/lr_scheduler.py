"""`arrayx.optim.lr_scheduler` under PyTorch's path."""

from arrayx.optim import lr_scheduler as _schedules
from arrayx.torch import _names

_LRScheduler = _schedules.LRScheduler  # its name in older programs

_names.publish(
    __name__,
    {
        **_names.taken(_schedules, " ".join(_schedules.__all__)),
        **_names.lacking(__name__, "ChainedScheduler", "step each of the schedules in turn"),
        **_names.lacking(__name__, "CyclicLR", "give LambdaLR the shape of the cycle, or use OneCycleLR"),
    },
)
