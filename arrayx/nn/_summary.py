"""A table of a model's layers, from one call on shapes alone."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import arrayx as ax
from arrayx import Array
from arrayx.nn._module import Module, functional_call

_FREE = {"cast", "concat", "fill", "gather", "iota", "put", "scatter", "transfer", "attach", "require"}


@dataclass
class Layer:
    """One call of a module. `parameters` and `flops` are its own, without those of its children."""

    name: str
    kind: str
    output_shape: Any
    parameters: int
    flops: int


@dataclass(repr=False)
class Summary:
    """What `summary` found: `layers`, and the totals `parameters`, `trainable` and `flops`."""

    layers: list[Layer]
    parameters: int
    trainable: int
    flops: int

    def __repr__(self) -> str:
        rows = [
            ("Layer", "Output shape", "Parameters", "FLOPs"),
            *(
                (
                    f"{x.name} ({x.kind})" if x.name else x.kind,
                    str(x.output_shape),
                    f"{x.parameters:,}",
                    f"{x.flops:,}",
                )
                for x in self.layers
            ),
            ("Total", "", f"{self.parameters:,}", f"{self.flops:,}"),
            ("Trainable", "", f"{self.trainable:,}", ""),
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [
            "  ".join(f"{cell:{side}{n}}" for cell, side, n in zip(row, "<<>>", widths)).rstrip()
            for row in rows
        ]
        rule = "-" * len(lines[0])
        return "\n".join([lines[0], rule, *lines[1:-2], rule, *lines[-2:]])


def _flops(call: ax.PrimitiveCall) -> int:
    """Two for each term of a product; for other floating arithmetic, one for each element."""
    if call.is_view or call.name in _FREE or not any(x.is_floating_point() for x in call.operands):
        return 0
    result = call.run()
    results = result if isinstance(result, tuple) else (result,)
    if call.name == "matmul":
        return 2 * int(result.size) * call.operands[0].shape[-1]
    if call.name == "linear":
        return int(result.size) * (2 * call.operands[0].shape[-1] + 1)
    if call.name == "conv":
        return 2 * int(result.size) * math.prod(call.operands[1].shape[1:])
    if call.name == "conv_image":
        return 2 * call.operands[0].size * math.prod(call.operands[1].shape[1:])
    return max(x.size for x in (*call.operands, *results))


def _shape_of(output: Any) -> Any:
    return (
        [_shape_of(part) for part in output]
        if isinstance(output, tuple | list)
        else getattr(output, "shape", None)
    )


def summary(model: Module, /, *shapes: Sequence[int], dtype: Any = ax.float32) -> Summary:
    """Print and return each layer's output shape, parameters and FLOPs, for inputs of these shapes.

    The shapes include the batch axis. The model runs in evaluation mode on the meta device, and is left as it was.
    """
    names = {module: name for name, module in model.named_modules()}
    layers: list[Layer] = []
    running: list[Layer] = []

    def enter(module: Module, args: Any) -> None:
        own = sum(parameter.size for parameter in module.parameters(recurse=False))
        running.append(Layer(names[module], type(module).__name__, None, own, 0))
        layers.append(running[-1])

    def leave(module: Module, args: Any, output: Any) -> None:
        running.pop().output_shape = _shape_of(output)

    def count(call: ax.PrimitiveCall) -> None:
        if running:
            running[-1].flops += _flops(call)

    with contextlib.ExitStack() as stack, ax.no_grad(), ax.default_device("meta"):
        for module in names:
            stack.callback(setattr, module, "training", module.training)
            stack.enter_context(module.register_forward_pre_hook(enter))
            stack.enter_context(module.register_forward_hook(leave))
            module.training = False
        arrays: dict[str, Array] = {
            name: x.to("meta") for name, x in (*model.named_parameters(), *model.named_buffers())
        }
        inputs = tuple(ax.empty(shape, dtype=dtype) for shape in shapes)
        with ax.dispatch_hook(count):
            functional_call(model, arrays, inputs)
    total = sum(x.size for x in model.parameters())
    trainable = sum(x.size for x in model.parameters() if x.requires_grad)
    result = Summary(layers, total, trainable, sum(layer.flops for layer in layers))
    print(result)
    return result
