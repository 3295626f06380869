"""A copy of a user's function whose `numpy` is `arrayx.numpy`, and whose `math` takes arrays.

`numpy.array([...])`, a store into `numpy.zeros(...)` and `math.exp` ask no array how to go on, and most models have
one of them. Where this does not reach, as in another module, they still refuse to lose a gradient.
"""

from __future__ import annotations

import dis
import functools
import math
from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import is_tracked
from arrayx._interop.contents import arrays_in

_OF_MATH = """exp expm1 log log1p log2 log10 sqrt pow hypot fabs sin cos tan asin acos atan atan2 sinh cosh tanh asinh
    acosh atanh erf""".split()  # noqa: SIM905


def _for_arrays(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if not any(isinstance(x, Array) for x in args):
            return getattr(math, name)(*args)
        return ax.log(args[0]) / ax.log(args[1]) if name == "log" and args[1:] else getattr(ax, name)(*args)

    return function


_MATH = SimpleNamespace(**vars(math) | {name: _for_arrays(name) for name in _OF_MATH})


@functools.lru_cache(256)
def _globals(code: CodeType, access: str) -> frozenset[str]:
    """The names that some code loads or stores."""
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname == f"{access}_GLOBAL")
    return own.union(*(_globals(inner, access) for inner in code.co_consts if isinstance(inner, CodeType)))


class _Scope(dict[str, Any]):
    """A module's globals as they are at each moment, with the counterparts of NumPy and `math`."""

    def __init__(self, home: dict[str, Any]) -> None:
        super().__init__({name: home[name] for name in ("__name__", "__builtins__") if name in home})
        self.home = home

    def __missing__(self, name: str) -> Any:
        value = self.home[name]
        if value is np or value is math:
            return ax.numpy if value is np else _MATH
        if isinstance(value, FunctionType) and value.__globals__ is self.home:
            return self.moved(value)
        if isinstance(value, BuiltinFunctionType | FunctionType) and value.__module__ in ("numpy", "math"):
            return getattr(ax.numpy if value.__module__ == "numpy" else _MATH, value.__name__, value)
        return value

    def moved(self, f: FunctionType) -> FunctionType:
        if _globals(f.__code__, "STORE"):  # that would not reach the module
            return f
        other = FunctionType(f.__code__, self, f.__name__, f.__defaults__, f.__closure__)
        other.__kwdefaults__, other.__dict__ = f.__kwdefaults__, f.__dict__
        return other


def redirected(function: Any) -> Any:
    """It takes along the functions of the same module that it names."""
    if isinstance(function, functools.partial):
        return functools.partial(redirected(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(redirected(function.__func__), function.__self__)
    if not isinstance(function, FunctionType) or isinstance(home := function.__globals__, _Scope):
        return function
    is_library = home.get("__name__", "").partition(".")[0] in ("arrayx", "scipy", "numpy", "sklearn")
    return function if is_library else _Scope(home).moved(function)


def tracked_near(function: Any) -> list[Array]:
    """The tracked arrays that a function names itself. It may reach others."""
    if isinstance(function, functools.partial):
        values = [*function.args, function.keywords]
    elif isinstance(function, FunctionType):
        values = [
            *(function.__defaults__ or ()),
            *map(
                getattr(function.__globals__, "home", function.__globals__).get,
                _globals(function.__code__, "LOAD"),
            ),
        ]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is not set yet
                values.append(cell.cell_contents)
    else:
        return []
    return list(filter(is_tracked, arrays_in(values, objects=False, depth=2)))
