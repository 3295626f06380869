"""Making arrays from Python, NumPy and other libraries' data."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._api.aliasing.views import detached, in_dialect
from arrayx._api.arguments.default_dtype import Default, defaulted
from arrayx._api.arguments.operands import as_array, common_dtype, converted, usable
from arrayx._api.interop import foreign
from arrayx._base import dtypes
from arrayx._base.devices import CPU, Device, DeviceLike, as_device
from arrayx._base.dtypes import DType, DTypeLike, NDArray, as_dtype
from arrayx._base.errors import quiet
from arrayx._base.nesting import NESTED, leaf_types
from arrayx._base.sizes import Symbolic
from arrayx._base.traits import DIALECT, NDARRAY, TENSOR
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.dispatch import live, transfer
from arrayx._core.escapes import note_escape
from arrayx._core.modes import current_device, in_transform, modes
from arrayx._core.payloads import from_host
from arrayx._core.tracers import carries_derivative, level_of, set_committed, set_dialect
from arrayx._host.values import copied
from arrayx._prims.structure import layout

_OWN_LEAVES = (int, float, complex, np.generic, np.ndarray, Array, str, bytes)
_CONSTRUCTORS = ("asarray", "tensor", "as_tensor")  # a list beside an operator keeps all its digits


def placed(x: Array, device: Device) -> Array:
    """`x` itself if it is on `device`, else a copy that is committed to it."""
    if x.device is device:
        return x
    return set_committed(transfer(x, device=device, source=x.device), True)


def _needs_copy(op: str, reason: str) -> ValueError:
    return ValueError(f"{op}: copy=False, but {reason} needs a copy")


def recast(x: Array, dtype: DType | None, device: Device | None, copy: bool | None, op: str) -> Array:
    """An Array in another dtype or on another device, keeping its history."""
    out = x if dtype is None else converted(x, dtype, op)
    out = out if device is None else placed(out, device)
    if copy is False and out is not x:
        raise _needs_copy(op, f"going from {x.dtype.name} on {x.device} to {out.dtype.name} on {out.device}")
    if copy and out is x:
        out = layout.copy(x)
    if out is not x and device is not None:
        set_committed(out, True)
    return out


def _leaves(nested: Any) -> list[Any]:
    return (
        [leaf for item in nested for leaf in _leaves(item)] if isinstance(nested, list | tuple) else [nested]
    )


def _with_ndarrays(nested: Any, op: str) -> Any:
    """Nested lists with an ndarray in the place of each array of another library."""
    if isinstance(nested, list | tuple):
        return [_with_ndarrays(item, op) for item in nested]
    is_foreign = not isinstance(nested, Array) and foreign.is_foreign_array(nested)
    return foreign.on_host(nested, op) if is_foreign else nested


def _stacked(nested: Any, dtype: DType, op: str) -> Array:
    """Nested lists that hold Arrays as one Array, keeping their histories."""
    if isinstance(nested, Array):
        return converted(nested, dtype, op)
    if not isinstance(nested, list | tuple) or not nested:
        return as_array(_host_data(nested, dtype, set(), op), op)
    rows = [_stacked(item, dtype, op) for item in nested]
    for row in rows:
        if row.shape != rows[0].shape:
            raise ValueError(f"{op}: the list is ragged: it holds shapes {rows[0].shape} and {row.shape}")
    return layout.concat(*[layout.reshape(row, shape=(1, *row.shape)) for row in rows], axis=0)


def _host_data(obj: Any, dtype: DType | None, kinds: set[type], op: str) -> NDArray:
    """Anything but an Array as an ndarray, which may share its memory. `kinds` are the types inside a list."""
    if isinstance(obj, str) or any(issubclass(kind, str | bytes) for kind in kinds):
        raise TypeError(f"{op}: Unsupported data, a string; arrays hold booleans and numbers")
    try:
        if dtype is not None and (kinds or {type(obj)}) <= {bool, int, float}:
            return quiet().run(np.array, obj, dtype)  # straight to the dtype, which checks the range
        if any(issubclass(kind, np.ndarray) and kind is not np.ndarray for kind in kinds):
            for leaf in _leaves(obj):
                usable(leaf, op)
        host = (
            obj if isinstance(obj, np.ndarray) else np.asarray(memoryview(obj) if type(obj) is bytes else obj)
        )
    except (ValueError, OverflowError) as error:
        ragged = "the list is ragged: " if "inhomogeneous" in str(error) else ""
        raise type(error)(f"{op}: {ragged}{error}") from None
    if host.dtype == object and int in (kinds or {type(obj)}) and kinds <= {bool, int, float}:
        if float in kinds:
            return host.astype(np.float64)
        raise OverflowError(f"{op}: an integer does not fit in 64 bits; pass a floating dtype")
    host = usable(host, op)
    if dtype is None or host.dtype == dtype:
        return host
    if host.dtype.kind == "c" and dtype.kind not in "cb":
        raise TypeError(
            f"{op}: complex values to {dtype.name} would drop the imaginary part; take real() or abs()"
        )
    return quiet().run(host.astype, dtype, order="C")


def _not_numbers(obj: Any, op: str) -> TypeError:
    """The error for something that NumPy turns into objects, under its own name."""
    if hasattr(obj, "tocoo"):
        return TypeError(
            f"{op}: Unsupported data, a sparse matrix; use sparse.from_scipy(), or its .toarray()"
        )
    kind = type(obj).__name__ + (f" of {obj.dtype}" if hasattr(obj, "dtype") else "")
    return TypeError(
        f"{op}: {kind} has dtype object, which is not supported; arrays hold booleans and numbers"
    )


def from_data(
    obj: Any, dtype: DTypeLike | None, device: DeviceLike | None, copy: bool | None, op: str
) -> Array:
    wanted = None if dtype is None else as_dtype(dtype, op)
    place = None if device is None else as_device(device, op)
    if isinstance(obj, Array):
        return recast(obj, wanted, place, copy, op)

    literal = isinstance(obj, list | tuple | range | int | float | complex | np.generic)
    if literal and copy is False:
        raise _needs_copy(op, f"a {type(obj).__name__}")
    if isinstance(obj, Symbolic):
        natural = defaulted(common_dtype(op, [obj]), [obj])
        return set_committed(scalar(obj, wanted or natural, place or current_device(), op), place is not None)
    kinds = leaf_types(obj, op) if isinstance(obj, NESTED) else set()
    if isinstance(obj, list | tuple) and not all(issubclass(kind, _OWN_LEAVES) for kind in kinds):
        obj = _with_ndarrays(obj, op)
        kinds = leaf_types(obj, op)
    if isinstance(obj, list | tuple) and any(issubclass(kind, Array) for kind in kinds):
        leaves = [] if wanted else _leaves(obj)
        out = _stacked(obj, wanted or defaulted(common_dtype(op, leaves), leaves), op)
        return out if place is None else set_committed(placed(out, place), True)
    if not literal and not isinstance(obj, np.ndarray):
        if foreign.is_foreign_array(obj):
            # `asarray` need not share, and what has memory of its own can wait in the graph.
            if (
                there := foreign.on_accelerator(obj, place or current_device(), copy is not False)
            ) is not None:
                return set_committed(recast(there, wanted, None, copy and None, op), place is not None)
            if copy is False and not foreign.can_share(obj):
                raise _needs_copy(op, f"reading this {type(obj).__name__}")
            obj = foreign.on_host(obj, op)
        elif hasattr(obj, "columns") and hasattr(obj, "items") and np.asarray(obj[:0]).dtype == object:
            # A table whose columns are nullable, or mix booleans and numbers, converts only column by column.
            obj = np.stack([usable(np.asarray(column), op) for _, column in obj.items()], axis=1)
        elif not isinstance(obj, str):
            given, obj = obj, np.asarray(memoryview(obj) if type(obj) is bytes else obj)
            if obj.dtype == object:
                raise _not_numbers(given, op)
            kinds = set()

    host = _host_data(obj, wanted, kinds, op)
    if Default.dtype is not dtypes.float64 and literal and wanted is None and op in _CONSTRUCTORS:
        if not any(issubclass(kind, np.ndarray | np.generic) for kind in kinds or [type(obj)]):
            host = quiet().run(host.astype, defaulted(dtypes.BY_NUMPY[host.dtype]), copy=False)
    shared = not literal and (not host.size or np.may_share_memory(host, obj))
    target = place or current_device()
    if copy is False and not (shared and target is CPU):
        raise _needs_copy(op, f"making {host.dtype} on {target} from {obj.dtype.str} in host memory")
    if (copy and shared) or not (shared or host.flags.c_contiguous):
        host, shared = copied(host), False
    return from_host(host, target, place is not None, shared)


def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Array:
    """An array from an array, a number, nested lists, a NumPy array or a buffer.

    An Array keeps its history and its kind, and a NumPy array gives an `arrayx.numpy.ndarray`. On cpu,
    memory is shared where it can be; `copy=True` never shares, and
    `copy=False` raises ValueError rather than copy.
    """
    out = from_data(obj, dtype, device, copy, "asarray")
    if isinstance(obj, np.ndarray | np.generic):
        set_dialect(out, NDARRAY)
    if requires_grad and not carries_derivative(live(out)):
        out = (detached(out) if out is obj else out).requires_grad_()
    return out


def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Array:
    """A new leaf array that holds a copy of `data`.

    Inside a transform, tracked arrays in `data` keep their history, unless `requires_grad` asks for a leaf.
    Elsewhere they lose it, and a gradient that needed it raises; `asarray` and `stack` keep it everywhere.

    `pin_memory` is accepted for cpu arrays and changes nothing: XLA stages transfers in pinned memory itself.
    """
    out = _as_tensor(from_data(data, dtype, device, True, "tensor"), data)
    if pin_memory and out.device is not CPU:
        raise ValueError(f"tensor: only cpu arrays can be pinned, and this one is on {out.device}")
    if carries_derivative(out) and (requires_grad or not (modes.grad and in_transform())):
        out = cut_off(out, data if requires_grad else None, "tensor")
    return out.requires_grad_() if requires_grad else out


def as_tensor(data: Any, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """`asarray` with PyTorch's arguments: it shares memory and history where it can."""
    return _as_tensor(from_data(data, dtype, device, None, "as_tensor"), data)


