"""The short path: one guard, and the functions that are generated from a primitive's record to use it.

A shortcut runs the kernel that `bind` would, on the same operands, or declines. It never words an error.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import starmap, zip_longest
from math import prod
from typing import Any

import numpy as np
from numpy import asarray, ndarray

from arrayx._backends.numpy import blocks
from arrayx._backends.numpy.threads import uninterrupted
from arrayx._base.dtypes import DType, NDArray
from arrayx._base.errors import quiet
from arrayx._base.operators import OPERATORS
from arrayx._base.primitive import Params, Record
from arrayx._base.settings import COMPILE
from arrayx._core.array import Alias, Array, Storage, alias_of, wrap
from arrayx._core.dispatch import MANY, live
from arrayx._core.modes import modes, switch
from arrayx._core.payloads import spec_of
from arrayx._core.snapshots import before_write
from arrayx._core.storages import writing
from arrayx._ir.ops import op_for
from arrayx._lazy.graph import Node
from arrayx._memory.host import HEAVY, LARGE
from arrayx._memory.pool import holds_alone
from arrayx._memory.references import others

Shortcut = Callable[..., "Array | None"]
SMALL = 2 * LARGE  # bytes; below this, neither blocks nor a program can save what planning them costs


def plain(x: Array) -> NDArray | None:
    """The guard: the values of an up-to-date array, if they are at hand on the host and nothing follows it.

    What may follow an array is a tape, a transform, a recording or a hook.
    """
    alias = x._alias
    if (alias is not None and alias.epoch != alias.storage.epoch) or not switch.fast:
        return None
    if x._edge is not None and modes.grad:
        return None
    data = x._payload
    if type(data) is ndarray:
        return data
    if type(data) is Node and data.device._host and (_compile_entry() is None or COMPILE.get() == "auto"):
        return data.value  # type: ignore[no-any-return]
    return None


_compile_entry = COMPILE.entry


def beside(x: Array, value: Any, traits: int) -> Array:
    """A kernel's result, on the device of `x`."""
    data = x._payload
    if type(value) is not ndarray:
        value = asarray(value)
    if type(data) is ndarray:
        return wrap(value, traits)
    node = Node()
    node.value, node.device = value, data.device
    return wrap(node, traits)


def together(x: Array, y: Array) -> bool:
    a, b = x._payload, y._payload
    return type(a) is type(b) and (type(a) is ndarray or a.device is b.device)


def numbers_for(dtype: np.dtype[Any]) -> tuple[type, ...]:
    """The types of number that NumPy converts to a dtype as arrayx does, beside an array of it."""
    if dtype.itemsize == 2 and dtype.kind not in "iu":
        return ()
    return (dtype.type, *{"b": (), "i": (int,), "u": (int,)}.get(dtype.kind, (int, float)))


def on_numbers(prim: Record) -> dict[np.dtype[Any], Callable[[Any, Any], Any]]:
    """For each dtype, Python's operator if that gives the kernel's result or raises. It takes a tenth of the time."""
    found = OPERATORS.get(prim.numpy)
    if found is None:
        return {}
    return {np.dtype(name): found[0] for name in (*"bhilBHIL" * (prim.numpy is not np.divide), "d")}


def number_like(number: Any, dtype: np.dtype[Any]) -> Any:
    """A number as Python has one of float64 or of an integer dtype. Raises if it does not fit."""
    if dtype is _FLOAT:
        return float(number)
    return int(number) if 0 <= number < 128 else asarray(number, dtype).item()


_FLOAT = np.dtype(np.float64)


def _is_small(a: NDArray, b: NDArray) -> bool:
    """Whether two operands broadcast to a small result, if they do at all."""
    size = prod(starmap(max, zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1)))
    return bool(max(size * a.itemsize, b.nbytes) < SMALL)


def shortcut(prim: Record, dtypes: Collection[DType]) -> Shortcut:
    """An element-wise primitive as a function, which takes only small operands of one of the `dtypes`."""
    kernel = prim.numpy
    direct = {dtype: numbers_for(dtype) for dtype in dtypes}
    converts, operators = isinstance(kernel, np.ufunc), on_numbers(prim)

    def of_one(x: Any) -> Array | None:
        if not isinstance(x, Array) or (a := plain(x)) is None or a.dtype not in direct or a.nbytes >= SMALL:
            return None
        return beside(x, quiet().run(kernel, a, order="C"), x._traits)

    def of_two(x: Any, y: Any) -> Array | None:
        array, other = (x, y) if isinstance(x, Array) else (y, x)
        if (array is y and not isinstance(y, Array)) or (a := plain(array)) is None:
            return None
        dtype, traits, has_axes = a.dtype, array._traits, a.ndim
        if (numbers := direct.get(dtype)) is None or (has_axes and a.nbytes >= SMALL):
            return None
        if type(other) in numbers:
            b = other
        elif not isinstance(other, Array) or (b := plain(other)) is None or b.dtype is not dtype:
            return None
        else:
            if b.ndim:
                if b.nbytes * (1 if a.shape == b.shape else a.size) >= SMALL and not _is_small(a, b):
                    return None
                has_axes = max(has_axes, b.ndim)
            first, second = x._payload, y._payload
            if (second is not b) if first is a else (second is b or first.device is not second.device):
                return None
            traits |= y._traits
        try:
            if not has_axes and (operate := operators.get(dtype)) is not None:
                a, b = a.item(), b.item() if b is not other else number_like(b, dtype)
                value = operate(a, b) if array is x else operate(b, a)
                return beside(array, asarray(value, None if type(value) is bool else dtype), traits)
            if b is other and not converts:
                b = quiet().run(np.array, b, dtype)
            if array is not x:
                a, b = b, a
            value = quiet().run(kernel, a, b, order="C") if has_axes > 1 else quiet().run(kernel, a, b)
        except (ValueError, ArithmeticError):
            return None
        return beside(array, value, traits)

    if not prim.ufunc or len(prim.operands) > 2:
        return lambda *operands: None
    return of_one if len(prim.operands) == 1 else of_two


