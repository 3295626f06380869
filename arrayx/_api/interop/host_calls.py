"""Running NumPy's own functions for `arrayx.numpy`, with arrays going in and coming out."""

from __future__ import annotations

import contextvars
import functools
import importlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from arrayx._alias.strides import memory_layout
from arrayx._api.arguments.default_dtype import as_written as as_written
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.to_numpy import refuse_tracked, to_ndarray
from arrayx._base import dtypes
from arrayx._base.counters import counters
from arrayx._base.dtypes import NDArray
from arrayx._core.array import Array, alias_of
from arrayx._core.dispatch import common_device, live
from arrayx._core.modes import setting
from arrayx._core.payloads import memory_of
from arrayx._core.tracers import carries_derivative, set_traits

_inside = contextvars.ContextVar("inside a function of NumPy's", default=False)
is_on_host = _inside.get


@functools.cache
def numpy_layer() -> Any:
    """`arrayx.numpy`. It stands on the public API, so the layers below reach it only when they are called."""
    return importlib.import_module("arrayx.numpy")


def is_tracked(x: Array) -> bool:
    """Whether a tape or a tangent follows the array."""
    return carries_derivative(live(x))


def laid_out(x: Array) -> tuple[object, NDArray]:
    """The storage of an array, which is None for host memory, and an ndarray with its addresses there."""
    x = live(x)
    return None if memory_of(x) is not None else alias_of(x).storage, memory_layout(x)


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Nested lists, tuples and dicts, with each of their leaves converted."""
    if type(value) is dict:
        return {key: mapped(item, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([mapped(item, convert) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([mapped(item, convert) for item in value])
    return convert(value)


def _for_numpy(value: Any) -> Any:
    return to_ndarray(value) if isinstance(value, Array) else value


def on_host(function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function on ndarrays. Its plain numeric results become Arrays, on the device of the arguments."""
    given = list(arrays_in((args, kwargs)))
    for x in given:
        refuse_tracked(live(x), f"{name} runs on the host, without a derivative")
    counters["host_fallbacks"] += bool(given)
    device = common_device(name, given) if given else None
    traits = functools.reduce(operator.or_, [x._traits for x in given], 0)

    def for_us(value: Any) -> Any:
        is_array = type(value) is np.ndarray or (given and isinstance(value, np.generic))
        if not is_array or value.dtype not in dtypes.BY_NUMPY:
            return value  # also in the other byte order, which `tobytes` and `tofile` must keep
        return set_traits(from_data(value, None, None, None, name), traits)

    token = _inside.set(True)
    try:
        result = function(*mapped(tuple(args), _for_numpy), **mapped(kwargs, _for_numpy))
    finally:
        _inside.reset(token)
    if device is None:
        return mapped(result, for_us)
    with setting("device", device):
        return mapped(result, for_us)


def host_function(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return on_host(function, name, args, kwargs)

    return call
