"""The kind of array that has NumPy's methods, and whose elements are values."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from arrayx._alias import views
from arrayx._api.extensions import torch_methods
from arrayx._api.interop import pickling, printing
from arrayx._api.interop.conversion import from_data
from arrayx._api.interop.elements import VALUE_CLASSES, check_as_numpy, element
from arrayx._api.interop.host_calls import numpy_layer, on_host
from arrayx._api.interop.to_python import values
from arrayx._api.standard import manipulation
from arrayx._base.dtypes import BY_NUMPY, bfloat16
from arrayx._base.errors import is_strict
from arrayx._base.layouts import Sparse
from arrayx._base.traits import DIALECT, NDARRAY, NUMPY
from arrayx._core.array import construct_as
from arrayx._core.dispatch import live
from arrayx._core.modes import wants_dialect
from arrayx._core.payloads import has_values
from arrayx._core.shortcuts import plain
from arrayx._kinds.array import Array
from arrayx._ndarray_methods import of_numpy, set_shape

_NUMBERS = frozenset({int, float, bool, complex, *(dtype.type for dtype in BY_NUMPY)})
_INTEGERS = frozenset({int, np.int64, np.int32})
_get = Array.__getitem__


def _is_numeric(other: Any) -> bool:
    if isinstance(other, np.ndarray | np.generic):
        return (type(other) is np.ndarray or isinstance(other, np.generic)) and other.dtype in BY_NUMPY
    return isinstance(other, Array | int | float | complex | Sparse)


def _takes_over(other: Any) -> bool:
    """Whether NumPy would leave an operator to the other operand, as it does for a data frame or a sparse matrix."""
    kind = type(other)
    is_numpy_s = (
        issubclass(kind, np.ndarray | np.generic) and getattr(kind, "__array_ufunc__", True) is not None
    )
    return not is_numpy_s and (hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_priority__"))


def _as_operand(other: Any) -> Any:
    """A list of numbers as an array. Anything else stays as it is."""
    if type(other) not in (list, tuple, range):
        return other
    try:
        return from_data(other, None, None, None, "operator")
    except TypeError:
        return other


def _binary(name: str) -> Callable[[Array, Any], Any]:
    """An operator that also takes lists, and leaves objects, strings and masked arrays to NumPy."""
    ours, theirs = getattr(Array, name), getattr(np.ndarray, name)
    in_place = name.startswith("__i")

    def method(self: Array, other: Any, /, is_for_user: bool = False) -> Any:
        if type(other) is not ndarray and type(other) not in _NUMBERS and not _is_numeric(other):
            is_count = name.endswith("mul__") and not self.ndim and self.dtype.kind in "iu"  # as in `[0] * n`
            if _takes_over(other) or (is_count and isinstance(other, list | tuple | str)):
                return NotImplemented
            if not _is_numeric(other := _as_operand(other)):
                result = on_host(theirs, f"an operator with a {type(other).__name__}", (self, other), {})
                return self if in_place else result
        if is_strict() and self._traits & DIALECT == NUMPY and (is_for_user or wants_dialect()):
            check_as_numpy(theirs, (self, other), {})
        out = ours(self, other)
        if in_place or not isinstance(out, Array) or out.ndim:
            return out
        return element(out) if is_for_user or wants_dialect() else out

    method.__name__ = name
    return method


def _method(name: str, function: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A method whose 0-d result is a value: `function`, or else that of `arrayx.numpy` by its name."""
    theirs = getattr(np.ndarray, name)

    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        if is_strict() and x._traits & DIALECT == NUMPY and wants_dialect():
            check_as_numpy(theirs, (x, *args), kwargs)
        out = (function or of_numpy(name))(x, *args, **kwargs)
        if not isinstance(out, Array) or out.ndim or not wants_dialect():
            return out
        return out if any(out is given for given in (x, *args, *kwargs.values())) else element(out)

    method.__name__, method.__doc__ = name, f"`numpy.ndarray.{name}`."
    return method


def _on_the_host(name: str) -> Callable[..., Any]:
    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        return on_host(getattr(np.ndarray, name), f"ndarray.{name}", (x, *args), kwargs)

    method.__name__, method.__doc__ = name, f"`numpy.ndarray.{name}`, on the host."
    return method


class _OrNumPy(type):
    def __instancecheck__(cls, value: object) -> bool:
        return cls.__subclasscheck__(type(value))

    def __subclasscheck__(cls, kind: type) -> bool:
        return type.__subclasscheck__(cls, kind) or (cls is ndarray and issubclass(kind, np.ndarray))


