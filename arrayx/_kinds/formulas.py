"""NumPy's functions as the kinds' methods use them.

They are written on the public API, above this layer. The package's root supplies them, and loads them on first use:
that takes a fifth of the time of `import arrayx`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from arrayx._api.arguments.default_dtype import as_written
from arrayx._base.wording import MISTAKES, explain
from arrayx._core.array import Array

F = TypeVar("F", bound=Callable[..., Any])


class Formulas:
    namespace: Callable[[], Any]


@functools.cache
def of_numpy(name: str) -> Any:
    """What `arrayx.numpy` has by a name. A function gives arrays of its operands' kind."""
    found = getattr(Formulas.namespace(), name)
    return as_written(found) if callable(found) else found


def from_numpy(name: str) -> Callable[..., Any]:
    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        return of_numpy(name)(x, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`arrayx.numpy.{name}` of this array."
    return method


def or_numpy(function: F, name: str, keywords: str) -> F:
    """A function that leaves a call with any of NumPy's `keywords`, or more arguments, to `arrayx.numpy`."""
    theirs = frozenset(keywords.split())
    parameters = inspect.signature(function).parameters.values()
    most = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)

    @functools.wraps(function)
    def either(*args: Any, **kwargs: Any) -> Any:
        if len(args) > most or (kwargs and not theirs.isdisjoint(kwargs)):
            return of_numpy(name)(*args, **kwargs)
        try:
            return function(*args, **kwargs)
        except MISTAKES as error:
            explain(error, function)
            raise

    listed = ", ".join(f"`{keyword}`" for keyword in keywords.split())
    either.__doc__ = f"{inspect.getdoc(function)}\n\nWith {listed}, it is `arrayx.numpy.{name}`."
    return cast(F, either)