def computed(kernel: Callable[[NDArray, NDArray], Any], x: Any, y: Any) -> Array | None:
    """Any kernel's result for two small arrays of one dtype, unless it gives None or raises `ValueError`."""
    if not (isinstance(x, Array) and isinstance(y, Array)):
        return None
    if (a := plain(x)) is None or (b := plain(y)) is None or a.dtype is not b.dtype or not together(x, y):
        return None
    try:
        value = quiet().run(kernel, a, b) if a.nbytes < SMALL > b.nbytes else None
    except ValueError:
        return None
    return None if value is None else beside(x, value, x._traits | y._traits)


def viewed(x: Array, prim: Record, params: Params) -> Array | None:
    """The value of a view primitive, whose parameters are known to fit."""
    if (data := plain(x)) is None:
        return None
    if data is x._payload:
        return wrap(prim.numpy(data, **params), x._traits)
    if data.nbytes >= LARGE or (value := prim.numpy(data, **params)).nbytes >= LARGE:
        return None
    return beside(x, value, x._traits)


def _private_part(target: Array, alias: Alias) -> NDArray | None:
    """The memory of a lazy array, if nothing else could see it change. Nodes are otherwise immutable."""
    storage, owner = alias.storage, target if alias.base is None else alias.base
    if type(storage.data) is not Node or storage.data.op is not None or storage.data.buffer is not None:
        return None
    if others(getattr, storage, "data") != (owner._payload is storage.data):
        return None
    if not holds_alone(getattr, storage.data, "value"):
        return None
    memory = storage.data.value
    for prim, params in alias.steps:
        memory = prim.numpy(memory, **params)
    return memory if np.may_share_memory(memory, storage.data.value) else None


def stored(target: Array, prim: Record, operands: Sequence[Array], params: Params) -> bool:
    """`target = prim(target, *operands)` in the target's memory, for a result of its dtype. False if it declines."""
    alias = target._alias or alias_of(target)
    storage, on_cpu = alias.storage, type(alias.storage.data) is ndarray
    if plain(target) is None or not (on_cpu or prim.in_place is not None or target.size < MANY):
        return False
    values = []
    for operand in operands:
        if (value := plain(operand)) is None or not together(target, operand):
            return False
        if not on_cpu and value.nbytes >= LARGE:
            return False
        values.append(value)
    if (alias.frozen or alias.base is not None) and modes.grad:
        owner = target if alias.base is None else live(alias.base)
        if owner._edge is not None or alias_of(owner).frozen:
            return False
    if on_cpu:
        before_write(target._payload)
        return _run_into(target._payload, storage, prim, values, params)
    with writing:
        if alias.epoch != storage.epoch or (memory := _private_part(target, alias)) is None:
            return False
        storage.replaced, storage.epoch = True, storage.epoch + 1
        if alias.base is None and not alias.steps:
            alias.epoch = storage.epoch
        return _run_into(memory, storage, prim, values, params)


def _run_into(memory: NDArray, storage: Storage, prim: Record, values: list[NDArray], params: Params) -> bool:
    if not memory.flags.writeable:
        return False
    try:
        if prim.in_place is not None:
            quiet().run(prim.in_place, memory, *values, **params)
        elif memory.nbytes < HEAVY or not _stored_in_blocks(memory, prim, values, params):
            quiet().run(prim.numpy, memory, *values, out=memory, **params)
    except ValueError:  # the shapes do not fit, and nothing was written
        return False
    storage.writes += 1
    return True


def _stored_in_blocks(memory: NDArray, prim: Record, values: list[NDArray], params: Params) -> bool:
    op = op_for(prim, [spec_of(memory), *map(spec_of, values)], params)
    if op.spec.shape != memory.shape or not memory.flags.c_contiguous or blocks.best_cut(op, memory) is None:
        return False
    if any(value is not memory and np.may_share_memory(value, memory) for value in values):
        return False
    uninterrupted(lambda: blocks.run_alone(op, params, [memory, *values], memory))
    return True
