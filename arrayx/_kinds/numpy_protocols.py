"""NumPy's ufuncs and functions, called on arrays: `__array_ufunc__` and `__array_function__`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from arrayx._api.aliasing.views import in_dialect
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.host_calls import (
    host_function,
    is_on_host,
    is_tracked,
    positional_names,
    targets_of,
)
from arrayx._api.interop.numpy_operators import array_ufunc
from arrayx._api.interop.to_numpy import shares, to_ndarray, to_read
from arrayx._base.caches import memo
from arrayx._base.dtypes import NDArray
from arrayx._base.settings import Options
from arrayx._base.traits import DIALECT, NUMPY, TORCH
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.modes import wants_dialect
from arrayx._core.payloads import has_values
from arrayx._core.storages import begin_write
from arrayx._core.tracers import set_dialect
from arrayx._kinds.formulas import Formulas

# These give one of PyTorch's tensors a tensor, since NumPy calls its method or gives it the result to wrap.
_OF_METHODS = {
    np.argmax,
    np.argmin,
    np.argsort,
    np.around,
    np.clip,
    np.cumprod,
    np.cumsum,
    np.repeat,
    np.reshape,
}
_OF_METHODS |= {np.round, np.squeeze, np.swapaxes, np.take, np.transpose}
# NumPy's operators reach an Array on their right through these ufuncs.
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.bitwise_left_shift: "__rlshift__",
    np.bitwise_right_shift: "__rrshift__",
}
_OF_THE_OUTLINE = (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)  # they need no values
_LEAST_AXES: dict[Any, int] = {np.atleast_1d: 1, np.atleast_2d: 2}
# What pandas and Pint raise when they take an Array for an ndarray. They get the call again with ndarrays,
# so an error that has another cause recurs.
_STUMBLES = (TypeError, AttributeError)


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _leaves(value) if type(value) in (list, tuple) else (value,)


def _in_numpy(value: Any, convert: Callable[[Array], NDArray]) -> Any:
    if isinstance(value, Array):
        return convert(value)
    if type(value) in (list, tuple):
        return type(value)([_in_numpy(item, convert) for item in value])
    return value


def _converted(
    args: Any, kwargs: dict[str, Any], targets: Iterable[Any], convert: Callable[[Array], NDArray]
) -> tuple[Any, dict[str, Any]]:
    """The NumPy form of a call's arguments, with the writes to `targets` announced."""
    converted = _in_numpy(args, convert), {name: _in_numpy(value, convert) for name, value in kwargs.items()}
    for target in _leaves(targets):
        if isinstance(target, Array) and shares(target):
            begin_write(live(target))
    return converted


def _turn_of(others: Iterable[Any], protocol: str, *args: Any, **kwargs: Any) -> Any:
    """The answer of the first of `others` that takes a call, or NotImplemented.

    NumPy would ask them if we declined. But pandas and Dask then decline too, though they can work with the
    ndarray that an Array converts to, and by then it would be too late to convert.
    """
    for other in {type(other): other for other in others}.values():
        result = getattr(type(other), protocol)(other, *args, **kwargs)
        if result is not NotImplemented:
            return result
    return NotImplemented


def _is_unknown_to_ufuncs(value: Any) -> bool:
    return not isinstance(value, (Array, np.ndarray)) and hasattr(type(value), "__array_ufunc__")


def _has_subclass(values: Iterable[Any]) -> bool:
    """Whether any is a masked array, a matrix or the like, whose meaning only NumPy's own function keeps."""
    return any(isinstance(value, np.ndarray) and type(value) is not np.ndarray for value in values)


@memo
def _counterpart(function: Any) -> Any:
    """What `arrayx.numpy` has for a function or ufunc of NumPy's; None for other libraries' ufuncs."""
    name, home = function.__name__, getattr(function, "__module__", "numpy")
    if isinstance(function, np.ufunc):
        home = "numpy" if getattr(np, name, None) is function else ""
    package, *path = home.split(".")
    if package != "numpy":
        return None
    found: Any = Formulas.namespace()
    for part in (*path, name):
        found = getattr(found, part, None)
    return host_function(function, f"{home}.{name}") if found is None else found


