"""Applying a Python function to parts of arrays. It gets Arrays, so gradients pass through it."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.interop.elements import NUMPY, handed_out
from arrayx._api.interop.host_calls import arrays_in, as_written, is_tracked, on_host
from arrayx._base.call_sites import call_for_user
from arrayx.numpy._calls import (
    ArrayLike,
    DTypeLike,
    Unsupported,
    as_array,
    as_own,
    axes_of,
    axis_of,
    by_formula,
    cast_to,
    converted,
    for_a_function,
    is_foreign,
    optional_dtype,
)


@by_formula
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Any:
    x = for_a_function(arr)
    axis = axis_of(x, axis)
    rows = ax.moveaxis(x, axis, -1)
    outer = rows.shape[:-1]
    if not math.prod(outer):
        raise ValueError(f"apply_along_axis: shape {x.shape} has no line along axis {axis}")
    lines = (call_for_user(func1d, rows[index], *args, **kwargs) for index in np.ndindex(outer))
    if isinstance(first := next(lines), np.ndarray) and is_foreign(first):
        raise Unsupported  # a masked array would lose its mask
    result = _gathered([first, *lines], outer, None)
    own = range(len(outer), result.ndim)
    return result.transpose(np.insert(np.arange(len(outer)), axis, own).tolist())


def _gathered(results: list[Any], shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """Results as one array, by default in the dtype of the first. It is an ndarray if they are not numbers."""
    try:
        together = converted(results, optional_dtype(dtype) or converted(results[0]).dtype)
    except Unsupported:
        together = np.array(results, dtype)  # type: ignore[assignment]
    return together.reshape(shape + together.shape[1:])


@by_formula
def apply_over_axes(func: Callable[..., Any], a: ArrayLike, axes: Any) -> Array:
    x = for_a_function(a)
    for axis in axes_of(x, axes):
        result = for_a_function(as_own(call_for_user(func, x, axis)))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(f"apply_over_axes: the function turned shape {x.shape} into {result.shape}")
        x = result if result.ndim == x.ndim else ax.expand_dims(result, axis)
    return x


@by_formula
def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    values, masks = for_a_function(x), cast_to(as_array(condlist), ax.bool)
    masks = masks[None] if masks.ndim <= values.ndim else masks
    if len(funclist) == len(masks) + 1:
        masks = ax.concat([masks, ~masks.any(0, keepdims=True)])
    if len(funclist) != len(masks):
        raise ValueError(f"piecewise: there are {len(masks)} conditions and {len(funclist)} functions")
    result = ax.zeros_like(values)
    for mask, piece in zip(masks, funclist):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := values[mask]).size:
            result[mask] = call_for_user(piece, chosen, *args, **kw)
    return result


class vectorize:
    """A function of numbers, or of the axes that `signature` names, called for each place of its arguments.

    Only tracked arguments reach it as Arrays. For others NumPy does the calls, with Python numbers.
    """

    __module__ = "arrayx.numpy"

    def __init__(
        self,
        pyfunc: Callable[..., Any] | None = None,
        otypes: Any = None,
        doc: str | None = None,
        excluded: Any = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        self.pyfunc, self.otypes, self.excluded, self.signature = (
            pyfunc,
            otypes,
            set(excluded or ()),
            signature,
        )
        self.cache, self._settings = cache, (otypes, doc, excluded, cache, signature)
        if pyfunc is not None:
            self._original = np.vectorize(pyfunc, *self._settings)
            self._original.excluded = self.excluded
            functools.update_wrapper(self, pyfunc, updated=())
            self.__doc__ = self._original.__doc__

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("pyfunc", "otypes", "excluded", "cache") and "_original" in vars(self):
            setattr(self._original, name, value)

    @as_written
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:
            return vectorize(args[0], *self._settings)
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        if not any(map(is_tracked, arrays_in(given))):
            try:
                return on_host(self._original, "numpy.vectorize", args, kwargs, NUMPY)
            except RuntimeError:  # the function may have tracked arrays of its own, and if not this recurs
                pass
        arrays = {key: as_array(value) for key, value in given.items() if key not in self.excluded}
        inputs = (
            re.findall(r"\(([^)]*)\)", self.signature.partition("->")[0])
            if self.signature
            else [""] * len(arrays)
        )
        cuts = [
            x.ndim - len(re.findall(r"\w+", core)) for x, core in zip(arrays.values(), inputs, strict=True)
        ]
        shape = ax.broadcast_shapes(*[x.shape[:cut] for x, cut in zip(arrays.values(), cuts)])
        arrays = {
            key: ax.broadcast_to(x, shape + x.shape[cut:]) for (key, x), cut in zip(arrays.items(), cuts)
        }
        results = []
        for index in np.ndindex(shape):
            now = given | {key: handed_out(x[index].copy()) for key, x in arrays.items()}
            results.append(
                call_for_user(
                    self.pyfunc, *[now[k] for k in range(len(args))], **{key: now[key] for key in kwargs}
                )
            )
        if not results:
            raise ValueError("vectorize: tracked arguments must not be empty")
        dtypes = itertools.repeat(None) if self.otypes is None else iter(self.otypes)
        if isinstance(results[0], tuple):
            parts = tuple(_gathered(list(part), shape, dtype) for part, dtype in zip(zip(*results), dtypes))
            return handed_out(parts, gives_scalars=False)
        return handed_out(_gathered(results, shape, next(dtypes)), gives_scalars=False)
