"""An array as NumPy sees it: conversions, and NumPy's own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayx._alias.lending import lent
from arrayx._alias.writes import begin_write
from arrayx._api import elementwise, logic, products
from arrayx._base import trees
from arrayx._base.devices import CPU
from arrayx._base.memory import NDArray
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import modes
from arrayx._core.payloads import to_host
from arrayx._core.tracers import Tracer, carries_derivative
from arrayx._lazy import evaluation
from arrayx._lazy.graph import Node

# NumPy's operators reach an Array on their right through these ufuncs.
_OPERATOR_UFUNCS: dict[np.ufunc, Callable[[Any, Any], Array]] = {
    np.add: elementwise.add,
    np.subtract: elementwise.subtract,
    np.multiply: elementwise.multiply,
    np.divide: elementwise.divide,
    np.floor_divide: elementwise.floor_divide,
    np.remainder: elementwise.remainder,
    np.power: elementwise.pow,
    np.matmul: products.matmul,
    np.equal: logic.equal,
    np.not_equal: logic.not_equal,
    np.less: logic.less,
    np.less_equal: logic.less_equal,
    np.greater: logic.greater,
    np.greater_equal: logic.greater_equal,
    np.bitwise_and: logic.bitwise_and,
    np.bitwise_or: logic.bitwise_or,
    np.bitwise_xor: logic.bitwise_xor,
    np.bitwise_left_shift: logic.bitwise_left_shift,
    np.bitwise_right_shift: logic.bitwise_right_shift,
}
_OF_THE_OUTLINE = (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)  # they need no values
_WRITERS = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)


def refuse_tracked(x: Array, op: str, error: type[Exception] = RuntimeError) -> None:
    if carries_derivative(x) and (modes.grad or x._edge is None):
        raise error(f"{op}: this array requires grad, and its gradient would be lost; call .detach() first")


def numpy(x: Array, /, *, force: bool = False) -> NDArray:
    """The array as a NumPy array: sharing memory on cpu, and a read-only snapshot on other devices.

    An array that requires grad is refused, unless `force` is true.
    """
    return as_numpy(x, "numpy()", force)


def as_numpy(x: Array, op: str, force: bool = False) -> NDArray:
    x = live(x)
    data = x._payload
    host = (evaluation.read(data) if type(data) is Node else to_host(data, op)).view()
    if not force and (x._edge is not None or isinstance(data, Tracer)):
        refuse_tracked(x, op)
    if type(data) is Node or not shares(x):
        host.setflags(write=False)
    return host


def shares(x: Array) -> bool:
    return type(x._payload if x._alias is None else x._alias.storage.data) is np.ndarray


def to_ndarray(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray:
    if not copy and (dtype is None or dtype == x.dtype._numpy) and (memory := lent(x)) is not None:
        return memory
    host = as_numpy(x, "conversion to NumPy")
    if copy is False and not (x.device is CPU or x.device._host):
        raise ValueError(f"conversion to NumPy: copy=False, but an array on {x.device} needs a copy")
    return host if dtype is None and not copy else np.asarray(host, dtype=dtype, copy=copy)


def _in_numpy(value: Any) -> Any:
    if isinstance(value, Array):
        return to_ndarray(value)
    return type(value)(map(_in_numpy, value)) if type(value) in (list, tuple) else value


def _call(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], writes_first: bool) -> Any:
    """Call a NumPy function on the NumPy form of its Array arguments."""
    if writes_first or "out" in kwargs:
        for target in trees.flatten([kwargs.get("out"), args[:1] if writes_first else ()])[0]:
            if isinstance(target, Array) and shares(target):
                begin_write(live(target))
    args, kwargs = _in_numpy(args), {name: _in_numpy(value) for name, value in kwargs.items()}
    # NumPy would come back here for Arrays inside other containers; its implementation converts them itself.
    return getattr(function, "__wrapped__", function)(*args, **kwargs)


def call_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if method == "__call__" and not kwargs and ufunc in _OPERATOR_UFUNCS:
        if isinstance(inputs[0], np.ndarray | np.generic):
            return _OPERATOR_UFUNCS[ufunc](*inputs)
    return _call(getattr(ufunc, method), inputs, kwargs, method == "at")


def call_function(x: Array, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function in _OF_THE_OUTLINE and args:
        outline = np.broadcast_to(np.empty((), args[0].dtype._numpy), args[0].shape)
        return function(outline, *args[1:], **kwargs)
    return _call(function, args, kwargs, function in _WRITERS)
