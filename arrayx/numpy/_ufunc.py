"""The class of the element-wise functions, with NumPy's keywords and methods."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

import arrayx as ax
from arrayx import Array
from arrayx._api.aliasing.memory_order import in_their_order
from arrayx._api.aliasing.strided_views import check_distinct
from arrayx._api.interop.direct_calls import ANY_SIZE, FUSES, GROWS
from arrayx._api.interop.elements import Counterpart, wants_dialect
from arrayx._api.interop.host_calls import as_written, on_host, positional_names
from arrayx._api.interop.numpy_operators import Ufunc
from arrayx._kinds.ndarray import ndarray
from arrayx.numpy import _folds
from arrayx.numpy._calls import (
    NUMBERS,
    ArrayLike,
    Axes,
    DTypeLike,
    F,
    Unsupported,
    along,
    as_array,
    as_dtype,
    axes_of,
    axis_of,
    by_numpy,
    cast_to,
    delivered,
    filled,
    is_foreign,
    operand,
    widened,
)
from arrayx.numpy._creation import in_order

_READY = frozenset({Array, ndarray, *NUMBERS})


@functools.cache
def _loop(original: np.ufunc, given: tuple[Any, ...], signature: Any, casting: Any) -> tuple[ax.DType, ...]:
    """The dtypes of the operands and results, as NumPy would choose them."""
    if ax.bfloat16 in given and signature is None:  # it acts as float16 does
        stand_ins = tuple(ax.float16 if dtype is ax.bfloat16 else dtype for dtype in given)
        half = ax.float32 if ax.float16 in given else ax.bfloat16
        return tuple(
            half if dtype is ax.float16 else dtype for dtype in _loop(original, stand_ins, None, casting)
        )
    dtypes = (
        *[ax.bool if d is bool else d for d in given],
        *[None] * original.nout,
    )
    options = {} if signature is None else {"signature": signature}
    return tuple(map(as_dtype, original.resolve_dtypes(dtypes, casting=casting, **options)))


def _public(formula: F) -> F:
    """A method as users call it: NumPy's own takes the calls for which the formula would gain nothing."""
    plain, name = as_written(formula), formula.__name__

    @functools.wraps(formula)
    def method(self: ufunc, /, *args: Any, **kwargs: Any) -> Any:
        if not wants_dialect():
            return plain(self, *args, **kwargs)
        return (self._counterparts.get(name) or self._counterpart(name, plain))(args, kwargs)

    return cast(F, method)


_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


