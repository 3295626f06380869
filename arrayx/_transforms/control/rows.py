"""What the rules of loops and branches share: selecting rows, and filling in what a value lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrayx._api.standard.searching import argmax
from arrayx._base import dtypes
from arrayx._base.dtypes import DType
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.cotangents import Cotangent, Masked
from arrayx._core.dispatch import live, without_derivatives
from arrayx._prims.elementwise.logic import where
from arrayx._prims.structure.layout import fill, padded


def per_row(chosen: Array, new: Array, old: Array) -> Array:
    """The `chosen` rows of `new`, and the others of `old`. One of them may be a single row."""
    return where(padded(chosen, max(new.ndim, old.ndim) - 1), new, old)


def borrowed(chosen: Array, args: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The operands, with a copy of the first `chosen` row in the place of each other row.

    A row then computes only what some row is meant to: it raises no error, makes no NaN and never loops for ever.
    """
    first = argmax(chosen)
    return [
        per_row(chosen, x, without_derivatives(live(x))[first]) if has else x for x, has in zip(args, batched)
    ]


def filled(value: Any, like: Array, dtype: DType | None = None) -> Array:
    return fill(scalar(value, dtype or like.dtype, like), shape=like.shape)


def present(values: Sequence[Any], like: Sequence[Array], flags: Sequence[bool]) -> list[Array]:
    """The flagged tangents, with zeros for those that are None."""
    return [filled(0, x) if value is None else value for value, x, flag in zip(values, like, flags) if flag]


def shaped(g: Cotangent, like: Array, masked: bool, dtype: DType | None = None) -> Array | Masked:
    """A cotangent for `like` that is there, with a mask or without."""
    if isinstance(g, Masked):
        return g if masked else g.cotangent
    value = filled(0, like, dtype) if g is None else g
    return Masked(value, filled(g is not None, like, dtypes.bool)) if masked else value