class ndarray(Array, metaclass=_OrNumPy):
    """An `Array` with NumPy's methods. Its elements and full reductions are values, and never views.

    `isinstance` also counts NumPy's own arrays, which `arrayx.numpy` gives for strings, dates and objects.
    """

    __slots__ = ()
    __module__ = "arrayx.numpy"

    def __new__(cls, shape: Any, dtype: Any = float, *memory: Any, **options: Any) -> Any:
        if memory or options:
            return numpy_layer().asarray(
                on_host(np.ndarray, "numpy.ndarray", (shape, dtype, *memory), options)
            )
        made = numpy_layer().empty(shape, dtype)
        return made if cls is ndarray else made.as_subclass(cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __class_getitem__(cls, parameters: Any) -> type:
        return cls

    def __getitem__(self, key: Any, /) -> Any:
        if type(key) in _INTEGERS or (type(key) is tuple and _INTEGERS.issuperset(map(type, key))):
            data = plain(self)
            if data is not None and self._traits & DIALECT == NUMPY and wants_dialect():
                if data.ndim == (len(key) if type(key) is tuple else 1):
                    return data[key]
        out = _get(self, key)
        if out.ndim or key is ... or (type(key) is tuple and any(item is ... for item in key)):
            return out
        out = views.unshared(out)
        return element(out) if wants_dialect() else out

    def __hash__(self) -> int:
        if self.requires_grad and self.is_leaf:
            return id(self)  # so that a parameter can be a key
        if self.ndim:
            raise TypeError("unhashable type: 'ndarray'")
        return hash(self.item())

    def __str__(self) -> str:
        if not has_values(live(self)) or self.dtype is bfloat16:
            return printing.describe(self)
        return str(values(self, "str"))

    def __format__(self, spec: str, /) -> str:
        return printing.formatted(self, spec) if spec or not self.ndim else str(self)

    def __divmod__(self, other: Any, /) -> Any:
        return self._operate("__floordiv__", other), self._operate("__mod__", other)

    def __rdivmod__(self, other: Any, /) -> Any:
        return self._operate("__rfloordiv__", other), self._operate("__rmod__", other)

    def _operate(self, name: str, other: Any) -> Any:
        """An operator on a user's behalf."""
        return getattr(ndarray, name)(self, other, True)

    __pos__: ClassVar[Any] = _method("__pos__", Array.__pos__)
    __neg__: ClassVar[Any] = _method("__neg__", Array.__neg__)
    __abs__: ClassVar[Any] = _method("__abs__", Array.__abs__)
    __invert__: ClassVar[Any] = _method("__invert__", Array.__invert__)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        """This array in another dtype. One that arrayx lacks, such as a string, gives NumPy's own array."""
        if np.dtype(dtype) in BY_NUMPY:
            return Array.astype(self, np.dtype(dtype), *args, **kwargs)
        return on_host(np.ndarray.astype, f"astype({np.dtype(dtype)})", (self, dtype, *args), kwargs)

    def flatten(self, /, *args: Any, **options: Any) -> Array:
        """A flat copy."""
        return Array.flatten(self, *(args if args or options else "C"), **options)

    def nonzero(self, /, *, as_tuple: bool | None = True) -> Any:
        """For each axis, the indices of the elements that are not zero."""
        return Array.nonzero(self, as_tuple=as_tuple)

    def resize(self, /, *shape: Any, refcheck: bool = True) -> None:
        """Give this array another shape in place, cutting it off or filling it with zeros."""
        resized = numpy_layer().zeros_like(self, shape=shape[0] if len(shape) == 1 else shape or self.shape)
        if resized.size == self.size:
            set_shape(self, resized.shape)
            return
        if self.base is not None:
            raise ValueError("resize: cannot resize this array: it does not own its data")
        count = min(self.size, resized.size)
        resized.reshape(-1)[:count] = self.reshape(-1)[:count]
        self.data = resized

    def sort(self, /, axis: int = -1, kind: Any = None, order: Any = None, **options: Any) -> None:  # type: ignore[override]
        """Sort this array in place."""
        self[...] = of_numpy("sort")(self, operator.index(axis), kind, order, **options)

    def squeeze(self, /, axis: Any = None, *, dim: Any = None) -> Array:  # type: ignore[override]
        """A view without the given axes, which must have size 1; by default, without all that have."""
        return torch_methods.squeeze(self, dim) if dim is not None else of_numpy("squeeze")(self, axis)

    def transpose(self, /, *axes: Any) -> Array:
        """A view with the axes in the given order, or without one, reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        return torch_methods.reversed_axes(self) if order is None else manipulation.permute_dims(self, order)

    def view(self, /, *args: Any, dtype: Any = None, type: Any = None) -> Any:
        """A view of the same bytes, by default with the same dtype."""
        given = [value for value in (*args, dtype, type) if value is not None and value is not ndarray]
        if not given:
            return self[...]
        return _viewed(self, given)

    all = _method("all", Array.all)
    any = _method("any", Array.any)
    sum = _method("sum", Array.sum)
    prod = _method("prod", Array.prod)
    mean = _method("mean", Array.mean)
    argmax = _method("argmax", Array.argmax)
    argmin = _method("argmin", Array.argmin)
    dot = _method("dot", Array.dot)
    max = _method("max")
    min = _method("min")
    var = _method("var")
    std = _method("std")
    clip = _method("clip")
    round = _method("round")
    take = _method("take")
    trace = _method("trace")
    searchsorted = _method("searchsorted")
    argsort = _method("argsort")
    repeat = _method("repeat")
    put = _method("put")
    byteswap = _on_the_host("byteswap")
    dump = _on_the_host("dump")
    dumps = _on_the_host("dumps")
    getfield = _on_the_host("getfield")
    setfield = _on_the_host("setfield")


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
        Array.__setitem__(self, key, value)

    def __reduce__(self) -> Any:
        return pickling.reduce(self[...])

    def requires_grad_(self, /, requires_grad: bool = True) -> Array:
        """Make this a leaf, which is an array like any other."""
        self.__class__ = ndarray  # type: ignore[assignment]
        return Array.requires_grad_(self, requires_grad)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
for _name in _ARITHMETIC.split():
    for _form in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(ndarray, _form, _binary(_form))
    setattr(scalar, f"__i{_name}__", getattr(ndarray, f"__{_name}__"))
for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(ndarray, _name, _binary(_name))


def _registered(abstract: Any) -> Any:
    return abstract.register(_OrNumPy("scalar", (scalar,), {"__slots__": (), "__module__": __name__}))


_integer = _registered(numbers.Integral)
VALUE_CLASSES.update({None: scalar, "i": _integer, "u": _integer})
VALUE_CLASSES.update(f=_registered(numbers.Real), c=_registered(numbers.Complex))
construct_as(ndarray, NDARRAY, NUMPY)
