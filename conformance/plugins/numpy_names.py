"""What NumPy's test modules get when they import NumPy: `arrayx.numpy` and its modules."""

import functools
import importlib
import inspect
import threading
from types import ModuleType
from typing import Any

PUBLIC = ("numpy", "numpy.linalg", "numpy.fft", "numpy.random", "numpy.lib.stride_tricks", "numpy.testing")

# Until this is set, functions are NumPy's. A module's tables of inputs mix in objects and strings, and one
# of them would keep all its tests from being collected.
collected = threading.Event()


def _once_collected(theirs: Any, ours: Any) -> Any:
    if ours is theirs or not inspect.isroutine(ours):
        return ours

    @functools.wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (ours if collected.is_set() else theirs)(*args, **kwargs)

    # As a class's attribute, it must become a method only if NumPy's does.
    return call if hasattr(theirs, "__get__") else functools.update_wrapper(functools.partial(call), ours)


@functools.cache
def _replacements() -> dict[int, Any]:
    """By the identity of NumPy's object, since the tests also import public functions from private modules."""
    found: dict[int, Any] = {}
    for path in PUBLIC:
        theirs, ours = importlib.import_module(path), importlib.import_module(f"arrayx.{path}")
        for name, value in list(vars(theirs).items()):
            if not name.startswith("_") and not isinstance(value, ModuleType):
                found.setdefault(id(value), _once_collected(value, getattr(ours, name)))
    return found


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