class ufunc(Ufunc):
    """An element-wise function with `out=`, `where=` and `dtype=`, and the methods of NumPy's ufuncs."""

    def __init__(
        self,
        original: np.ufunc,
        function: Callable[..., Any] | None,
        promotes: bool = False,
        real: bool = False,
    ) -> None:
        """`function` either `promotes` as NumPy does, or gets arrays of the dtypes that NumPy would compute in.

        One that is `real` leaves complex numbers to NumPy.
        """
        super().__init__(original, function is not None and original.nout == 1)
        self._function, self._promotes, self._real = function, promotes, real
        self._direct = function if promotes and not real else None
        self.__name__: str = original.__name__
        self.__signature__ = _ANY_ARGUMENTS
        self.__doc__ = f"`numpy.{original.__name__}`, on any device."
        self._counterparts: dict[str, Counterpart] = {}

    def _counterpart(self, name: str, method: Callable[..., Any]) -> Counterpart:
        fuses = self._function is not None
        if name == "__call__":
            original, names = self._original, (*("x1", "x2")[: self._count], "out", "out2")
        else:
            original, names = getattr(self._original, name), positional_names(method)[1:]
            fuses = fuses and (name == "outer" or self.__name__ in _folds.FUSING.get(name, ()))
        limit = ANY_SIZE if not fuses else GROWS if name == "outer" else FUSES
        formula = functools.partial(method, self)
        return self._counterparts.setdefault(name, Counterpart(original, formula, limit, names=names))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'ufunc' object has no attribute {name!r}")
        return getattr(self._original, name)

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _called(self, *args: ArrayLike, **kwargs: Any) -> Any:
        if not wants_dialect():
            return self._applied(*args, **kwargs)
        return (self._counterparts.get("__call__") or self._counterpart("__call__", ufunc._applied))(
            args, kwargs
        )

    @as_written
    def _applied(self, *args: ArrayLike, **kwargs: Any) -> Any:
        name, count, results = self.__name__, self._count, self._original.nout
        is_pointwise = self._original.signature is None
        if not kwargs and self._direct and len(args) == count and _READY.issuperset(map(type, args)):
            return in_their_order(self._direct, args) if is_pointwise else self._direct(*args)
        if not count <= len(args) <= count + results or (len(args) > count and "out" in kwargs):
            raise TypeError(f"{name}: expected {count} operands and at most {results} out, not {len(args)}")
        options: dict[str, Any] = (
            kwargs | {"out": (*args[count:], None)[:results]} if args[count:] else kwargs
        )
        if any(map(is_foreign, args)):
            return by_numpy(self._original, f"numpy.{name}", args[:count], options)
        rest = {key: value for key, value in options.items() if key not in ("out", "where", "order")}
        out, where, order = options.get("out"), options.get("where", True), options.get("order") or "K"
        targets = out if isinstance(out, tuple) else () if out is ... else (out,)
        try:
            compute = functools.partial(self._computed, **rest)
            keeps_order = is_pointwise and order in "KkAa" and not any(x is not None for x in targets)
            result = in_their_order(compute, args[:count]) if keeps_order else compute(*args[:count])
        except Unsupported:
            return on_host(self._original, f"numpy.{name}", args[:count], options)
        parts = [
            self._stored(
                in_order(part, "F") if order in "Ff" else part,
                target,
                where,
                rest.get("casting", "same_kind"),
            )
            for part, target in zip(result if results > 1 else [result], (*targets, *[None] * results))
        ]
        return tuple(parts) if results > 1 else parts[0]

    def _computed(
        self,
        *inputs: ArrayLike,
        dtype: DTypeLike = None,
        casting: str = "same_kind",
        signature: Any = None,
        subok: bool = True,
        **core: Any,
    ) -> Any:
        values = list(map(operand, inputs))
        if self._function is None or core.keys() - ({"axis"} if self.__name__ == "vecdot" else set()):
            raise Unsupported
        if self._real and any(
            type(x) is complex or (isinstance(x, Array) and x.dtype.kind == "c") for x in values
        ):
            raise Unsupported
        if dtype is not None:
            signature = (None,) * self._count + (np.dtype(dtype),) * self._original.nout
        if self._promotes and signature is None and casting == "same_kind":
            return self._function(*values, **core)
        given: Any = tuple(x.dtype if isinstance(x, Array) else type(x) for x in values)
        loop = _loop(self._original, given, signature, casting)
        arrays = [
            cast_to(x, d) if isinstance(x, Array) else ax.asarray(x, dtype=d) for x, d in zip(values, loop)
        ]
        result = self._function(*arrays, **core)
        if self._original.nout == 1:
            return cast_to(result, loop[-1])
        return tuple(map(cast_to, result, loop[self._count :]))

    def _stored(self, result: Any, out: Any, where: ArrayLike, casting: str) -> Any:
        if where is not True:
            mask = as_array(where)
            if mask.dtype is not ax.bool:
                raise TypeError(f"{self.__name__}: where must be boolean, not {mask.dtype.name}")
            if out is None:
                return ax.where(mask, result, filled((), 0, result))
            if isinstance(out, Array):
                check_distinct(out, self.__name__)
            if np.can_cast(result.dtype, out.dtype, casting):  # type: ignore[arg-type]
                result = ax.where(mask, cast_to(result, out.dtype), out)
        if out is None:
            return result
        if isinstance(result, Array) and self._original.signature is None:
            result = ax.broadcast_to(result, ax.broadcast_shapes(result.shape, np.shape(out)))
        return delivered(self.__name__, result, out, casting)

    @as_written
    def _method(
        self, method: str, function: Callable[..., Array], out: Any, *args: Any, **kwargs: Any
    ) -> Any:
        name, has_out = f"{self.__name__}.{method}", out is not None and out is not ...
        try:
            if (self._count, self._original.nout, self._original.signature) != (2, 1, None):
                raise ValueError(f"{name}: only an element-wise function of two operands has this method")
            first = widened(args[0], out) if has_out and kwargs["dtype"] is None else args[0]
            result = function(first, *args[1:], **kwargs)
        except Unsupported:
            given = {
                key: value
                for key, value in (kwargs | {"out": out}).items()
                if value is not None or key == "axis"
            }
            return by_numpy(getattr(self._original, method), f"numpy.{name}", args, given)
        return delivered(name, result, out, "unsafe") if has_out else result

    def _folded(self, array: ArrayLike, dtype: DTypeLike) -> Array:
        """An array in the dtype that this function takes and gives when it is repeated."""
        x = as_array(array)
        if self._function is None or (self._real and x.dtype.kind == "c"):
            raise Unsupported
        if dtype is None and x.dtype is not ax.bfloat16:
            dtype = self._original.reduce(np.ones(1, x.dtype), keepdims=True).dtype
        return cast_to(x, dtype)

    @_public
    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Any:
        """Apply the function along axes, until one value is left."""
        options = {"axis": axis, "dtype": dtype, "keepdims": keepdims, "initial": initial, "where": where}
        return self._method("reduce", self._reduce, out, array, **options)

    def _reduce(
        self, array: ArrayLike, axis: Axes, dtype: DTypeLike, keepdims: bool, initial: Any, where: ArrayLike
    ) -> Array:
        x, name = self._folded(array, dtype), self.__name__
        axes = () if not x.ndim and axis in (0, -1) else axes_of(x, axis)
        start = None if initial is None else cast_to(as_array(initial), x.dtype)
        neutral = start if self.identity is None else cast_to(as_array(self.identity), x.dtype)
        if len(axes) > 1 and name not in _folds.ASSOCIATIVE:
            raise ValueError(f"{name}.reduce: the order matters, so it takes only one axis")
        is_empty = not math.prod(x.shape[k] for k in axes)
        if neutral is None and (is_empty or where is not True):
            cause = "a zero-size array" if is_empty else "where"
            raise ValueError(f"{name}.reduce: there is no identity, so {cause} needs initial")
        if where is not True:
            if name not in _folds.ASSOCIATIVE:
                raise Unsupported
            x = ax.where(ax.broadcast_to(as_array(where), x.shape), x, neutral)  # type: ignore[arg-type]
        if is_empty:
            shape = [size for k, size in enumerate(x.shape) if k not in axes]
            result = filled(shape, neutral if start is None else start, x)
        else:
            result = _folds.reduced(self, x, axes, start)
        return result.reshape([1 if k in axes else n for k, n in enumerate(x.shape)]) if keepdims else result

    @_public
    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Any = None) -> Any:
        """Apply the function along an axis, keeping each partial result."""
        return self._method("accumulate", self._accumulate, out, array, axis=axis, dtype=dtype)

    def _accumulate(self, array: ArrayLike, axis: int, dtype: DTypeLike) -> Array:
        x = self._folded(array, dtype)
        return _folds.accumulated(self, x, axis_of(x, axis))

    @_public
    def reduceat(
        self, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Any = None
    ) -> Any:
        """`reduce` over the stretches of an axis that begin at `indices`."""
        return self._method("reduceat", self._reduceat, out, array, indices, axis=axis, dtype=dtype)

    def _reduceat(self, array: ArrayLike, indices: ArrayLike, axis: int, dtype: DTypeLike) -> Array:
        x, starts = self._folded(array, dtype), np.asarray(indices, np.int64)
        axis = axis_of(x, axis)
        if starts.ndim != 1 or ((starts < 0) | (starts >= x.shape[axis])).any():
            raise IndexError(f"{self.__name__}.reduceat: indices {starts} are not all below {x.shape[axis]}")
        return (
            _folds.over_stretches(self, x, starts, axis) if starts.size else along(x, axis, slice(0)).copy()
        )

    @_public
    def outer(self, A: ArrayLike, B: ArrayLike, /, **kwargs: Any) -> Any:
        """The function of every element of `A` with every element of `B`."""
        try:
            x, y = as_array(A), as_array(B)
        except Unsupported:
            return by_numpy(self._original.outer, f"numpy.{self.__name__}.outer", (A, B), kwargs)
        return self(x.reshape(x.shape + (1,) * y.ndim), y, **kwargs)

    @_public
    def at(self, a: ArrayLike, indices: Any, b: ArrayLike = None, /) -> None:
        """Apply the function in place at `indices`, as often as each occurs."""
        if (b is None) != (self._count == 1):
            raise ValueError(
                f"{self.__name__}.at: it takes {'no' if self._count == 1 else 'a'} second operand"
            )
        others = () if b is None else (b,)
        name = f"{self.__name__}.at"
        if isinstance(a, Array) and self._function is not None:
            check_distinct(a, name)
            if type(b) is int and a.dtype.kind in "iu":  # NumPy 2.6 refuses one that does not fit
                self._original.at(np.ones(1, a.dtype), [], b)
            with contextlib.suppress(Unsupported):
                return _folds.apply_at(self, a, indices, *map(operand, others))
        by_numpy(
            self._original.at,
            f"numpy.{name}{'' if isinstance(a, Array) else ' of an ndarray'}",
            (a, indices, *others),
            {},
        )


ufunc.__module__ = "arrayx.numpy"
