"""One call of a solver that is given functions: SciPy runs them on values, and a rule then runs them on arrays."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._implicit.attached import beside, host, is_readable, is_tracked, refusing
from arrayx._implicit.formulas import floating, hosted, is_inexact, signature_of, sources_in
from arrayx._implicit.probes import numpy_followed
from arrayx._implicit.rule import solution_of, tolerance_after
from arrayx._interop.contents import PLAIN, converted, with_state
from arrayx.scipy._redirecting import redirected, tracked_near
from arrayx.scipy._rules import rule

F = TypeVar("F", bound=Callable[..., Any])
_MODELS = ("fun", "func", "f", "jac", "fprime", "Dfun", "events", "constraints")


class Model:
    """A user's function with its further arguments. It may close over tracked arrays too."""

    def __init__(self, solve: Solve, function: Callable[..., Any], args: Any, kwargs: Any = None) -> None:
        self.solve, self.__wrapped__, self.args, self.kwargs = (
            solve,
            function,
            tuple(args),
            dict(kwargs or {}),
        )
        self._detached = converted(
            (self.args, self.kwargs), lambda a: a.detach() if isinstance(a, Array) else a
        )
        self._closes_over = bool(tracked_near(function))
        # ndarrays are faster, but some of a Tensor's methods would mean something else.
        is_plain = not any(isinstance(x, ax.Tensor) for x in solve.arrays)
        self._plain = converted(self._detached, _shared) if is_plain else None

    @functools.cached_property
    def _followed(self) -> Any:
        return redirected(self.__wrapped__)

    def raw(self, *values: Any) -> Any:
        return self._followed(*values, *self.args, **self.kwargs)

    def on_arrays(self, *values: Any) -> Array:
        return floating(self.raw(*values), *self.solve.arrays)

    def _run(self, values: Any) -> Any:
        function = self._followed if self._closes_over else self.__wrapped__
        if self._plain is not None:
            try:
                return function(*values, *self._plain[0], **self._plain[1])
            except (TypeError, AttributeError):
                self._plain = None
        values = [self.solve.array(v) if isinstance(v, np.ndarray | float) else v for v in values]
        return function(*values, *self._detached[0], **self._detached[1])

    def __call__(self, *values: Any) -> Any:
        """For SciPy. Once a result has shown that there is a gradient to find, nothing more is taped."""
        if self.solve.tracked:
            with ax.no_grad():
                result = self._run(values)
        else:
            result = self._run(values)
        if type(result) in PLAIN or not (arrays := sources_in(result)):
            return result
        self.solve.tracked = self.solve.tracked or list(filter(is_tracked, arrays))
        return hosted(result)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def _shared(value: Any) -> Any:
    return (value.numpy() if value.ndim else host(value)) if isinstance(value, Array) else value


