"""Carrying dispatch into joblib's threads and processes."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from arrayx._api.interop.to_numpy import loses_gradient
from arrayx._base.call_sites import uncounted
from arrayx._base.counters import count_routes
from arrayx._core.escapes import LOST
from arrayx._interop import report, routing, sklearn_calls
from arrayx._interop.contents import arrays_in
from arrayx._interop.diverting import divert
from arrayx._interop.routing import Scope

Delayed = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class _Task:
    """A task of joblib's, which runs inside the call that made it."""

    def __init__(self, delayed: Delayed, scope: Scope | None) -> None:
        self._delayed, self._scope = delayed, scope

    def __call__(self) -> Any:
        function, args, kwargs = self._delayed
        with routing.inside(self._scope):
            return function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        function, args, kwargs = self._delayed
        scope = self._scope or Scope()
        if not scope.is_native and not arrays_in([args, kwargs]):  # the worker then needs nothing of arrayx
            return functools.partial(function, *args, **kwargs).__reduce__()  # type: ignore[return-value]
        return _Remote, (self._delayed, scope._replace(call=None, offload=None), os.getpid())


class _Remote(_Task):
    def __init__(self, delayed: Delayed, scope: Scope, parent: int) -> None:
        super().__init__(delayed, scope)
        self._parent = parent

    def __call__(self) -> Any:
        if os.getpid() == self._parent:
            return super().__call__()
        import_module("arrayx._interop.switching").enable_dispatch()
        sklearn_calls.divert_other_estimators()  # unpickling gives a class its methods after it has made it
        report.dispatch_report(clear=True)
        return _Reported(super().__call__(), report.dispatch_report())


class _Reported:
    """A worker's result, which brings its rows of the report along."""

    def __init__(self, result: Any, rows: Iterable[report.DispatchRow]) -> None:
        self._parts = result, list(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, self._parts


def _arrived(result: Any, rows: list[report.DispatchRow]) -> Any:
    count_routes(rows)
    return result


def _parallel_call(original: FunctionType) -> Callable[..., Any]:
    @uncounted
    def call(parallel: Any, iterable: Iterable[Delayed]) -> Any:
        scope = routing.current.get()
        backend: Any = getattr(parallel, "_backend", None)
        shares_memory = backend is None or getattr(backend, "supports_sharedmem", False)
        leaves = not shares_memory and backend.effective_n_jobs(parallel.n_jobs) > 1

        def task(delayed: Delayed) -> Delayed:
            if scope is None and not arrays_in(delayed[1:]):
                return delayed
            if leaves and any(map(loses_gradient, arrays_in(delayed[1:], objects=False))):
                name = "Parallel" if scope is None or scope.call is None else scope.call.title
                raise RuntimeError(f"{name}: in another process, the {LOST}; use n_jobs=1")
            return _Task(delayed, scope), (), {}

        return original(
            parallel, list(map(task, iterable)) if isinstance(iterable, list) else map(task, iterable)
        )

    return call


def loaded(module: ModuleType) -> None:
    if module.__name__ == "joblib":
        divert(module.Parallel.__call__, _parallel_call)
