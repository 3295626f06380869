"""Switching the tape off and on, for one thread."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, Self, TypeVar, cast, overload

from arrayx._core.modes import modes

F = TypeVar("F", bound=Callable[..., Any])


class _Earlier(threading.local):
    def __init__(self) -> None:
        self.modes: list[tuple[bool, bool]] = []

    def __reduce__(self) -> str:
        return "_earlier"  # cloudpickle takes it along with a decorated function


_earlier = _Earlier()


def _allowed(enabled: bool) -> bool:
    return enabled and not modes.inference


def _in_mode(mode: AbstractContextManager[None], function: F) -> F:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        before, earlier = (modes.grad, modes.inference), _earlier.modes
        depth = len(earlier)
        try:
            with mode:
                return function(*args, **kwargs)
        finally:  # Ctrl-C can come inside `__enter__` or `__exit__`, but not between statements that call nothing
            modes.grad, modes.inference = before
            del earlier[depth:]

    @functools.wraps(function)
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        # The mode holds while the generator runs, and not while its caller does.
        generator = function(*args, **kwargs)
        resume, given = generator.send, None
        while True:
            try:
                with mode:
                    item = resume(given)
            except StopIteration as stop:
                return stop.value
            try:
                resume, given = generator.send, (yield item)
            except BaseException as error:
                resume, given = generator.throw, error

    return cast("F", generate if inspect.isgeneratorfunction(function) else call)


class _GradMode:
    _enabled: bool

    def __enter__(self) -> None:
        _earlier.modes.append((modes.grad, modes.inference))
        modes.grad = _allowed(self._enabled)

    def __exit__(self, *exception: object) -> None:
        modes.grad, modes.inference = _earlier.modes.pop()

    def __call__(self, function: F) -> F:
        return _in_mode(self, function)


class _FixedMode(_GradMode):
    @overload
    def __new__(cls) -> Self: ...

    @overload
    def __new__(cls, function: Callable[..., Any]) -> Any: ...

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if function is None else _in_mode(cls(), function)


class no_grad(_FixedMode):
    """A context or decorator in which this thread records nothing for `backward`."""

    _enabled = False


class enable_grad(_FixedMode):
    """A context or decorator in which this thread records again, inside `no_grad`."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Switch recording on or off for this thread: from now on, or as a context or decorator."""

    def __init__(self, mode: bool) -> None:
        self._before: bool | None = modes.grad
        self._enabled = bool(mode)
        modes.grad = _allowed(self._enabled)

    def _undo(self) -> None:
        if self._before is not None:
            modes.grad, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: F) -> F:
        self._undo()
        return super().__call__(function)


class inference_mode(_GradMode):
    """`no_grad` that `enable_grad` cannot lift; only `inference_mode(False)` does. Its arrays are ordinary ones."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Any:
        return _in_mode(cls(), mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool | Callable[..., Any] = True) -> None:
        self._enabled = not mode

    def __enter__(self) -> None:
        super().__enter__()
        modes.grad, modes.inference = self._enabled, not self._enabled


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return modes.inference


def is_grad_enabled() -> bool:
    """Whether this thread records operations for `backward`."""
    return modes.grad
