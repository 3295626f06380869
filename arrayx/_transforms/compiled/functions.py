"""`compile`, and the functions that it returns."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, overload

from arrayx._base.call_sites import call_for_user
from arrayx._core.lazy.graph import next_serial
from arrayx._core.lazy.syncing import launch_since
from arrayx._core.modes import in_transform
from arrayx._transforms.arguments import check_callable
from arrayx._transforms.compiled.recordings import Recordings

F = TypeVar("F", bound=Callable[..., Any])


class Compiled:
    """What `compile` returns for a function."""

    __slots__ = ("__dict__", "__weakref__", "_recordings")
    __wrapped__: Callable[..., Any]

    def __init__(self, fun: Callable[..., Any], pure: bool = False) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._recordings = Recordings(fun) if pure else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._recordings is not None:
            return self._recordings.call(args, kwargs)
        start = next_serial()
        result = call_for_user(self.__wrapped__, *args, **kwargs)
        if next_serial() > start + 1 and not in_transform():
            launch_since(start)
        return result

    @property
    def _pure(self) -> bool:
        return self._recordings is not None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        named: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            named = getattr(named, part, None)
        if named is not self:
            return Compiled, (self.__wrapped__, self._pure)
        # A worker of joblib's has another `__main__`, so cloudpickle must find a function to send whole.
        is_in_script = self.__module__ == "__main__" and type(self.__wrapped__) is FunctionType
        return (_around, (self._plain, self._pure)) if is_in_script else name

    @functools.cached_property
    def _plain(self) -> Any:
        """The function, under a name by which pickle finds it."""
        fun: Any = self.__wrapped__
        plain = FunctionType(fun.__code__, fun.__globals__, fun.__name__, fun.__defaults__, fun.__closure__)
        plain.__kwdefaults__, plain.__qualname__ = fun.__kwdefaults__, f"{fun.__qualname__}._plain"
        vars(plain).update(vars(fun))
        return plain

    def __deepcopy__(self, memo: dict[int, Any]) -> Compiled:
        fun = copy.deepcopy(self.__wrapped__, memo)
        return self if fun is self.__wrapped__ else memo.get(id(self)) or Compiled(fun, self._pure)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r}{', pure=True' * self._pure})"


def _around(plain: Any, pure: bool = False) -> Compiled:
    """The compiled function of this process that a `_plain` one belongs to, or else a new one."""
    with contextlib.suppress(AttributeError):
        owner = operator.attrgetter(plain.__qualname__.removesuffix("._plain"))(sys.modules["__main__"])
        if isinstance(owner, Compiled) and vars(owner).get("_plain") is plain:
            return owner
    return Compiled(plain, pure)


@overload
def compile(fun: F, *, pure: bool = False) -> F: ...
@overload
def compile(*, pure: bool = False) -> Callable[[F], F]: ...
def compile(fun: Any = None, *, pure: bool = False) -> Any:
    """A function that does just what `fun` does. On an accelerator, each call's work starts as one program.

    With `pure=True` the Python runs only to record that program, which on the host XLA compiles if that gains.
    You promise that `fun` depends on nothing but its arguments and arrayx's arrays, modules, optimisers and
    generators, and changes nothing else. Values cannot be read inside then.

    Of a module, it returns a module with the same members. Without `fun`, it returns a decorator.
    """
    if fun is None:
        return functools.partial(compile, pure=pure)
    check_callable("compile", fun)
    compiled = Compiled(fun, pure)
    if hasattr(type(fun), "_called_as"):
        return fun._called_as(compiled, functools.partial(compile, pure=pure))
    return compiled
