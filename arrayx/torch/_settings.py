"""PyTorch's global settings, its questions about dtypes, and `compile`."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx._kinds.tensor import dialect
from arrayx._kinds.tensor.memory import as_place
from arrayx.torch.nn import Module


def set_default_dtype(d: ax.DType) -> None:
    """Set the dtype of Python's floats and of new arrays, for `arrayx.torch` alone. It is float32 at first."""
    if not (isinstance(d, np.dtype) and is_floating_point(d)):
        raise TypeError(f"set_default_dtype: the dtype must be real floating, not {d!r}")
    dialect.Default.dtype = ax.result_type(d)


def get_default_dtype() -> ax.DType:
    """What `set_default_dtype` has set, or float32."""
    return dialect.default_dtype()


def set_default_tensor_type(t: Any) -> None:
    """`set_default_dtype` by a name such as `DoubleTensor`."""
    if "cuda" in str(t):
        raise ValueError("set_default_tensor_type: for a device, call set_default_device('cuda')")
    set_default_dtype(ax.zeros(0, device="cpu").type(t).dtype)


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.device = contextlib.ExitStack()


_chosen = _Chosen()


def set_default_device(device: Any) -> None:
    """Create this thread's arrays on a device from now on, or with None where `ARRAYX_DEVICE` says."""
    _chosen.device.close()
    if device is not None:
        _chosen.device.enter_context(ax.default_device(as_place(device)))


def get_default_device() -> ax.device:
    """Where arrays go that are created without `device=`."""
    return ax.__array_namespace_info__().default_device()


def seed() -> int:
    """Seed the default generator from the operating system, and return the seed."""
    return ax.random.default_generator.seed()


def manual_seed(seed: Any) -> ax.Generator:
    """Seed the default generator, which serves every device, and return it. Its numbers are not PyTorch's."""
    return ax.manual_seed(int(seed))


def is_floating_point(input: Any) -> bool:
    """Whether an array or a dtype is real and floating. Dtypes are NumPy's, and have no attribute of this name."""
    return ax.isdtype(getattr(input, "dtype", input), "real floating")


def is_complex(input: Any) -> bool:
    """Whether an array or a dtype is complex."""
    return ax.isdtype(getattr(input, "dtype", input), "complex floating")


def result_type(tensor1: Any, tensor2: Any) -> ax.DType:
    """The dtype of an operation on two arrays or numbers."""
    return dialect.result_type(tensor1, tensor2)


class finfo:
    """The limits of a floating dtype, by default the default one."""

    def __init__(self, type: Any = None) -> None:
        info = ax.finfo(type or get_default_dtype())
        self.bits, self.eps, self.min, self.max = info.bits, info.eps, info.min, info.max
        self.tiny = self.smallest_normal = info.smallest_normal
        self.resolution, self.dtype = 10.0 ** np.ceil(np.log10(info.eps)).item(), info.dtype.name


class _OptimizedModule(Module):
    """What `compile` makes of a module. As in PyTorch, the keys of its state start with `_orig_mod.`."""

    def __init__(self, module: ax.nn.Module) -> None:
        super().__init__()
        self._orig_mod = module
        vars(self).update(_training=module.training, _call=ax.compile(module))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_orig_mod"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_orig_mod" in vars(self) and name not in ("training", "_training", "_orig_mod"):
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)


def compile(
    model: Callable[..., Any] | None = None, *, fullgraph: bool = False, disable: bool = False, **hints: Any
) -> Any:
    """`arrayx.compile`, which runs the Python at every call. To skip that, use `arrayx.compile(f, pure=True)`.

    `fullgraph`, and PyTorch's choices of a back end, change nothing.
    """
    if unknown := hints.keys() - {"backend", "mode", "options", "dynamic"}:
        raise TypeError(f"compile() got an unexpected keyword argument {min(unknown)!r}")
    if model is None:
        return lambda function: compile(function, fullgraph=fullgraph, disable=disable)
    if isinstance(model, ax.nn.Module) and not disable:
        return _OptimizedModule(model)
    return model if disable else ax.compile(model)
