"""Functions across the border between arrayx and JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from arrayx._api.arguments.operands import as_array
from arrayx._base import dtypes
from arrayx._base.caches import Cache
from arrayx._base.call_sites import call_for_user
from arrayx._base.shapes import Spec
from arrayx._core.array import Array
from arrayx._core.constants import scalar
from arrayx._core.lazy import buffers, evaluation
from arrayx._core.modes import current_device
from arrayx._core.payloads import node_of, read
from arrayx._core.tracing import weakened
from arrayx._ir.function import Function
from arrayx._prims.foreign_functions import jax_call
from arrayx._transforms.arguments import check_callable
from arrayx._transforms.staging import Staged, apart, recorded
from arrayx._xla import pytrees
from arrayx._xla.foreign_functions import ForeignFunction, spec_from
from arrayx._xla.hosting import hosted
from arrayx._xla.options import Configuration
from arrayx._xla.pytrees import Skeleton


def _refuse_wide(
    op: str, values: Sequence[Any], paths: Callable[[], list[str]], setup: Configuration
) -> None:
    for k, x in enumerate(values):
        if not setup.has(x.dtype):
            raise TypeError(
                f"{op}: {paths()[k]} is {x.dtype.name}, which JAX would narrow, since its 64-bit types are off; "
                'convert it, or call jax.config.update("jax_enable_x64", True)'
            )


def _argument_paths(skeleton: Skeleton) -> list[str]:
    return [("args" if path[1] == "0" else "kwargs") + path[3:] for path in skeleton.paths("")]


def _for_jax(x: Array, setup: Configuration) -> Any:
    """The present value of an up-to-date array, in memory that no later write changes."""
    node = node_of(x)
    if node is None or not setup.has(x.dtype):
        value = read(x, "to_jax").copy()
        return value if setup.has(x.dtype) else value.reshape(-1).view(np.uint8)
    evaluation.settle(node)
    array = buffers.device_value(node)
    node.buffer.exported = True
    return array


# An equal recording is the same `Function`, so a call outside `jax.jit` finds what JAX has compiled for it.
_staged: Cache[Function, Staged] = Cache(64)


def to_jax(fun: Callable[..., Any], /) -> Callable[..., Any]:
    """A function of JAX's arrays that does what `fun` does with arrayx's, under any of JAX's transforms.

    Each call records `fun`, so values cannot be read inside, and it belongs under `jax.jit`. Arrays that it closes
    over are constants. A write to an argument stays inside. The derivatives are arrayx's own.
    """
    check_callable("to_jax", fun)

    @functools.wraps(fun, updated=())
    def bridged(*args: Any, **kwargs: Any) -> Any:
        setup, returned = Configuration.current(), list[Skeleton]()
        values, arguments = pytrees.split(
            (args, kwargs), lambda leaf: pytrees.is_value(leaf) or isinstance(leaf, float | complex)
        )
        if any(isinstance(leaf, Array) for leaf in arguments.leaves):
            raise TypeError("to_jax: an argument is an arrayx Array; pass JAX's arrays, or close over it")
        types = list(map(pytrees.type_of, values))
        given = [
            spec_from(x if isinstance(x, np.ndarray) else kind, "to_jax") for x, kind in zip(values, types)
        ]
        _refuse_wide("to_jax", given, lambda: _argument_paths(arguments), setup)

        def body(proxies: list[Array]) -> list[Array]:
            args, kwargs = arguments.filled(
                [weakened(x) if kind.weak_type and not x.shape else x for x, kind in zip(proxies, types)]
            )
            results, skeleton = pytrees.split(
                call_for_user(fun, *args, **kwargs), lambda y: isinstance(y, Array | np.ndarray)
            )
            returned[:] = [skeleton]
            return [as_array(y, "to_jax") for y in results]

        function, outside = recorded("to_jax", body, given)
        _refuse_wide("to_jax", function.results, lambda: returned[0].paths("result"), setup)
        with pytrees.untraced(), apart():
            constants = [_for_jax(x, setup) for x in outside]
        staged = _staged.get(function) or _staged.put(function, Staged.of("to_jax", function))
        return returned[0].filled(hosted(staged, [*constants, *values]) if function.outputs else ())

    return bridged


class _FromJax:
    """What `from_jax` returns."""

    __slots__ = ("__dict__", "__weakref__", "_function", "_foreign")

    def __init__(self, fun: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._function = fun
        self._foreign: Cache[Hashable, tuple[ForeignFunction, Skeleton]] = Cache(64)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_jax, (self._function,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        values, arguments = pytrees.split(
            (args, kwargs), lambda x: isinstance(x, Array) or pytrees.is_value(x)
        )
        arrays = [x if isinstance(x, Array) else _from_value(x) for x in values]
        arrays = arrays or [scalar(0, dtypes.bool, current_device())]  # to say which device
        specs, setup = tuple([Spec(x.shape, x.dtype) for x in arrays]), Configuration.current()
        key = arguments, tuple(map(_exactly, arguments.leaves)), specs, setup
        try:
            found = self._foreign.get(key)
        except TypeError as error:
            raise TypeError(f"from_jax: an argument that is no array must be hashable ({error})") from None
        if found is None:
            _refuse_wide("from_jax", specs, lambda: _argument_paths(arguments), setup)
            found = self._foreign.put(
                key, pytrees.foreign_for("from_jax", self._function, arguments, specs, setup)
            )
        foreign, results = found
        return results.filled(jax_call.results_of(*arrays, foreign=foreign) if any(results.is_array) else ())


def _exactly(leaf: Any) -> Hashable:
    """What tells apart leaves that are equal, as 1 and 1.0 are, or 0.0 and -0.0."""
    return repr(leaf) if isinstance(leaf, int | float | complex) else None


def _from_value(value: Any) -> Array:
    spec_from(value, "from_jax")
    return as_array(np.asarray(value), "from_jax")


def from_jax(fun: Callable[..., Any], /) -> Callable[..., Any]:
    """A function of arrayx's arrays that does what `fun` does with JAX's, on the tape and under any transform.

    As by `jax.jit`, `fun` is traced once for each set of shapes, dtypes and other arguments, and what it closes
    over is constant. It sees the caller's configuration of JAX. The derivatives are JAX's own.
    """
    check_callable("from_jax", fun)
    return _FromJax(fun)