def _as_tensor(x: Array, source: Any) -> Array:
    return (in_dialect if x is source else set_dialect)(x, x._traits & DIALECT | TENSOR)


def cut_off(copy: Array, source: Any, op: str) -> Array:
    """A copy without its history. That loses nothing if the `source` that it replaces is a leaf of the tape."""
    proxy_of_leaf = isinstance(source, Array) and source.is_leaf and level_of(source) is None
    if not proxy_of_leaf:
        advice = "use asarray(), stack() or .clone() to keep it, or .detach() first to drop it"
        note_escape(live(copy), op, "a new leaf", advice)
    return detached(copy)


def as_new_leaf(x: Array, op: str) -> Array:
    """`x` without its history. On the tape that is what is meant, but a transform would lose its argument."""
    advice = "pass it with functional_call(), or .detach() it first"
    note_escape(live(x), op, "a new leaf", advice, on_the_tape=False)
    return detached(x)


def from_numpy(array: NDArray, /) -> Array:
    """A cpu array that shares the memory of a NumPy array. A read-only array stays read-only."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, not {type(array).__name__}; use asarray()")
    host = usable(array, "from_numpy")
    if host.size and not np.may_share_memory(host, array):
        raise ValueError("from_numpy: byte-swapped or unaligned memory cannot be shared; asarray() copies it")
    return from_host(host, CPU, TENSOR, shared=True)


def as_stored(value: Any, target: Array, op: str) -> Array:
    """A value that is to be written into `target`, in its dtype."""
    if isinstance(value, Array):
        return converted(live(value), target.dtype, op)
    if dtypes.scalar_dtype(value) is not None:
        return scalar(value, target.dtype, target, op)
    out = from_data(value, target.dtype, None if isinstance(value, list | tuple) else CPU, None, op)
    out._committed = out._committed and isinstance(value, list | tuple)
    return out
