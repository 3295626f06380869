"""Switching the tape off and on, for one thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, Self, TypeVar, cast, overload

from arrayx._core.modes import GradScope, modes

F = TypeVar("F", bound=Callable[..., Any])


def _in_mode(mode: AbstractContextManager[None], function: F) -> F:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return function(*args, **kwargs)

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


class _GradMode(GradScope):
    _enabled: bool
    _inference: bool | None = None
    _undone: bool | None = None  # the mode from before the object was made, if making it has changed that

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
        self._undone, self._enabled = modes.grad, bool(mode)
        modes.grad = self._enabled and not modes.inference

    def __call__(self, function: F) -> F:
        if self._undone is not None:
            modes.grad, self._undone = self._undone, None
        return super().__call__(function)


class inference_mode(_GradMode):
    """`no_grad` that `enable_grad` cannot lift; only `inference_mode(False)` does. Its arrays are ordinary ones."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Any:
        return _in_mode(cls(), mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool | Callable[..., Any] = True) -> None:
        self._enabled, self._inference = not mode, bool(mode)


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return modes.inference


def is_grad_enabled() -> bool:
    """Whether this thread records operations for `backward`."""
    return modes.grad
