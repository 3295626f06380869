"""`numpy.testing`. Its comparisons read Arrays on any device, also those that require grad."""

import functools as _functools
import typing as _typing

import numpy.testing as _testing

from arrayx._api.interop.host_calls import as_numpy_s as _as_numpy_s, mapped as _mapped
from arrayx.numpy._host import other_names as _other_names

__all__ = list(_testing.__all__)


def _reading(home: object, name: str, value: _typing.Any) -> _typing.Any:
    if not name.startswith("assert_") or not name.endswith(("equal", "close", "less", "ulp", "compare")):
        return value  # the others pass their arguments on to a function

    @_functools.wraps(value)
    def compare(*args: _typing.Any, **kwargs: _typing.Any) -> _typing.Any:
        __tracebackhide__ = True
        return value(*_mapped(args, _as_numpy_s), **_mapped(kwargs, _as_numpy_s))

    return compare


__getattr__, __dir__ = _other_names(_testing, globals(), _reading)
