"""How an array goes through `pickle` and `copy`."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from arrayx._api.aliasing import views
from arrayx._api.aliasing.memory_order import in_their_order
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.to_python import values
from arrayx._base import dtypes
from arrayx._base.devices import META, Device
from arrayx._base.dtypes import NDArray
from arrayx._base.shapes import Spec
from arrayx._base.traits import DIALECT, NDARRAY, NUMPY, TORCH
from arrayx._core.array import CLASSES, Array, alias_of, bare, wrap
from arrayx._core.dispatch import live
from arrayx._core.escapes import note_escape
from arrayx._core.lazy.graph import abstract
from arrayx._core.modes import in_transform, modes
from arrayx._core.storages import as_instance, stored_value
from arrayx._core.tracers import is_traced, set_traits
from arrayx._prims.structure import layout

_as_ndarrays = ContextVar("whether copies of arrays are ndarrays", default=False)


def to_numpy(model: Any, /) -> Any:
    """A deep copy of a fitted model, or of any other object, with an ndarray in the place of each array.

    A 0-d array becomes a NumPy scalar. The copy has no gradients, and its pickle loads where arrayx is absent.
    """
    token = _as_ndarrays.set(True)
    try:
        return copy.deepcopy(model)
    finally:
        _as_ndarrays.reset(token)


def rebuild(
    cls: type[Array] | None, host: NDArray, device: Device, traits: int, requires_grad: bool
) -> Array:
    """The array that `reduce` described. Stored pickles name this function and hold its arguments."""
    out = from_data(host, None, device, True, "unpickling")
    return as_instance(set_traits(bare(out), int(traits)), cls or CLASSES[traits]).requires_grad_(
        requires_grad
    )


def reduce(x: Array, /) -> tuple[Any, ...]:
    """Describe a copy, for `pickle` and `copy`: an independent leaf, except that `copy` keeps the history of
    an ndarray, and of any array inside a transform.
    """
    if _as_ndarrays.get():
        host = values(x, "to_numpy")
        return (np.asarray, (host,)) if host.ndim else (operator.getitem, (host, ()))
    current, attributes = live(x), getattr(x, "__dict__", None) or None
    is_a_value = x._traits & DIALECT in (NDARRAY, NUMPY) or in_transform()
    if is_traced(current) or (current._edge is not None and modes.grad and is_a_value):
        return copy.copy, (_WithHistory(type(x), current),), (attributes, {})
    slots = {"_grad": current._grad} if _takes_grad_along(x) else {}
    return *_as_leaf(type(x), current, current.grad_fn is not None), (attributes, slots)


def _takes_grad_along(x: Array) -> bool:
    return getattr(x, "_grad", None) is not None and getattr(x, "_grad_is_copied", True)


def _is_torch_leaf(x: Array) -> bool:
    """Whether a copy is as in PyTorch, where it goes by the storage, and not by the values."""
    is_plain = not (_as_ndarrays.get() or in_transform() or is_traced(live(x)))
    return x._traits & DIALECT == TORCH and is_plain and x.grad_fn is None


def _twin(x: Array, data: Array) -> Array:
    """A leaf of the class and dialect of `x`, which shares the memory of `data`."""
    made = set_traits(live(views.detached(data)), x._traits)
    return as_instance(made, type(x)).requires_grad_(x.requires_grad)


def shallow_copy(x: Array, /) -> Array:
    """What `reduce` describes; but that of a leaf of `arrayx.torch` shares its memory."""
    if not _is_torch_leaf(x):
        return copy.copy(_Described(x))  # type: ignore[return-value]
    made = _twin(x, x)
    getattr(made, "__dict__", {}).update(getattr(x, "__dict__", {}))
    return made


def deep_copier(x: Array, /) -> Callable[[dict[Any, Any]], Array] | None:
    """None, which leaves it to `reduce`; but leaves of `arrayx.torch` that share a storage share its copy."""
    return functools.partial(_with_storage, x) if _is_torch_leaf(x) else None


def _with_storage(x: Array, memo: dict[Any, Any]) -> Array:
    alias = alias_of(live(x))
    if (key := ("storage", id(alias.storage))) not in memo:
        memo[key] = alias.storage, layout.copy(stored_value(x))
    data = memo[key][1]
    for prim, params in alias.steps:
        data = views.view(data, prim, params)
    made = memo[id(x)] = _twin(x, data)
    getattr(made, "__dict__", {}).update(copy.deepcopy(getattr(x, "__dict__", {}), memo))
    if _takes_grad_along(x):
        made.grad = copy.deepcopy(x.grad, memo)
    return made


class _Described:
    """An array as `reduce` has it, without its own ways of copying."""

    def __init__(self, x: Array) -> None:
        self._x = x

    def __reduce__(self) -> Any:
        return self._x.__reduce__()


class _WithHistory:
    """An array on its way through `copy`, which gets a clone of it, or through `pickle`, which gets a leaf."""

    def __init__(self, cls: type[Array], x: Array) -> None:
        self._cls, self._x = cls, x

    def __copy__(self) -> Array:
        return as_instance(in_their_order(layout.copy, [self._x]), self._cls)

    def __deepcopy__(self, memo: dict[int, Any]) -> _WithHistory:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_leaf(self._cls, self._x, is_traced(self._x) or self._x.grad_fn is not None)


def _as_leaf(cls: Any, x: Array, has_history: bool) -> tuple[Any, ...]:
    if has_history:
        note_escape(
            x, "copy or pickle", "a new leaf", "use .clone() to keep it, or .detach() first to drop it"
        )
    if x.device is META:
        return rebuild_meta, (cls, x.shape, x.dtype.name, x.requires_grad)
    # The traits say it. cloudpickle would send the code of `ndarray`, unless `arrayx.numpy` has been imported.
    cls = None if cls is CLASSES[x._traits] else cls
    host, rest = values(x, "pickle"), (x.device, x._traits, x.requires_grad)
    # NumPy's pickle of bfloat16 damages that dtype under another version of ml_dtypes.
    if x.dtype is dtypes.bfloat16:
        return rebuild_bfloat16, (cls, host.view(np.uint16), *rest)
    return rebuild, (cls, host, *rest)


def rebuild_bfloat16(cls: type[Array] | None, bits: NDArray, *rest: Any) -> Array:
    return rebuild(cls, bits.astype(np.uint16).view(dtypes.bfloat16), *rest)


def rebuild_meta(
    cls: type[Array], shape: tuple[int, ...], dtype: dtypes.DTypeLike, requires_grad: bool
) -> Array:
    spec = Spec(shape, dtypes.as_dtype(dtype, "unpickling"))
    return as_instance(wrap(abstract(spec, META), True, META), cls).requires_grad_(requires_grad)
