"""What NumPy's test modules get when they import NumPy: `arrayx.numpy`, and assertions that read Arrays."""

import functools
import importlib
import inspect
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import arrayx as ax
import arrayx.numpy as anp
from arrayx._api.interop.host_calls import mapped

PUBLIC = ("numpy", "numpy.linalg", "numpy.fft", "numpy.random", "numpy.lib.stride_tricks")
COMPARISONS = (
    np.testing.assert_allclose,
    np.testing.assert_almost_equal,
    np.testing.assert_array_almost_equal,
    np.testing.assert_array_almost_equal_nulp,
    np.testing.assert_array_equal,
    np.testing.assert_array_less,
    np.testing.assert_array_max_ulp,
    np.testing.assert_equal,
)

# Until this is set, functions are NumPy's. A module's tables of inputs mix in objects and strings, and one
# of them would keep all its tests from being collected.
collected = threading.Event()


class _SubclassesNumPy(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, anp.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, anp.ndarray)

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
        if not bases:
            return super().__new__(cls, name, bases, body)  # type: ignore[no-any-return]
        return type(name, tuple(np.ndarray if base is ndarray else base for base in bases), body)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return anp.ndarray(*args, **kwargs)


class ndarray(metaclass=_SubclassesNumPy):
    """`arrayx.numpy.ndarray`, except that a subclass is one of NumPy's, so that a module with one imports."""


def _read(value: Any) -> Any:
    return np.asarray(value)[()] if isinstance(value, ax.Array) else value


def _reading(comparison: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(comparison)
    def compare(*args: Any, **kwargs: Any) -> Any:
        return comparison(*mapped(args, _read), **mapped(kwargs, _read))

    return compare


def _once_collected(theirs: Any, ours: Any) -> Any:
    if not inspect.isroutine(ours):
        return ours

    @functools.wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (ours if collected.is_set() else theirs)(*args, **kwargs)

    # As a class's attribute, it must become a method only if NumPy's does.
    return call if hasattr(theirs, "__get__") else functools.update_wrapper(functools.partial(call), ours)


@functools.cache
def _replacements() -> dict[int, Any]:
    """By the identity of NumPy's object, since the tests also import public functions from private modules."""
    found = {id(comparison): _reading(comparison) for comparison in COMPARISONS}
    for path in PUBLIC:
        theirs, ours = importlib.import_module(path), importlib.import_module(f"arrayx.{path}")
        for name, value in list(vars(theirs).items()):
            if not name.startswith("_") and not isinstance(value, ModuleType):
                found.setdefault(id(value), _once_collected(value, getattr(ours, name)))
    return found | {id(np.ndarray): ndarray}


class StandIn(ModuleType):
    """One of NumPy's modules, with each public function replaced."""

    def __init__(self, home: ModuleType) -> None:
        super().__init__(home.__name__)
        self.__dict__["__getattr__"] = lambda name: _replaced(getattr(home, name))
        self.__dict__["__dir__"] = home.__dir__


@functools.cache
def stand_in(home: ModuleType) -> ModuleType:
    return StandIn(home)


def _replaced(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return stand_in(value) if value.__name__.partition(".")[0] == "numpy" else value
    return _replacements().get(id(value), value)
