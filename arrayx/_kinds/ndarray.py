"""The kind of array that has NumPy's methods, and whose elements are values."""

from __future__ import annotations

import functools
import numbers
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from arrayx._api.aliasing import rebinding
from arrayx._api.aliasing.memory_order import base_of, order_of, read_only
from arrayx._api.interop import pickling, printing
from arrayx._api.interop.direct_calls import in_front_of
from arrayx._api.interop.elements import VALUE_CLASSES, Counterpart, handed_out
from arrayx._api.interop.host_calls import is_tracked, mapped, on_host
from arrayx._api.interop.to_numpy import to_ndarray
from arrayx._api.interop.to_python import values
from arrayx._base.call_sites import is_called_as, is_reading_attribute
from arrayx._base.dtypes import BY_NUMPY, bfloat16
from arrayx._base.traits import DIALECT, NDARRAY, NUMPY
from arrayx._core.array import ArrayState, construct_as
from arrayx._core.dispatch import live
from arrayx._core.modes import wants_dialect
from arrayx._core.payloads import has_values, is_on_the_host
from arrayx._core.snapshots import address_handed_over
from arrayx._kinds import ndarray_operators as operators, torch_methods
from arrayx._kinds.array import Array
from arrayx._kinds.formulas import Formulas, of_numpy
from arrayx._kinds.ndarray_methods import Flat as Flat
from arrayx._kinds.operators import OPERATORS as SHARED
from arrayx._prims.structure.layout import inverse

_OF_PYTORCH = frozenset({"dim", "keepdim", "unbiased", "correction", "descending", "device"})
_OF_PYTORCH |= {"start_dim", "end_dim", "as_tuple"}


def _method(
    name: str, formula: Callable[..., Any] | None = None, like: str | None = None, shared: bool = True
) -> Callable[..., Any]:
    """One of NumPy's methods. Its `formula` is by default the function of `arrayx.numpy` that it is `like`.

    If the method is `shared` with `Array`, that takes PyTorch's keywords and arrayx's own calls.
    """
    inherited = getattr(Array, name) if shared else None

    @functools.cache
    def counterpart() -> Counterpart:
        function = of_numpy(like or name)
        model = function._counterpart
        return Counterpart(
            getattr(np.ndarray, name), formula or function, model.limit, model.gives_scalars, True
        )

    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        if not wants_dialect():
            return (inherited or counterpart().formula)(x, *args, **kwargs)
        args, found = (x, *args), counterpart()
        if (kwargs and not _OF_PYTORCH.isdisjoint(kwargs)) or (name == "flatten" and int in map(type, args)):
            result = (inherited or found.formula)(*args, **kwargs)
        elif x._traits & DIALECT == NUMPY:
            return found(args, kwargs)
        else:
            result = found.formula(*args, **kwargs)
        return handed_out(result, (args, kwargs), found.gives_scalars, 0)

    method.__name__, method.__doc__ = name, f"`numpy.ndarray.{name}`."
    return method if name == "flatten" else in_front_of(method, lambda: counterpart().described(_OF_PYTORCH))


def _on_the_host(name: str, *names: str) -> Callable[..., Any]:
    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        return on_host(getattr(np.ndarray, name), f"ndarray.{name}", (x, *args), kwargs, names=("x", *names))

    method.__name__, method.__doc__ = name, f"`numpy.ndarray.{name}`, on the host."
    return method


def _astype(
    x: Array, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    if np.dtype(dtype) not in BY_NUMPY or casting == "same_value":
        options = {"order": order, "casting": casting, "copy": copy}
        return on_host(np.ndarray.astype, f"astype({np.dtype(dtype)})", (x, dtype), options)
    if casting != "unsafe" and not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"astype: cannot cast {x.dtype.name} to {np.dtype(dtype)} under the rule {casting!r}")
    return of_numpy("array")(x, np.dtype(dtype), order=order, copy=bool(copy) or None)


