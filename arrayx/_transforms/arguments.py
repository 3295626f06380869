"""The arguments of a transform on their way in, and its results on their way out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayx._api.aliasing.views import unshared
from arrayx._api.arguments.operands import OPERAND_TYPES, as_array, converted
from arrayx._api.interop.conversion import placed
from arrayx._base import trees
from arrayx._base.call_sites import call_for_user
from arrayx._base.dtypes import INEXACT
from arrayx._base.traits import NDARRAY
from arrayx._core.array import Array
from arrayx._core.dispatch import live
from arrayx._core.snapshots import tracked_snapshot
from arrayx._core.tracers import Level, check_alive, set_dialect

Argnums = int | Sequence[int]


def entering(value: Any, op: str) -> Array:
    """An argument as an array that no later write changes."""
    if not isinstance(value, OPERAND_TYPES):
        raise TypeError(
            f"{op}: expected arrays or numbers, in tuples, lists or dicts, not {type(value).__name__}"
        )
    x = live(as_array(value, op))
    check_alive(x, op)
    x = tracked_snapshot(x)
    return set_dialect(x, NDARRAY) if isinstance(value, np.ndarray | np.generic) else x


def differentiable(value: Any, op: str) -> Array:
    x = entering(value, op)
    if x.dtype not in INEXACT:
        raise TypeError(
            f"{op}: cannot differentiate with respect to {x.dtype.name}; convert it to a floating dtype"
        )
    return x


def leaving(level: Level, tree: Any) -> Any:
    """A tree of side results, with its arrays taken out of a level that is still running."""
    return trees.mapped(lambda x: unshared(level.lowered(live(x))) if isinstance(x, Array) else x, tree)


def like(value: Any, x: Array, op: str, what: str) -> Array:
    """A tangent or cotangent for `x`, in its dtype and on its device."""
    given = entering(value, op)
    if given.shape != x.shape:
        raise ValueError(f"{op}: a {what} has shape {given.shape}, and its array {x.shape}")
    return placed(converted(given, x.dtype, op), x.device)


def split_aux(result: Any, has_aux: bool, op: str) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{op}: with has_aux=True the function must return a pair, (output, aux)")
    return result[0], result[1]


def of_some(
    function: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any], op: str
) -> tuple[Callable[..., Any], list[Any]]:
    """The function of only the arguments at `argnums`, and those arguments."""
    places = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= place < len(args) for place in places):
        raise TypeError(f"{op}: argnums is {argnums}, but {len(args)} positional arguments were given")
    if len({place % len(args) for place in places}) != len(places):
        raise ValueError(f"{op}: argnums {argnums} names one argument twice")

    def partial(*chosen: Any) -> Any:
        merged = list(args)
        for place, value in zip(places, chosen):
            merged[place] = value
        return call_for_user(function, *merged, **kwargs)

    return partial, [args[place] for place in places]


def check_callable(op: str, *functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise TypeError(f"{op}: expected a function, not {type(function).__name__}")
