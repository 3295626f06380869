"""Finding and converting the arrays inside a library's arguments, results and objects."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from arrayx._base.dtypes import BY_NUMPY
from arrayx._core.array import Array

Convert = Callable[[Any], Any]

SCALARS = frozenset({int, float, complex, bool, str, bytes, type(None), *(dtype.type for dtype in BY_NUMPY)})
PLAIN = SCALARS | {np.ndarray}
_LONG = 32  # a longer container is judged by its two ends, so that data in lists is not walked at each call
_DEEPEST = 12  # an object may hold itself
# SciPy's objects that choose their arithmetic when they are made, and the method that gives what they are made of.
_REBUILT = {"Rotation": "as_quat", "RigidTransform": "as_matrix"}
_RESULTS = ("Result", "Stats")
_KEEP_THEIR_ARRAYS = {*_REBUILT, "Slerp", "RBFInterpolator"}


def is_numeric(value: Any) -> bool:
    """Whether this is a plain ndarray that an Array can stand for."""
    return type(value) is np.ndarray and value.dtype in BY_NUMPY


def is_estimator(value: Any) -> bool:
    return hasattr(type(value), "get_params")


@functools.lru_cache(1024)
def _has_state(kind: type) -> bool:
    """Whether the attributes of such an object may be arrays that a library has put there."""
    if hasattr(kind, "get_params"):
        return bool(kind.__dictoffset__)
    if not (kind.__module__ or "").startswith("scipy.") or not kind.__dictoffset__:
        return False
    is_result = issubclass(kind, tuple) or dataclasses.is_dataclass(kind) or kind.__name__.endswith(_RESULTS)
    return not issubclass(kind, dict) and (is_result or kind.__name__ in _KEEP_THEIR_ARRAYS)


def _ends(items: Collection[Any]) -> Collection[Any]:
    return items if len(items) <= _LONG else (next(iter(items)), next(reversed(items)))  # type: ignore[call-overload]


def arrays_in(values: Iterable[Any], objects: bool = True, depth: int = _DEEPEST) -> list[Array]:
    """The Arrays among some values and inside their containers, and with `objects`, in the libraries' objects."""
    found = []
    for value in values:
        if type(value) in PLAIN:
            continue
        if isinstance(value, Array):
            found.append(value)
        elif depth:
            if isinstance(value, list | tuple | dict):
                items = dict.values(value) if isinstance(value, dict) else value
                found += arrays_in(_ends(items), objects, depth - 1)
            if _has_state(type(value)) and (objects or not is_estimator(value)):  # type: ignore[arg-type]
                found += arrays_in(vars(value).values(), objects, depth - 1)
    return found


def with_state(value: Any, state: dict[str, Any]) -> Any:
    """Another object of the same class. Unlike `copy.copy`, this runs none of the class's own code."""
    other = tuple.__new__(type(value), value) if isinstance(value, tuple) else object.__new__(type(value))
    other.__dict__.update(state)
    return other


def converted(value: Any, convert: Convert, nested: Convert | None = None, depth: int = _DEEPEST) -> Any:
    """A value with its leaves converted. What does not change stays the same object, and nothing is written to.

    The leaves inside an estimator go to `nested`; without that, estimators are left alone.
    """
    kind = type(value)
    if kind in SCALARS or not depth:
        return value
    if not (isinstance(value, list | tuple | dict) or _has_state(kind)):  # type: ignore[arg-type]
        return convert(value)
    if is_estimator(value):
        if nested is None:
            return value
        convert = nested

    def each(items: Collection[Any]) -> list[Any] | None:
        if all(type(item) in SCALARS for item in _ends(items)) and len(items) > _LONG:
            return None
        new = [converted(item, convert, nested, depth - 1) for item in items]
        return None if all(a is b for a, b in zip(new, items)) else new

    out = value
    if isinstance(value, dict) and (items := each(dict.values(value))) is not None:
        out = copy.copy(value)
        out.update(zip(value, items))
    elif isinstance(value, list) and (items := each(value)) is not None:
        out = copy.copy(value)
        out[:] = items
    elif isinstance(value, tuple) and (items := each(value)) is not None:
        out = tuple.__new__(kind, items)
    if not _has_state(kind):  # type: ignore[arg-type]
        return out
    if kind.__name__ in _REBUILT:
        parts = getattr(value, _REBUILT[kind.__name__])()
        return value if (new := convert(parts)) is parts else kind(new, normalize=False)
    state = vars(value)
    new = [converted(item, convert, nested, depth - 1) for item in state.values()]
    if out is value and all(a is b for a, b in zip(new, state.values())):
        return value
    return with_state(out, dict(zip(state, new)))