def _truth(name: str) -> Callable[..., Any]:
    def formula(
        x: Array,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        return of_numpy(name)(x, axis, out, keepdims, where=where)

    return _method(name, formula)


def _spread(name: str) -> Callable[..., Any]:
    def formula(
        x: Array, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any
    ) -> Any:
        if options.keys().isdisjoint(("dim", "keepdim", "unbiased")):
            return of_numpy(name)(x, axis, dtype, out, *args, **options)
        return getattr(Array, name)(x, axis, **options)  # which refuses it without a correction

    return _method(name, formula, shared=False)


def _clip(x: Array, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    return of_numpy("clip")(x, min, max, out, **options)


def _compress(x: Array, condition: Any, axis: int | None = None, out: Any = None) -> Any:
    return of_numpy("compress")(condition, x, axis, out)


def _conjugate(x: Array, /) -> Any:
    return Array.conj(x) if x.dtype.kind == "c" else x


def _copy(x: Array, order: str | None = "C") -> Any:
    return of_numpy("copy")(x, order or "C")


def _flatten(x: Array, /, *args: Any, **options: Any) -> Any:
    return Array.flatten(x, *(args if options or args not in ((), (None,)) else "C"), **options)


def _nonzero(x: Array, /, *, as_tuple: bool = True) -> Any:
    return Array.nonzero(x, as_tuple=as_tuple)


def _put(x: Array, indices: Any, values: Any, mode: str = "raise") -> None:
    of_numpy("put")(x, indices, values, mode)


def _sort(x: Array, axis: int = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
    x[...] = of_numpy("sort")(x, operator.index(axis), kind, order, **options)


class _Subclassed(np.ndarray[Any, Any]):
    """What a user's subclass of `ndarray` derives from."""

    def view(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = mapped((args, kwargs), lambda value: np.ndarray if value is ndarray else value)
        return super().view(*args, **kwargs)


class _OrNumPy(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any) -> Any:
        if str(body.get("__module__")).partition(".")[0] == "arrayx":
            return super().__new__(cls, name, bases, body, **options)
        # Only NumPy calls `__array_finalize__` and keeps a subclass through its functions.
        return type(name, tuple(_Subclassed if base is ndarray else base for base in bases), body, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return cls.__subclasscheck__(type(value))

    def __subclasscheck__(cls, kind: type) -> bool:
        return type.__subclasscheck__(cls, kind) or (cls is ndarray and issubclass(kind, np.ndarray))


class ndarray(Array, metaclass=_OrNumPy):
    """An `Array` with NumPy's methods. Its elements and full reductions are values, and never views.

    `isinstance` also counts NumPy's own arrays, which `arrayx.numpy` gives for strings, dates and objects. A subclass
    is one of NumPy's class, and so computes on the host.
    """

    __slots__ = ()
    __module__ = "arrayx.numpy"

    def __new__(cls, shape: Any, dtype: Any = float, *memory: Any, **options: Any) -> Any:
        if cls is ndarray and not (memory or options):
            return handed_out(Formulas.namespace().empty(shape, dtype), gives_scalars=False)
        kind = np.ndarray if cls is ndarray else cls
        return on_host(np.ndarray.__new__, "numpy.ndarray", (kind, shape, dtype, *memory), options, NUMPY)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __class_getitem__(cls, parameters: Any) -> type:
        return cls

    def __hash__(self) -> int:
        if self.requires_grad and self.is_leaf:
            return id(self)  # so that a parameter can be a key
        if self.ndim:
            raise TypeError("unhashable type: 'ndarray'")
        return hash(self.item())

    def __reduce__(self) -> Any:
        if (order := order_of(self)) is None or is_tracked(self):
            return pickling.reduce(self)
        return operator.methodcaller("transpose", inverse(order)), (self.transpose(order),)

    def __copy__(self) -> Array:
        if (order := order_of(self)) is None or is_tracked(self):
            return pickling.shallow_copy(self)
        return pickling.shallow_copy(self.transpose(order)).transpose(inverse(order))

    def __repr__(self) -> str:
        if self._traits & DIALECT == NUMPY and self._edge is None and self.dtype is not bfloat16:
            if has_values(self) and is_on_the_host(live(self)):
                return repr(values(self, "repr"))
        return printing.describe(self)

    def __str__(self) -> str:
        if not has_values(live(self)) or self.dtype is bfloat16:
            return printing.in_full(self)
        return str(values(self, "str"))

    def __format__(self, spec: str, /) -> str:
        return printing.formatted(self, spec) if spec or not self.ndim else str(self)

    def __bytes__(self) -> bytes:
        # Without a buffer, Python would take each element for a byte.
        return self.tobytes() if self.ndim or self.dtype.kind not in "iu" else bytes(int(self))

    def __iter__(self) -> Any:
        return iter(bytes(self)) if is_called_as("bytearray") else Array.__iter__(self)

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self.detach() == value))

    def _sympy_(self) -> Any:
        """SymPy's hook. It refuses an ndarray with axes, and so leaves an operator to that."""
        return on_host(sys.modules["sympy"].sympify, "sympify", (self,), {"strict": True})

    def __divmod__(self, other: Any, /) -> Any:
        return self._operate("__floordiv__", other), self._operate("__mod__", other)

    def __rdivmod__(self, other: Any, /) -> Any:
        return self._operate("__rfloordiv__", other), self._operate("__rmod__", other)

    def _operate(self, name: str, other: Any) -> Any:
        """An operator on a user's behalf."""
        return operators.OPERATORS[name.strip("_")](self, other, is_for_user=True)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # NumPy would prefer this to `__array__`, and then keep an address in memory that may be replaced.
        if not is_reading_attribute():
            raise AttributeError("__array_interface__ is only for code that asks for it by name")
        address_handed_over(host := to_ndarray(self))
        return {**host.__array_interface__, "strides": host.strides, "__ref": host}

    @property
    def base(self) -> Array | None:
        """The array that this is a view of, or None."""
        return base_of(self)

    @property
    def ctypes(self) -> Any:
        """NumPy's `ctypes` for the memory of a host array."""
        return on_host(_ctypes_of, "ndarray.ctypes", (self,), {}, holds=True)

    @property
    def data(self) -> Any:
        """The buffer of an untracked array of `arrayx.numpy`. Of any other, as in PyTorch, what `detach()` gives."""
        if self._traits & DIALECT == NUMPY and wants_dialect() and not is_tracked(self):
            return on_host(memoryview, "ndarray.data", (self,), {}, holds=True)
        return self.detach()

    @data.setter
    def data(self, value: Array) -> None:
        Array.data.fset(self, value)  # type: ignore[attr-defined]

    if not TYPE_CHECKING:

        @functools.partial(property, vars(ArrayState)["dtype"].__get__)
        def dtype(self, dtype):
            rebinding.become_view(self, lambda old: torch_methods.view(old, dtype=dtype), "dtype")

        @Array.imag.getter
        def imag(self):
            """The imaginary part: a view, or read-only zeros."""
            part = Array.imag.fget(self)
            return part if self.dtype.kind == "c" else read_only(part)

    def resize(self, /, *shape: Any, refcheck: bool = True) -> None:
        """Give this array another shape in place, cutting it off or filling it with zeros."""
        sizes = shape[0] if len(shape) == 1 else shape or None
        if sizes is None:
            return
        if not self.flags.forc:
            raise ValueError("resize: it only works on single-segment arrays; use numpy.resize()")
        order = "F" if self.flags.fnc else "C"
        resized = of_numpy("zeros_like")(self, shape=sizes, order=order)
        if resized.size == self.size:
            rebinding.become_view(self, lambda old: of_numpy("reshape")(old, resized.shape, order), "resize")
            return
        if self.base is not None:
            raise ValueError("resize: cannot resize this array: it does not own its data")
        if is_tracked(self):
            raise RuntimeError(
                "resize: the gradient would be lost in a change of size; use numpy.resize() or pad()"
            )
        count = min(self.size, resized.size)
        resized.ravel(order)[:count] = self.ravel(order)[:count]
        self.data = resized

    def squeeze(self, /, axis: Any = None, *, dim: Any = None) -> Array:  # type: ignore[override]
        """A view without the given axes, which must have size 1; by default, without all that have."""
        return torch_methods.squeeze(self, dim) if dim is not None else of_numpy("squeeze")(self, axis)

    def transpose(self, /, *axes: Any) -> Array:
        """A view with the axes in the given order, or without one, reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        return torch_methods.reversed_axes(self) if order is None else torch_methods.permute(self, order)

    def view(self, /, *args: Any, dtype: Any = None, type: Any = None) -> Any:
        """A view of the same bytes, by default with the same dtype."""
        given = [value for value in (*args, dtype, type) if value is not None and value is not ndarray]
        if not given:
            return self[...]
        return _viewed(self, given)

    all, any = _truth("all"), _truth("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    astype = _method("astype", _astype)
    choose = _method("choose")
    clip = _method("clip", _clip)
    compress = _method("compress", _compress)
    conj = conjugate = _method("conj", _conjugate, "copy")
    copy = _method("copy", _copy)
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    dot = _method("dot")
    flatten = _method("flatten", _flatten, "copy", shared=False)
    max = _method("max", shared=False)
    mean = _method("mean")
    min = _method("min", shared=False)
    nonzero = _method("nonzero", _nonzero, shared=False)
    partition = _method("partition", Array.partition)
    prod = _method("prod")
    put = _method("put", _put, shared=False)
    repeat = _method("repeat", shared=False)
    round = _method("round")
    searchsorted = _method("searchsorted")
    sort = _method("sort", _sort, shared=False)
    std = _spread("std")
    sum = _method("sum")
    take = _method("take")
    trace = _method("trace")
    var = _spread("var")
    byteswap = _on_the_host("byteswap", "inplace")
    dump = _on_the_host("dump")
    dumps = _on_the_host("dumps")
    getfield = _on_the_host("getfield")
    setfield = _on_the_host("setfield")


def _ctypes_of(memory: Any) -> Any:
    address_handed_over(memory)
    return memory.ctypes


def _viewed(x: Array, given: list[Any]) -> Any:
    first = given[0]
    is_class = isinstance(first, type) and issubclass(first, np.ndarray | Array)
    if isinstance(first[0] if isinstance(first, tuple) and first else first, int):
        return torch_methods.view(x, *given)  # PyTorch's sizes
    if len(given) == 1 and is_class and issubclass(first, Array):
        return x.as_subclass(first)
    if len(given) == 1 and not is_class and np.dtype(first) in BY_NUMPY:
        return torch_methods.view(x, dtype=np.dtype(first))
    return on_host(np.ndarray.view, "ndarray.view", (x, *given), {})


class scalar(ndarray):
    """An element or a full reduction that cannot be NumPy's own scalar. As that, it is never written to."""

    __slots__ = ()

    def __setitem__(self, key: Any, value: Any, /) -> None:
        if self._traits & DIALECT == NUMPY and wants_dialect():
            raise TypeError(
                "assignment: an element or a full reduction is a value; write to the array itself"
            )
        SHARED["setitem"](self, key, value)

    def __reduce__(self) -> Any:
        return pickling.reduce(self[...])

    def requires_grad_(self, /, requires_grad: bool = True) -> Array:
        """Make this a leaf, which is an array like any other."""
        self.__class__ = ndarray  # type: ignore[assignment]
        return Array.requires_grad_(self, requires_grad)


for _stem in operators.ARITHMETIC:
    setattr(scalar, f"__i{_stem}__", getattr(ndarray, f"__{_stem}__"))
for _stem in ("pos", "neg", "abs", "invert"):
    setattr(ndarray, f"__{_stem}__", operators.unary(_stem))


def _registered(abstract: Any) -> Any:
    return abstract.register(_OrNumPy("scalar", (scalar,), {"__slots__": (), "__module__": __name__}))


_integer = _registered(numbers.Integral)
VALUE_CLASSES.update({None: scalar, "i": _integer, "u": _integer})
VALUE_CLASSES.update(f=_registered(numbers.Real), c=_registered(numbers.Complex))
construct_as(ndarray, NDARRAY, NUMPY)
