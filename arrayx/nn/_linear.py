"""Linear maps: the layer with a weight, and the two that only pass elements on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn import init
from arrayx.nn._module import Module, Parameter, new_parameter
from arrayx.nn._precision import in_dtype_of


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input @ weight.T + bias`."""
    return ax.fused.linear(in_dtype_of(input, weight), weight, bias)


class _Weighted(Module):
    """A weight, and perhaps a bias for each output."""

    weight: Parameter
    bias: Parameter | None

    def __init__(self, shape: Sequence[int], outputs: int, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", new_parameter((outputs,), device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters again, uniformly within one over the root of the number of inputs."""
        inputs = math.prod(self.weight.shape[1:])
        bound = inputs**-0.5 if inputs else 0.0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(_Weighted):
    """`input @ weight.T + bias`, over the last axis."""

    _shown = ("in_features", "out_features")

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__((out_features, in_features), out_features, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return linear(input, self.weight, self.bias)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return input


class Flatten(Module):
    """Merges axes: by default, all but the first."""

    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Array) -> Array:
        """Apply the layer. Call the module itself to run its hooks too."""
        return input.flatten(self.start_dim, self.end_dim)