def call_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if not kwargs and method == "__call__" and ufunc in _REFLECTED and inputs[1] is x:
        if type(inputs[0]) is np.ndarray or isinstance(inputs[0], np.generic):
            if x._traits & DIALECT in (NUMPY, TORCH) and wants_dialect():
                return x._operate(_REFLECTED[ufunc], inputs[0])
            return getattr(x, _REFLECTED[ufunc])(inputs[0])
    operands: tuple[Any, ...] = (*inputs, *kwargs.get("out", ()), kwargs.get("where")) if kwargs else inputs
    if unknown := list(filter(_is_unknown_to_ufuncs, operands)):
        if not all(hasattr(other, "__array__") and other.__array_ufunc__ is not None for other in unknown):
            return NotImplemented
        with contextlib.suppress(*_STUMBLES):  # NumPy asks them again below
            result = _turn_of(unknown, "__array_ufunc__", ufunc, method, *inputs, **kwargs)
            if result is not NotImplemented:
                return result
    elif Options.numpy_dispatch and not _has_subclass(operands) and (ours := _counterpart(ufunc)) is not None:
        return getattr(ours, method)(*inputs, **kwargs)
    elif method == "__call__" and Options.library_ufunc and (routed := Options.library_ufunc(ufunc)):
        return routed(*inputs, **kwargs)
    targets = inputs[:1] if method == "at" else kwargs.get("out", ())
    args, kwargs = _converted(inputs, kwargs, targets, to_read)
    if method == "at" and isinstance(inputs[0], Array) and not args[0].flags.writeable:
        # NumPy does not look at the flag here, and would write into memory that other arrays count on.
        raise ValueError(f"{ufunc.__name__}.at: this array is read-only to NumPy; write to a .cpu().clone()")
    result = getattr(ufunc, method)(*args, **kwargs)
    return _as_in_pytorch(x, result) if method == "__call__" and not targets and wants_dialect() else result


call_ufunc = array_ufunc(call_ufunc, _REFLECTED)


def _as_in_pytorch(x: Array, result: Any) -> Any:
    """NumPy gives its result back to PyTorch's tensors, so that the methods called on it are PyTorch's."""
    if x._traits & DIALECT != TORCH or type(result) is not np.ndarray or result.dtype.kind not in "biufc":
        return result
    return set_dialect(from_data(result, None, x.device, None, "asarray"), TORCH)


def _targets(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that a call is known to write to, and whose writes are counted.

    The tape does not rely on this: it sets its values apart from every array that `to_ndarray` hands over.
    """
    return targets_of(function, positional_names(function), args, kwargs)


def _only_converts(function: Any, args: Any) -> bool:
    """Whether a call does no more than `numpy.asarray` would, which gives an ndarray under every setting.

    Code that hands arrays to C, as SciPy's solvers do, converts this way. A derivative is never dropped for it.
    """
    if function not in _LEAST_AXES or len(args) != 1 or args[0].ndim < _LEAST_AXES[function]:
        return False
    return not is_tracked(args[0]) and has_values(live(args[0]))


def call_function(x: Array, function: Any, types: Collection[Any], args: Any, kwargs: dict[str, Any]) -> Any:
    inherited = np.ndarray.__array_function__
    if unknown := {
        kind
        for kind in types
        if not issubclass(kind, Array) and getattr(kind, "__array_function__", None) is not inherited
    }:
        others = [value for value in _leaves([*args, *kwargs.values()]) if type(value) in unknown]
        if not all(hasattr(kind, "__array__") for kind in unknown) or unknown != set(map(type, others)):
            return NotImplemented
        try:
            result = _turn_of(others, "__array_function__", function, types, args, kwargs)
        except _STUMBLES:
            if not any(isinstance(value, Array) for value in _leaves([*args, *kwargs.values()])):
                raise
            args, kwargs = _converted(args, kwargs, _targets(function, args, kwargs), to_ndarray)
            return function(*args, **kwargs)
        if result is not NotImplemented:
            return result
    if function in _OF_METHODS and args and args[0] is x and x._traits & DIALECT == TORCH and wants_dialect():
        result = getattr(Formulas.namespace(), function.__name__)(*args, **kwargs)
        return in_dialect(result, TORCH) if isinstance(result, Array) else result
    if Options.numpy_dispatch and not is_on_host() and (ours := _counterpart(function)) is not None:
        if not _only_converts(function, args):
            return ours(*args, **kwargs)
    if function is np.sinc and Options.library_ufunc and (routed := Options.library_ufunc(function)):
        return routed(*args, **kwargs)
    if function in _OF_THE_OUTLINE and args:
        outline = np.broadcast_to(np.empty((), args[0].dtype), args[0].shape)
        return function(outline, *args[1:], **kwargs)
    args, kwargs = _converted(args, kwargs, _targets(function, args, kwargs), to_ndarray)
    # NumPy would come back here for Arrays inside other containers; its implementation converts them itself.
    return getattr(function, "__wrapped__", function)(*args, **kwargs)
