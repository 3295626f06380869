"""`arrayx.autograd` under PyTorch's paths, with its older names."""

import contextlib as _contextlib
from typing import Any as _Any

import arrayx as _ax
from arrayx._kinds.tensor.dialect import as_torch as _as_torch
from arrayx.autograd import (
    Function,
    backward,
    detect_anomaly,
    enable_grad,
    gradcheck,
    inference_mode,
    no_grad,
    set_grad_enabled,
)
from arrayx.torch import _names
from arrayx.torch.autograd import functional

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]


def grad(
    outputs: _Any,
    inputs: _Any,
    grad_outputs: _Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[_Any, ...]:
    """The gradients of `outputs` with respect to `inputs`. No `.grad` changes."""
    given = inputs if isinstance(inputs, _ax.Array) else list(inputs)
    unused = {"allow_unused": bool(allow_unused), "materialize_grads": materialize_grads}
    return tuple(
        map(_as_torch, _ax.autograd.grad(outputs, given, grad_outputs, retain_graph, create_graph, **unused))
    )


class _AnyTensor(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _ax.Tensor)


class Variable(metaclass=_AnyTensor):
    """The old way to write `data.detach().requires_grad_(requires_grad)`. As in PyTorch, `volatile` does nothing."""

    def __new__(cls, data: _ax.Array, requires_grad: bool = False, volatile: bool = False) -> _Any:
        if not isinstance(data, _ax.Array):
            raise TypeError(f"Variable: expected a Tensor, not {type(data).__name__}")
        return _as_torch(data).detach().requires_grad_(requires_grad)


class set_detect_anomaly:
    """Switch `detect_anomaly` on or off: from now on, or as a context."""

    _is_on, _entered = False, _contextlib.ExitStack()

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._was_on, set_detect_anomaly._is_on = self._is_on, mode and check_nan
        self._entered.close()
        if self._is_on:
            self._entered.enter_context(detect_anomaly())

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_detect_anomaly(self._was_on)


def _once_differentiable(backward: _Any) -> _Any:
    """Accepted: a `backward` that leaves arrayx raises by itself where it would lose a higher derivative."""
    return backward


_names.submodule(
    __name__,
    "function",
    "Another path to `Function`.",
    Function=Function,
    once_differentiable=_once_differentiable,
)
_names.submodule(__name__, "variable", "Another path to `Variable`.", Variable=Variable)
