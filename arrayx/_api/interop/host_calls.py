"""Running any function of NumPy's on the host, with arrays going in and coming out."""

from __future__ import annotations

import contextvars
import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arrayx._api.aliasing import writes
from arrayx._api.aliasing.memory_order import arranged, laid_out_as, order_in, read_only
from arrayx._api.aliasing.strided_views import check_distinct
from arrayx._api.aliasing.strides import memory_layout
from arrayx._api.arguments.default_dtype import as_written as as_written
from arrayx._api.arguments.operands import usable
from arrayx._api.interop.to_numpy import into_memory, refuse_tracked, shares, to_ndarray
from arrayx._base.caches import memo
from arrayx._base.counters import counters
from arrayx._base.devices import CPU, Device
from arrayx._base.dtypes import BY_NUMPY, NDArray
from arrayx._base.memory import is_imported, owner_of
from arrayx._base.traits import COMMITTED, DIALECT, NUMPY
from arrayx._core.array import CLASSES, Array, alias_of
from arrayx._core.dispatch import common_device, live
from arrayx._core.eager import writable
from arrayx._core.modes import current_device, is_recorded, modes, wants_dialect
from arrayx._core.payloads import from_host, linked_to, memory_of, read
from arrayx._core.storages import begin_write
from arrayx._core.tracers import carries_derivative

# For a class of NumPy's that holds arrays, what turns an instance into its counterpart.
STAND_INS: dict[type, Callable[[Any], Any]] = {}
_WRITERS = frozenset(
    """copyto fill_diagonal place put put_along_axis putmask at fill setfield shuffle
    iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor ilshift irshift""".split()  # noqa: SIM905
)
_IN_PLACE = (np.ndarray.sort, np.ndarray.partition)
WRITING = frozenset(
    {"out", "overwrite_input", "inplace", "copy"}
)  # the parameters by which other calls write

_inside = contextvars.ContextVar("inside a function of NumPy's", default=False)
is_on_host = _inside.get


def is_tracked(x: Array) -> bool:
    """Whether a tape or a tangent follows the array."""
    return carries_derivative(live(x))


def untracked(value: Any) -> Any:
    return value.detach() if isinstance(value, Array) else value


def laid_out(x: Array) -> tuple[object, NDArray]:
    """The storage of an array, which is None for host memory, and an ndarray with its addresses there."""
    x = live(x)
    return None if memory_of(x) is not None else alias_of(x).storage, memory_layout(x)


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Nested lists, tuples and dicts, with each of their leaves converted."""
    if type(value) is dict:
        return {key: mapped(item, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([mapped(item, convert) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([mapped(item, convert) for item in value])
    return convert(value)


@memo
def positional_names(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # older versions of NumPy give none for functions in C
        return ()
    return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))


def is_writer(function: Callable[..., Any]) -> bool:
    """Whether one of NumPy's functions or methods always writes to its first argument."""
    return getattr(function, "__name__", None) in _WRITERS or function in _IN_PLACE


def targets_of(
    function: Callable[..., Any], names: Sequence[str], args: Any, kwargs: dict[str, Any]
) -> list[Any]:
    """The Arrays and ndarrays that a call of NumPy's writes to. `names` are those of the positional parameters."""
    given, found = dict(zip(names, args), **kwargs), []
    if not WRITING.isdisjoint(given):
        out = given.get("out")
        found = [*out] if type(out) is tuple else [out, given.get("out2")]
        keeps = function is not np.nan_to_num or given.get("copy", True)
        if given.get("overwrite_input") or given.get("inplace") or not keeps:
            found.append(args[0] if args else given.get(names[0]))
    if is_writer(function):
        found.append(args[0] if args else given.get(names[0] if names else "dst"))
    return found and [x for x in found if isinstance(x, Array | np.ndarray)]


def to_write(x: Array, op: str) -> NDArray:
    """An ndarray in which NumPy may write an up-to-date array's new values. `store_written` has to follow."""
    if writable(x) is None:
        writes.check_writable(x, op)
    if shares(x):
        begin_write(x)
        return read(x, op)
    check_distinct(x, op)
    return arranged(x, read(x, op)).copy("K")


def store_written(x: Array, values: NDArray, op: str) -> None:
    if not shares(x):
        writes.overwrite(x, from_host(np.asarray(values, order="C"), x.device), modes.grad, op)


def placed(value: NDArray, device: Device, traits: int, shared: bool = False) -> Array:
    """An ndarray of one of our dtypes as an array that lies in the same order. Others may write to `shared` memory."""
    if device is not CPU and not value.flags.c_contiguous:
        if (order := order_in(value)) is not None:
            return laid_out_as(placed(value.transpose(order), device, traits, shared), order)
        value, shared = value.copy(), False
    return from_host(value, device, traits, shared)


