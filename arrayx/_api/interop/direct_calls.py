"""Letting NumPy's own function serve a call for which a formula would gain nothing.

That gives NumPy's values, dtypes, memory order, errors and warnings. It takes operands that are on the host and that
nothing follows, up to a size that depends on the function: its *limit*, in bytes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, Final

import numpy as np

from arrayx._alias.memory_order import arranged
from arrayx._api.interop.host_calls import mapped, placed, store_written, to_write
from arrayx._base.devices import CPU
from arrayx._base.dtypes import BY_NUMPY, NDArray, bfloat16
from arrayx._base.settings import COMPILE
from arrayx._base.traits import COMMITTED, DIALECT, NUMPY
from arrayx._core.array import Array, wrap
from arrayx._core.dispatch import common_device, live
from arrayx._core.eager import SMALL, beside, plain, together
from arrayx._core.modes import current_device, switch
from arrayx._core.operators import NUMBERS as NUMBERS, place_with
from arrayx._core.payloads import is_on_the_host, memory_of, read
from arrayx._memory.nesting import leaf_types

ANY_SIZE: Final = math.inf  # it does not fuse with its neighbours, so pending operands are computed for it
AT_HAND: Final = 1 << 62  # any size, if no operand is pending
FUSES: Final = SMALL
GROWS: Final = 2 * math.isqrt(SMALL)  # it fuses, and its result may have the product of its operands' sizes
VIEWS: Final = 0  # it may give a view, which only a formula links to its source

# NumPy cannot find an Array in these, or call back with one.
_CONSTANTS = frozenset(
    {bool, int, float, complex, str, bytes, range, type, type(None), type(...), type(np._NoValue)}
    | {kind for kind in np.sctypeDict.values() if kind is not np.object_}
    | {type(np.dtype(kind)) for kind in np.sctypeDict.values()}
)
_Seen = list[tuple[Array | None, NDArray]]


def _values(x: Array, limit: float) -> NDArray | None:
    """The values of an array that `plain` has declined, as it does a stale or pending one."""
    if not is_on_the_host(live(x)):
        return None
    values = plain(x)
    return read(x, "numpy") if values is None and limit is ANY_SIZE and COMPILE.get() == "auto" else values


def _unwrapped(arguments: Iterable[Any], limit: float, seen: _Seen) -> list[Any] | None:
    """The arguments with ndarrays in the place of Arrays, or None if NumPy should not get one of them."""
    found = []
    for value in arguments:
        kind = type(value)
        if kind in _CONSTANTS:
            pass
        elif isinstance(value, Array):
            host = plain(value)
            if host is None and (host := _values(value, limit)) is None:
                return None
            if host.nbytes >= limit or host.dtype is bfloat16:
                return None
            if host.ndim > 1 and memory_of(value) is None:
                host = arranged(value, host)
            seen.append((value, host))
            value = host
        elif kind is tuple or kind is list:
            if not _CONSTANTS.issuperset(map(type, value)):
                if list not in map(type, value) or not _CONSTANTS.issuperset(leaf_types(value, "array")):
                    if (items := _unwrapped(value, limit, seen)) is None:
                        return None
                    value = kind(items)
        elif (kind is np.ndarray or kind is np.memmap) and value.nbytes < limit:
            seen.append((None, value))
        elif kind is not slice or not _CONSTANTS.issuperset(map(type, (value.start, value.stop, value.step))):
            return None
        found.append(value)
    return found


def broadcasts_within(hosts: Sequence[NDArray], limit: float) -> bool:
    sizes = zip_longest(*[host.shape[::-1] for host in hosts], fillvalue=1)
    return math.prod(map(max, sizes)) * hosts[0].itemsize < limit


def directly(
    function: Callable[..., Any],
    args: Any,
    kwargs: dict[str, Any],
    limit: float,
    targets: Sequence[Any] = (),
    is_method: bool = False,
) -> Any:
    """NumPy's result in NumPy's dialect, or NotImplemented. `targets` are the arrays that the call writes to."""
    seen: _Seen = []
    if not switch.fast or (hosts := _unwrapped(args, limit, seen)) is None:
        return NotImplemented
    options = kwargs
    if kwargs:
        if kwargs.get("device") is not None or (values := _unwrapped(kwargs.values(), limit, seen)) is None:
            return NotImplemented
        options = dict(zip(kwargs, values))

    like, traits, most = None, 0, 1
    for x, host in seen:
        most *= host.size
        if x is not None:
            traits |= x._traits
            if like is None:
                like = x
            elif not together(like, x):
                device = common_device(function.__name__, [x for x, _ in seen if x is not None])
                like = x if x.device is device else like
    if most * 8 >= limit and len(seen) > 1 and not broadcasts_within([host for _, host in seen], limit):
        return NotImplemented
    if like is None and not ((device := current_device()) is CPU or device._host):
        return NotImplemented
    if is_method and traits & DIALECT != NUMPY:
        return NotImplemented

    if targets:
        written = {id(x): to_write(x, function.__name__) if isinstance(x, Array) else x for x in targets}
        seen = [(x, written.get(id(x), host)) for x, host in seen]
        of_arrays = {id(x): host for x, host in seen if x is not None}
        hosts, options = mapped((args, kwargs), lambda value: of_arrays.get(id(value), value))
    result = function(*hosts, **options)
    for x in targets:
        if isinstance(x, Array):
            store_written(x, written[id(x)], function.__name__)

    traits = traits & COMMITTED | NUMPY
    if type(result) is np.ndarray and not targets:
        return _wrapped(result, like, traits, seen)
    if type(result) in _CONSTANTS:
        return result
    if type(result) is np.memmap and not targets:
        return NotImplemented
    own = {id(written[id(x)]): x for x in targets}
    parts = []

    def part(y: Any) -> Any:
        if type(y) is np.ndarray or id(y) in own:
            parts.append(y := own[id(y)] if id(y) in own else _wrapped(y, like, traits, seen))
        return y

    result = mapped(result, part)
    if any(y is NotImplemented for y in parts):
        return targets[0] if targets else NotImplemented  # a view of `out` stands for it
    return result


def _wrapped(result: NDArray, like: Array | None, traits: int, seen: _Seen) -> Any:
    """A fresh result as an Array on the device of `like`. For a view of an operand it gives NotImplemented."""
    is_view = result.base is not None
    for _, host in seen:
        if result is host or (is_view and np.may_share_memory(result, host)):
            return NotImplemented
    dtype = BY_NUMPY.get(result.dtype)
    if dtype is not result.dtype:
        if result.dtype.hasobject and like is not None:
            return NotImplemented  # its items may be the operands' memory
        if dtype is None or result.dtype.metadata:
            return result
        result = result.view(dtype)
    if is_view and not result.flags.writeable:
        return NotImplemented
    if like is None:
        device = current_device()
        return wrap(result, traits) if device is CPU else placed(result, device, traits)
    if memory_of(like) is not None or result.flags.c_contiguous:
        return beside(like, result, traits)
    return placed(result, like.device, traits)


place_with(placed)