class Solve:
    """The arguments of a call, by name, and the way back for its results."""

    def __init__(self, original: Callable[..., Any], args: Any, kwargs: Any, arrays: list[Array]) -> None:
        self.name, self.original, self.arrays = original.__name__, original, arrays
        parameters = signature_of(original).parameters
        self._leading = list(parameters)[: len(args)]
        self.given = dict(zip(self._leading, args)) | kwargs
        self.named = {
            key: p.default for key, p in parameters.items() if p.default is not p.empty
        } | self.given
        signature_of(original).bind(*args, **kwargs)
        self.tracked = list(filter(is_tracked, arrays))  # also some that its functions turn out to use
        if not all(map(is_readable, arrays)):
            raise TypeError(
                f"{self.name} needs values, and inside vmap or compile there are none; use a loop"
            )

    def __getitem__(self, name: str) -> Any:
        return self.named.get(name)

    def array(self, value: Any) -> Array:
        """Of the kind of the user's arrays, which is NumPy's unless they are Tensors."""
        return beside(value, beside(0.0), *self.arrays)

    def model(self, function: Any, args: Any = None, kwargs: Any = None) -> Any:
        if not callable(function) or isinstance(function, type):
            return function
        if args is None:
            args = () if self["args"] is None else self["args"]
        return Model(self, function, args if isinstance(args, tuple) else (args,), kwargs)

    def run(self, **changes: Any) -> Any:
        """SciPy's result. The models have their further arguments already."""
        named = hosted(self.given | ({"args": ()} if "args" in self.given else {}) | changes)
        leading = [named.pop(key) for key in self._leading]
        return self.original(*leading, **named)

    def solution(
        self, condition: Callable[[Array], Array], x: Any, success: Any, jacobian: Any = None
    ) -> Array:
        starts = list(filter(is_tracked, sources_in([self["x0"], self["p0"]])))

        def with_start(x: Array) -> Array:
            """The start has no part in a regular solution, but has in any other."""
            residual = condition(x)
            return residual if is_tracked(residual) else sum((0 * start.sum() for start in starts), residual)

        return solution_of(self.name, with_start, self.array(x), tolerance_after(success), jacobian)

    def returned(
        self, result: Any, source: Array | None = None, what: str = "this part of the result"
    ) -> Any:
        """A result with arrays. Its inexact numbers, if they depend on a tracked `source`, refuse a gradient."""

        def convert(value: Any) -> Any:
            if isinstance(value, dict):
                other = copy.copy(value)
                other.update({key: convert(item) for key, item in value.items()})
                return other
            if isinstance(value, list | tuple):
                return getattr(value, "_make", type(value))(map(convert, value))
            if source is not None and is_tracked(source) and is_inexact(value):
                message = f"{self.name}: {what} has no gradient; detach it, or compute it from the solution"
                return refusing(beside(value, *self.arrays), [source], message, aside=True)
            is_numeric = type(value) is np.ndarray and value.dtype.kind in "biufc"
            return beside(value, *self.arrays) if is_numeric else value

        return convert(result) if self.arrays or self.tracked else result


class _MetArray(BaseException):
    """A function that was given only ndarrays has used an array. No `except Exception` of SciPy's may stop it."""


class _Watched:
    def __init__(self, function: Callable[..., Any], is_integrand: bool) -> None:
        self.__wrapped__, self.is_new = function, is_integrand

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.is_new:  # a comparison with a tracked array leaves no trace in the result
            self.is_new, calls = False, []
            with ax.dispatch_hook(lambda call: calls.append(call.name)):
                result = self(*args, **kwargs)
            if calls:
                raise _MetArray([])
            return result
        result = self.__wrapped__(*args, **kwargs)
        if type(result) not in PLAIN and (arrays := sources_in(result)):
            raise _MetArray(arrays)
        return result

    __getattr__ = Model.__getattr__


def _watched(value: Any, is_integrand: bool = False) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_watched, value))
    if type(value) is dict:
        return {key: _watched(item, is_integrand) if key in _MODELS else item for key, item in value.items()}
    if type(value).__name__ == "NonlinearConstraint":
        return with_state(value, _watched(vars(value)))
    return _Watched(value, is_integrand) if callable(value) else value


def _solved(
    function: Callable[[Solve], Any], module: str, original: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A call that shows no array is SciPy's own, until one of its functions uses one. Then it starts again."""
    arrays = sources_in([*args, kwargs])
    # Whether they have a part is for the function's results to show.
    arrays += [x.detach() for f in (*args[:1], *map(kwargs.get, _MODELS[:3])) for x in tracked_near(f)[:1]]
    with numpy_followed():
        if not arrays:
            leading = dict(zip(signature_of(original).parameters, args))
            leading, options = (_watched(part, module == "integrate") for part in (leading, kwargs))
            try:
                return original(*leading.values(), *args[len(leading) :], **options)
            except _MetArray as met:
                arrays = [x.detach() for x in met.args[0]]
        return function(Solve(original, args, kwargs, arrays))


def solver(module: str, names: str = "") -> Callable[[F], F]:
    """Make a function of a `Solve` the rule for a call in which an array has a part."""

    def register(function: F) -> F:
        rule(module, names or function.__name__)(functools.partial(_solved, function, module))
        return function

    return register


def at_each(model: Callable[..., Array], solve: Solve, times: Any, *rows: Array) -> Array:
    """A function at many times: in one batch if it allows that, or else with each time as a number."""
    with contextlib.suppress(
        TypeError, ValueError, RuntimeError
    ):  # the loop raises what is the function's own
        return ax.vmap(model)(solve.array(times), *rows)  # type: ignore[no-any-return]
    each = ax.unstack(times) if is_tracked(times) else host(times)
    return ax.stack([model(*values) for values in zip(each, *map(ax.unstack, rows))])
