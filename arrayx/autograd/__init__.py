"""Reverse-mode differentiation on a tape, as PyTorch users know it."""

from arrayx.autograd._anomaly import detect_anomaly
from arrayx.autograd._backward import backward, grad
from arrayx.autograd._grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

__all__ = [
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
