"""The table of PyTorch's operations. Each serves as a function of `arrayx.torch` and as a method."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from arrayx._api.aliasing import rebinding
from arrayx._api.interop.host_calls import mapped
from arrayx._api.operators import store_result
from arrayx._base.wording import MISTAKES, explain, raise_for_torch
from arrayx._core.array import Array
from arrayx._core.modes import wants_dialect
from arrayx._kinds.tensor.dialect import OWN, as_torch, in_dtype

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}
_ALIASES = {"axis": "dim", "keepdims": "keepdim"}  # PyTorch takes these too


def store(x: Array, result: Array, op: str) -> Array:
    """Write a result into its first operand. PyTorch lets any integer wrap around."""
    wraps = x._traits & OWN and (result.dtype.kind, x.dtype.kind) == ("i", "u")
    return store_result(x, in_dtype(result, x.dtype) if wraps else result, op)


def _in_place(function: Callable[..., Array], name: str) -> Callable[..., Array]:
    @functools.wraps(function)
    def call(input: Array, /, *args: Any, **kwargs: Any) -> Array:
        return store(input, function(input, *args, **kwargs), name)

    call.__doc__ = f"`{name[:-1]}` in place. Returns this array."
    return call


def offer(function: F, names: str = "", in_place: bool = False, tables: Any = (FUNCTIONS, METHODS)) -> F:
    """Enter an operation under some names, by default its own, and with `in_place` its form that ends in `_`."""
    for name in (names or function.__name__).split():
        for table in tables:
            table[name] = function
        if in_place:
            METHODS[f"{name}_"] = _in_place(function, f"{name}_")
    return function


def operation(names: str = "", *, in_place: bool = False) -> Callable[[F], F]:
    """Decorates what is both a function and a method."""
    return functools.partial(offer, names=names, in_place=in_place)


def only_function(function: F, names: str = "") -> F:
    return offer(function, names, tables=[FUNCTIONS])


def only_method(function: F, names: str = "") -> F:
    return offer(function, names, tables=[METHODS])


def renamed(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Keywords with PyTorch's names in the place of NumPy's."""
    known = {_ALIASES.get(key, key): value for key, value in kwargs.items()}
    return known if len(known) == len(kwargs) else kwargs


def as_method(name: str, exact: Callable[..., Any], shared: Any, is_ambiguous: bool) -> Callable[..., Any]:
    """An operation as a method, in front of `shared`, which is `Array`'s of that name or None.

    That one serves arrayx's own code, unless the name is ambiguous, and any call that PyTorch would not take.
    """
    inner: Any = getattr(exact, "__wrapped__", exact)
    code = inner.__code__ if isinstance(inner, FunctionType) else (lambda *args: None).__code__
    keywords = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    most = 64 if code.co_flags & 4 else code.co_argcount - 1  # the flag is for *args
    is_guarded = shared is not None and not is_ambiguous

    @functools.wraps(exact)
    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        if is_guarded and not wants_dialect():
            return shared(self, *args, **kwargs)
        known = kwargs if keywords.issuperset(kwargs) else renamed(kwargs)
        if shared is not None and (
            len(args) > most or (known is not kwargs and not keywords.issuperset(known))
        ):
            return shared(self, *args, **kwargs)
        try:
            return exact(self, *args, **known)
        except MISTAKES as error:
            explain(error, exact)
            if self._traits & OWN:
                raise_for_torch(error)
            raise

    method.__name__, method.__qualname__, method.__module__ = name, f"Tensor.{name}", "arrayx"
    return method


def _taken(value: Any) -> Any:
    if type(value) in (list, tuple) and any(isinstance(item, Array) for item in value):
        return type(value)(map(as_torch, value))
    return as_torch(value)


def into(out: Any, result: Any, op: str) -> Any:
    """Store a result in what `out=` names, which takes its shape."""
    if not isinstance(result, Array):
        parts = [into(*pair, op) for pair in zip(out, result, strict=True)]
        return getattr(result, "_make", tuple)(parts)
    if out.shape != result.shape and not out.requires_grad:
        rebinding.rebind(out, out.new_zeros(result.shape))
    return store(out, result, op)


def as_function(exact: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A function as `arrayx.torch` has it: it takes any kind of array as its own, and has `input=` and `out=`."""

    @functools.wraps(exact)
    def function(*args: Any, **kwargs: Any) -> Any:
        out = None
        if kwargs:
            out = kwargs.pop("out", None)
            kwargs = {key: _taken(value) for key, value in renamed(kwargs).items()}
            if "input" in kwargs and not args:
                args = (kwargs.pop("input"),)
        try:
            result = exact(
                *[x if isinstance(x, Array) and x._traits & OWN else _taken(x) for x in args], **kwargs
            )
        except MISTAKES as error:
            explain(error, exact)
            raise_for_torch(error)
            raise
        if out is not None:
            return into(out, result, name)
        return result if isinstance(result, Array) and result._traits & OWN else mapped(result, as_torch)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "arrayx.torch"
    return function
