"""A library's function computes the value, and a formula that has to agree with it gives the derivatives."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from arrayx._api.arguments.default_dtype import as_written
from arrayx._api.interop.conversion import from_data
from arrayx._base.dtypes import INEXACT, float64
from arrayx._core.array import Array
from arrayx._core.escapes import LOST
from arrayx._implicit.attached import agrees, beside, host, is_readable, is_tracked, refusing, with_value

# They change how a library works, and not what it gives.
_HARMLESS = ("check_finite", "overwrite_", "lapack_driver", "n_jobs", "workers", "copy", "assume_sorted")
_FLAT = frozenset({float, int, str, np.float64, np.ndarray})


class NoRule(Exception):
    """A formula lacks the option that this names."""


def no_gradient(name: str, what: object) -> RuntimeError:
    return RuntimeError(
        f"{name} has no derivative for {what}, so a tracked array's {LOST}; call .detach() first"
    )


class Holder:
    """An object that stands for one of a library's, `_own`, which was made of the values of `_sources`."""

    _own: Any
    _sources: Sequence[Array]


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _mapped(item, convert) for key, item in value.items()}
    return type(value)(_mapped(v, convert) for v in value) if type(value) in (list, tuple) else convert(value)


def sources_in(value: Any) -> list[Array]:
    if isinstance(value, Array):
        return [value]
    if isinstance(value, Holder):
        return list(value._sources)
    if type(value) is dict:
        value = list(value.values())
    if type(value) not in (list, tuple) or _FLAT.issuperset(map(type, value)):
        return []
    return [x for item in value for x in sources_in(item)]


def hosted(value: Any) -> Any:
    """Arguments as the library takes them."""
    return _mapped(value, lambda leaf: leaf._own if isinstance(leaf, Holder) else host(leaf))


def needs_formula(sources: Sequence[Array]) -> bool:
    return any(is_tracked(x) or not is_readable(x) for x in sources)


def floating(value: Any, *others: Array) -> Array:
    """Data of any kind as an array of inexact numbers, on the device of the others."""
    if not isinstance(value, Array):
        if sources_in(value):
            value = from_data(value, None, None, None, "a solver")
        else:
            data = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
            value = beside(data.astype(float) if data.dtype.kind not in "fc" else data, *others)
    return value if value.dtype in INEXACT else value.astype(float64)  # type: ignore[no-any-return]


def is_inexact(value: Any) -> bool:
    return isinstance(value, float | complex) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
    )


def checked(name: str, result: Any, formula: Any, sources: Sequence[Array], rtol: float = 1e-6) -> Any:
    """A result with the derivatives of a formula's. A part that the formula has as None refuses them."""
    if type(result) in (tuple, list):
        return type(result)(checked(name, *pair, sources, rtol) for pair in zip(result, formula, strict=True))
    if not is_inexact(result):
        if is_tracked(formula):
            raise no_gradient(name, "a result that is rounded to integers")
        is_numeric = isinstance(result, np.ndarray) and result.dtype.kind in "biu"
        return beside(result, *sources) if is_numeric else result
    value, tracked = beside(result, *sources), list(filter(is_tracked, sources))
    if formula is None:
        return refusing(
            value, tracked, f"{name}: this part of the result has no gradient; detach it", aside=True
        )
    if agrees(result, formula := beside(formula, value), rtol):
        return with_value(value, formula)
    return refusing(
        value, tracked, f"{name}: its gradient is not known for these arguments; call .detach() first"
    )


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str | int | float) and bool(value == default))


_kept_signature = functools.cache(inspect.signature)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """It is remembered for what lives as long as its module. A method or a closure would keep its data alive."""
    is_lasting = isinstance(function, FunctionType | type) and "<locals>" not in function.__qualname__
    return (_kept_signature if is_lasting else inspect.signature)(function)


@as_written
def derived(
    name: str,
    original: Callable[..., Any],
    formula: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    sources: Sequence[Array] = (),
    rtol: float = 1e-6,
) -> Any:
    """`original(*args, **kwargs)`, with the derivatives of `formula`.

    The formula gets the arguments that it names, with their defaults, and as arrays where it annotates them so. It may
    also name `result`, the library's. Any other argument must have its default.
    """
    sources = [*sources_in([*args, kwargs]), *sources]
    is_known = all(map(is_readable, sources))
    result = original(*hosted(list(args)), **hosted(kwargs)) if is_known else None
    signature, wanted = signature_of(original), signature_of(formula).parameters
    if "result" in wanted and not is_known:
        raise TypeError(f"{name} needs values, and inside vmap or compile there are none")
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {"result": result} if "result" in wanted else {}
    for key, value in bound.arguments.items():
        is_open = signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD
        named |= value if is_open else {key: value}
    for key, value in list(named.items()):
        if key not in wanted:
            default = getattr(signature.parameters.get(key), "default", None)
            if not (key.startswith(_HARMLESS) or _is_default(value, default)):
                raise no_gradient(name, f"the option {key}")
            del named[key]
        elif str(wanted[key].annotation).startswith("Array") and value is not None:
            named[key] = floating(value, *sources)
    try:
        found = formula(**named)
    except NoRule as lacking:
        raise no_gradient(name, lacking) from None
    return checked(name, result, found, sources, rtol) if is_known else found
