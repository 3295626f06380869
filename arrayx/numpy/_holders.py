"""NumPy's classes that hold arrays: polynomials, archives and iterators. Users get Arrays from them."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import arrayx as ax
from arrayx._api.interop.elements import NUMPY, handed_out
from arrayx._api.interop.host_calls import STAND_INS, host_function, on_host
from arrayx.numpy._calls import Unsupported, as_dtype

_OPERATORS = "add sub mul truediv floordiv mod divmod pow"
_SPECIAL = {f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r")}
_SPECIAL |= {"__call__", "__neg__", "__pos__", "__getitem__"}
_STORED = ("coef", "domain", "window")  # by each series of `numpy.polynomial`


def _is_numpy_asking() -> bool:
    """Whether the caller's caller is NumPy, whose methods call each other and expect ndarrays."""
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("numpy.")


def _method(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        return (
            function(*args, **kwargs) if _is_numpy_asking() else on_host(function, name, args, kwargs, NUMPY)
        )

    return method


class _Held:
    """An ndarray of an instance. A user gets it as a cpu array, through which writes reach the instance."""

    def __init__(self, name: str, inherited: Any) -> None:
        self._name, self._inherited = name, inherited

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if isinstance(self._inherited, property):
            value = self._inherited.__get__(instance, owner)
        else:
            value = getattr(instance, "__dict__", {}).get(self._name, self._inherited)
        if type(value) is not np.ndarray or _is_numpy_asking():
            return value
        try:
            with ax.default_device("cpu"):
                return handed_out(ax.asarray(value, dtype=as_dtype(value.dtype)), gives_scalars=False)
        except Unsupported:
            return value

    def __set__(self, instance: Any, value: Any) -> None:
        value = np.array(value) if isinstance(value, ax.Array) else value
        if isinstance(self._inherited, property):
            self._inherited.__set__(instance, value)
        else:
            vars(instance)[self._name] = value


@functools.cache
def _with_arrays(kind: type, home: str) -> type:
    """A subclass whose public methods and attributes give Arrays."""
    body: dict[str, Any] = {"__module__": f"arrayx.{home}", "__doc__": kind.__doc__}
    for name in dir(kind):
        value, label = inspect.getattr_static(kind, name), f"{home}.{kind.__name__}.{name}"
        if name.startswith("_") and name not in _SPECIAL:
            continue
        if inspect.isfunction(value):
            body[name] = _method(value, label)
        elif isinstance(value, classmethod):
            body[name] = classmethod(_method(value.__func__, label))
        elif isinstance(value, property):
            body[name] = _Held(name, value)
    if hasattr(kind, "window"):
        body |= {name: _Held(name, getattr(kind, name, None)) for name in _STORED}
    return type(kind)(kind.__name__, (kind,), body)


def counterpart_of(kind: type) -> Any:
    """What `arrayx.numpy` has for one of NumPy's classes."""
    if kind is np.nditer:
        return host_function(kind, "numpy.nditer", holds=True)
    is_series = kind.__module__.startswith("numpy.polynomial.") and isinstance(
        getattr(kind, "window", None), np.ndarray
    )
    return _with_arrays(kind, kind.__module__) if is_series or kind is np.poly1d else kind


class _NpzFile(np.lib.npyio.NpzFile):
    def __getitem__(self, key: str) -> Any:
        return on_host(super().__getitem__, "numpy.load", (key,), {}, NUMPY)


def _as_instance_of(kind: type, value: Any) -> Any:
    value.__class__ = kind
    return value


def _polynomial(value: Any) -> Any:
    return counterpart_of(np.poly1d)(value.coeffs.copy(), variable=value.variable)


STAND_INS.update({np.lib.npyio.NpzFile: functools.partial(_as_instance_of, _NpzFile), np.poly1d: _polynomial})
