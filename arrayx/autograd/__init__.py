"""Reverse-mode differentiation on a tape, as PyTorch users know it."""

from arrayx.autograd._anomaly import detect_anomaly
from arrayx.autograd._backward import backward, grad
from arrayx.autograd._checkpoint import checkpoint
from arrayx.autograd._dot import to_dot
from arrayx.autograd._function import Function
from arrayx.autograd._grad_mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from arrayx.autograd._gradcheck import gradcheck
from arrayx.autograd._state import RemovableHandle

__all__ = [
    "Function",
    "RemovableHandle",
    "backward",
    "checkpoint",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "gradcheck",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
    "to_dot",
]