def is_borrowed(value: NDArray) -> bool:
    """Whether an ndarray is a window on a mapped file or a buffer that can change."""
    return value.base is not None and is_imported(owner := owner_of(value)) and type(owner) is not bytes


def _to_read(x: Array) -> NDArray:
    if shares(x):
        return to_ndarray(x)
    values = arranged(x, read(x, "conversion to NumPy")).view()
    values.flags.writeable = False
    return values


def as_numpy_s(value: Any) -> Any:
    """A copy of an Array's values, which is a scalar if it stands for one. Anything else stays as it is."""
    if not isinstance(value, Array):
        return value
    host = read(live(value), "conversion to NumPy").copy()
    return host if type(value) is CLASSES[value._traits] and value._traits & DIALECT == NUMPY else host[()]


def _ndarrays_in(value: Any) -> list[NDArray]:
    """With the masks of masked ones."""
    leaves: list[Any] = []
    mapped(value, leaves.append)
    found = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    return found + [mask for leaf in found if isinstance(mask := getattr(leaf, "_mask", None), np.ndarray)]


def on_host(
    function: Callable[..., Any],
    name: str,
    args: Any,
    kwargs: dict[str, Any],
    dialect: int = 0,
    names: Sequence[str] | None = None,
    holds: bool = False,
) -> Any:
    """Call a function on ndarrays. Its plain numeric results become Arrays, on the device of the arguments.

    They have the arguments' dialect, or the one given. One that shares memory with an argument or a file stays in
    it, so that writes arrive. A function that `holds` on to its arguments gets their own memory where it can.
    """
    given = {id(x): x for x in arrays_in((args, kwargs))}
    for x in given.values():
        refuse_tracked(live(x), f"{name} runs on the host, without a derivative")
        if holds:
            into_memory(x)
    counters["host_fallbacks"] += bool(given)
    device = common_device(name, list(given.values())) if given else current_device()
    traits = functools.reduce(operator.or_, [x._traits for x in given.values()], 0)
    traits = traits & COMMITTED | dialect if dialect else traits
    names = names or (positional_names(function) if args[1:] and not hasattr(function, "__self__") else ())
    targets = {id(x): x for x in targets_of(function, names, args, kwargs)}
    hosts = {k: to_write(live(x), name) if k in targets else _to_read(live(x)) for k, x in given.items()}
    plain_args, plain_kwargs = mapped((tuple(args), kwargs), lambda value: hosts.get(id(value), value))

    token = _inside.set(True)
    try:
        result = function(*plain_args, **plain_kwargs)
    finally:
        _inside.reset(token)
    for k in targets.keys() & given:
        store_written(given[k], hosts[k], name)

    own = targets | {id(host): given[k] for k, host in hosts.items()}
    views = [y for y in _ndarrays_in(result) if id(y) not in own] if given else []
    viewed = [x for k, x in given.items() if any(np.may_share_memory(y, hosts[k]) for y in views)]
    if any([into_memory(x) for x in viewed]):  # noqa: C419
        return on_host(function, name, args, kwargs, dialect, names)

    def for_us(value: Any) -> Any:
        if id(value) in own:
            return own[id(value)]
        is_array = type(value) is np.ndarray or (given and not dialect and isinstance(value, np.generic))
        if not is_array or value.dtype not in BY_NUMPY or value.dtype.metadata or not value.flags.aligned:
            # Also in the other byte order, which `tobytes` and `tofile` must keep.
            return STAND_INS[type(value)](value) if type(value) in STAND_INS else value
        host = usable(value, name)
        if not is_recorded(device):
            return linked_to(host, device, traits)
        is_snapshot = any(np.may_share_memory(host, hosts[id(x)]) for x in viewed if not shares(x))
        operands = _ndarrays_in((plain_args, plain_kwargs))
        if not is_snapshot and (is_borrowed(host) or any(np.may_share_memory(host, x) for x in operands)):
            return linked_to(host, CPU, traits & DIALECT)
        out = placed(host, device, traits, shared=True)
        return out if host.flags.writeable or not host.ndim else read_only(out)

    return mapped(result, for_us)


def host_function(function: Callable[..., Any], name: str, holds: bool = False) -> Callable[..., Any]:
    """A function or method of NumPy's that has no formula here. It gives users arrays in NumPy's dialect."""

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return on_host(function, name, args, kwargs, NUMPY if wants_dialect() else 0, holds=holds)

    return call
